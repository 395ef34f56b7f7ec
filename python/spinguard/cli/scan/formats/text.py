"""Plain text: the whole file is one message. A long one is judged in pieces, cut where no loop runs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TextIO

from spinguard import Config, analyze
from spinguard.cli.scan import rows
from spinguard.cli.scan.files import Source, undecodable
from spinguard.cli.scan.rows import Batch, Changes, Row, RowError

_MARGIN = 1 << 16  # Characters on each side of a cut that must show no loop across it: many times what a guard needs.


def batches(source: Source, config: Config) -> Iterator[Batch]:
    stream, line, readable = source.text(newline=None), 1, True
    for piece in _pieces(stream, config):
        piece_rows: list[Row] = [(line, None, piece)]
        if readable and (bad := undecodable(piece)):
            piece_rows.append((line + piece.count("\n", 0, bad[0]), None, RowError(bad[1])))
            readable = False
        newline = stream.newlines if isinstance(stream.newlines, str) else "\n"
        yield Batch(piece_rows, len(piece), partial(_rewrite, piece, newline))
        line += piece.count("\n")


def _pieces(stream: TextIO, config: Config) -> Iterator[str]:
    size = rows.BATCH_SIZE
    text = stream.read(size + _MARGIN)
    while len(text) == size + _MARGIN:
        around = text[-2 * _MARGIN :]
        cut = len(around) - _MARGIN
        if size < rows.MAX_ROW and any(loop.start <= cut <= loop.end for loop in analyze(around, config).loops):
            size *= 2
        else:
            yield text[:size]
            text, size = text[size:], rows.BATCH_SIZE
        text += stream.read(size + _MARGIN - len(text))
    yield text


def _rewrite(piece: str, newline: str, changes: Changes) -> str:
    text: str = (changes.get(0) or {}).get((), piece)
    return text.replace("\n", newline)
