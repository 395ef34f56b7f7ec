"""Find loops in saved model output."""

from __future__ import annotations

import argparse
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from spinguard import StreamGuard
from spinguard.cli.files import READ_ERRORS, STDIN, SUFFIXES, files_under, open_text, suffix_of, undecodable
from spinguard.cli.options import add_settings_arguments, settings_from
from spinguard.cli.report import Place, Report
from spinguard.cli.rows import RowError, Rows, json_document, json_lines, texts_of

_BAR_DELAY = 0.3  # Seconds before the progress bar shows.
_CHUNK = 1 << 16  # Characters of a plain file read at once.
_CHUNKS_KEPT = 32  # How far back the line on which a loop began can be found.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 for clean, 1 for loops, 2 for errors."
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a file or a folder; - or none for standard input")
    parser.add_argument(
        "--field", help="where a JSON row keeps its text, such as reply.body (default: text, or a chat)"
    )
    parser.add_argument("--format", choices=["text", "jsonl", "json"], help="default: by each file's name and start")
    parser.add_argument("--encoding", type=_encoding, help="for files that are not in UTF-8, UTF-16 or UTF-32")
    parser.add_argument("--json", action="store_true", help="print JSON Lines: each loop and error, then a summary")
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not args.paths and sys.stdin.isatty():
        raise ValueError("name a file or a folder, or pipe text in")
    guard = StreamGuard(settings_from(args).config)
    report = Report(as_json=args.json)
    named = dict.fromkeys(args.paths or [STDIN])
    paths = list(_expand(named, report))
    with _progress_bar(paths, report) as on_read:
        for path in paths:
            name = "<stdin>" if path == STDIN else path
            try:
                with open_text(path, args.encoding, on_read) as (stream, found):
                    report.files += 1
                    if found == "text" and args.field and path in named:
                        found = "jsonl"  # --field says that it has rows, even if the first is damaged.
                    match args.format or found:
                        case "text":
                            _scan_text(stream, name, guard, report)
                        case "jsonl":
                            _scan_rows(json_lines(stream), args.field, name, guard, report)
                        case "json":
                            _scan_rows(json_document(stream), args.field, name, guard, report)
            except BrokenPipeError:
                raise
            except READ_ERRORS as error:
                report.error(f"cannot read it: {getattr(error, 'strerror', None) or error}", Place(name))
    return report.finish()


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding, such as cp1252 or shift_jis") from None
    return name


def _expand(paths: Iterable[str], report: Report) -> Iterator[str]:
    for path in paths:
        if path == STDIN or not os.path.isdir(path):
            yield path
            continue
        files = list(
            files_under(path, lambda error: report.error(f"cannot read it: {error.strerror}", Place(error.filename)))
        )
        known = [file for file in files if suffix_of(file) in SUFFIXES]
        report.skipped += len(files) - len(known)
        if not known:
            report.error(
                f"no file here ends in {', '.join(filter(None, SUFFIXES))}: name the files to scan", Place(path)
            )
        yield from known


@contextmanager
def _progress_bar(paths: list[str], report: Report) -> Iterator[Callable[[int], object]]:
    """Give a function that counts bytes read, and shows them if there is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _size: None
        return
    from tqdm import tqdm

    total = None if STDIN in paths else sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    with tqdm(total=total, unit="B", unit_scale=True, leave=False, delay=_BAR_DELAY) as bar:
        report.before_print = bar.clear
        yield bar.update


def _scan_rows(rows: Rows, field: str | None, name: str, guard: StreamGuard, report: Report) -> None:
    for line, item, row in rows:
        try:
            texts = texts_of(row, field)
        except RowError as error:
            report.error(str(error), Place(name, line, item))
            continue
        for path, text in texts:
            report.messages += 1
            report.characters += len(text)
            guard.reset()
            if hit := guard.feed(text) or guard.finish():
                row_id = row.get("id") if isinstance(row, dict) else None
                report.loop(hit, len(text), Place(name, line, item), path, row_id)


def _scan_text(stream: TextIO, name: str, guard: StreamGuard, report: Report) -> None:
    """Scan a whole file as one message."""
    guard.reset()
    recent: deque[tuple[int, int, str]] = deque(maxlen=_CHUNKS_KEPT)  # The offset, line and text of each chunk.
    hit = bad = None
    length, line = 0, 1
    try:
        while chunk := stream.read(_CHUNK):
            if not bad and (bad := undecodable(chunk)):
                report.error(bad[1], Place(name, line + chunk.count("\n", 0, bad[0])))
            if not hit:
                recent.append((length, line, chunk))
                hit = guard.feed(chunk)
            length += len(chunk)
            line += chunk.count("\n")
    finally:  # A loop in the readable part of a damaged file still counts.
        report.messages += 1
        report.characters += length
        if hit := hit or guard.finish():
            lines = (
                first + text.count("\n", 0, hit.start - at) for at, first, text in reversed(recent) if at <= hit.start
            )
            report.loop(hit, length, Place(name, next(lines, None)))
