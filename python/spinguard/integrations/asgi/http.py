"""The parts of ASGI's HTTP protocol that the middleware and the proxy share."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, MutableMapping
from typing import Any, Final

from ...protocols.base import error
from ...wire.framing import dump

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]

MAX_REQUEST_BYTES: Final = 64 << 20
"""Room for a context of a million tokens, or for a few dozen images."""


class UpstreamError(Exception):
    """The server behind failed. The message holds nothing from the request, so it may be logged and sent."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


def header(headers: Headers, name: bytes) -> bytes:
    return next((value for key, value in headers if key.lower() == name), b"")


def with_headers(message: Message, changes: dict[bytes, bytes | None]) -> Message:
    """A copy of a scope or a response's start, with some headers replaced or, for None, removed."""
    kept = [(key, value) for key, value in message.get("headers", ()) if key.lower() not in changes]
    return {**message, "headers": kept + [(key, value) for key, value in changes.items() if value is not None]}


def is_event_stream(start: Message) -> bool:
    return start["status"] == 200 and header(start["headers"], b"content-type").lower().startswith(b"text/event-stream")


def is_compressed(start: Message) -> bool:
    return header(start["headers"], b"content-encoding").lower() not in (b"", b"identity")


def body(data: bytes, more: bool = True) -> Message:
    return {"type": "http.response.body", "body": data, "more_body": more}


async def respond(
    send: Send, status: int, data: bytes, content_type: bytes = b"application/json", headers: Headers = ()
) -> None:
    start = {"type": "http.response.start", "status": status, "headers": headers}
    await send(with_headers(start, {b"content-type": content_type, b"content-length": b"%d" % len(data)}))
    await send(body(data, more=False))


async def refuse(send: Send, status: int, kind: str, message: str) -> None:
    await respond(send, status, dump(error(kind, message)))


async def read_body(scope: Scope, receive: Receive, send: Send, limit: int) -> bytes | None:
    """The request's body. None if the client left, or if it was refused for being over `limit` bytes."""
    declared = header(scope["headers"], b"content-length")
    too_large = declared.isdigit() and float(declared) > limit
    parts, size = [], 0
    while not too_large:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        too_large = size > limit
        if not too_large and not message.get("more_body"):
            return b"".join(parts)
    await refuse(send, 413, "request_too_large", f"the request body is over the limit of {limit} bytes")
    return None


def replay(data: bytes, then: Receive) -> Receive:
    """A `receive` that gives a body that has already been read."""
    unread: list[Message] = [{"type": "http.request", "body": data, "more_body": False}]

    async def receive() -> Message:
        return unread.pop() if unread else await then()

    return receive


async def while_connected(work: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Run `work`, and cancel it if the client hangs up. The request's body must have been read."""

    async def hang_up() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, listening = asyncio.ensure_future(work), asyncio.ensure_future(hang_up())
    try:
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(working, listening)
    if not working.cancelled():
        working.result()


class Sink:
    """The `send` of an app that is being cancelled.

    It does not wait, so the cancellation lands where the app waits for its model, and the app's cleanup runs at once.
    Cancelled in `send`, Starlette would leave a response's generator, and so upstream, to the garbage collector.
    """

    def __init__(self) -> None:
        self._patience = 10_000  # Messages. An app that never waits must not hold the event loop for ever.

    async def __call__(self, message: Message) -> None:
        self._patience -= 1
        if self._patience < 0:
            await asyncio.sleep(0)
            raise ConnectionResetError("the stream was stopped")


async def cancel(*tasks: asyncio.Future[None]) -> None:
    """Cancel tasks, and wait until they have cleaned up."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
