"""What `spinguard scan` prints, for people or as JSON Lines."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from spinguard.quoting import describe, quote

if TYPE_CHECKING:
    from spinguard import Detection


class Place(NamedTuple):
    """A file, a line in it, and an index if the file is an array."""

    file: str
    line: int | None = None
    item: int | None = None

    def __str__(self) -> str:
        name = self.file if self.file.isprintable() else repr(self.file)
        line = "" if self.line is None else f":{self.line}"
        return name + line + ("" if self.item is None else f": item {self.item}")


class Report:
    """Prints each loop and error as it comes, and keeps only the totals."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self.before_print: Callable[[], object] = lambda: None
        self.files = self.skipped = self.messages = self.characters = self.loops = self.wasted = self.errors = 0

    def loop(self, hit: Detection, length: int, place: Place, field: str = "", row_id: Any = None) -> None:
        """Report a loop in a message of `length` characters."""
        wasted = length - hit.loop_start
        self.loops += 1
        self.wasted += wasted
        row_id = row_id if isinstance(row_id, str | int) or (isinstance(row_id, float) and isfinite(row_id)) else None
        if self._as_json:
            where = place._asdict() | {"field": field or None, "id": row_id}
            self._record("loop", **where, **hit.to_dict(), length=length, wasted=wasted)
            return
        inside = f" in {quote(field)}" if field else ""
        inside += "" if row_id is None else f" of id {quote(str(row_id))}"
        self._print(
            f"{place}: {hit.kind} loop{inside}: {describe(hit)}\n"
            f"  unit    {quote(hit.unit, 100)}\n"
            f"  begins  at character {hit.start:,}, caught at {hit.end:,}\n"
            f"  wasted  {wasted:,} of {length:,} characters ({wasted / length:.0%})"
        )

    def error(self, message: str, place: Place) -> None:
        """Report a file or a row that could not be scanned."""
        self.errors += 1
        if self._as_json:
            self._record("error", **place._asdict(), message=message)
        else:
            self._print(f"{place}: error: {message}", sys.stderr)

    def finish(self) -> int:
        """Print the summary, and return the exit status."""
        if self._as_json:
            totals = ("files", "skipped", "messages", "characters", "loops", "wasted", "errors")
            self._record("summary", **{name: getattr(self, name) for name in totals})
        else:
            share = self.wasted / (self.characters or 1)
            parts = [
                f"{_count(self.loops, 'loop')} in {_count(self.messages, 'message')} from {_count(self.files, 'file')}",
                f"{self.wasted:,} of {self.characters:,} characters wasted ({share:.1%})",
            ]
            if self.skipped:
                parts.append(f"{_count(self.skipped, 'file')} skipped by type")
            if self.errors:
                parts.append(_count(self.errors, "error"))
            self._print("; ".join(parts))
        return 2 if self.errors else 1 if self.loops else 0

    def _record(self, record_type: str, /, **fields: Any) -> None:
        self._print(json.dumps({"type": record_type, **fields}))

    def _print(self, text: str, file: TextIO | None = None) -> None:
        self.before_print()
        print(text, file=file)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
