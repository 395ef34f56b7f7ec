"""Find loops in saved model output.

`files` opens a path, a module of `formats` cuts it into batches of rows, `fields` finds the model's messages in a row,
and `findings` judges them, in the processes of `workers`. `scanner` joins these, and feeds `report` and `output`.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

from spinguard.cli.options import add_settings_arguments, settings_from
from spinguard.cli.scan.fields import Fields
from spinguard.cli.scan.files import STDIN, SUFFIXES, files_under, suffix_of
from spinguard.cli.scan.findings import Job, Write
from spinguard.cli.scan.output import open_output
from spinguard.cli.scan.reading import FORMATS, Reader
from spinguard.cli.scan.report import Place, Reporter
from spinguard.cli.scan.scanner import Scanner
from spinguard.cli.scan.workers import cores

_BAR_DELAY = 0.3  # Seconds before the progress bar shows.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 for clean, 1 for loops, 2 for errors."
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a file or a folder; - or none for standard input")
    add("--field", action="append", help="where a row keeps the model's text, such as reply.body; may be repeated")
    add("--prompt-field", action="append", metavar="FIELD", help="where a row keeps the request; may be repeated")
    add("--format", choices=FORMATS, help="default: by each file's name and start")
    add("--encoding", type=_encoding, help="for files that are not in UTF-8, UTF-16 or UTF-32")
    write = parser.add_mutually_exclusive_group()
    write.add_argument("--write-filtered", metavar="FILE", help="write the rows without loops to a new file")
    write.add_argument("--write-cleaned", metavar="FILE", help="write the rows, with their repeats cut, to a new file")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--jobs", type=_jobs, metavar="N", help="processes that scan (default: one for each core)")
    add("--json", action="store_true", help="print JSON Lines: each loop and error, then a summary")
    add("--exit-zero", action="store_true", help="exit with 0 even if there are loops; errors still give 2")
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not args.paths and sys.stdin.isatty():
        raise ValueError("name a file or a folder, or pipe text in")
    named = list(dict.fromkeys(args.paths or [STDIN]))
    target = args.write_filtered or args.write_cleaned
    if "" in (args.write_filtered, args.write_cleaned):
        raise ValueError("the name of the file to write is empty")
    if target and (len(named) > 1 or os.path.isdir(named[0])):
        raise ValueError("a file is written from one input: name one file, not several or a folder")
    write: Write = "filtered" if args.write_filtered else "cleaned" if target else None
    job = Job(settings_from(args).config, Fields(args.field or (), args.prompt_field or ()), write)
    report = Reporter(as_json=args.json)
    paths = list(_expand(named, report))
    with (
        open_output(target, named[0], args.overwrite) if target else nullcontext() as output,
        _progress_bar([path for path, _ in paths], report) as on_read,
    ):
        scanner = Scanner(Reader(job, args.format, args.encoding, on_read), report, output)
        scanner.scan(paths, args.jobs or cores())
    report.finish(scanner.written)
    return 2 if report.errors else 1 if report.loops and not args.exit_zero else 0


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding, such as cp1252 or shift_jis") from None
    return name


def _jobs(value: str) -> int:
    if not value.isdecimal() or not int(value):
        raise argparse.ArgumentTypeError(f"must be a whole number, 1 or more, not {value!r}")
    return int(value)


def _expand(paths: Iterable[str], report: Reporter) -> Iterator[tuple[str, bool]]:
    """Yield each file, and whether it was named rather than found in a folder."""
    for path in paths:
        if path == STDIN or not os.path.isdir(path):
            yield path, True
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
        yield from ((file, False) for file in known)


@contextmanager
def _progress_bar(paths: list[str], report: Reporter) -> Iterator[Callable[[int], object]]:
    """Give a function that counts bytes read, and shows them if there is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _size: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # No thread of its own, since the workers may be forked.
    total = None if STDIN in paths else sum(os.path.getsize(path) for path in paths if os.path.isfile(path))
    with tqdm(total=total, unit="B", unit_scale=True, leave=False, delay=_BAR_DELAY) as bar:
        report.before_print = bar.clear
        yield bar.update
