"""Work spread over every core, with results in order and a bounded amount in flight."""

from __future__ import annotations

import gc
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

Kept = TypeVar("Kept")
Sent = TypeVar("Sent")
Result = TypeVar("Result")

_FEWEST_TASKS = 4  # With fewer, starting processes costs more than it saves.
_TASKS_IN_FLIGHT = 3  # For each worker, so that none waits while the oldest task is finished and its result written.
_MOST_WORKERS = 61  # The limit on Windows, and more than one reader can feed.


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(
    function: Callable[[Sent], Result], tasks: Iterable[tuple[Kept, Sent]], workers: int
) -> Generator[tuple[Kept, Result]]:
    """For each task `(kept, sent)`, yield `(kept, function(sent))`. Only `sent` goes to another process."""
    tasks = iter(tasks)
    first = list(islice(tasks, _FEWEST_TASKS if workers > 1 else 0))
    if len(first) < _FEWEST_TASKS:
        yield from ((kept, function(sent)) for kept, sent in chain(first, tasks))
        return

    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    workers = min(workers, _MOST_WORKERS)
    pool = ProcessPoolExecutor(workers, initializer=_start_worker)
    pending: deque[tuple[Kept, Future[Result]]] = deque()
    try:
        pending.extend((kept, pool.submit(function, sent)) for kept, sent in first)
        del first
        while pending:
            for kept, sent in islice(tasks, max(workers * _TASKS_IN_FLIGHT - len(pending), 0)):
                pending.append((kept, pool.submit(function, sent)))
            kept, future = pending.popleft()
            yield kept, future.result()
    except BrokenProcessPool:
        raise OSError("a worker process died, perhaps for lack of memory: try --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Leave Ctrl-C to the main process, and end when that does, even if it is killed."""
    import multiprocessing
    import threading

    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    gc.freeze()  # Collecting the objects of a forked parent would copy each of their pages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
