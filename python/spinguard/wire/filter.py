"""A guard for the bytes of one event stream: what comes from the server goes in, what the client gets comes out."""

from __future__ import annotations

from collections.abc import Callable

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

    __slots__ = ("_ending", "_on_loop", "_template", "_tries", "splitter", "stopped", "watcher")

    def __init__(
        self,
        endpoint: str,
        config: Config | None = None,
        on_loop: Callable[[Loop], object] = lambda loop: None,
        max_event_bytes: int = sse.MAX_EVENT_BYTES,
    ) -> None:
        self._ending = ENDINGS[endpoint]()
        self._on_loop = on_loop
        self._template: Template | None = None
        self._tries = _TEMPLATE_TRIES
        self.splitter = sse.Splitter(max_event_bytes)
        self.watcher = Watcher(config)
        self.stopped = False

    def feed(self, chunk: bytes) -> bytes:
        splitter = self.splitter
        # Most chunks are exactly one event, like the last.
        if not splitter.held and len(chunk) <= splitter.limit and (passed := self._pass_alike(chunk)):
            return passed
        if self.stopped:
            return b""
        output = []
        for piece in splitter.feed(chunk):
            output.append(self._pass_alike(piece) or self._pass(piece))
            if self.stopped:
                return b"".join(output)
        if splitter.overflowed:
            self._stop()
            output.append(sse.error_event("event_too_large", sse.too_large(splitter.limit)))
        return b"".join(output)

    def end(self) -> bytes:
        """The server has ended the stream."""
        if self.stopped:
            return b""
        rest = self._pass(self.splitter.flush())
        if not self.stopped and (loop := self.watcher.finish()):
            return (rest and rest + b"\n\n") + self._close(loop, {})
        return rest

    def _pass_alike(self, piece: bytes) -> bytes | None:
        template = self._template
        if template is None or (text := template.match(piece)) is None:
            return None
        self._tries = _TEMPLATE_TRIES
        if loop := self.watcher.feed_text(template.channel, text):
            return self._close(loop, sse.parse(sse.data_of(piece)) or {}) or piece
        self._ending.note_text(text)
        return piece

    def _pass(self, piece: bytes) -> bytes:
        data = sse.data_of(piece)
        if data == b"[DONE]" and (loop := self.watcher.finish()):
            return self._close(loop, {}) or piece
        event = sse.parse(data) if data else None
        if event is None or self.watcher.faulted:
            return piece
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
        last, self._template = self._template, None
        if self._tries and len(deltas) == 1 and isinstance(delta := deltas[0], Text) and delta.text and not delta.name:
            # If the last template never fitted, something besides the text changes with every event.
            masked = last is not None and self._tries < _TEMPLATE_TRIES
            self._template = Template.learn(piece, delta, masked)
            self._tries -= 1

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
