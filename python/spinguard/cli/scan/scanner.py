"""The run itself: files are read in turn, their batches are judged by the workers, and the findings are reported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from spinguard.analysis import shifted
from spinguard.cli.scan.files import FORMAT_OF_SUFFIX, STDIN, FileError, suffix_of
from spinguard.cli.scan.findings import Findings, Loop, Problem, judge_all
from spinguard.cli.scan.output import Output
from spinguard.cli.scan.reading import NoFieldError, Opened, Reader
from spinguard.cli.scan.report import Place, Reporter, Written
from spinguard.cli.scan.rows import Batch, grouped
from spinguard.cli.scan.workers import map_in_order

_COST_OF_A_BATCH = 1 << 11  # In characters, so that empty files also fill a task.


@dataclass
class _File:
    """An input, and the totals of those of its batches that have come back."""

    name: str
    format: str = ""  # Empty if it could not be opened.
    is_one_object: bool = False  # If it has just one row: a table by columns, or rows under a key, may be in that.
    skipped: bool = False
    failure: str = ""  # Why it could not be read to its end.
    lost: bool = False
    lines: int = 0
    rows: int = 0
    messages: int = 0
    characters: int = 0
    problems: int = 0
    cleaned: int = 0
    left_out: int = 0
    text_loops: list[Loop] = field(default_factory=list)  # They wait for the length of the text.

    @property
    def is_text(self) -> bool:
        return self.format == "text"


class Scanner:
    """Scans files. With an `output`, there is one, and it is written again."""

    def __init__(self, reader: Reader, report: Reporter, output: Output | None) -> None:
        self._reader, self._report, self._output = reader, report, output
        self.written: Written | None = None

    def scan(self, paths: Iterable[tuple[str, bool]], workers: int) -> None:
        """Each path comes with whether the user named it."""
        parts = (part for path, named in paths for part in self._read(path, named))
        groups = grouped(parts, lambda part: _COST_OF_A_BATCH + (part[1].size if part[1] else 0))
        tasks = ((group, [batch.rows for _, batch in group if batch]) for group, _ in groups)
        with closing(map_in_order(partial(judge_all, self._reader.job), tasks, workers)) as results:
            for group, all_findings in results:
                findings = iter(all_findings)
                for file, batch in group:
                    if batch:
                        self._add(file, batch, next(findings))
                    else:
                        self._finish(file)

    def _read(self, path: str, named: bool) -> Iterator[tuple[_File, Batch | None]]:
        """Yield each batch of a file, and then None."""
        file = _File("<stdin>" if path == STDIN else path)
        try:
            with self._reader.open(path, named) as opened:
                file.format, file.is_one_object = opened.format, opened.is_object
                if self._output:
                    self._begin_output(self._output, opened, path)
                yield from ((file, batch) for batch in opened.batches)
        except (FileError, ImportError) as error:
            file.failure, file.skipped = str(error), isinstance(error, NoFieldError) and not named
        except (OSError, UnicodeError) as error:
            file.failure = f"cannot read it: {getattr(error, 'strerror', None) or error}"
        yield file, None

    def _begin_output(self, output: Output, opened: Opened, path: str) -> None:
        write = self._reader.job.write
        if not opened.writer or (opened.format == "text" and write == "filtered"):
            kind = "plain text" if opened.writer else "a saved stream"
            raise FileError(f"{kind} has no rows to write with --write-{write}")
        named, named_before = (FORMAT_OF_SUFFIX.get(suffix_of(each)) for each in (output.path, path))
        if named not in (None, named_before, opened.format):
            raise FileError(f"it is {opened.format}, and scan writes the same format, not {named}: change the new name")
        output.writer = opened.writer(output.file)

    def _add(self, file: _File, batch: Batch, found: Findings) -> None:
        for event in found.events:
            if not batch.lines_from_start and event.line:
                event = event._replace(line=file.lines + event.line)
            if isinstance(event, Problem):
                file.problems += 1
                file.lost |= event.lost
                self._report.error(event.message, Place(file.name, event.line, event.item))
            elif file.is_text:
                file.text_loops.append(_within_file(event, file.characters))
            else:
                self._report.loop(event, file.name)
        self._report.scanned(found.paths)
        file.lines += found.rows
        file.rows += found.filled_rows
        file.messages += found.messages
        file.characters += found.characters
        if self._output and self._output.writer and not file.lost:
            self._output.writer.write(batch.rewrite(found.changes))
            left_out = sum(edits is None for edits in found.changes.values())
            file.left_out += left_out
            file.cleaned += len(found.changes) - left_out

    def _finish(self, file: _File) -> None:
        report = self._report
        if file.skipped:
            report.skipped += 1
            return
        if file.is_text:  # Its pieces are one message.
            file.rows, file.messages, file.cleaned = (min(n, 1) for n in (file.rows, file.messages, file.cleaned))
        for loop in file.text_loops:
            runs_to_end = loop.runs_to_end and loop.length == file.characters
            report.loop(loop._replace(length=file.characters, runs_to_end=runs_to_end), file.name)
        report.files += bool(file.format)
        report.messages += file.messages
        report.characters += file.characters
        if file.failure or not (file.messages or file.problems):
            why = "no row has anything that a model wrote" if file.rows else "it has no rows"
            why = "no event has text in a protocol that spinguard knows" if file.format == "sse" else why
            report.error(file.failure or f"no message in it: {why}", Place(file.name))
        if self._output and file.is_one_object and file.rows == file.left_out == 1:
            advice = "save it as an array or as lines, or use --write-cleaned"
            report.error(f"not written, since the input is one object and not rows: {advice}", Place(self._output.path))
        elif self._output and file.messages and not (file.failure or file.lost):
            self._output.commit()
            unscanned = 0 if file.is_text else file.problems
            self.written = Written(self._output.path, file.rows - file.left_out, file.cleaned, unscanned, file.left_out)
        elif self._output:
            report.error("not written, because of the errors in its input", Place(self._output.path))


def _within_file(loop: Loop, offset: int) -> Loop:
    """Count a loop's line and offsets from the start of the file, not from that of its piece of the text."""
    line = (loop.line or 1) + loop.lines_before
    caught, extent = shifted(loop.caught, offset), shifted(loop.extent, offset)
    return loop._replace(line=line, caught=caught, extent=extent, length=offset + loop.length)
