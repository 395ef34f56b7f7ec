"""CSV and TSV, as programs and spreadsheets write them. A row is an object with the header's names as its keys."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TextIO

from spinguard.cli.scan import rows
from spinguard.cli.scan.files import FileError, Source, suffix_of, undecodable
from spinguard.cli.scan.rows import BLANK, Batch, Changes, Edits, LostRowError, RowError
from spinguard.quoting import quote

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20  # The most rows above the header.
_NAME = re.compile(r".{0,80}")


class Header(NamedTuple):
    """The row that names the columns, and how the file separates cells."""

    names: list[str]
    position: int  # Rows above it.
    delimiter: str
    padded: bool  # Whether a space follows each delimiter.


class _Record(NamedTuple):
    line: int
    source: str
    value: Any


def find_header(source: Source, is_field: Callable[[str], bool]) -> Header:
    """Find the header: the first row of names with a field that scan would read, or else the widest.

    It also decides the delimiter, since the commas and semicolons of model text mislead `csv.Sniffer`.
    """
    sample = source.head.decode(source.encoding, "replace").removeprefix("\ufeff")
    candidates = []
    for delimiter in "\t" + _DELIMITERS if suffix_of(source.path) == ".tsv" else _DELIMITERS:
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
        with suppress(csv.Error):
            for position, cells in enumerate(islice(reader, _TITLE_ROWS)):
                if any(cells) and all(map(_NAME.fullmatch, cells)):
                    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
                    candidates.append(Header([cell.strip().strip('"') for cell in cells], position, delimiter, padded))

    def rank(header: Header) -> tuple[bool, bool, int, int]:
        return any(map(is_field, header.names)), sum(map(bool, header.names)) > 1, -header.position, len(header.names)

    return max(candidates, key=rank, default=Header([], 0, ",", False))


def batches(source: Source, header: Header, is_field: Callable[[str], bool]) -> Iterator[Batch]:
    for name in filter(is_field, header.names):
        if header.names.count(name) > 1:
            raise FileError(f"two columns are named {quote(name)}: rename one")
    csv.field_size_limit(max(csv.field_size_limit(), rows.MAX_ROW))
    for records, size in rows.grouped(_records(source.text(), header), lambda record: len(record.source)):
        yield Batch([(line, None, value) for line, _, value in records], size, partial(_rewrite, header, records))


def _records(stream: TextIO, header: Header) -> Iterator[_Record]:
    lines: list[str] = []  # Those of the row being read.
    length = 0

    def read_line() -> str:
        nonlocal length
        lines.append(stream.readline(rows.MAX_ROW + 1))
        length += len(lines[-1])
        if length > rows.MAX_ROW:
            raise csv.Error(str(rows.too_long()))
        return lines[-1].removeprefix("\ufeff") if len(lines) == 1 else lines[-1]

    reader = csv.reader(iter(read_line, ""), delimiter=header.delimiter, skipinitialspace=header.padded, strict=True)
    line = 1
    try:
        for position, cells in enumerate(reader):
            source = "".join(lines)
            yield _Record(line, source, _value(cells, source, header.names) if position > header.position else BLANK)
            line, length = line + len(lines), 0
            lines.clear()
    except csv.Error as error:
        yield _Record(line, "", LostRowError(f"not CSV: {error}; the rest of the file was not read"))


def _value(cells: list[str], source: str, names: list[str]) -> Any:
    if bad := undecodable(source):
        return RowError(bad[1])
    if cells == names or not any(cell.strip(" \t\x1a") for cell in cells):  # Files joined by `cat` repeat the header.
        return BLANK
    if any(cells[len(names) :]):
        return RowError(f"the row has {len(cells)} cells and the header {len(names)}: is a cell missing its quotes?")
    if source.count("\r") > source.endswith("\r\n"):  # Windows has changed the line breaks inside cells too.
        cells = [cell.replace("\r\n", "\n") for cell in cells]
    return dict(zip(names, cells + [""] * (len(names) - len(cells)), strict=False))


def _rewrite(header: Header, records: list[_Record], changes: Changes) -> str:
    kept = ((record.source, changes.get(index, {})) for index, record in enumerate(records))
    return "".join(_edited(source, edits, header) if edits else source for source, edits in kept if edits is not None)


def _edited(source: str, edits: Edits, header: Header) -> str:
    """Replace cells in the text of a row. The others keep their quotes, or their lack of them."""
    delimiter, padding = re.escape(header.delimiter), " *" if header.padded else ""
    cells = re.finditer(rf'(?:^|{delimiter}){padding}("[^"]*(?:""[^"]*)*"|[^{delimiter}\r\n]*)', source)
    parts, done = [], 0
    for name, cell in zip(header.names, cells, strict=False):
        if (text := edits.get((name,))) is not None:
            text = text.replace("\n", "\r\n") if "\r\n" in cell[1] else text
            quoted = cell[1].startswith('"') or re.search(rf'["\r\n{delimiter}]', text)
            parts += [source[done : cell.start(1)], '"' + text.replace('"', '""') + '"' if quoted else text]
            done = cell.end(1)
    return "".join([*parts, source[done:]])
