"""Telling a response's raw body from a model's text, when both come as `str` or `bytes`."""

from __future__ import annotations

import re
from typing import Final

from .. import protocols
from ..wire.fields import Json
from ..wire.framing import NDJSON, parse

MAX_HEAD: Final = 1 << 20
"""Characters in which a body's first event must end. It may repeat the request's tools and instructions."""

_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_MAX_COMMENT = 200  # Characters of a line, before the first event, that is no data.
_DATA = re.compile(r"(?:^\ufeff?|\r)(?:data:)?\s*(?=\{)")


class RawBody:
    """Takes a stream's text in pieces. It is a body if its first line of JSON is an event of a known protocol.

    The pieces may be cut anywhere, or be lines without their ends, as HTTP clients give them. An event without the
    `data:` that its protocol puts before it counts only with a second one, since a model's JSON can look like one.
    """

    def __init__(self) -> None:
        self.is_body: bool | None = None
        """None until the start of the stream has shown it."""
        self._line: list[str] = []
        self._start = ""  # Of that line.
        self._held: list[str] = []
        self._first_events: list[Json] = []
        self._size = self._line_size = 0

    def feed(self, piece: str) -> tuple[list[Json], str]:
        """The events that `piece` completes, and what has turned out to be a model's text."""
        events = [event for line in self._lines(piece) for event in self._read(line)]
        if self.is_body:
            return events, ""
        self._held.append(piece)
        self._size += len(piece)
        # JSON is judged meanwhile, since a model's structured output begins in the same way.
        is_json = self._start.startswith("{")
        if self._size > MAX_HEAD or not (is_json or _may_be_field(self._start, self._line_size)):
            self.is_body = False
        return [], self.flush() if is_json or self.is_body is False or not "".join(self._held[:2]).strip() else ""

    def flush(self) -> str:
        """The text that was held back."""
        held, self._held = self._held, []
        return "" if self.is_body else "".join(held)

    def _lines(self, piece: str) -> list[str]:
        *ended, rest = piece.split("\n")
        if ended:
            ended[0] = "".join(self._line) + ended[0]
            self._line, self._start, self._line_size = [], "", 0
        self._line.append(rest)
        self._line_size += len(rest)
        self._start = (self._start + rest[:_MAX_COMMENT]).lstrip("\ufeff \t\r")[:_MAX_COMMENT]
        if rest.endswith("}") and _DATA.search(rest[:_MAX_COMMENT]) and _event_in(rest) is not None:
            ended.append(rest)
            self._line, self._start, self._line_size = [], "", 0
        return ended

    def _read(self, line: str) -> list[Json]:
        event = None if self.is_body is False else _event_in(line)
        if self.is_body is not None:
            return [] if event is None else [event]
        if event is None:
            self.is_body = None if _may_be_field(line.strip("\ufeff \t\r"), len(line)) else False
        elif not isinstance(protocol := protocols.for_event(event), protocols.Protocol):
            self.is_body = False
        else:
            self._first_events.append(event)
            if protocol.framing is NDJSON or not line.lstrip().startswith("{") or len(self._first_events) > 1:
                self.is_body = True
                return self._first_events
        return []


def _event_in(line: str) -> Json | None:
    start = _DATA.search(line)
    return parse(line[start.end() :]) if start else None


def _may_be_field(start: str, size: int) -> bool:
    """Say whether a line of `size` characters, which begins with `start`, may be one of server-sent events."""
    is_field = any(start.startswith(name) or name.startswith(start) for name in _FIELDS)
    return is_field and (size <= _MAX_COMMENT or start.replace(" ", "").startswith("data:{"))
