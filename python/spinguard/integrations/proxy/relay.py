"""An ASGI app that forwards every request to one upstream server."""

from __future__ import annotations

import asyncio
import re
from functools import partial
from urllib.parse import quote

from ..asgi import Reporter, http
from ..asgi.http import Receive, Scope, Send, ShuttingDown, UpstreamError
from .connection import Connection, StaleConnection
from .upstream import Upstream

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding"
    b" upgrade".split()
)
_SET_BY_THE_RELAY = frozenset({b"host", b"content-length", b"expect"})
_METHODS_WITH_A_BODY = frozenset({"POST", "PUT", "PATCH"})
_TARGET = re.compile(rb"/[^\0- ]*")


class _ClientLeft(Exception):
    pass


class Relay:
    """An ASGI app that forwards every request to one origin. It follows no redirect and keeps no cookie.

    When upstream cannot be reached, breaks off, or sends nothing for `idle_timeout` seconds, the answer is status 502
    or 504. Once a response has begun, `UpstreamError` is raised instead.

    Attributes:
        direct: Call `send` for a stream's pieces as they arrive, outside any task, which is faster. Set it only if
            every layer around the relay allows that: uvicorn and `GuardMiddleware` do, and anyio does not.
    """

    def __init__(
        self,
        upstream: str,
        idle_timeout: float | None = None,
        max_request_bytes: int = http.MAX_REQUEST_BYTES,
        reporter: Reporter | None = None,
    ) -> None:
        self._upstream = Upstream(upstream, idle_timeout)
        self._reporter = reporter or Reporter()
        self._max_request_bytes = max_request_bytes
        self._shut_down = False
        self.direct = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.close()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif (data := await http.read_body(scope, receive, send, self._max_request_bytes)) is not None:
            try:
                head = self._head(scope, len(data))
            except ValueError as error:
                return await http.refuse(send, 400, "invalid_request_error", str(error))
            forward = partial(self._forward, head, data, scope["method"] != "HEAD", receive, send)
            try:
                await forward(fresh=False)
            except StaleConnection:  # llama-server closes a connection after a stream, and does not announce that.
                await forward(fresh=True)
        return None

    async def close(self) -> None:
        """Close the connections to upstream."""
        self._upstream.close()

    def shut_down(self) -> None:
        """Fail every unfinished response, and every later request, with status 503."""
        self._shut_down = True
        self._upstream.close()

    def report(self, error: UpstreamError) -> None:
        """Tell the reporter of a failed response."""
        self._reporter.problem("shutdown" if isinstance(error, ShuttingDown) else "upstream_error", str(error))

    def _head(self, scope: Scope, length: int) -> bytes:
        """The request line and the headers. The target is only ever a path, so it cannot name another host."""
        target = scope.get("raw_path") or quote(scope["path"]).encode()
        if scope["query_string"]:
            target += b"?" + scope["query_string"]
        if not _TARGET.fullmatch(target):
            raise ValueError("the request's target must be a path")
        lines = [b"%b %b HTTP/1.1" % (scope["method"].encode(), target), b"host: " + self._upstream.authority]
        lines += [b"%b: %b" % header for header in _end_to_end(scope["headers"]) if header[0] not in _SET_BY_THE_RELAY]
        if length or scope["method"] in _METHODS_WITH_A_BODY:
            lines.append(b"content-length: %d" % length)
        if b"\n" in (joined := b"".join(lines)) or b"\r" in joined:
            raise ValueError("a header of the request holds a line break")
        return b"\r\n".join(lines) + b"\r\n\r\n"

    async def _forward(
        self, head: bytes, data: bytes, expects_body: bool, receive: Receive, send: Send, *, fresh: bool
    ) -> None:
        connection = listener = None
        started = False
        try:
            connection = await self._upstream.connect(fresh=fresh)
            if self._shut_down:
                raise ShuttingDown
            listener = asyncio.ensure_future(_close_on_hang_up(receive, connection))
            await connection.request(head, data, expects_body=expects_body)
            started = True
            await send(_response_start(connection))
            last = await _relay_body(connection, send, send if self.direct else None)
        except _ClientLeft:
            return
        except UpstreamError as error:
            if started or isinstance(error, StaleConnection):
                raise
            self.report(error)
            await http.refuse(send, error.status, "upstream_error", str(error))
            return
        finally:
            if listener:
                listener.cancel()
            if connection:
                self._upstream.release(connection)
        await send(http.body(last, more=False))


def _response_start(connection: Connection) -> http.Message:
    start = {"type": "http.response.start", "status": connection.status, "headers": _end_to_end(connection.headers)}
    # A 304 may give the length of a body that it does not send, and an ASGI server would wait for that body.
    return http.with_headers(start, {b"content-length": None}) if connection.status == 304 else start


async def _relay_body(connection: Connection, send: Send, direct: Send | None) -> bytes:
    """Send the body as it arrives, and return its last piece."""
    pieces = connection.pieces
    while not connection.complete:
        if pieces:
            piece = b"".join(pieces)
            pieces.clear()
            await send(http.body(piece))
        elif connection.error:
            raise connection.error
        elif unfinished := await connection.progress(direct):
            await unfinished
    last = b"".join(pieces)
    pieces.clear()
    return last


async def _close_on_hang_up(receive: Receive, connection: Connection) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    connection.close(_ClientLeft())


def _end_to_end(headers: http.Headers) -> list[tuple[bytes, bytes]]:
    headers = [(key.lower(), value) for key, value in headers]
    named = {name.strip() for key, value in headers if key == b"connection" for name in value.lower().split(b",")}
    return [(key, value) for key, value in headers if key not in _HOP_BY_HOP and key not in named]
