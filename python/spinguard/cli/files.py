"""From the paths that a user names to streams of text: folders, standard input, compression and format."""

from __future__ import annotations

import gzip
import io
import json
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import PurePath
from typing import TextIO

STDIN = "-"
READ_ERRORS = (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error)
SUFFIXES = ("", ".txt", ".md", ".log", ".out", ".json", ".jsonl", ".ndjson")  # What is read inside a folder.

_DECOMPRESSORS: dict[bytes, Callable[[io.BufferedIOBase], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda stream: gzip.GzipFile(fileobj=stream),
    b"\xfd7zXZ\x00": lzma.LZMAFile,  # type: ignore[dict-item]
}
_HEAD = 4096  # Bytes looked at to tell the format.
_BLOCK = 1 << 16


def suffix_of(path: str) -> str:
    """Return the suffix that names the format: ".jsonl" for "runs.JSONL.gz"."""
    return PurePath(re.sub(r"\.(gz|xz)$", "", path.lower())).suffix


def files_under(folder: str, on_error: Callable[[OSError], object]) -> Iterator[str]:
    """Yield the files at any depth, in name order, but for hidden ones, pipes and devices."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if os.path.isfile(path) or not os.path.exists(path))


@contextmanager
def open_text(path: str, encoding: str | None, on_read: Callable[[int], object]) -> Iterator[tuple[TextIO, str]]:
    """Open a plain, gzip or xz file. Gives its text, and its format: "text", "jsonl" or "json".

    `on_read` gets the size of each read from the file. A byte that does not decode becomes a lone surrogate.
    """
    with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
        head, stream = _peek(file, on_read)  # type: ignore[arg-type]
        for magic, decompress in _DECOMPRESSORS.items():
            if head.startswith(magic):
                head, stream = _peek(decompress(stream), lambda _size: None)
                break
        encoding = encoding or json.detect_encoding(head)
        with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
            yield text, _format_of(suffix_of(path), head.decode(encoding, "ignore").lstrip("\ufeff \t\r\n"))


def undecodable(text: str) -> tuple[int, str] | None:
    """Return the offset of the first byte that did not decode, and what to tell the user."""
    try:
        text.isascii() or text.encode("utf-16-le")
    except UnicodeEncodeError as error:
        byte = ord(text[error.start]) & 0xFF
        return error.start, f"byte {byte:#04x} does not decode: name the file's encoding, as in --encoding cp1252"
    return None


def _format_of(suffix: str, start: str) -> str:
    if suffix in (".txt", ".md"):
        return "text"
    if re.match(r"[\[{][ \t]*[\r\n]", start) and (suffix.endswith(("json", "jsonl")) or re.match(r'[\[{\s]+"', start)):
        return "json"
    if suffix in (".jsonl", ".ndjson"):
        return "jsonl"
    if re.match(r'\[\s*\{\s*"', start) or (suffix == ".json" and start.startswith("[")):
        return "json"
    return "jsonl" if suffix == ".json" or re.match(r'\{\s*"', start) else "text"


def _peek(source: io.BufferedIOBase, on_read: Callable[[int], object]) -> tuple[bytes, io.BufferedReader]:
    """Return the first bytes, and a stream that still has them. A pipe's own peek() may give too few."""
    head = source.read(_HEAD)
    return head, io.BufferedReader(_Rejoined(head, source, on_read), _BLOCK)


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: io.BufferedIOBase, on_read: Callable[[int], object]) -> None:
        self._head, self._rest, self._on_read = io.BytesIO(head), rest, on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        size = self._head.readinto(buffer) or self._rest.readinto1(buffer)
        self._on_read(size)
        return size
