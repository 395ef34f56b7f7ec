"""JSON Lines. The file is only cut into blocks of whole lines here, so that the workers do the parsing."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from spinguard.cli.scan import json_text, rows
from spinguard.cli.scan.files import FileError, Source
from spinguard.cli.scan.rows import Batch, Changes, Row


@dataclass
class _Extent:
    """Bytes of a file. A worker reads them from the disk several times faster than it would from a pipe."""

    path: str
    identity: os.stat_result
    start: int
    size: int

    def __len__(self) -> int:
        return self.size

    def read(self) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            file.seek(self.start)
            data = file.read(self.size)
            if len(data) < self.size or not os.path.samestat(os.fstat(file.fileno()), self.identity):
                raise FileError("it was replaced or shortened while it was being read")
        return data


@dataclass
class _Lines:
    block: str | bytes | _Extent

    def __iter__(self) -> Iterator[Row]:
        parse, limit = json_text.parse, rows.MAX_ROW
        for number, line in enumerate(self._split(), 1):
            yield number, None, parse(line) if len(line) <= limit else rows.too_long()

    def rewrite(self, changes: Changes) -> str | bytes:
        if not changes:
            return self._read()
        lines = self._split()
        for index, edits in changes.items():
            line = lines[index]
            text = "" if edits is None else json_text.edited(line if isinstance(line, str) else line.decode(), edits)
            lines[index] = text if isinstance(line, str) else text.encode()
        return lines[0][:0].join(lines)  # type: ignore[no-any-return]

    def _read(self) -> str | bytes:
        return self.block.read() if isinstance(self.block, _Extent) else self.block

    def _split(self) -> list[Any]:
        block = self._read()
        return (io.StringIO(block, newline="") if isinstance(block, str) else io.BytesIO(block)).readlines()


def batches(source: Source) -> Iterator[Batch]:
    # Bytes are faster than text, but only text knows other encodings, and lines that end in a bare CR.
    as_bytes = codecs.lookup(source.encoding).name == "utf-8" and (b"\n" in source.head or b"\r" not in source.head)
    blocks: Iterator[str | bytes | _Extent]
    if as_bytes and source.on_disk and os.path.getsize(source.path) > rows.BATCH_SIZE:
        blocks = _extents(source)
    else:
        blocks = _blocks(source, source.stream if as_bytes else source.text())
    for block in blocks:
        lines = _Lines(block)
        yield Batch(lines, len(block), lines.rewrite, lines_from_start=False)


def _blocks(source: Source, stream: IO[Any]) -> Iterator[str | bytes]:
    while block := stream.read(rows.BATCH_SIZE):
        block += _rest_of_line(stream)
        if source.damage:  # The last line is cut off, and the damage is the error to report.
            block += stream.read()
            block = block[: block.rfind("\n" if isinstance(block, str) else b"\n") + 1]
        yield block


def _extents(source: Source) -> Iterator[_Extent]:
    path = os.path.realpath(source.path)
    with open(path, "rb") as file:
        identity = os.fstat(file.fileno())
        while (start := file.tell()) < identity.st_size:
            end = file.seek(min(start + rows.BATCH_SIZE, identity.st_size)) + len(_rest_of_line(file))
            source.on_read(file.tell() - start)
            yield _Extent(path, identity, start, end - start)


def _rest_of_line(stream: IO[Any]) -> Any:
    """Read to the end of the line, but return no more of it than shows that it is too long."""
    rest = last = stream.readline(rows.MAX_ROW + 1)
    while len(rest) > rows.MAX_ROW and last and last[-1:] not in ("\n", "\r", b"\n"):
        last = stream.readline(rows.BATCH_SIZE)
    return rest
