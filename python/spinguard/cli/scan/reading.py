"""Opening one input as batches of rows, in whichever format it has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

from spinguard.cli.scan.files import FileError, Source, format_of, open_source, suffix_of
from spinguard.cli.scan.findings import Job
from spinguard.cli.scan.formats import csv, json, jsonl, streams, text
from spinguard.cli.scan.output import TextWriter, Writer
from spinguard.cli.scan.rows import Batch, RowError

FORMATS = ("text", "jsonl", "json", "csv", "parquet", "sse")


class NoFieldError(FileError):
    """A table that has no column to scan."""


class Opened(NamedTuple):
    batches: Iterator[Batch]
    writer: Callable[[IO[bytes]], Writer] | None
    """Makes the writer of a file like this one. A saved stream has none."""
    format: str
    is_object: bool = False
    """Whether it is a JSON document that starts with an object."""


@dataclass(frozen=True)
class Reader:
    """How to read each input."""

    job: Job
    format: str | None
    encoding: str | None
    on_read: Callable[[int], object]

    @contextmanager
    def open(self, path: str, named: bool) -> Iterator[Opened]:
        """`named` is false for a file found in a folder. Raises OSError, ImportError or FileError."""
        fields = self.job.fields
        with open_source(path, self.encoding, self.on_read) as source:
            if source.is_parquet and self.format not in (None, "parquet"):
                raise FileError(f"it is Parquet, not {self.format}: leave --format out")
            writer = partial(TextWriter, source)
            match self.format or self._format_of(source, named):
                case "text":
                    is_empty = not source.head and suffix_of(path) not in (".txt", ".md")
                    yield Opened(iter(()) if is_empty else text.batches(source, self.job.config), writer, "text")
                case "csv":
                    header = csv.find_header(source, fields.is_field)
                    if not header.names:
                        raise NoFieldError("no row near its start is a header that names the columns")
                    self._check_columns(header.names)
                    yield Opened(csv.batches(source, header, fields.is_field), writer, "csv")
                case "parquet":
                    from spinguard.cli.scan.formats import parquet

                    with parquet.opened(source) as file:
                        columns = parquet.needed_columns(file, fields.is_needed)
                        if not parquet.nests(file, columns):
                            self._check_columns(file.schema_arrow.names)
                        batches = parquet.batches(source, file, columns, whole=bool(self.job.write))
                        yield Opened(batches, partial(parquet.Writer, file), "parquet")
                case "sse":
                    yield Opened(streams.replies(streams.sse_rows(source), fields), None, "sse")
                case kind:
                    batches = (json if kind == "json" else jsonl).batches(source)
                    batches, is_stream = streams.joined_if_chunks(batches, fields)
                    is_object = source.start.startswith("{") and (kind == "json" or suffix_of(path) == ".json")
                    yield Opened(batches, None if is_stream else writer, kind, is_object)

    def _format_of(self, source: Source, named: bool) -> str:
        found, fields = format_of(source), self.job.fields
        if found != "text":
            return found
        if (fields.named and named) or suffix_of(source.path) not in (".txt", ".md"):
            header = csv.find_header(source, fields.is_field)
            if _is_plain(header):
                return "csv" if any(map(fields.is_field, header.names)) else "text"
        return "jsonl" if fields.named and named else "text"  # --field says that it has rows, even if one is damaged.

    def _check_columns(self, names: list[str]) -> None:
        """Refuse a table at once if every row would be refused."""
        try:
            self.job.fields.messages_of(dict.fromkeys(names, ""))
        except RowError as error:
            raise (FileError if any(map(self.job.fields.is_field, names)) else NoFieldError)(str(error)) from None


def _is_plain(header: csv.Header) -> bool:
    """Tell a table's first line from a sentence, which has a blank after each comma."""
    name = re.compile(r"[\w.-]*" if header.padded else r"[\w.-]*( [\w.-]+){0,2}")
    return not header.position and len(header.names) > 1 and all(map(name.fullmatch, header.names))
