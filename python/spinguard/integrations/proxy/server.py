"""One process of `spinguard serve`: uvicorn, tuned for many long streams, and its shutdown."""

from __future__ import annotations

import asyncio
import gc
import logging
import multiprocessing
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Final

from ... import records
from ..._extras import require
from .app import Proxy

require("uvicorn", "serve")
import uvicorn  # noqa: E402

BACKLOG: Final = 4096
FAREWELL_SECONDS: Final = 2
"""After the drain, for clients to take the error events that end their streams."""

# Python's default of 700 would have the collector walk the futures of all live streams many times a second.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


class _Server(uvicorn.Server):
    def __init__(self, proxy: Proxy, drain_seconds: float) -> None:
        config = uvicorn.Config(
            proxy,
            backlog=BACKLOG,
            timeout_graceful_shutdown=round(drain_seconds) + FAREWELL_SECONDS,
            ws="none",
            log_config=None,
            access_log=False,  # A query can hold a credential.
            proxy_headers=False,
            server_header=False,
            date_header=False,
        )
        super().__init__(config)
        proxy.relay.direct = True
        self._proxy = proxy
        self._drain_seconds = drain_seconds

    async def on_tick(self, counter: int) -> bool:
        parent = multiprocessing.parent_process()
        return await super().on_tick(counter) or (parent is not None and not parent.is_alive())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        deadline = asyncio.get_running_loop().call_later(self._drain_seconds, self._proxy.relay.shut_down)
        try:
            await super().shutdown(sockets)
        finally:
            deadline.cancel()

    def stop(self, *signal_arguments: object) -> None:
        self.should_exit = True


def run(proxy: Proxy, listener: socket.socket, drain_seconds: float, ready: Callable[[], object] | None = None) -> None:
    """Serve until SIGTERM or SIGINT. Streams then have `drain_seconds` to finish, and the rest end with an error."""
    _configure_logging()
    _allow_many_connections()
    server = _Server(proxy, drain_seconds)
    # uvicorn raises a signal again once it has shut down. With this handler, an orderly end is no failure.
    signal.signal(signal.SIGTERM, server.stop)
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if ready:
        ready()
    with closing(proxy):
        server.run([listener])


def _configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    records.log_to_stderr()
    # A response that upstream broke off is left unfinished on purpose, and has been logged with its cause.
    logging.getLogger("uvicorn.error").addFilter(lambda line: "without completing response" not in str(line.msg))


def _allow_many_connections() -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS refuses what its hard limit allows.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else hard), hard))
