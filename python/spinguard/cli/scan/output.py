"""The file that scan writes. It gets its name only once it is whole."""

from __future__ import annotations

import codecs
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, Protocol

from spinguard.cli.scan.files import STDIN, Source, compressed_by_name

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # It starts like the mark of UTF-16, so it comes first.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class Writer(Protocol):
    """Takes what the batches of one format rewrite themselves as."""

    def write(self, part: Any, /) -> None: ...
    def close(self) -> None: ...


class TextWriter:
    """Writes text in the encoding and byte order of `like`. Bytes that did not decode come back as they were."""

    def __init__(self, like: Source, file: IO[bytes]) -> None:
        encoding = codecs.lookup(like.encoding).name
        if encoding in ("utf-8-sig", "utf-16", "utf-32"):  # These drop the mark when they read.
            mark = next((mark for mark in _MARKS if like.head.startswith(mark)), b"")
            file.write(mark)
            encoding = _MARKS.get(mark, "utf-8")
        self._file, self._encoder = file, codecs.getincrementalencoder(encoding)("surrogateescape")

    def write(self, part: str | bytes) -> None:
        self._file.write(part if isinstance(part, bytes) else self._encoder.encode(part))

    def close(self) -> None:
        self._file.write(self._encoder.encode("", final=True))


class Output:
    """A hidden file beside `path`, which `commit` renames."""

    def __init__(self, path: str, hidden: str, file: IO[bytes], closing: ExitStack) -> None:
        self.path, self.file, self._hidden, self._closing = path, file, hidden, closing
        self.writer: Writer | None = None

    def close(self) -> None:
        with self._closing:
            writer, self.writer = self.writer, None
            if writer:
                writer.close()

    def commit(self) -> None:
        self.close()
        with open(self._hidden, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(self._hidden, os.path.realpath(self.path))


@contextmanager
def open_output(path: str, input_path: str, overwrite: bool) -> Iterator[Output]:
    """Give an Output, and remove it afterwards unless it was committed. It is no more readable than the input."""
    source = _status_of(input_path)
    if path == STDIN or (os.path.exists(path) and not os.path.isfile(path)):
        raise ValueError(f"cannot write to {path!r}: name a regular file")
    if os.path.exists(path) and source and os.path.samestat(source, os.stat(path)):
        raise ValueError(f"{path!r} is the input, which scan never changes: name a new file")
    if os.path.exists(path) and not overwrite:
        raise ValueError(f"{path!r} exists: name a new file, or give --overwrite")
    mode = source.st_mode & 0o066 | 0o600 if source and stat.S_ISREG(source.st_mode) else 0o666
    hidden = os.path.join(os.path.dirname(os.path.realpath(path)), f".spinguard-{os.urandom(6).hex()}.part")
    closing = ExitStack()
    with _exit_on_sigterm():
        try:
            file = closing.enter_context(open(hidden, "xb", opener=lambda name, flags: os.open(name, flags, mode)))  # noqa: SIM115
        except OSError as error:
            raise OSError(f"cannot write {path!r}: {error.strerror}") from None
        output = Output(path, hidden, closing.enter_context(compressed_by_name(file, path)), closing)
        try:
            yield output
        finally:
            with suppress(OSError):
                output.close()
            with suppress(FileNotFoundError):
                os.remove(hidden)


def _status_of(path: str) -> os.stat_result | None:
    with suppress(OSError):
        return os.fstat(sys.stdin.fileno()) if path == STDIN else os.stat(path)
    return None


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Have `kill` and `timeout` unwind the stack, so that the hidden file is removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
