"""The ways to treat the body of one response of the app, without I/O. Each says what the client gets of it."""

from __future__ import annotations

import json
from typing import NamedTuple

from ...protocols import MARKER
from ...records import Ending
from ...streams import EventFilter, FrameFilter
from ...wire import Loop, Reply
from ...wire.fields import Json
from ...wire.framing import Framing, dump_body
from .attempts import Attempts
from .http import UpstreamError
from .reporting import Cause


class Whole(NamedTuple):
    """A response that the middleware sends in one piece."""

    status: int
    data: bytes


class Response:
    """Passes unchanged and unjudged. With `framing` it is a stream, which an error event can end."""

    is_held = False
    """The client gets nothing until `whole` is asked for."""

    def __init__(self, framing: Framing | None = None) -> None:
        self.is_cut = False
        """No more of it is wanted."""
        self.unguarded: Cause | None = None
        self.id = ""
        self._framing = framing
        self._tail = b"\n\n"

    def skim(self, chunk: bytes) -> bool:
        """Take a chunk that is not the last, if it passes as it is and there is nothing more to do."""
        return False

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        """What to send now."""
        self._tail = (self._tail + chunk[-4:])[-4:]
        return chunk

    @property
    def is_between_events(self) -> bool:
        return self._framing is not None and self._tail.replace(b"\r\n", b"\n").endswith(self._framing.separator)

    def whole(self) -> Whole:
        raise NotImplementedError

    def ending(self) -> Ending:
        return "error"


class Dropped(Response):
    """A refusal that the client is not to see."""

    is_held = True


class Relayed(Response):
    """A stream that the client gets event by event, up to a loop."""

    def __init__(self, events: EventFilter, limit: int) -> None:
        super().__init__(events.protocol.framing)
        self.events = events
        self.frames = FrameFilter(events, limit)
        self.skim = self.frames.skim  # type: ignore[method-assign]

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        frames = self.frames
        output = frames.feed(chunk)
        if is_last and not frames.overflowed:
            output += frames.end()
        self.is_cut = self.events.over or frames.overflowed
        self.id = self.events.transcript.id
        return output

    @property
    def is_between_events(self) -> bool:
        return True

    def ending(self) -> Ending:
        is_complete = self.frames.is_done or bool(self.events.stops)
        return _ending(self.events.reply) if is_complete else "error"


class Shadowed(Relayed):
    """A stream that is judged on the side."""

    def take(self, chunk: bytes, is_last: bool) -> bytes:
        if self.unguarded is None:
            super().take(chunk, is_last)
        if self.frames.overflowed:
            self.unguarded, self.is_cut = "too_large", False
        return Response.take(self, chunk, is_last)

    @property
    def is_between_events(self) -> bool:
        return self.unguarded is None and not self.frames.is_mid_frame


class Assembled(Relayed):
    """A stream for a client that asked for a whole reply."""

    is_held = True

    def __init__(self, events: EventFilter, limit: int, attempts: Attempts) -> None:
        super().__init__(events, limit)
        self._attempts = attempts
        self._kept = attempts.run and attempts.run.kept

    def whole(self) -> Whole:
        events = self.events
        if events.failure is not None and not events.stops:
            status = events.reply.failure.status if events.reply.failure else 0
            return Whole(status if 400 <= status < 600 else 502, dump_body(events.failure))
        if self.frames.garbled:
            raise UpstreamError("the server sent an event that is not a JSON object")
        if self.ending() == "error":
            raise UpstreamError("the server's stream ended without a finish reason")
        reply = events.transcript.whole()
        if kept := self._kept:  # An answer that is blank only closes the thought.
            reply = events.protocol.prepend(reply, kept.reasoning, kept.answer if kept.answer.strip() else "")
        return _with_marker(reply, events, self._attempts)


class Judged(Response):
    """A whole reply. It passes as it comes, and is judged before its last byte. With `is_held` it waits for that."""

    def __init__(self, events: EventFilter, limit: int, attempts: Attempts, is_held: bool) -> None:
        super().__init__()
        self.events = events
        self.is_held = is_held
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

    def whole(self) -> Whole:
        if self._reply and (self.events.stops or self.events.notes):
            return _with_marker(self._reply, self.events, self._attempts)
        return Whole(200, bytes(self._data))

    def ending(self) -> Ending:
        return _ending(self.events.reply)

    def _judge(self) -> None:
        protocol, reply = self.events.protocol, self.events.reply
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
            if self._attempts.plan.settings.shadow:
                self._attempts.report(loop, "shadowed")
            elif not self.is_held or _has_answered_after(reply, loop):
                self._attempts.report(loop, "passed")
            elif not self.events.stops and self._attempts.on_loop(loop) != "pass":
                self.events.stop(loop)


def _has_answered_after(reply: Reply, loop: Loop) -> bool:
    """The model left a looping thought by itself, and there are no tokens left to save."""
    has_answer = bool(reply.answer(loop.channel.choice).strip() or reply.tool_calls())
    return loop.channel.kind == "reasoning" and has_answer and _ending(reply) == "finished"


def _with_marker(reply: Json, events: EventFilter, attempts: Attempts) -> Whole:
    if events.stops:
        usage = events.usage(attempts.estimate())
        status, reply = events.close_whole(reply, usage if usage.estimated else None)
        return Whole(status, dump_body(reply))
    return Whole(200, dump_body({**reply, MARKER: events.notes} if events.notes else reply))


def _ending(reply: Reply) -> Ending:
    if reply.failure:
        return "error"
    return "length" if any(end and end.cut for end in reply.ends.values()) else "finished"
