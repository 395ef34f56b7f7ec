"""From the paths that a user names to open files: folders, standard input, compression, encoding and format."""

from __future__ import annotations

import io
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import IO, Any, NamedTuple, TextIO

STDIN = "-"
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".txt", ".md"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    ".parquet": "parquet",
    ".sse": "sse",
}
SUFFIXES = ("", ".log", ".out", *FORMAT_OF_SUFFIX)
"""What is read inside a folder."""

_HEAD = 1 << 14  # Bytes looked at to tell the format.
_BUFFER = 1 << 16
_EVENT_STREAM = re.compile(r"(?=data:|event:|id:|retry:|:|HTTP/)(?:.*[\r\n])*?data: ?\{")
_EVENT_DATA = re.compile(r'^data: ?\{".*', re.MULTILINE)


class FileError(Exception):
    """A file that cannot be read any further."""


class _Compression(NamedTuple):
    magic: bytes  # A pattern for the first bytes.
    module: str  # It has an `open` like gzip's.


_COMPRESSIONS = {
    ".gz": _Compression(rb"\x1f\x8b", "gzip"),
    ".xz": _Compression(rb"\xfd7zXZ\x00", "lzma"),
    ".bz2": _Compression(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", "bz2"),
    ".zst": _Compression(
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # A frame, or the skippable one that pzstd puts first.
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
    ),
}
_ZSTD_WINDOW_LOG = 31  # Large dumps are packed with `zstd --long=31`, which a decoder refuses by default.


@dataclass
class Source:
    """An open file, decompressed."""

    path: str
    stream: IO[bytes]
    head: bytes
    encoding: str
    on_read: Callable[[int], object]
    on_disk: bool
    """Whether `stream` holds just the bytes of a regular file, which can therefore be opened again."""
    _reader: _Reader

    @property
    def start(self) -> str:
        """The first text, without white space before it."""
        return self.head.decode(self.encoding, "ignore").lstrip("\ufeff \t\r\n")

    @property
    def is_parquet(self) -> bool:
        return self.head.startswith(b"PAR1\x15")

    @property
    def damage(self) -> Exception | None:
        """Why `stream` ended early, if it did."""
        return self._reader.damage

    def text(self, newline: str | None = "") -> TextIO:
        """The stream as text. A byte that does not decode becomes a lone surrogate."""
        self._text = io.TextIOWrapper(self.stream, self.encoding, errors="surrogateescape", newline=newline)
        return self._text


def suffix_of(path: str) -> str:
    """Return the suffix that names the format: ".jsonl" for "runs.JSONL.gz"."""
    stem, suffix = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if suffix in _COMPRESSIONS else suffix


def files_under(folder: str, on_error: Callable[[OSError], object]) -> Iterator[str]:
    """Yield the files at any depth, in name order, but for hidden ones, pipes and devices."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if os.path.isfile(path) or not os.path.exists(path))


@contextmanager
def open_source(path: str, encoding: str | None, on_read: Callable[[int], object]) -> Iterator[Source]:
    """Open a file, compressed or not. `on_read` gets the size of each read from it.

    A damaged archive reads as far as it can, and raises FileError at the end of the block.
    """
    with ExitStack() as stack:
        file = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb"))
        on_disk = path != STDIN and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        reader = outer = _Reader(file, on_read)
        for suffix, compression in _COMPRESSIONS.items():
            if re.match(compression.magic, reader.head):
                module = import_module(compression.module)
                options = {}
                if suffix == ".zst":
                    options["options"] = {module.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
                reader = _Reader(module.open(io.BufferedReader(outer, _BUFFER), **options), lambda _size: None)
                break
        stream = io.BufferedReader(reader, _BUFFER)
        encoding = encoding or json.detect_encoding(reader.head)
        yield Source(path, stream, reader.head, encoding, on_read, on_disk and reader is outer, reader)
        if damage := outer.damage or reader.damage:
            raise FileError(f"cannot read it: {damage}")


def compressed_by_name(file: IO[bytes], path: str) -> IO[bytes]:
    """Return a stream that writes to `file`, with the compression that the end of `path` names, if any."""
    compression = _COMPRESSIONS.get(os.path.splitext(path.lower())[1])
    return import_module(compression.module).open(file, "wb") if compression else file


def format_of(source: Source) -> str:
    """Tell the format from a file's start and name. Raises FileError for one that holds no text."""
    named, start = FORMAT_OF_SUFFIX.get(suffix_of(source.path)), source.start
    if source.is_parquet or named == "parquet":
        return "parquet"
    if source.head.startswith(b"PK\x03\x04") or (named != "text" and "\x00\x00" in start):
        raise FileError("it is a binary file of a kind that scan cannot read: unpack it, or export it as CSV")
    # A terminal's log may show a command and its chatter before the events.
    if _EVENT_STREAM.match(start) or (named != "csv" and 2 * sum(map(len, _EVENT_DATA.findall(start))) > len(start)):
        return "sse"
    if named in ("text", "csv"):
        return named
    if re.match(r"[\[{][ \t]*[\r\n]", start) and (named or re.match(r'[\[{\s]+"', start)):
        return "json"
    if named == "jsonl":
        return named
    if re.match(r'\[\s*\{\s*"', start) or (named == "json" and start.startswith("[")):
        return "json"
    return "jsonl" if named == "json" or re.match(r'\{\s*"', start) else named or "text"


def undecodable(text: str) -> tuple[int, str] | None:
    """Return the offset of the first byte that did not decode, and what to tell the user."""
    try:
        text.isascii() or text.encode("utf-16-le")
    except UnicodeEncodeError as error:
        byte = ord(text[error.start]) & 0xFF
        return error.start, f"byte {byte:#04x} does not decode: name the file's encoding, as in --encoding cp1252"
    return None


class _Reader(io.RawIOBase):
    """A stream whose first bytes are known, and that ends where it would raise, so that no buffered byte is lost."""

    def __init__(self, stream: Any, on_read: Callable[[int], object]) -> None:
        self._stream, self._on_read = stream, on_read
        self.damage: Exception | None = None
        self.head = b""
        while len(self.head) < _HEAD and (more := self._read(_HEAD)):
            self.head += more
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        self._on_read(len(data))
        return len(data)

    def _read(self, size: int) -> bytes:
        try:
            return b"" if self.damage else self._stream.read1(size)
        except Exception as error:  # Each decompressor has an error type of its own.
            self.damage = error
            return b""
