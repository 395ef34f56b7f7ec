"""Parquet, through pyarrow. A row is an object with the columns' names as its keys."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from spinguard._extras import require
from spinguard.cli.scan import rows
from spinguard.cli.scan.files import FileError, Source
from spinguard.cli.scan.rows import Batch, Changes, Row
from spinguard.protocols.conversation import replaced

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq
else:
    pa = require("pyarrow", "parquet")
    pq = require("pyarrow.parquet", "parquet")

_ROWS_READ_AT_ONCE = 512  # Parquet's own sizes say little, since a long text that repeats is stored once.
_ROW_GROUP_BYTES = 1 << 26
_WRITABLE_CODECS = {"UNCOMPRESSED": "none", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4"}


@dataclass
class _Rows:
    table: pa.RecordBatch
    first: int

    def __iter__(self) -> Iterator[Row]:
        return ((None, item, row) for item, row in enumerate(self.table.to_pylist(), self.first))


@contextmanager
def opened(source: Source) -> Iterator[pq.ParquetFile]:
    """Open the file. Its index is at its end, so a pipe or an archive is first copied to a temporary file."""
    with ExitStack() as stack:
        file: IO[bytes]
        if source.on_disk:
            file = stack.enter_context(open(source.path, "rb"))
        else:
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source.stream, file)
        try:
            yield pq.ParquetFile(file, buffer_size=rows.BATCH_SIZE, pre_buffer=False)
        except pa.ArrowException as error:
            raise FileError(f"cannot read it as Parquet: {error}") from None


def needed_columns(file: pq.ParquetFile, is_needed: Callable[[str], bool]) -> list[str]:
    return [field.name for field in file.schema_arrow if is_needed(field.name) or _may_hold_a_chat(field.type)]


def nests(file: pq.ParquetFile, columns: list[str]) -> bool:
    return any(field.type.num_fields for field in file.schema_arrow if field.name in columns)


def batches(source: Source, file: pq.ParquetFile, needed: list[str], *, whole: bool) -> Iterator[Batch]:
    """Only the `needed` columns become Python objects. The others are read only if `whole` rows are wanted."""
    bytes_per_row = sum(_stored_bytes(file)) / (file.metadata.num_rows or 1) if source.on_disk else 0
    first = 0
    for table in file.iter_batches(_ROWS_READ_AT_ONCE, columns=None if whole else needed, use_threads=False):
        yield Batch(_Rows(table.select(needed), first), table.nbytes, partial(_rewrite, table))
        source.on_read(int(bytes_per_row * len(table)))
        first += len(table)


def _may_hold_a_chat(kind: pa.DataType) -> bool:
    """Say whether a column nests objects with text, and no media."""
    inner = list(_inner_types(kind))
    has_text = any(pa.types.is_string(each) or pa.types.is_large_string(each) for each in inner)
    return has_text and any(map(pa.types.is_struct, inner)) and not any(map(pa.types.is_binary, inner))


def _inner_types(kind: pa.DataType) -> Iterator[pa.DataType]:
    yield kind
    for index in range(kind.num_fields):
        yield from _inner_types(kind.field(index).type)


def _column_chunks(file: pq.ParquetFile) -> Iterator[Any]:
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        yield from map(group.column, range(group.num_columns))


def _stored_bytes(file: pq.ParquetFile) -> Iterator[int]:
    return (chunk.total_compressed_size for chunk in _column_chunks(file))


def _rewrite(table: pa.RecordBatch, changes: Changes) -> pa.Table:
    parts, done = [], 0
    for index, edits in sorted(changes.items()):
        parts.append(table.slice(done, index - done))
        done = index + 1
        if edits is not None:
            row = table.slice(index, 1)
            for (name, *path), value in edits.items():
                column = row.schema.get_field_index(name)
                field = row.schema.field(column)
                cell = replaced(row[column][0].as_py(), tuple(path), value)
                row = row.set_column(column, field, pa.array([cell], field.type))
            parts.append(row)
    return pa.Table.from_batches([*parts, table.slice(done)], table.schema)


class Writer:
    """Writes tables with the schema, the metadata and the compression of another file."""

    def __init__(self, like: pq.ParquetFile, file: IO[bytes]) -> None:
        codec = next((chunk.compression for chunk in _column_chunks(like)), "")
        self._writer = pq.ParquetWriter(file, like.schema_arrow, compression=_WRITABLE_CODECS.get(codec, "snappy"))
        self._held: list[pa.Table] = []
        self._held_bytes = 0

    def write(self, table: pa.Table) -> None:
        self._held.append(table)
        self._held_bytes += table.nbytes
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        if self._held:
            self._writer.write_table(pa.concat_tables(self._held))
        self._held, self._held_bytes = [], 0
