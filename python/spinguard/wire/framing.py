"""Cutting a stream's bytes into events without changing one of them, and writing new events."""

from __future__ import annotations

import codecs
import json
import re
from typing import Final

from .fields import Json

MAX_EVENT_BYTES: Final = 16 << 20
"""Events can carry a whole response, or an image."""

_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_BLANK_LF_LINE = re.compile(rb"\n\n")  # Many times faster to search for.
_COMMENT = re.compile(rb"(?::[^\r\n]*)?[\r\n]+")
_LINE_END = re.compile(rb"\n")


class Framing:
    """How events are laid out in the body of a response. A frame is the bytes of one event."""

    content_type: bytes
    separator: bytes

    def find_end(self, held: bytearray, start: int, searched: int) -> re.Match[bytes] | None:
        """The end of the frame that begins at `start`. There is none before `searched`."""
        raise NotImplementedError

    def data_of(self, frame: bytes) -> bytes:
        raise NotImplementedError

    def frame(self, data: bytes, name: str = "") -> bytes:
        raise NotImplementedError


class _ServerSentEvents(Framing):
    content_type = b"text/event-stream"
    separator = b"\n\n"

    def find_end(self, held: bytearray, start: int, searched: int) -> re.Match[bytes] | None:
        # A comment is a frame of its own, so that one which keeps the connection alive is not held back.
        if held.startswith((b":", b"\r", b"\n"), start):
            has_end = held.find(b"\n", searched) >= 0 or held.find(b"\r", searched) >= 0
            return _COMMENT.match(held, start) if has_end else None
        match = _BLANK_LF_LINE.search(held, searched, searched + 4096)
        if match and held.find(b"\r", searched, match.end()) < 0:
            return match
        return _BLANK_LINE.search(held, searched)

    def data_of(self, frame: bytes) -> bytes:
        lines = frame.removeprefix(codecs.BOM_UTF8).splitlines()
        return b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()

    def frame(self, data: bytes, name: str = "") -> bytes:
        return (b"event: %b\n" % name.encode() if name else b"") + b"data: %b\n\n" % data


class _JsonLines(Framing):
    content_type = b"application/x-ndjson"
    separator = b"\n"

    def find_end(self, held: bytearray, start: int, searched: int) -> re.Match[bytes] | None:
        return _LINE_END.search(held, searched)

    def data_of(self, frame: bytes) -> bytes:
        return frame.removeprefix(codecs.BOM_UTF8).strip()

    def frame(self, data: bytes, name: str = "") -> bytes:
        return data + b"\n"


SSE: Final[Framing] = _ServerSentEvents()
NDJSON: Final[Framing] = _JsonLines()


class Splitter:
    """Cuts a stream into frames that join back into it.

    Only an unfinished frame is held, which no client could act on yet. Time is linear however the stream is cut.
    Once a frame exceeds `limit` bytes, `overflowed` is set and the stream cannot be read further.
    """

    __slots__ = ("_framing", "held", "limit", "overflowed")

    def __init__(self, framing: Framing, limit: int = MAX_EVENT_BYTES) -> None:
        self._framing = framing
        self.limit = limit
        self.held = bytearray()
        self.overflowed = False

    def feed(self, chunk: bytes) -> list[bytes]:
        held = self.held
        searched = max(len(held) - 3, 0)  # The end of a frame has at most four bytes.
        held += chunk
        frames = []
        start = 0
        while start < len(held) and (match := self._framing.find_end(held, start, max(start, searched))):
            if match.end() - start > self.limit:
                break
            frames.append(bytes(held[start : match.end()]))
            start = match.end()
        del held[:start]
        self.overflowed = len(held) > self.limit
        return frames

    def flush(self) -> bytes:
        """What the stream ended on, short of a whole frame."""
        rest = bytes(self.held)
        self.held.clear()
        return rest


def parse(data: bytes | str) -> Json | None:
    """The JSON object in `data`, or None if it holds anything else."""
    try:
        value = json.loads(data if isinstance(data, str) else data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def dump(value: object) -> bytes:
    """JSON in ASCII on one line, so that no text in it can end an event."""
    return json.dumps(value, separators=(",", ":")).encode()


def dump_body(value: object) -> bytes:
    """JSON in UTF-8, which is no larger than what a client would send. A lone surrogate stays an escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
