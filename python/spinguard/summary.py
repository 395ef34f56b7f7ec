"""What the records of loops add up to: what was done, and what would happen if shadow mode were switched off."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from spinguard._options import check_range, check_type
from spinguard.records import KEY, VERSION

_OPENING = f'"{KEY}"'
_ESCAPED_OPENING = f'{{\\"{KEY}\\"'
_NOT_JSON = "not valid JSON, or not all on one line"
_MAX_BRACES = 1000  # Before the key. The names and the sample in a record may hold some.
_MAX_COUNT = 1 << 62
_decode_prefix = json.JSONDecoder().raw_decode


def records_in(line: str) -> Iterator[dict[str, Any]]:
    """The records in a line, which may have a log's text around them. Raises ValueError at one that is damaged."""
    if KEY not in line:
        return
    try:
        if _OPENING not in line and _ESCAPED_OPENING in line:  # A log in JSON, such as Docker's, quotes each line.
            line = _decode_prefix('"' + line[line.index(_ESCAPED_OPENING) :])[0]
        end = 0
        while (key := line.find(_OPENING, end)) >= 0:
            record, end = _record_around(line, key)
            _check(record)
            yield record
    except KeyError as error:
        raise ValueError(f"the field {error} is missing") from None
    except (json.JSONDecodeError, RecursionError):
        raise ValueError(_NOT_JSON) from None
    except TypeError as error:
        raise ValueError(error) from None


def _record_around(line: str, key: int) -> tuple[dict[str, Any], int]:
    """The object that holds the key at offset `key`, and its end. If keys were sorted, other objects stand between."""
    start = key
    for _ in range(_MAX_BRACES):
        if (start := line.rfind("{", 0, start)) < 0:
            break
        with suppress(json.JSONDecodeError):
            record, end = _decode_prefix(line, start)
            if end > key:
                return record, end
    raise ValueError(_NOT_JSON)


def _check(record: dict[str, Any]) -> None:
    if record[KEY] != VERSION:
        raise ValueError(f"this release reads records of version {VERSION}")
    for name in ("action", "ending", "length_in", "channel"):
        check_type(name, record[name], str)
    for name in ("model", "request_id"):
        check_type(name, record[name], str, type(None))
    check_type("kind", record["detection"]["kind"], str)
    for owner, names in ((record, ("index", "found_at", "length")), (record["healthy"], ("replies", "length"))):
        for name in names:
            check_range(name, owner[name], 0, _MAX_COUNT)


@dataclass
class Output:
    """Lengths in one unit. `saved` is what came after the first loop of each reply that shadow mode let run."""

    total: int = 0
    saved: int = 0
    saved_from_finished: int = 0


@dataclass
class Summary:
    """Sums up records. It keeps only the first `max_listed` likely false alarms, so any number of records fit.

    Attributes:
        actions: Loops, by what was done.
        endings: For each model, the replies that would have been stopped, by how they ended instead.
        output: By unit: engines count tokens, and proxies characters.
        false_alarms: Records of replies that would have been stopped, yet went on to finish by themselves.
    """

    max_listed: int = 20
    replies: int = 0
    looped_replies: int = 0
    actions: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    endings: dict[str, Counter[str]] = field(default_factory=dict)
    output: dict[str, Output] = field(default_factory=dict)
    false_alarms: list[dict[str, Any]] = field(default_factory=list)

    def add(self, record: dict[str, Any]) -> None:
        """Count a record, as `records_in` gives it."""
        output = self.output.setdefault(record["length_in"], Output())
        self.replies += record["healthy"]["replies"]
        output.total += record["healthy"]["length"]
        self.actions[record["action"]] += 1
        self.kinds[record["detection"]["kind"]] += 1
        if record["index"] > 0:  # The reply has been counted with its first loop, where it would have been stopped.
            return
        self.replies += 1
        self.looped_replies += 1
        output.total += record["length"]
        if record["action"] == "shadowed":
            self.endings.setdefault(record["model"] or "", Counter())[record["ending"]] += 1
            saved = max(0, record["length"] - record["found_at"])
            output.saved += saved
            if record["ending"] == "finished":
                output.saved_from_finished += saved
                if len(self.false_alarms) < self.max_listed:
                    self.false_alarms.append(record)

    @property
    def all_endings(self) -> Counter[str]:
        """`endings`, over all models."""
        return sum(self.endings.values(), Counter())

    def to_dict(self) -> dict[str, Any]:
        """The summary, ready for JSON."""
        endings = self.all_endings
        return {
            "replies": self.replies,
            "looped_replies": self.looped_replies,
            "loops": {"by_action": dict(self.actions), "by_kind": dict(self.kinds)},
            "would_stop": {
                "replies": endings.total(),
                "by_ending": dict(endings),
                "by_model": {model: dict(counts) for model, counts in self.endings.items()},
            },
            "output": {
                unit: {**vars(output), "saved_share": output.saved / (output.total or 1)}
                for unit, output in self.output.items()
            },
            "likely_false_alarms": {"replies": endings["finished"], "first": self.false_alarms},
        }
