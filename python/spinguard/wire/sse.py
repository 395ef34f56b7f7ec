"""Server-sent events: cutting bytes into events without changing one of them, and writing new events."""

from __future__ import annotations

import codecs
import json
import re
from typing import Any, Final

MAX_EVENT_BYTES: Final = 16 << 20
"""Events can carry a whole response, or an image."""

DONE: Final = b"data: [DONE]\n\n"

_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_BLANK_LF_LINE = re.compile(rb"\n\n")  # Many times faster to search for.
_COMMENT = re.compile(rb"(?::[^\r\n]*)?[\r\n]+")


class Splitter:
    """Cuts a stream into pieces that join back into it: whole events, and the comments between them.

    Only an unfinished event is held, which no client could act on yet. Time is linear however the stream is cut.
    Once an event exceeds `limit` bytes, `overflowed` is set and the stream cannot be read further.
    """

    __slots__ = ("held", "limit", "overflowed")

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self.limit = limit
        self.held = bytearray()
        self.overflowed = False

    def feed(self, chunk: bytes) -> list[bytes]:
        held = self.held
        searched = max(len(held) - 3, 0)
        held += chunk
        pieces = []
        start = 0
        has_cr = held.find(b"\r", searched) >= 0
        if has_cr or b"\n" in chunk:
            search = (_BLANK_LINE if has_cr else _BLANK_LF_LINE).search
            while match := _COMMENT.match(held, start) or search(held, max(start, searched)):
                if match.end() - start > self.limit:
                    break
                pieces.append(bytes(held[start : match.end()]))
                start = match.end()
            del held[:start]
        self.overflowed = len(held) > self.limit
        return pieces

    def flush(self) -> bytes:
        """What the stream ended on, short of a blank line."""
        rest = bytes(self.held)
        self.held.clear()
        return rest


def data_of(event: bytes) -> bytes:
    lines = event.removeprefix(codecs.BOM_UTF8).splitlines()
    return b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()


def parse(data: bytes) -> dict[str, Any] | None:
    """The JSON object in `data`, or None if it holds anything else."""
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def dump(value: object) -> bytes:
    """JSON in ASCII on one line, so that no text in it can end an event."""
    return json.dumps(value, separators=(",", ":")).encode()


def encode(event: dict[str, Any], name: str = "") -> bytes:
    return (b"event: %b\n" % name.encode() if name else b"") + b"data: %b\n\n" % dump(event)


def error(kind: str, message: str) -> dict[str, Any]:
    """An error, as a body or an event, in a shape that the clients of all four protocols read."""
    return {"type": "error", "message": message, "error": {"type": kind, "message": message}}


def error_event(kind: str, message: str) -> bytes:
    return encode(error(kind, message), "error")


def too_large(limit: int) -> str:
    return f"the server sent an event over the limit of {limit} bytes"
