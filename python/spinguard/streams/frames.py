"""An `EventFilter` on the bytes of a stream: what comes from the server goes in, what the client gets comes out."""

from __future__ import annotations

from ..wire import Delta, Loop, Usage
from ..wire.framing import MAX_EVENT_BYTES, Splitter, parse
from ..wire.template import Template, text_to_learn
from .events import EventFilter


class FrameFilter:
    """Passes each healthy event, unchanged, as soon as it is whole. One filter serves one attempt.

    Feed it until `events.over` or `overflowed` is set, or upstream ends.
    """

    __slots__ = (
        "_found",
        "_limit",
        "_misses",
        "_splitter",
        "_template",
        "events",
        "garbled",
        "is_done",
        "is_mid_frame",
    )

    def __init__(self, events: EventFilter, max_event_bytes: int = MAX_EVENT_BYTES) -> None:
        self.events = events
        self.garbled = False
        """An event of the reply could not be read."""
        self.is_done = False
        """The server has said that the stream is complete."""
        self._limit = max_event_bytes
        self._splitter = Splitter(events.protocol.framing, max_event_bytes)
        self.is_mid_frame = False
        self._template: Template | None = None
        self._misses = 0
        self._found: Loop | None = None

    @property
    def overflowed(self) -> bool:
        return self._splitter.overflowed

    def feed_fast(self, chunk: bytes) -> bool:
        """Take `chunk` if it is exactly one healthy event like the last, as most are. If not, it is still to be fed."""
        template = self._template
        if template is None or self.is_mid_frame or len(chunk) > self._limit or (text := template.match(chunk)) is None:
            return False
        events = self.events
        if (loop := events.reply.extend(text)) is not None:
            self._found, self._template = loop, None
            return False
        self._misses = 0
        if events.transcript.keep:
            events.transcript.merger.extend(text)
        return True

    def feed(self, chunk: bytes) -> bytes:
        output = []
        self.is_mid_frame = False
        for frame in self._splitter.feed(chunk):
            output.append(frame if self.feed_fast(frame) else self._take(frame))
            if self.events.over:
                break
        self.is_mid_frame = bool(self._splitter.held)
        return b"".join(output)

    def end(self) -> bytes:
        """Upstream has ended the stream."""
        events = self.events
        rest = b"" if events.over else self._take(self._splitter.flush())
        self.is_done |= events.reply.has_ended
        if not events.over:
            self._finish()
        return rest + events.protocol.framing.separator if rest and events.over else rest

    def close(self, usage: Usage) -> bytes:
        """The end of a stream that was stopped."""
        protocol = self.events.protocol
        done = b"" if self.events.fails else protocol.done_frame()
        return protocol.encode(self.events.close(usage)) + done

    def _take(self, frame: bytes) -> bytes:
        events, protocol = self.events, self.events.protocol
        data = protocol.framing.data_of(frame)
        if not data:
            return frame
        found, self._found, self._template = self._found, None, None
        if data == protocol.done:
            self.is_done = True
            self._finish()
            return b"" if events.over else frame
        if (event := parse(data)) is None:
            # Plain text is a sign of life. Gateways add chat's last frame to other protocols.
            self.garbled |= data.startswith((b"{", b"[")) and not events.reply.has_ended
            return frame
        try:
            if (sent := events.take(event, found)) is not None:
                return protocol.encode(sent)
            self._misses += 1
            is_extendable = events.transcript.merger.extendable and not events.stops
            if is_extendable and (delta := text_to_learn(events.deltas, self._misses)):
                self._template = Template.learn(frame, delta, self._read, protocol.volatile)
        except Exception:
            events.reply.fault()
        return frame

    def _read(self, frame: bytes) -> list[Delta]:
        protocol = self.events.protocol
        return protocol.read(parse(protocol.framing.data_of(frame)))

    def _finish(self) -> None:
        try:
            self.events.finish()
        except Exception:
            self.events.reply.fault()
