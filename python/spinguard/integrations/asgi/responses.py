"""The ways to treat one response of the app, without I/O. Each says what the client gets of it."""

from __future__ import annotations

import json

from ...protocols import MARKER
from ...records import Ending
from ...streams import EventFilter, FrameFilter, Verdict
from ...wire import Loop, Reply
from ...wire.fields import Json
from ...wire.framing import Framing, dump_body
from . import http
from .attempts import Attempts
from .http import Message, UpstreamError
from .reporting import Cause

_REFUSALS = (400, 422)  # Statuses that may be due to what was changed in a request.


class Response:
    """Passes unchanged and unjudged. With `framing` it is a stream, which an error event can end.

    Attributes:
        start: Its status and headers, as the client is to get them.
        is_held: The client gets nothing of it but `whole`.
        is_cut: No more of it is wanted.
        loop: That it was stopped for.
    """

    is_held = False

    def __init__(self, start: Message, framing: Framing | None = None, unguarded: Cause | None = None) -> None:
        self.start = start
        self.unguarded = unguarded
        self.is_cut = self.is_complete = False
        self.loop: Loop | None = None
        self.id = ""
        self._framing = framing
        self._tail = b"\n\n"

    def feed_fast(self, chunk: bytes) -> bool:
        """Take a chunk that is not the last, if it passes as it is and there is nothing more to do."""
        return False

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        """What to send now."""
        self._tail = (self._tail + chunk[-4:])[-4:]
        return chunk

    @property
    def is_between_events(self) -> bool:
        return self._framing is not None and self._tail.replace(b"\r\n", b"\n").endswith(self._framing.separator)

    @property
    def has_failed(self) -> bool:
        return not (self.is_complete or self.is_cut) or self.ending() == "error"

    def whole(self) -> tuple[int, bytes]:
        """The status and the body of a response that is held."""
        raise NotImplementedError

    def ending(self) -> Ending:
        return "error"


class Dropped(Response):
    """One that the client is not to see, because it answers a request that the client did not make."""

    is_held = True

    @property
    def is_refusal(self) -> bool:
        return self.start.get("status") in _REFUSALS


class Relayed(Response):
    """A stream that the client gets event by event, up to a loop."""

    def __init__(self, start: Message, events: EventFilter, limit: int) -> None:
        super().__init__(start, events.protocol.framing)
        self.events = events
        self.frames = FrameFilter(events, limit)
        self.feed_fast = self.frames.feed_fast  # type: ignore[method-assign]

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        frames, events = self.frames, self.events
        output = frames.feed(chunk)
        if is_last and not frames.overflowed:
            output += frames.end()
        self.is_cut = events.over or frames.overflowed
        self.id, self.loop = events.transcript.id, next(iter(events.stops.values()), None)
        return output

    @property
    def is_between_events(self) -> bool:
        return True

    def ending(self) -> Ending:
        return "stopped" if self.loop else _ending(self.events.reply) if self.frames.is_done else "error"


class Shadowed(Relayed):
    """A stream that is judged on the side."""

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        if self.unguarded is None:
            super().take(chunk, is_last)
        if self.frames.overflowed:
            self.unguarded, self.is_cut = "too_large", False
        return chunk

    @property
    def is_between_events(self) -> bool:
        return self.unguarded is None and not self.frames.is_mid_frame


class Assembled(Relayed):
    """A stream for a client that asked for a whole reply."""

    is_held = True

    def __init__(self, start: Message, events: EventFilter, limit: int, attempts: Attempts) -> None:
        super().__init__(start, events, limit)
        self._attempts = attempts
        self._kept = attempts.run and attempts.run.kept

    @property
    def has_failed(self) -> bool:
        return super().has_failed or self.frames.garbled or self.events.failure is not None

    def whole(self) -> tuple[int, bytes]:
        events = self.events
        if events.failure is not None:
            status = events.reply.failure.status if events.reply.failure else 0
            return status if 400 <= status < 600 else 502, dump_body(events.failure)
        if self.frames.garbled:
            raise UpstreamError("the server sent an event that is not a JSON object")
        if self.ending() == "error":
            raise UpstreamError("the server's stream ended without a finish reason")
        reply = events.transcript.whole()
        if kept := self._kept:  # An answer that is blank only closes the thought.
            reply = events.protocol.prepend(reply, kept.reasoning, kept.answer if kept.answer.strip() else "")
        return _with_marker(reply, events, self._attempts)


