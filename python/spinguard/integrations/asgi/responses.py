"""The ways to treat one response of the app, without I/O. Each says what the client gets of it."""

from __future__ import annotations

import io

from ...records import Ending
from ...recovery.resume import Kept
from ...recovery.run import REFUSALS
from ...streams import EventFilter, FrameFilter, Verdict
from ...wire import Delta, Loop, Reply
from ...wire.framing import Framing, dump_body
from . import http
from .attempts import Attempts
from .http import Message, UpstreamError
from .reporting import Cause

# Statuses that may be due to what was changed in a request. A chat template that raises gives 500.
_REFUSALS = (*REFUSALS, 500, 501)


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

    @property
    def is_unusable(self) -> bool:
        """It is held, and the client's own request might fare better than the changed one that it answers."""
        return False

    def whole(self) -> tuple[int, bytes]:
        """The status and the body of a response that is held, without a marker."""
        raise NotImplementedError

    def ending(self) -> Ending:
        return "error"


class Unwanted(Response):
    """A refusal, or a response of no use to the client. Another request usually takes its place."""

    is_held = True

    def __init__(self, start: Message) -> None:
        super().__init__(start)
        self.status = start.get("status", 0)
        self.data = bytearray()

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        self.data += chunk
        self.is_cut = self.status == 200 and not is_last
        return b""

    @property
    def is_refusal(self) -> bool:
        return self.status in _REFUSALS

    @property
    def is_unusable(self) -> bool:
        return bool(self.status)

    def whole(self) -> tuple[int, bytes]:
        return self.status, bytes(self.data)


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

    def __init__(self, start: Message, events: EventFilter, limit: int, kept: Kept | None) -> None:
        super().__init__(http.with_headers(start, {b"content-type": http.JSON}), events, limit)
        self._kept = kept

    @property
    def has_failed(self) -> bool:
        return super().has_failed or self.frames.garbled or self.events.failure is not None

    @property
    def is_unusable(self) -> bool:
        return (self.is_complete or self.is_cut) and self.has_failed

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
        return 200, dump_body(reply)


class Judged(Response):
    """A whole reply. It passes as it comes and is judged before its last byte, unless it is held."""

    def __init__(self, start: Message, events: EventFilter, limit: int, attempts: Attempts) -> None:
        super().__init__(start)
        self.events = events
        plan = attempts.plan
        self.is_held = (plan.retries or attempts.is_changed) and not plan.ask.stream
        self._limit = limit
        self._attempts = attempts
        self._data = io.BytesIO()
        self._is_json = True

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        if self.unguarded is None:
            self._data.write(chunk)
            if self._data.tell() > self._limit:
                chunk = self._data.getvalue() if self.is_held else chunk
                self.unguarded, self.is_held, self._data = "too_large", False, io.BytesIO()
        return chunk

    @property
    def is_unusable(self) -> bool:
        """Some gateways call a stream JSON."""
        return self.is_held and self._attempts.plan.assembles and not self._is_json

    def whole(self) -> tuple[int, bytes]:
        return 200, self._data.getvalue()

    def ending(self) -> Ending:
        return "stopped" if self.loop else _ending(self.events.reply)

    def judge(self, read: tuple[str, list[Delta]] | None) -> None:
        """Take what `planning.read_reply` makes of the body."""
        reply, attempts = self.events.reply, self._attempts
        self._is_json = read is not None
        self.id, deltas = read or ("", [])
        self.unguarded = None if deltas else "unreadable"
        for loop in reply.add(deltas) + reply.finish():
            if not (self.is_held and attempts.plan.retries) or reply.has_left(loop):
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
        return Unwanted(start)
    is_unreadable_stream = plan.assembles and cause and not http.has_type(start, http.JSON)
    if (attempts.is_changed and (status in _REFUSALS or is_unreadable_stream)) or attempts.may_drop_thinking(status):
        return Unwanted(start)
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
    return Assembled(start, events, limit, attempts.kept) if plan.assembles else Relayed(start, events, limit)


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
        events.restart(reply, attempts.run.seam if attempts.run and attempts.kept else None)
    else:
        plan = attempts.plan
        events = EventFilter(attempts.protocol, plan.ask, reply, on_loop, stop_as=plan.settings.stop_as, keep=keep)
    if looped and looped.loop:
        events.follow(looped.loop, attempts.on_end)
    events.notes = attempts.notes
    return events


def _ending(reply: Reply) -> Ending:
    if reply.failure:
        return "error"
    return "length" if any(end and end.cut for end in reply.ends.values()) else "finished"
