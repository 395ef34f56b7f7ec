"""Helper processes that read and rewrite large bodies. A thread would not do: parsing JSON holds the GIL.

A `ProcessPoolExecutor` copies each argument and result while it holds the GIL, which for 30 MB takes longer than other
streams may wait. Pickled straight to a socket, large bytes are copied by the kernel alone.
"""

from __future__ import annotations

import asyncio
import multiprocessing
import pickle
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue
from typing import Any, NamedTuple

from ... import faults

_BROKEN = (EOFError, OSError, pickle.UnpicklingError)


class Helpers:
    """An `offload` for `GuardMiddleware`. It starts up to `count` processes, each when it is first needed.

    They are spawned, so they import the program's main module. `on_faults` is told how many faults each call had.
    """

    def __init__(self, count: int, on_faults: Callable[[int], object]) -> None:
        self._on_faults = on_faults
        self._threads = ThreadPoolExecutor(count)
        self._idle: LifoQueue[socket.socket | None] = LifoQueue()  # None stands for one that is yet to be started.
        for _ in range(count):
            self._idle.put(None)

    async def __call__(self, function: Callable[..., Any], *arguments: object) -> Any:
        loop = asyncio.get_running_loop()
        try:
            answer = await loop.run_in_executor(self._threads, self._ask, (function, arguments))
        except _BROKEN:  # It may have been killed while idle.
            faults.report("a helper process has died, and another takes its place")
            answer = await loop.run_in_executor(self._threads, self._ask, (function, arguments))
        self._on_faults(answer.faults)
        if answer.error:
            raise answer.error
        return answer.result

    def close(self) -> None:
        """End the processes, once they have finished what they have begun."""
        self._threads.shutdown(cancel_futures=True)
        while not self._idle.empty():
            if helper := self._idle.get():
                helper.close()

    def _ask(self, call: object) -> _Answer:
        helper, sound = self._idle.get(), None
        try:
            helper = helper or _start()
            _send(helper, call)
            answer: _Answer = _receive(helper)
            sound = helper
            return answer
        finally:
            if helper and not sound:
                helper.close()
            self._idle.put(sound)


class _Answer(NamedTuple):
    result: Any
    error: Exception | None
    faults: int


def _start() -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,), daemon=True).start()
    return ours


def _serve(proxy: socket.socket) -> None:
    """A helper's life, which ends when the proxy closes its socket or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the proxy has yet to drain.
    with suppress(*_BROKEN):
        while True:
            _send(proxy, _answer(*_receive(proxy)))


def _answer(function: Callable[..., Any], arguments: tuple[object, ...]) -> _Answer:
    before = faults.count()
    try:
        return _Answer(function(*arguments), None, faults.count() - before)
    except Exception as error:
        return _Answer(None, error, faults.count() - before)


def _send(peer: socket.socket, value: object) -> None:
    with peer.makefile("wb") as stream:
        pickle.dump(value, stream)


def _receive(peer: socket.socket) -> Any:
    with peer.makefile("rb") as stream:
        return pickle.load(stream)
