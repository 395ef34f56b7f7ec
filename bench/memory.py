"""Memory per stream by the process's RSS, on Linux. Each measurement runs in a process of its own.

python bench/memory.py [STREAMS]
"""

import os
import random
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from spinguard import GuardPool, StreamGuard, Vocabulary

# Long enough to fill the history. The id past the vocabulary brings every plane of it into use.
VOCABULARY = Vocabulary([bytes([byte]) for byte in range(256)])
IDS = np.array([2**31 - 1, *random.Random(0).choices(b"abcdefghijklmnopqrstuvwxyz    .", k=6000)])


def rss() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def guards(streams: int) -> str:
    before = rss()
    live = [StreamGuard(vocabulary=VOCABULARY) for _ in range(streams)]
    assert not any(guard.feed_tokens(IDS) for guard in live)
    return f"{streams:,} guards: {(rss() - before) / streams / 1024:.1f} KiB each"


def slots(streams: int) -> str:
    pool = GuardPool(vocabulary=VOCABULARY)
    before = rss()
    assert not any(len(pool.feed_tokens(np.full(len(IDS), pool.open()), IDS)) for _ in range(streams))
    return f"{streams:,} slots: {(rss() - before) / streams / 1024:.1f} KiB each"


def growth(step: Callable[[], object], first: int, then: int) -> int:
    for _ in range(first):
        step()
    before = rss()
    for _ in range(then):
        step()
    return (rss() - before) // 1024


def churn(streams: int) -> str:
    pool = GuardPool()

    def cycle() -> None:
        slot = pool.open()
        pool.feed([slot], ["a short message"])
        pool.close(slot)

    return f"{10 * streams:,} open and close cycles: {growth(cycle, 1000, 10 * streams)} KiB of growth"


def long_stream(_: int) -> str:
    guard, megabyte = StreamGuard(), bytes(random.Random(0).choices(b"abcdefghijklmnopqrstuvwxyz    .", k=10**6))
    grown = growth(lambda: guard.feed(megabyte), 1, 99)
    assert guard.finish() is None
    return f"one stream, from 1 MB to 100 MB: {grown} KiB of growth, nbytes {guard.nbytes:,}"


if __name__ == "__main__":
    for measure in (guards, slots, churn, long_stream):
        with ProcessPoolExecutor(1) as process:
            print(process.submit(measure, int(sys.argv[1]) if len(sys.argv) > 1 else 100_000).result())
