"""A JSON document, read a row at a time: each item of a top-level array, and each value outside one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TextIO

from spinguard.cli.scan import json_text, rows
from spinguard.cli.scan.files import Source
from spinguard.cli.scan.rows import Batch, Changes, LostRowError, Row, RowError

_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")


class _Value(NamedTuple):
    line: int
    item: int | None
    before: str  # The brackets, commas and white space since the last value.
    source: str | RowError  # Empty for the end of the file.


@dataclass
class _Values:
    values: list[_Value]

    def __iter__(self) -> Iterator[Row]:
        for line, item, _, source in self.values:
            yield line, item, json_text.parse(source) if isinstance(source, str) else source


class _Rewriter:
    """Leaves rows out of an array. The next row takes the place of a first one, so that no comma is left over."""

    def __init__(self) -> None:
        self._opened = False  # Whether the last thing written is the start of an array.

    def __call__(self, values: list[_Value], changes: Changes) -> str:
        parts = []
        for index, (_, item, before, source) in enumerate(values):
            edits = changes.get(index, {})
            if not item or not (self._opened or edits is None):
                parts.append(before)
                self._opened = True
            if edits is not None:
                parts.append(json_text.edited(str(source), edits) if edits else str(source))
                self._opened = False
        return "".join(parts)


def batches(source: Source) -> Iterator[Batch]:
    rewrite = _Rewriter()
    for values, size in rows.grouped(_values(source.text()), lambda value: len(value.before) + len(str(value.source))):
        yield Batch(_Values(values), size, partial(rewrite, values))


def _values(stream: TextIO) -> Iterator[_Value]:
    """Nothing marks the next row after a syntax error, so the first one ends the file."""
    buffer, at, line, before = "", 0, 1, ""
    item: int | None = None  # The index of the next item, inside an array.
    while True:
        start = _BETWEEN_ROWS.match(buffer, at).end()  # type: ignore[union-attr]
        line, before, at = line + buffer.count("\n", at, start), before + buffer[at:start], start
        if len(before) >= rows.BATCH_SIZE:
            yield _Value(line, None, before, "")
            before = ""
        if at == len(buffer):
            buffer, at = stream.read(rows.BATCH_SIZE), 0
            if not buffer:
                break
        elif buffer[at] == ("[" if item is None else "]"):
            before, at, item = before + buffer[at], at + 1, 0 if item is None else None
        else:
            try:
                end = json_text.DECODER.raw_decode(buffer, at)[1]
            except (ValueError, RecursionError) as error:
                held = len(buffer) - at
                # Doubling keeps the cost of parsing a long row again and again linear.
                wanted = min(max(held, rows.BATCH_SIZE), rows.MAX_ROW + 1 - held)
                if _is_cut(error) and wanted <= 0:
                    problem = str(rows.too_long())
                elif _is_cut(error) and (more := stream.read(wanted)):
                    buffer, at = buffer[at:] + more, 0
                    continue
                else:
                    problem = json_text.syntax_error(error)
                    line += buffer.count("\n", at, getattr(error, "pos", at))
                yield _Value(line, item, before, LostRowError(f"{problem}; the rest of the file was not read"))
                return
            yield _Value(line, item, before, buffer[at:end])
            line, before, at = line + buffer.count("\n", at, end), "", end
            item = None if item is None else item + 1
    yield _Value(line, None, before, "" if item is None else LostRowError("the file ends before the array does"))


def _is_cut(error: Exception) -> bool:
    """Say whether more text might mend the error: it lies in the last literal or escape, or in an open string."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or error.pos >= len(error.doc) - len(r"\ud83d\ude00")
    )
