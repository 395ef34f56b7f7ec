"""A GuardPool as an engine uses it: thousands of streams of real text, one token each a step."""

import numpy as np
import pytest

import timing
from spinguard import GuardPool

STREAMS = 4096


def steps_for(text, characters):
    return characters * len(text.ids) // len(text.text)


def report_tail(report, times, when):
    slowest = np.sort(times)[-len(times) // 100 :]
    report(slowest[0], np.median(times), "median step", f"p99, {when}")
    report(slowest.mean(), np.median(times), "median step", f"mean of slowest 1%, {when}")


@pytest.mark.parametrize("ids", ["vocabulary", "raw"])
def test_pool_step(benchmark, report, texts, vocabulary, ids):
    text = texts["mixed"]
    warm_up = steps_for(text, 20_000)
    engine = timing.Engine(vocabulary if ids == "vocabulary" else None, text.ids, STREAMS, warm_up + 2000)
    from_the_start = engine.run(warm_up)
    times = benchmark.pedantic(engine.run, (2000,))
    report(times.mean() / STREAMS, detail="mean per token")
    report_tail(report, times, "20,000 characters in")
    report(from_the_start[0], np.median(times), "median step", "first step")
    report_tail(report, from_the_start[:1000], "first 1,000 steps")
    assert engine.stopped_share() < 0.05


def test_pool_feed_text_per_token(measure, report, texts):
    chunks, steps = texts["mixed"].chunks, 200
    starts = np.linspace(0, len(chunks) - steps, STREAMS, dtype=int)
    batches = [[chunks[start + step] for start in starts] for step in range(steps)]

    def make():
        pool = GuardPool()
        slots = np.array([pool.open() for _ in range(STREAMS)])
        return lambda batch: pool.feed(slots, batch)

    report(measure(make, batches, rounds=5) / STREAMS)


def test_opening_a_slot(measure, report):
    report(measure(lambda: GuardPool().open, [None] * STREAMS, rounds=7), detail="in a growing pool")
    pool = GuardPool()
    report(timing.best_ns(lambda: lambda _: pool.close(pool.open()), range(STREAMS)), detail="and closing it again")
