"""Sum up the records of loops: what would have been stopped, the output saved, and the likely false alarms."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .._options import check_range
from ..quoting import quote

if TYPE_CHECKING:
    from ..summary import Summary

_MAX_WARNINGS = 10
_MAX_PATH = 4096
_MAX_LISTED = 1_000_000
_ENDINGS = {"length": "hit a limit", "stopped": "server stop", "aborted": "client left", "error": "failed"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="records, or logs that hold them: compressed or not, or - for stdin")
    add("--list", type=int, default=20, metavar="N", help="list this many likely false alarms (default: %(default)s)")
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from ..summary import Summary, records_in

    check_range("--list", args.list, 0, _MAX_LISTED)
    summary, damaged = Summary(args.list), 0
    for path, number, line in _lines(args.files):
        try:
            if isinstance(line, Exception):
                raise ValueError(line)
            for record in records_in(line):
                summary.add(record)
        except ValueError as error:
            damaged += 1
            if damaged <= _MAX_WARNINGS:
                print(f"{_shown(path, _MAX_PATH)}:{number}: {_shown(str(error))}", file=sys.stderr)
    print(json.dumps(summary.to_dict(), indent=2) if args.json else "\n".join(_report(summary)))
    if damaged:
        print(f"damaged records left out: {damaged:,}", file=sys.stderr)
    return 2 if damaged else 0


def _lines(paths: Sequence[str]) -> Iterator[tuple[str, int, str | Exception]]:
    """Each line with its place. An archive that breaks off gives what it holds, and then the reason."""
    from .scan.files import FileError, open_source

    for path in paths:
        number = 0
        try:
            with open_source(path, None, lambda size: None) as source:
                for number, line in enumerate(source.text(newline=None), 1):
                    yield path, number, line
        except (FileError, UnicodeError) as error:
            yield path, number + 1, error


def _report(summary: Summary) -> Iterator[str]:
    if not summary.looped_replies:
        yield "No records of loops."
        return
    looped = _part(summary.looped_replies, summary.replies)
    yield f"Replies up to the last record: {summary.replies:,}, of which {looped} looped"
    yield f"Loops by action: {_counts(summary.actions)}"
    yield f"Loops by kind: {_counts(summary.kinds)}"
    if not (endings := summary.all_endings):
        return
    yield f"\nWould have been stopped: {_part(endings.total(), summary.replies)}"
    by_size = sorted(summary.endings.items(), key=lambda item: -item[1].total())
    yield from _table(
        ["model", "replies", *_ENDINGS.values(), "finished"],
        [[model, counts.total(), *(counts[ending] for ending in (*_ENDINGS, "finished"))] for model, counts in by_size],
    )
    yield ""
    for unit, output in summary.output.items():
        yield (
            f"Output saved: {_part(output.saved, output.total)} of {output.total:,} {_shown(unit)},"
            f" {output.saved_from_finished:,} of them in replies that finished"
        )
    yield f"\nLikely false alarms, which finished by themselves: {_part(endings['finished'], summary.replies)}"
    if summary.false_alarms:
        names = ["request", "model", "channel", "kind", "found at", "length", "sample"]
        yield from _table(names, [_false_alarm(record) for record in summary.false_alarms])


def _false_alarm(record: dict[str, Any]) -> list[Any]:
    detection = record["detection"]
    names = [record["request_id"], record["model"], record["channel"], detection["kind"]]
    return [*names, record["found_at"], record["length"], str(detection.get("unit", ""))]


def _table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    """Numbers are set to the right, and text to the left."""
    cells = [names, *([f"{cell:,}" if isinstance(cell, int) else _shown(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [">" if isinstance(cell, int) else "<" for cell in rows[0]]
    for row in cells:
        padded = (f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        yield ("  " + "  ".join(padded)).rstrip()


def _shown(text: str | None, limit: int = 80) -> str:
    """Clients choose ids and models' names, so anything but plain text is quoted."""
    if not text:
        return "-"
    return text if text.isprintable() and text == text.strip() and len(text) <= limit else quote(text, limit)


def _part(part: int, whole: int) -> str:
    return f"{part:,} ({100 * part / (whole or 1):.3g}%)"


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{_shown(name)} {count:,}" for name, count in counts.most_common())
