"""What `spinguard scan` prints, for people or as JSON Lines."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from spinguard.quoting import describe, quote

if TYPE_CHECKING:
    from spinguard.cli.scan.findings import Loop
    from spinguard.cli.scan.rows import Path

_MOST_FIELDS = 20  # Named in the summary.
_MOST_REPEATS = 5  # Times that people are shown one error in a row. A wrong field gives it for every row of a file.


class Place(NamedTuple):
    """A file, a line in it, and an index if the file is an array or a table without lines."""

    file: str
    line: int | None = None
    item: int | None = None

    def __str__(self) -> str:
        name = self.file if self.file.isprintable() else repr(self.file)
        line = "" if self.line is None else f":{self.line}"
        return name + line + ("" if self.item is None else f": item {self.item}")


class Written(NamedTuple):
    """The new file, the rows in it, how many of those were cleaned or could not be scanned, and the rows left out."""

    file: str
    rows: int
    cleaned: int
    unscanned: int
    left_out: int


class Reporter:
    """Prints each loop and error as it comes, and keeps only the totals."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self.before_print: Callable[[], object] = lambda: None
        self.files = self.skipped = self.messages = self.characters = self.loops = self.wasted = self.errors = 0
        self._fields: dict[str, None] = {}
        self._last_error, self._repeats = ("", ""), 0

    def scanned(self, paths: Iterable[Path]) -> None:
        """Note the fields that held messages. Indices become `*`."""
        for path in paths:
            if path and len(self._fields) < _MOST_FIELDS:
                self._fields[".".join("*" if str(key).isdecimal() else str(key) for key in path)] = None

    def loop(self, loop: Loop, file: str) -> None:
        place, caught, extent = Place(file, loop.line, loop.item), loop.caught, loop.extent
        wasted = extent.end - extent.loop_start
        self.loops += 1
        self.wasted += wasted
        if self._as_json:
            where = place._asdict() | {"field": loop.field or None, "id": loop.row_id}
            whole = {"loop_end": extent.end, "runs_to_end": loop.runs_to_end, "length": loop.length, "wasted": wasted}
            self._record("loop", **where, **caught.to_dict(), **whole)
            return
        inside = f" in {quote(loop.field)}" if loop.field else ""
        inside += "" if loop.row_id is None else f" of id {quote(str(loop.row_id))}"
        ending = "runs to the end" if loop.runs_to_end else f"left at {extent.end:,}"
        self._print(
            f"{place}: {caught.kind} loop{inside}: {describe(extent)}\n"
            f"  unit    {quote(caught.unit, 100)}\n"
            f"  begins  at character {caught.start:,}, caught at {caught.end:,}, {ending}\n"
            f"  wasted  {wasted:,} of {loop.length:,} characters ({wasted / loop.length:.0%})"
        )

    def error(self, message: str, place: Place) -> None:
        """Report a file or a row that could not be scanned."""
        self.errors += 1
        if self._as_json:
            self._record("error", **place._asdict(), message=message)
            return
        self._repeats = self._repeats + 1 if (place.file, message) == self._last_error else 0
        self._last_error = place.file, message
        if self._repeats < _MOST_REPEATS:
            self._print(f"{place}: error: {message}", sys.stderr)
        elif self._repeats == _MOST_REPEATS:
            self._print(f"{place}: error: the same again; further ones are only counted", sys.stderr)

    def finish(self, written: Written | None) -> None:
        """Print the summary."""
        if self._as_json:
            totals = ("files", "skipped", "messages", "characters", "loops", "wasted", "errors")
            summary = {name: getattr(self, name) for name in totals} | {"fields": list(self._fields)}
            self._record("summary", **summary, **({"written": written._asdict()} if written else {}))
            return
        parts = [
            f"{_count(self.loops, 'loop')} in {_count(self.messages, 'message')} from {_count(self.files, 'file')}",
            f"{self.wasted:,} of {self.characters:,} characters wasted ({self.wasted / (self.characters or 1):.1%})",
        ]
        if self._fields:
            parts.append(f"scanned {', '.join(map(quote, self._fields))}")
        if self.skipped:
            parts.append(f"{_count(self.skipped, 'file')} skipped by type")
        if self.errors:
            parts.append(_count(self.errors, "error"))
        if written:
            notes = [f"{written.cleaned:,} cleaned", f"{written.left_out:,} left out"]
            notes += [f"{written.unscanned:,} copied unscanned"] if written.unscanned else []
            parts.append(f"wrote {_count(written.rows, 'row')} to {Place(written.file)} ({', '.join(notes)})")
        self._print("; ".join(parts))

    def _record(self, record_type: str, /, **fields: Any) -> None:
        self._print(json.dumps({"type": record_type, **fields}))

    def _print(self, text: str, file: TextIO | None = None) -> None:
        self.before_print()
        print(text, file=file)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
