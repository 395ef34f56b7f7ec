"""What a client receives of a chat completion's attempts: one stream, or the last attempt whole."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, NoReturn

from ...wire import End, Loop, Text, read, sse
from ...wire.chat import FINISH_REASON, STOP_REASON
from ...wire.deltas import MARKER, array, field
from ...wire.endings import ChatEnding, marker
from ...wire.whole import Completion
from . import http
from .http import Message, Send, UpstreamError


class Event(dict[str, Any]):
    """An event's fields, for the driver, and its bytes, for the client. Comments and the like have no fields."""

    __slots__ = ("raw",)

    def __init__(self, raw: bytes) -> None:
        super().__init__(sse.parse(sse.data_of(raw)) or {})
        self.raw = raw


class Answered(Exception):
    """The client has its whole response, which is the app's own: most likely an error."""


class _Reply:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._started = False
        self._passing = False
        self.committed = False
        """The client has answer text or a tool call, so there can be no other attempt."""
        self.aborted: list[dict[str, Any]] = []

    def restart(self, aborted: dict[str, Any]) -> None:
        self.aborted.append(aborted)

    async def pass_on(self, start: Message, rest: AsyncIterator[Message]) -> NoReturn:
        """An attempt's response is not an event stream."""
        if self._started:
            raise UpstreamError(f"the server answered a retry with status {start['status']}, and no event stream")
        self._passing = True
        await self._send(start)
        async for message in rest:
            await self._send(message)
        raise Answered

    async def fail(self, error: Exception) -> None:
        """Tell the client why there is no more, where it can still be told."""
        if self._started:
            await http.send_failure(self._send, error)
        elif isinstance(error, UpstreamError) and not self._passing:
            await http.refuse(self._send, error.status, "upstream_error", str(error))

    def _marker(self, loop: Loop | None = None) -> dict[str, Any]:
        return {**(marker(loop) if loop else {}), "aborted_attempts": self.aborted}


class StreamedReply(_Reply):
    """The first attempt passes byte for byte. Later ones continue its stream, under its id."""

    def __init__(self, send: Send) -> None:
        super().__init__(send)
        self._ending = ChatEnding()
        self._id: object = None
        self._has_role = False
        self._finished = False
        self._done = b""

    def restart(self, aborted: dict[str, Any]) -> None:
        super().restart(aborted)
        self._done = b""

    async def start(self, start: Message) -> None:
        if not self._started:
            self._started = True
            await self._send(http.with_headers(start, {b"content-length": None}))

    async def add(self, event: Event) -> None:
        if not self._finished and not event and sse.data_of(event.raw) == b"[DONE]":
            self._done = event.raw  # With no finish reason, the driver has yet to judge the end of the text.
            return
        deltas = read(event)
        self._finished |= any(isinstance(delta, End) for delta in deltas)
        raw = event.raw
        if self.aborted and "choices" in event:
            self._continue(event)
            if self._finished:
                event[MARKER] = self._marker()
            raw = sse.encode(event)
        for choice in array(event, "choices"):
            self._id = self._id or event.get("id")
            self._has_role |= bool(field(field(choice, "delta"), "role"))
        self.committed |= any(not isinstance(delta, Text) or delta.channel.kind != "reasoning" for delta in deltas)
        self._ending.note(event, deltas)
        await self._send(http.body(raw))

    async def finish(self) -> None:
        await self._send(http.body(self._done, more=False))

    async def stop(self, loop: Loop, event: dict[str, Any]) -> None:
        self._continue(event)
        await self._send(http.body(self._ending.close(loop, event, self._marker(loop)), more=False))

    def _continue(self, chunk: dict[str, Any]) -> None:
        """Clients refuse a second id, and would join a second role to the first."""
        for choice in array(chunk, "choices"):
            if self._has_role and isinstance(delta := field(choice, "delta"), dict):
                delta.pop("role", None)
        if self._id and chunk:
            chunk["id"] = self._id


class WholeReply(_Reply):
    """For a request that did not ask for a stream."""

    def __init__(self, send: Send) -> None:
        super().__init__(send)
        self._completion = Completion()
        self._headers: http.Headers = ()

    def restart(self, aborted: dict[str, Any]) -> None:
        super().restart(aborted)
        self._completion = Completion()

    async def start(self, start: Message) -> None:
        self._headers = http.with_headers(start, {b"transfer-encoding": None})["headers"]

    async def add(self, event: Event) -> None:
        if event.get("error"):
            code = field(event["error"], "code")
            await self._respond(code if isinstance(code, int) and 400 <= code < 600 else 502, event)
            raise Answered
        if not event and sse.data_of(event.raw) not in (b"", b"{}", b"[DONE]"):
            raise UpstreamError("the server sent an event that is not a JSON object")
        self._completion.add(event)

    async def finish(self) -> None:
        if not self._completion.finished:
            raise UpstreamError("the server's stream ended without a finish reason")
        whole = self._completion.to_dict()
        await self._respond(200, {**whole, MARKER: self._marker()} if self.aborted else whole)

    async def stop(self, loop: Loop, event: dict[str, Any]) -> None:
        self._completion.add(event)
        whole = self._completion.to_dict()
        choice = whole["choices"][0]
        choice.update(finish_reason=FINISH_REASON, stop_reason=STOP_REASON)
        for calls in ("tool_calls", "function_call"):
            choice["message"].pop(calls, None)
        await self._respond(200, {**whole, MARKER: self._marker(loop)})

    async def _respond(self, status: int, value: object) -> None:
        await http.respond(self._send, status, sse.dump(value), headers=self._headers)
