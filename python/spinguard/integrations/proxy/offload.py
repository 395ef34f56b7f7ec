"""Helper processes that read and rewrite large requests. A thread would not do: parsing JSON holds the GIL."""

from __future__ import annotations

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from ... import faults


class Helpers:
    """An `offload` for `GuardMiddleware`. It starts up to `count` processes, each when it is first needed.

    They are spawned, so they import the program's main module. `on_faults` is told how many faults each call had.
    """

    def __init__(self, count: int, on_faults: Callable[[int], object]) -> None:
        self._count = count
        self._on_faults = on_faults
        self._pool: ProcessPoolExecutor | None = None

    async def __call__(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return await self._run(function, arguments)
        except BrokenProcessPool:  # It may have died of another request, or while idle.
            faults.report("a helper process has died, and another takes its place")
            return await self._run(function, arguments)

    def close(self) -> None:
        """End the processes, once they have finished what they have begun."""
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)

    async def _run(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
        pool = self._pool = self._pool or ProcessPoolExecutor(self._count, multiprocessing.get_context("spawn"), _begin)
        try:
            result, fault_count = await asyncio.wrap_future(pool.submit(_call, function, arguments))
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = None
            raise
        self._on_faults(fault_count)
        return result


def _begin() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the proxy has yet to drain.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _call(function: Callable[..., Any], arguments: tuple[object, ...]) -> tuple[Any, int]:
    before = faults.count()
    return function(*arguments), faults.count() - before
