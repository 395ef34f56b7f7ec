"""ASGI middleware for the API server of a guarded engine. It judges nothing, and only words what the engine did."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar

from spinguard import protocols
from spinguard.engine.restating import Restater
from spinguard.integrations.asgi.http import App, Message, Receive, Scope, Send, body, header, with_headers
from spinguard.overrides import options_of
from spinguard.protocols import Ask
from spinguard.wire import Usage
from spinguard.wire.framing import parse

current: ContextVar[ServedRequest | None] = ContextVar("spinguard_served", default=None)
"""The POST request that the server is working on. The tasks that it starts inherit it."""


class RestatingMiddleware:
    """Put it inside all other middleware, where a chunk holds whole events and a whole reply is one chunk."""

    def __init__(self, app: App) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send)
        served = ServedRequest(scope, receive, send)
        with served.at_end as at_end:
            at_end.callback(current.reset, current.set(served))
            at_end.callback(served.close)
            return await self._app(scope, served.receive, served.send)


class ServedRequest:
    """One HTTP request and its reply.

    Attributes:
        options: Those in the request's headers.
        restater: Takes the engine's loops. None for a route in no known protocol, and once the reply is over.
        counters: Each gives the tokens so far of a part of the request, such as a choice.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.protocol = protocols.for_path(scope["path"])
        self.options = options_of(None, scope["headers"])
        self.restater = Restater(self.protocol, self._ask, self._usage) if self.protocol else None
        self.counters: list[Callable[[], Usage]] = []
        self.at_end = ExitStack()
        self._path, self._receive, self._send = scope["path"], receive, send
        self._request: list[bytes] = []
        self._start: Message | None = None  # Held back while a whole reply may change its length.
        self._is_stream = False

    async def receive(self) -> Message:
        message = await self._receive()
        if self.restater:
            self._request.append(message.get("body", b""))
        return message

    async def send(self, message: Message) -> None:
        restater = self.restater
        if restater is None:
            pass
        elif self._is_stream:
            data = message.get("body", b"")
            if (restated := restater.stream(data)) is not data:
                message = {**message, "body": restated}
        elif message["type"] == "http.response.start" and message["status"] == 200:
            self._is_stream = not header(message["headers"], b"content-type").startswith(b"application/json")
            if restater.has_news and not self._is_stream:
                self._start = message
                return
        elif self._start is not None:
            status, data = restater.whole(message["body"])
            await self._send(with_headers({**self._start, "status": status}, {b"content-length": b"%d" % len(data)}))
            message = body(data, more=False)
        await self._send(message)

    def close(self) -> None:
        self.restater = None

    def _ask(self) -> Ask:
        assert self.protocol is not None
        return self.protocol.ask(self._path, parse(b"".join(self._request)) or {})

    def _usage(self) -> Usage:
        counts = [counter() for counter in self.counters]
        return Usage(sum(count.input for count in counts), sum(count.output for count in counts))
