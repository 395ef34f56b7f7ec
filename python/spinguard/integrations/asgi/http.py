"""The parts of ASGI's HTTP protocol that the middleware and the proxy share."""

from __future__ import annotations

import io
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, Final

from ...protocols.base import error
from ...wire.framing import dump

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]

JSON: Final = b"application/json"
JSON_HEADERS: Final = ((b"content-type", JSON),)
MAX_REQUEST_BYTES: Final = 64 << 20
"""Room for a context of a million tokens, or for a few dozen images."""


class UpstreamError(Exception):
    """The server behind failed. The message holds nothing from the request, so it may be logged and sent."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


class ShuttingDown(UpstreamError):
    """The proxy has cut upstream off, because the time to drain is over."""

    def __init__(self) -> None:
        super().__init__("the proxy is shutting down", 503)


def header(headers: Headers, name: bytes) -> bytes:
    return next((value for key, value in headers if key.lower() == name), b"")


def with_headers(message: Message, changes: dict[bytes, bytes | None]) -> Message:
    """A copy of a scope or a response's start, with some headers replaced or, for None, removed."""
    kept = [(key, value) for key, value in message.get("headers", ()) if key.lower() not in changes]
    return {**message, "headers": kept + [(key, value) for key, value in changes.items() if value is not None]}


def has_type(start: Message, content_type: bytes) -> bool:
    return header(start["headers"], b"content-type").lower().startswith(content_type)


def is_compressed(start: Message) -> bool:
    return header(start["headers"], b"content-encoding").lower() not in (b"", b"identity")


def sized(data: bytes) -> dict[bytes, bytes | None]:
    """The changes to a message's headers that make `data` its body."""
    return {b"content-length": b"%d" % len(data), b"transfer-encoding": None}


def body(data: bytes, more: bool = True) -> Message:
    return {"type": "http.response.body", "body": data, "more_body": more}


async def respond(send: Send, status: int, data: bytes, headers: Headers = JSON_HEADERS) -> None:
    start = {"type": "http.response.start", "status": status, "headers": headers}
    await send(with_headers(start, sized(data)))
    await send(body(data, more=False))


async def refuse(send: Send, status: int, kind: str, message: str) -> None:
    await respond(send, status, dump(error(kind, message)))


async def read_body(scope: Scope, receive: Receive, send: Send, limit: int) -> bytes | None:
    """The request's body. None if the client left, or if it was refused for being over `limit` bytes."""
    declared = header(scope["headers"], b"content-length")
    too_large = declared.isdigit() and float(declared) > limit
    data = io.BytesIO()  # It grows in place and gives its bytes without a copy. A join would hold up other streams.
    while not too_large:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        data.write(message.get("body", b""))
        too_large = data.tell() > limit
        if not too_large and not message.get("more_body"):
            return data.getvalue()
    await refuse(send, 413, "request_too_large", f"the request body is over the limit of {limit} bytes")
    return None
