"""One line of JSON for each loop, written once its reply is over. Proxy, gateway and engines write the same."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, Literal

from spinguard import faults
from spinguard._core import Detection
from spinguard.settings import Settings

VERSION = 1
KEY = "spinguard_record"
"""The first key of every record. Its value is the version, and it tells records from other lines of a log."""

MAX_NAME = 200
"""Characters kept of a request's id and of a model's name, which a client may choose."""

ActionTaken = Literal[
    "stopped",
    "retried",
    "ended_thought",  # An engine closed the reasoning, and the model went on to answer.
    "shadowed",  # Shadow mode let it run.
    "passed",  # It was found in a reply that was already whole.
    "stopped_by_server",  # The server's own repetition stop.
    "warned",  # The model was told that its tool calls repeat.
    "blocked",  # A tool call did not run.
]
Ending = Literal[
    "finished",  # The model ended it, with an answer or with tool calls.
    "length",  # It reached a token limit.
    "stopped",  # It was stopped for a loop, by spinguard or by the server.
    "aborted",  # The client left.
    "error",
]
Unit = Literal["characters", "tokens"]

_logger = logging.getLogger("spinguard.records")


@dataclass(frozen=True, slots=True)
class Finding:
    """One loop of a reply. `at` is the length of the whole reply when it was found."""

    channel: str
    detection: Detection
    action: ActionTaken
    at: int
    choice: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """A reply that is over. `length` counts all that the model wrote: every channel, choice and attempt."""

    endpoint: str
    ending: Ending
    length: int
    findings: Sequence[Finding] = ()
    request_id: str | None = None
    model: str | None = None
    unit: Unit = "characters"
    streamed: bool = True


class Recorder:
    """Writes records to the end of a file, or to `logger`. Give it every guarded reply, the healthy ones too.

    The file is opened anew for each reply's records, which go out in one write. So several processes can share it,
    and it can be rotated by renaming. A file that cannot be written raises OSError here, and is a fault later on.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, text: bool = False, logger: logging.Logger = _logger
    ) -> None:
        self._path = None if path is None else os.path.abspath(os.path.expanduser(path))
        self._text = text
        self._logger = logger
        self._healthy_replies = self._healthy_length = 0
        self._emit([])

    @classmethod
    def from_settings(cls, settings: Settings, *, logger: logging.Logger = _logger) -> Recorder:
        """The recorder that `settings.records` and `settings.record_text` ask for."""
        return cls(settings.records, text=settings.record_text, logger=logger)

    def write(self, outcome: Outcome) -> None:
        """Write a record for each loop of the reply. A healthy reply is only counted, for the next record."""
        if not outcome.findings:
            self._healthy_replies += 1
            self._healthy_length += outcome.length
            return
        try:
            # A summary goes by a reply's first record, so that is the loop at which it would have been stopped.
            findings = sorted(outcome.findings, key=lambda finding: finding.action != "shadowed")
            self._emit([json.dumps(self._record(outcome, finding, index)) for index, finding in enumerate(findings)])
        except Exception:
            faults.report("the record of a loop is lost", self._logger)

    def _record(self, outcome: Outcome, finding: Finding, index: int) -> dict[str, Any]:
        detection = finding.detection.to_dict()
        if not self._text:
            del detection["unit"]
        healthy = {"replies": self._healthy_replies, "length": self._healthy_length}
        self._healthy_replies = self._healthy_length = 0
        return {
            KEY: VERSION,
            "time": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
            "request_id": _clipped(outcome.request_id),
            "model": _clipped(outcome.model),
            "endpoint": outcome.endpoint,
            "index": index,
            "channel": finding.channel,
            "choice": finding.choice,
            "detection": detection,
            "action": finding.action,
            "found_at": finding.at,
            "length": outcome.length,
            "length_in": outcome.unit,
            "ending": outcome.ending,
            "healthy": healthy,
        }

    def _emit(self, lines: list[str]) -> None:
        if self._path is None:
            for line in lines:
                self._logger.info("%s", line)
            return
        mode = 0o600 if self._text else 0o666  # Model text is for the operator alone.
        with open(self._path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write("".join(line + "\n" for line in lines).encode())


def log_to_stderr() -> None:
    """For a server's own process: show the records that go to the log, as bare lines of JSON."""
    _logger.addHandler(logging.StreamHandler())
    _logger.setLevel(logging.INFO)
    _logger.propagate = False


def _clipped(name: object) -> str | None:
    return name[:MAX_NAME] if isinstance(name, str) else None
