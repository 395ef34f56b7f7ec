"""Run a proxy that stops loops in the streams of an OpenAI or Anthropic compatible server."""

from __future__ import annotations

import argparse
import logging
import socket
import sys
from contextlib import suppress
from typing import Any

from .._extras import require
from .options import add_settings_arguments, settings_from

_BACKLOG = 4096
_SHUTDOWN_SECONDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--upstream", required=True, metavar="URL", help="the server's origin, such as http://127.0.0.1:8000")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8787, help="the port to listen on, or 0 for any (default: %(default)s)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--shadow", action="store_true", help="only log and count loops")
    mode.add_argument(
        "--recover", action="store_true", help="retry chat completions where the client has no answer yet"
    )
    add_settings_arguments(parser)
    add(
        "--idle-timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="give up on an upstream that is silent for this long, or never if 0 (default: %(default)s)",
    )
    add("--max-request-bytes", type=int, metavar="N", help="refuse larger request bodies (default: 64 MiB)")
    add("--max-event-bytes", type=int, metavar="N", help="end a stream at a larger event (default: 16 MiB)")


def run(args: argparse.Namespace) -> int:
    require("uvicorn", "serve")
    from ..integrations.proxy import Proxy

    limits = {
        name: value for name in ("max_request_bytes", "max_event_bytes") if (value := vars(args)[name]) is not None
    }
    proxy = Proxy(
        args.upstream,
        settings_from(args),
        shadow=args.shadow,
        recover=args.recover,
        idle_timeout=args.idle_timeout or None,
        **limits,
    )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    serve(proxy, args.host, args.port)
    return 0


def serve(app: Any, host: str, port: int) -> None:
    """Run an ASGI app that relays streams, until interrupted. The first line on stderr gives its URL."""
    if not 0 <= port <= 65535:
        raise ValueError(f"--port must be from 0 to 65535, not {port}")
    uvicorn = require("uvicorn", "serve")
    _allow_many_connections()
    ipv6 = ":" in host
    with socket.create_server((host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            app,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ws="none",
            log_config=None,
            access_log=False,  # A query can hold a credential.
            proxy_headers=False,
            server_header=False,
            date_header=False,
        )
        print(f"listening on http://{f'[{host}]' if ipv6 else host}:{listener.getsockname()[1]}", file=sys.stderr)
        uvicorn.Server(config).run([listener])


def _allow_many_connections() -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS refuses what its hard limit allows.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 65536 if hard < 0 else hard), hard))
