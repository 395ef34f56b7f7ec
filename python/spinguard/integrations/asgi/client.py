"""The client's side of one request: what it has been sent, and responses that the middleware writes itself."""

from __future__ import annotations

from contextlib import suppress

from ...protocols import MARKER, Ask, Protocol
from ...wire.fields import Json
from ...wire.framing import dump_body
from . import http
from .http import Message, Send, ShuttingDown, UpstreamError


class Client:
    """Gets one response, however many attempts go into it."""

    __slots__ = ("_protocol", "has_left", "is_started", "send")

    def __init__(self, protocol: Protocol, send: Send) -> None:
        self._protocol = protocol
        self.send = send
        self.is_started = self.has_left = False

    async def start(self, start: Message) -> None:
        """Send the status and the headers, unless an earlier attempt has."""
        if not self.is_started:
            self.is_started = True
            await self.send(start)

    async def finish(self, data: bytes) -> None:
        with suppress(OSError):
            await self.send(http.body(data, more=False))

    async def respond(self, status: int, data: bytes, headers: http.Headers = http.JSON_HEADERS) -> None:
        self.is_started = True
        with suppress(OSError):
            await http.respond(self.send, status, data, headers)

    async def say(self, text: str, ask: Ask, marker: Json) -> None:
        """Answer in place of the model."""
        protocol = self._protocol
        events = protocol.say(text, ask, marker)
        if ask.stream:
            data = protocol.encode(events) + protocol.done_frame()
            return await self.respond(200, data, [(b"content-type", protocol.framing.content_type)])
        transcript = protocol.transcript(ask, keep=True)
        for event in events:
            transcript.add(event)
        return await self.respond(200, dump_body({**transcript.whole(), MARKER: marker}))

    async def fail(self, error: BaseException, is_between_events: bool) -> None:
        """Say why there is no more, where that can still be said. A stream that upstream broke is left unfinished."""
        if isinstance(error, UpstreamError):
            message, status = str(error), error.status
        elif self.is_started:
            message, status = "the server failed before the reply was complete", 500
        else:
            return  # The server answers for its app.
        if not self.is_started:
            await self.respond(status, dump_body(self._protocol.error("upstream_error", message, status)))
        elif is_between_events:
            event = self.error_event("upstream_error", message, status)
            with suppress(OSError):
                await self.send(http.body(event, more=not isinstance(error, ShuttingDown)))

    def error_event(self, kind: str, message: str, status: int) -> bytes:
        return self._protocol.encode([self._protocol.error(kind, message, status)])
