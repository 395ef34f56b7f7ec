"""Run a proxy that stops loops in the replies of an inference server."""

from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from .._options import check_range
from .options import add_settings_arguments, settings_from

if TYPE_CHECKING:
    from ..settings import Settings

_MAX_WORKERS = 256
_MAX_DRAIN_SECONDS = 86_400.0
_HELPERS = 2  # For each worker, so that one huge request does not keep the merely large ones waiting.
_SETTINGS = ("stop_as", "request_options", "records", "record_text")
_OPTIONS = ("shadow", "recover", "stop_early", "max_request_bytes", "max_event_bytes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--upstream", required=True, metavar="URL", help="the server's origin, such as http://127.0.0.1:8000")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8787, help="the port to listen on, or 0 for any (default: %(default)s)")
    add("--workers", type=int, default=1, metavar="N", help="processes to run, one a core (default: %(default)s)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--shadow", action="store_true", help="only log, count and record loops")
    mode.add_argument("--recover", action="store_true", help="resume or retry a reply that loops, where that can be")
    mode.add_argument(
        "--stop-early", action="store_true", help="also stop replies that are not streamed, without retries"
    )
    add_settings_arguments(parser)
    add(
        "--server",
        choices=["auto", "llama-server", "vllm", "other"],
        help="what upstream is, which decides whether --recover can resume a reply (default: tell from its replies)",
    )
    add("--stop-as", choices=["length", "repetition", "error"], help="how a stop reads to a client (default: length)")
    add(
        "--no-request-options",
        dest="request_options",
        action="store_false",
        default=None,
        help="ignore what a request asks of spinguard, such as to be left alone",
    )
    add("--records", metavar="FILE", help="add a line of JSON for each loop to this file (default: stderr)")
    add("--record-text", action="store_true", default=None, help="put a sample of the model's text in each record")
    add(
        "--idle-timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="give up on an upstream that is silent for this long, or never if 0 (default: %(default)s)",
    )
    add(
        "--drain-timeout",
        type=float,
        default=25,  # Kubernetes kills a pod 30 seconds after SIGTERM.
        metavar="SECONDS",
        help="on SIGTERM, let replies finish for this long, and end the rest with an error (default: %(default)s)",
    )
    add("--max-request-bytes", type=int, metavar="N", help="refuse larger request bodies (default: 64 MiB)")
    add("--max-event-bytes", type=int, metavar="N", help="end a stream at a larger event (default: 16 MiB)")


def run(args: argparse.Namespace) -> int:
    from ..integrations.proxy import Proxy, server, workers

    check_range("--port", args.port, 0, 65535)
    check_range("--workers", args.workers, 1, _MAX_WORKERS)
    check_range("--drain-timeout", args.drain_timeout, 0.0, _MAX_DRAIN_SECONDS)
    options = _given(args, _OPTIONS)
    options.update(idle_timeout=args.idle_timeout or None, helpers=_HELPERS)
    make_proxy = partial(Proxy, args.upstream, _settings(args), **options)
    proxy = make_proxy()  # Also for workers, so that a bad flag is an error here and now.
    with ExitStack() as stack:
        listeners = [stack.enter_context(each) for each in workers.listen(args.host, args.port, args.workers)]
        host = f"[{args.host}]" if ":" in args.host else args.host
        ready = partial(print, f"listening on http://{host}:{listeners[0].getsockname()[1]}", file=sys.stderr)
        if args.workers == 1:
            server.run(proxy, listeners[0], args.drain_timeout, ready)
        else:
            workers.run(make_proxy, listeners, args.drain_timeout, ready)
    return 0


def _settings(args: argparse.Namespace) -> Settings:
    settings = settings_from(args)
    return settings.replace(policy=settings.policy.replace(**_given(args, ("server",))), **_given(args, _SETTINGS))


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := vars(args)[name]) is not None}
