"""The guarding proxy: a relay to one upstream server, inside the middleware, with health and metrics routes."""

from __future__ import annotations

import asyncio
from typing import Any, Final
from urllib.parse import quote

from .._extras import require
from ..config import Config
from ..settings import Settings
from .asgi import GuardMiddleware, Reporter, http
from .asgi.http import Receive, Scope, Send, UpstreamError
from .metrics import Metrics

require("aiohttp", "serve")
import aiohttp  # noqa: E402
import prometheus_client  # noqa: E402
from yarl import URL  # noqa: E402

HEALTH_PATH: Final = "/spinguard/health"
METRICS_PATH: Final = "/spinguard/metrics"
CONNECT_SECONDS: Final = 10
KEEP_ALIVE_SECONDS: Final = 2  # Servers close an idle connection after as little as 5, perhaps just as it is reused.

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding"
    b" upgrade".split()
)
_SET_BY_THE_RELAY = frozenset({b"host", b"content-length", b"expect"})


class Relay:
    """An ASGI app that forwards every request to one origin. It follows no redirect and keeps no cookie.

    When upstream cannot be reached, breaks off, or sends nothing for `idle_timeout` seconds, the answer is status 502
    or 504. Once a response has begun, `UpstreamError` is raised instead.
    """

    def __init__(
        self,
        upstream: str,
        idle_timeout: float | None = None,
        max_request_bytes: int = http.MAX_REQUEST_BYTES,
        reporter: Reporter | None = None,
    ) -> None:
        if idle_timeout is not None and not 0 < idle_timeout < float("inf"):
            raise ValueError(f"idle_timeout must be a positive number of seconds, not {idle_timeout}")
        self.origin = _origin(upstream)
        self._reporter = reporter or Reporter()
        self._idle_timeout = idle_timeout
        self._max_request_bytes = max_request_bytes
        self._session: aiohttp.ClientSession | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.close()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif not scope["path"].startswith("/"):
            await http.refuse(send, 400, "invalid_request_error", "the request's target must be a path")
        elif (data := await http.read_body(scope, receive, send, self._max_request_bytes)) is not None:
            await http.while_connected(self._forward(scope, data, send), receive)

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _forward(self, scope: Scope, data: bytes, send: Send) -> None:
        # The URL is put together from parts, never parsed, so no path can name another host.
        url = URL.build(
            scheme=self.origin.scheme,
            authority=self.origin.raw_authority,
            path=_text(scope["raw_path"]) if scope.get("raw_path") else quote(scope["path"]),
            query_string=_text(scope["query_string"]),
            encoded=True,
        )
        headers = [(_text(k), _text(v)) for k, v in _end_to_end(scope["headers"]) if k not in _SET_BY_THE_RELAY]
        started = False
        try:
            request = self._client().request(
                scope["method"], url, headers=headers, data=data or None, allow_redirects=False
            )
            async with request as response:
                started = True
                headers_back = _end_to_end(response.raw_headers)
                await send({"type": "http.response.start", "status": response.status, "headers": headers_back})
                read = response.content.readany
                while chunk := await read():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except (aiohttp.ClientError, asyncio.TimeoutError) as cause:
            error = self._explain(cause)
            if started:
                raise error from None
            self._reporter.problem("upstream_error", str(error))
            await http.refuse(send, error.status, "upstream_error", str(error))
        else:
            await send(http.body(b"", more=False))

    def _explain(self, cause: Exception) -> UpstreamError:
        """The cause's own message can hold the URL and the headers, and so credentials."""
        if isinstance(cause, (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)):
            return UpstreamError(f"cannot connect to the upstream server ({type(cause).__name__})")
        if isinstance(cause, asyncio.TimeoutError):
            return UpstreamError(f"the upstream server sent nothing for {self._idle_timeout:g} s", 504)
        return UpstreamError(f"the upstream server broke off its response ({type(cause).__name__})")

    def _client(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=self._idle_timeout),
                cookie_jar=aiohttp.DummyCookieJar(),
                skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
                auto_decompress=False,
            )
        return self._session


class Proxy:
    """The ASGI app behind `spinguard serve`. `options` are those of `GuardMiddleware`."""

    def __init__(
        self,
        upstream: str,
        settings: Settings | Config | None = None,
        *,
        idle_timeout: float | None = None,
        max_request_bytes: int = http.MAX_REQUEST_BYTES,
        **options: Any,
    ) -> None:
        self.metrics = Metrics()
        self.relay = Relay(upstream, idle_timeout, max_request_bytes, self.metrics)
        self._app = GuardMiddleware(
            self.relay, settings, reporter=self.metrics, max_request_bytes=max_request_bytes, **options
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == HEALTH_PATH:
            return await http.respond(send, 200, b'{"status":"ok"}')
        if scope["type"] == "http" and scope["path"] == METRICS_PATH:
            page = prometheus_client.generate_latest(self.metrics.registry)
            return await http.respond(send, 200, page, prometheus_client.CONTENT_TYPE_LATEST.encode())
        try:
            await self._app(scope, receive, send)
        except UpstreamError as error:
            # The response is left unfinished, so the server breaks the connection as upstream did.
            self.metrics.problem("upstream_error", str(error))
        return None


def _origin(upstream: str) -> URL:
    """Errors do not repeat the value, which may hold a credential."""
    example = "such as http://127.0.0.1:8000"
    try:
        url = URL(upstream)
    except ValueError:
        raise ValueError(f"upstream must be a valid URL, {example}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(f"upstream must be an http or https URL, {example}")
    if url.user or url.password or url.query_string or url.fragment or url.path != "/":
        raise ValueError(
            f"upstream must be an origin alone, here {url.origin()}: the path and credentials come from each request"
        )
    return url.origin()


def _end_to_end(headers: http.Headers) -> list[tuple[bytes, bytes]]:
    headers = [(key.lower(), value) for key, value in headers]
    named = {name.strip() for key, value in headers if key == b"connection" for name in value.lower().split(b",")}
    return [(key, value) for key, value in headers if key not in _HOP_BY_HOP and key not in named]


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
