"""Judging a batch of rows. This is the part that runs in the worker processes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from math import isfinite
from typing import Any, Literal, NamedTuple

from spinguard import Config, Detection, analyze, detect
from spinguard.analysis import Report, shifted
from spinguard.cli.scan.chats import Message
from spinguard.cli.scan.cleaning import cleaned
from spinguard.cli.scan.fields import Fields, Messages
from spinguard.cli.scan.files import FileError
from spinguard.cli.scan.requests import request_of
from spinguard.cli.scan.rows import BLANK, Edits, LostRowError, Path, Row, RowError, dotted

Write = Literal["filtered", "cleaned", None]

_SHORT = 4096  # Characters. Below this, a Report and a lazy prompt cost more than `detect`, which rules most texts out.


class Job(NamedTuple):
    """What to do with each row."""

    config: Config
    fields: Fields
    write: Write


class Loop(NamedTuple):
    line: int | None
    item: int | None
    field: str
    row_id: str | float | None
    caught: Detection
    """Where a live guard would have stopped it."""
    extent: Detection
    runs_to_end: bool
    length: int
    lines_before: int
    """Line breaks in the message before the loop."""


class Problem(NamedTuple):
    line: int | None
    item: int | None
    message: str
    lost: bool = False
    """Whether some of the file was not read."""


@dataclass
class Findings:
    """What a batch holds."""

    rows: int = 0
    """Blank ones too."""
    filled_rows: int = 0
    messages: int = 0
    characters: int = 0
    paths: dict[Path, None] = field(default_factory=dict)
    """Where the messages were, in the order first seen."""
    events: list[Loop | Problem] = field(default_factory=list)
    changes: dict[int, Edits | None] = field(default_factory=dict)


def judge_all(job: Job, batches: list[Iterable[Row]]) -> list[Findings]:
    return [_judge(job, rows) for rows in batches]


def _judge(job: Job, rows: Iterable[Row]) -> Findings:
    found = Findings()
    config, fields, paths = job.config, job.fields, found.paths
    index, blank, count, characters = -1, 0, 0, 0
    try:
        for index, (line, item, row) in enumerate(rows):
            if row is BLANK:
                blank += 1
                continue
            try:
                messages = fields.messages_of(row)
            except RowError as error:
                found.events.append(Problem(line, item, str(error), isinstance(error, LostRowError)))
                continue
            for message in messages:
                path, text = message.path, message.text
                paths[path] = None
                count += 1
                characters += len(text)
                if len(text) < _SHORT and detect(text, config) is None:
                    continue
                prompt = partial(request_of, row, message, messages, fields)
                report = analyze(text, config, prompt)
                if not report.loops:
                    continue
                found.events += _loops(report, message, (line, item, row), config)
                if job.write == "cleaned":
                    edits = cleaned(row, message, report, partial(analyze, config=config, prompt=prompt))
                    _add_change(found.changes, index, edits)
                elif job.write:
                    _add_change(found.changes, index, None)
    except (FileError, OSError) as error:
        found.events.append(Problem(None, None, f"cannot read it: {error}", lost=True))
    found.rows, found.filled_rows, found.messages, found.characters = index + 1, index + 1 - blank, count, characters
    return found


def _loops(report: Report, message: Message, row: Row, config: Config) -> Iterable[Loop]:
    line, item, value = row
    text, counted, lines_before = message.text, 0, 0
    for extent in report.loops:
        caught = report.first if extent is report.loops[0] else _caught(extent, text, config)
        lines_before, counted = lines_before + text.count("\n", counted, extent.start), extent.start
        runs_to_end = report.runs_to_end and extent is report.loops[-1]
        place = line, item, dotted(message.path), _id_of(value)
        yield Loop(*place, caught or extent, extent, runs_to_end, len(text), lines_before)


def _caught(extent: Detection, text: str, config: Config) -> Detection | None:
    """Return where a guard that started at a loop would stop it."""
    hit = detect(text[extent.start : extent.end], config)
    return hit and shifted(hit, extent.start)


def _id_of(row: Any) -> str | float | None:
    """Return the row's own id. That of a batch's result is the one that its author chose."""
    if isinstance(row, Messages):
        return row.row_id or None
    ids = {key.lower(): value for key, value in row.items()} if isinstance(row, dict) else {}
    row_id = ids.get("custom_id", ids.get("id"))
    return row_id if isinstance(row_id, str | int) or (isinstance(row_id, float) and isfinite(row_id)) else None


def _add_change(changes: dict[int, Edits | None], index: int, edits: Edits | None) -> None:
    """A row is left out if any one of its messages asks for that."""
    earlier = changes.get(index, {})
    changes[index] = None if edits is None or earlier is None else {**earlier, **edits}
