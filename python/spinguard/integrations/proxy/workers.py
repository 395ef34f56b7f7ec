"""Several processes behind one port, with one set of metrics."""

from __future__ import annotations

import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess

from prometheus_client.multiprocess import mark_process_dead

from . import server
from .app import METRICS_FOLDER, Proxy

_RESTART_SECONDS = 0.5  # A worker that dies as it starts must not be restarted at full speed.

logger = logging.getLogger("spinguard")


def listen(host: str, port: int, count: int) -> list[socket.socket]:
    """`count` sockets that listen on one port. Raises OSError if another program has it.

    Linux deals connections out evenly among sockets that share a port. Workers that share one socket race for them,
    and one may take nearly all, but elsewhere that is the only way.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    first = socket.create_server((host, port), family=family, backlog=server.BACKLOG)
    if count > 1 and sys.platform == "linux":
        with first:  # It has shown that the port is free. A sharing socket would join another proxy's without a word.
            address = first.getsockname()
        listeners = [
            socket.create_server(address, family=family, backlog=server.BACKLOG, reuse_port=True) for _ in range(count)
        ]
    else:
        listeners = [first, *(first.dup() for _ in range(count - 1))]
    for listener in listeners:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listeners


def run(
    make_proxy: Callable[[], Proxy], listeners: list[socket.socket], drain_seconds: float, ready: Callable[[], object]
) -> None:
    """Keep a worker running on each listener, until SIGTERM or SIGINT. `make_proxy` must pickle."""
    context = multiprocessing.get_context("spawn")  # prometheus_client reads METRICS_FOLDER as it is imported.
    workers: dict[BaseProcess, socket.socket] = {}

    def start(listener: socket.socket) -> None:
        worker = context.Process(target=_work, args=(make_proxy, listener, drain_seconds))
        worker.start()
        workers[worker] = listener

    with tempfile.TemporaryDirectory(prefix="spinguard-metrics-") as folder:
        os.environ[METRICS_FOLDER] = folder
        signal.signal(signal.SIGTERM, _leave)
        try:
            for listener in listeners:
                start(listener)
            ready()
            while True:
                multiprocessing.connection.wait([worker.sentinel for worker in workers])
                time.sleep(_RESTART_SECONDS)
                for dead in [worker for worker in workers if not worker.is_alive()]:
                    logger.error("worker %s ended with status %s, so another takes its place", dead.pid, dead.exitcode)
                    mark_process_dead(dead.pid)  # type: ignore[no-untyped-call]
                    start(workers.pop(dead))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            for listener in listeners:
                listener.close()
            for worker in workers:
                worker.terminate()
            for worker in workers:
                worker.join()


def _leave(*signal_arguments: object) -> None:
    raise SystemExit(0)


def _work(make_proxy: Callable[[], Proxy], listener: socket.socket, drain_seconds: float) -> None:
    with suppress(KeyboardInterrupt):  # Ctrl-C reaches the parent too, which reports it.
        server.run(make_proxy(), listener, drain_seconds)