class Judged(Response):
    """A whole reply. It passes as it comes and is judged before its last byte, unless it is held for a retry."""

    def __init__(self, start: Message, events: EventFilter, limit: int, attempts: Attempts) -> None:
        super().__init__(start)
        self.events = events
        self.is_held = attempts.plan.retries and not attempts.plan.ask.stream
        self._limit = limit
        self._attempts = attempts
        self._data = bytearray()
        self._reply: Json = {}

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        if self.unguarded:
            return chunk
        self._data += chunk
        if len(self._data) > self._limit:
            chunk = bytes(self._data) if self.is_held else chunk
            self.unguarded, self.is_held = "too_large", False
            self._data.clear()
        elif is_last:
            try:
                self._judge()
            except Exception:
                self.events.reply.fault()
        return chunk

    def whole(self) -> tuple[int, bytes]:
        if self._reply and (self.events.stops or self.events.notes):
            return _with_marker(self._reply, self.events, self._attempts)
        return 200, bytes(self._data)

    def ending(self) -> Ending:
        return "stopped" if self.loop else _ending(self.events.reply)

    def _judge(self) -> None:
        protocol, reply, attempts = self.events.protocol, self.events.reply, self._attempts
        try:
            parsed = json.loads(self._data)
        except (ValueError, RecursionError):
            parsed = None
        if not (deltas := protocol.read_whole(parsed)):
            self.unguarded = "unreadable"
            return
        self._reply = parsed if isinstance(parsed, dict) else {}
        self.id = protocol.id_of(self._reply)
        for loop in reply.add(deltas) + reply.finish():
            if not self.is_held or reply.has_left(loop):
                attempts.report(loop, "shadowed" if attempts.plan.settings.shadow else "passed")
            elif self.loop is None and attempts.on_loop(loop) != "pass":
                self.loop = loop
                self.events.stop(loop)


def to(start: Message, attempts: Attempts, looped: Response | None, limit: int) -> Response:
    """The treatment of the response that begins with `start`. `looped` is the attempt that it retries."""
    plan, framing, status = attempts.plan, attempts.protocol.framing, start["status"]
    is_stream = http.has_type(start, framing.content_type)
    cause = _cause_to_pass(start, attempts, is_stream) if status == 200 else None
    is_usable = status == 200 and cause is None
    if looped and not (is_usable and (is_stream or looped.is_held)):
        return Dropped(start)
    if plan.first is not None and (status in _REFUSALS or (plan.assembles and is_stream and cause)):
        return Dropped(start)
    if not is_usable:
        return Response(start, framing if is_stream and status == 200 and cause != "compressed" else None, cause)
    reply = attempts.begin(is_relayed=is_stream and not plan.assembles, is_whole=not is_stream)
    reply.server = "llama-server" if http.header(start["headers"], b"server") == b"llama.cpp" else ""
    events = _filter_of(reply, attempts, looped, keep=is_stream and plan.assembles)
    if not is_stream:
        return Judged(start, events, limit, attempts)
    if plan.settings.shadow:
        return Shadowed(start, events, limit)
    start = http.with_headers(start, {b"content-length": None})
    return Assembled(start, events, limit, attempts) if plan.assembles else Relayed(start, events, limit)


def _cause_to_pass(start: Message, attempts: Attempts, is_stream: bool) -> Cause | None:
    if http.is_compressed(start):
        return "compressed" if attempts.plan.settings.enabled else "off"
    if not attempts.plan.settings.enabled:
        return "off"
    if attempts.plan.ask.echoed is None:
        return "echo"
    return None if is_stream or http.has_type(start, http.JSON) else "unreadable"


def _filter_of(reply: Reply, attempts: Attempts, looped: Response | None, keep: bool) -> EventFilter:
    def on_loop(loop: Loop) -> Verdict:
        return attempts.on_loop(loop, can_splice=keep or events.transcript.can_splice)

    if isinstance(looped, Relayed) and not looped.is_held:
        events = looped.events
        events.restart(reply, attempts.run.seam if attempts.run and attempts.run.kept else None)
    else:
        plan = attempts.plan
        events = EventFilter(attempts.protocol, plan.ask, reply, on_loop, stop_as=plan.settings.stop_as, keep=keep)
    if looped and looped.loop:
        events.follow(looped.loop, attempts.on_end)
    events.notes = attempts.notes
    return events


def _with_marker(reply: Json, events: EventFilter, attempts: Attempts) -> tuple[int, bytes]:
    if not events.stops:
        return 200, dump_body({**reply, MARKER: events.notes} if events.notes else reply)
    usage = events.usage(attempts.estimate(events.reply))
    status, reply = events.close_whole(reply, usage if usage.estimated else None)
    return status, dump_body(reply)


def _ending(reply: Reply) -> Ending:
    if reply.failure:
        return "error"
    return "length" if any(end and end.cut for end in reply.ends.values()) else "finished"
