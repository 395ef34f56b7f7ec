import random
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spinguard import GuardPool, StreamGuard, Vocabulary
from support.reference import cut, verdict
from support.shapes import LOOPS, Writer, take

PROSE = Writer().prose(200_000)
BYTES = Vocabulary([bytes([byte]) for byte in range(256)])
IDS = np.frombuffer(PROSE.encode(), np.uint8).astype(np.int64)


def in_threads(work, count=4):
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(run, range(count)))


def test_separate_guards_and_pools_run_in_parallel():
    texts = [PROSE + take(LOOPS["recycled-list"](Writer(seed=seed)), 9000) for seed in range(4)]

    def work(number):
        pool = GuardPool(vocabulary=BYTES)
        slot = pool.open()
        for ids in cut(np.frombuffer(texts[number].encode(), np.uint8).astype(np.int32), random.Random(0), 9000):
            pool.feed_tokens(np.full(len(ids), slot), ids)
        return pool.finish(slot), verdict(cut(texts[number], random.Random(0), 9000))

    assert in_threads(work) == [(verdict(text), verdict(text)) for text in texts]


def attempt(call, *arguments):
    """Whether the call went through."""
    try:
        call(*arguments)
    except RuntimeError as error:
        if "another thread" not in str(error):
            raise
        return False
    return True


def test_a_shared_guard_takes_a_whole_chunk_or_refuses_it():
    guard = StreamGuard()
    texts = [Writer(seed=seed).prose(200_000) for seed in range(4)]

    def work(number):
        return sum(len(chunk) for chunk in cut(texts[number], random.Random(0), 9000) if attempt(guard.feed, chunk))

    assert sum(in_threads(work)) == guard.position


def test_a_shared_pool_stays_whole():
    pool = GuardPool(vocabulary=BYTES)

    def work(_):
        opened = []
        for _ in range(30):
            if attempt(lambda: opened.append(pool.open())):
                attempt(pool.feed_tokens, np.full(20_000, opened[-1]), IDS[:20_000])
                attempt(lambda: pool.close(opened[-1]) or opened.pop())
        return opened

    still_open = [slot for opened in in_threads(work) for slot in opened]
    assert len(pool) == len(still_open)
    assert not any(pool.finish(slot) for slot in still_open)


@pytest.mark.parametrize("kind", ["guard", "pool"])
def test_large_input_releases_the_gil(kind):
    """Another thread can only be refused if it runs during the call."""
    guard, pool = StreamGuard(), GuardPool(vocabulary=BYTES)
    slots = np.full(len(IDS), pool.open())
    feed = (lambda: guard.feed(PROSE)) if kind == "guard" else (lambda: pool.feed_tokens(slots, IDS))
    refused = threading.Event()

    def work(_):
        for _ in range(2000):
            if refused.is_set() or not attempt(feed):
                return refused.set()
        return None

    in_threads(work, 2)
    assert refused.is_set()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded CPython")
def test_importing_leaves_the_gil_off():
    subprocess.run([sys.executable, "-c", "import spinguard, sys; assert not sys._is_gil_enabled()"], check=True)
