"""A guard for the bytes of one event stream: what comes from the server goes in, what the client gets comes out."""

from __future__ import annotations

from collections.abc import Callable

from .._core import StreamGuard
from ..config import Config
from . import sse
from .chat import FINISH_REASON
from .deltas import Delta, End, Text
from .endings import ENDINGS, Event, marker
from .template import Template
from .watcher import Loop, Watcher, read

_CUT_SHORT = (FINISH_REASON, "max_tokens", "incomplete")
_TEMPLATE_TRIES = 8  # Templates in a row that may fit nothing. Events with log probabilities, say, are never alike.


class EventFilter:
    """Passes each event, unchanged, as soon as it is whole. At a loop it gives the closing events and sets `stopped`.

    An event that is too large stops it too, with an error event. A server's own repetition stop is reported and passed.
    """

    _guard: StreamGuard  # Of the channel that the template is for.

    def __init__(
        self,
        endpoint: str,
        config: Config | None = None,
        on_loop: Callable[[Loop], object] = lambda loop: None,
        max_event_bytes: int = sse.MAX_EVENT_BYTES,
    ) -> None:
        self._ending = ENDINGS[endpoint]()
        self._note_text = self._ending.note_text
        self._on_loop = on_loop
        self._limit = max_event_bytes
        self._mid_event = False
        self._template: Template | None = None
        self._tries = _TEMPLATE_TRIES
        self._splitter = sse.Splitter(max_event_bytes)
        self.watcher = Watcher(config)
        self.stopped = False
        self.overflowed = False

    def skim(self, chunk: bytes) -> bool:
        """Take `chunk` if it is exactly one healthy event like the last, as most are. If not, it is still to be fed.

        With thousands of streams each object touched is a cache miss, so all that this needs is kept at hand.
        """
        template = self._template
        if template is None or self._mid_event or len(chunk) > self._limit or (text := template.match(chunk)) is None:
            return False
        try:
            if self._guard.feed(text) is not None:
                return False  # A guard is latched, so it says so again when the event has been parsed.
        except Exception:
            self.watcher.fault()
            self._template = None
        self._tries = _TEMPLATE_TRIES
        if self._note_text is not None:
            self._note_text(text)
        return True

    def feed(self, chunk: bytes) -> bytes:
        if self.stopped:
            return b""
        output = []
        self._mid_event = False
        for piece in self._splitter.feed(chunk):
            output.append(piece if self.skim(piece) else self._pass(piece))
            if self.stopped:
                return b"".join(output)
        self._mid_event = bool(self._splitter.held)
        if self._splitter.overflowed:
            self._stop()
            self.overflowed = True
            output.append(sse.error_event("event_too_large", sse.too_large(self._limit)))
        return b"".join(output)

    def end(self) -> bytes:
        """The server has ended the stream."""
        if self.stopped:
            return b""
        rest = self._pass(self._splitter.flush())
        if not self.stopped and (loop := self.watcher.finish()):
            return (rest and rest + b"\n\n") + self._close(loop, {})
        return rest

    def _pass(self, piece: bytes) -> bytes:
        data = sse.data_of(piece)
        if data == b"[DONE]":
            self._template = None
            if loop := self.watcher.finish():
                return self._close(loop, {}) or piece
        event = sse.parse(data) if data else None
        if event is None or self.watcher.faulted:
            return piece
        self._template = None
        try:
            deltas = read(event)
            if loop := self.watcher.feed(deltas):
                if not (loop.by_server and any(isinstance(d, End) and d.reason in _CUT_SHORT for d in deltas)):
                    return self._close(loop, event) or piece
                self._on_loop(loop)
            self._ending.note(event, deltas)
            self._learn(piece, deltas)
        except Exception:
            self.watcher.fault()
        return piece

    def _learn(self, piece: bytes, deltas: list[Delta]) -> None:
        delta = deltas[0] if len(deltas) == 1 else None
        if self._tries and isinstance(delta, Text) and delta.text and not delta.name:
            self._tries -= 1
            if (guard := self.watcher.guards.get(delta.channel)) is not None:
                self._guard, self._template = guard, Template.learn(piece, delta)

    def _close(self, loop: Loop, event: Event) -> bytes:
        """The closing events, or nothing after a fault."""
        try:
            closing = self._ending.close(loop, event, marker(loop))
            self._on_loop(loop)
        except Exception:
            self.watcher.fault()
            return b""
        self._stop()
        return closing

    def _stop(self) -> None:
        self.stopped = True
        self._template = None
