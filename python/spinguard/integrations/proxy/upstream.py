"""The one server behind the proxy, and the connections to it."""

from __future__ import annotations

import asyncio
import ssl
from typing import Final
from urllib.parse import urlsplit

from ..asgi.http import ShuttingDown, UpstreamError
from .connection import Connection

CONNECT_SECONDS: Final = 10
KEEP_ALIVE_SECONDS: Final = 2  # Servers close an idle connection after as little as 5, perhaps just as it is reused.

_PORTS = {"http": 80, "https": 443}


class Upstream:
    """Connects to the origin `url` and to nothing else. Errors do not repeat `url`, which may hold a credential.

    Attributes:
        authority: The value of a request's Host header.
    """

    def __init__(self, url: str, idle_timeout: float | None = None) -> None:
        if idle_timeout is not None and not 0 < idle_timeout < float("inf"):
            raise ValueError(f"idle_timeout must be a positive number of seconds, not {idle_timeout}")
        example = "such as http://127.0.0.1:8000"
        try:
            parts = urlsplit(url.strip())
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        except ValueError:
            raise ValueError(f"upstream must be a valid URL, {example}") from None
        if parts.scheme not in _PORTS or not host:
            raise ValueError(f"upstream must be an http or https URL, {example}")
        self._host, self._port = host, _PORTS[parts.scheme] if port is None else port
        authority = (f"[{host}]" if ":" in host else host) + ("" if self._port == _PORTS[parts.scheme] else f":{port}")
        if "@" in parts.netloc or parts.query or parts.fragment or parts.path not in ("", "/"):
            raise ValueError(
                f"upstream must be an origin alone, here {parts.scheme}://{authority}:"
                " the path and credentials come from each request"
            )
        self.authority = authority.encode()
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._idle_timeout = idle_timeout
        self._busy: set[Connection] = set()
        self._idle: dict[Connection, asyncio.TimerHandle] = {}

    async def connect(self, *, fresh: bool = False) -> Connection:
        """A connection for one exchange, after which it must be given to `release`."""
        connection = (None if fresh else self._reuse()) or await self._open()
        self._busy.add(connection)
        return connection

    def release(self, connection: Connection) -> None:
        self._busy.discard(connection)
        connection.finish()
        if connection.reusable:
            self._idle[connection] = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._drop, connection)

    def close(self) -> None:
        """Close every connection. Unfinished responses fail with `ShuttingDown`."""
        for connection in list(self._idle):
            self._drop(connection)
        for connection in self._busy:
            connection.close(ShuttingDown())

    def _reuse(self) -> Connection | None:
        while self._idle:
            connection, expiry = self._idle.popitem()  # The latest, so that the others can expire.
            expiry.cancel()
            if connection.reusable:
                return connection
        return None

    async def _open(self) -> Connection:
        opening = asyncio.get_running_loop().create_connection(
            lambda: Connection(self._idle_timeout), self._host, self._port, ssl=self._tls
        )
        try:
            _, connection = await asyncio.wait_for(opening, CONNECT_SECONDS)
        except (OSError, asyncio.TimeoutError) as cause:
            raise UpstreamError(f"cannot connect to the upstream server ({type(cause).__name__})") from None
        return connection

    def _drop(self, connection: Connection) -> None:
        self._idle.pop(connection).cancel()
        connection.close()
