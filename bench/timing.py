"""The loops that the benchmarks time. The yardstick, `list.append`, runs in the same loops."""

from collections.abc import Callable, Iterable, Sequence
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spinguard import GuardPool, Vocabulary


def call_each(function: Callable[[Any], object], arguments: Iterable[Any]) -> None:
    for argument in arguments:
        function(argument)


def best_ns(make: Callable[[], Callable[[Any], object]], arguments: Sequence[Any], rounds: int = 7) -> float:
    """Nanoseconds per call in the fastest round, each round on a new function from `make`."""
    times = []
    for _ in range(rounds):
        function = make()
        began = perf_counter_ns()
        call_each(function, arguments)
        times.append(perf_counter_ns() - began)
    return min(times) / len(arguments)


def append_ns() -> float:
    return best_ns(lambda: [].append, [None] * 20_000, rounds=50)


def each_ns(function: Callable[[Any], object], arguments: Iterable[Any]) -> NDArray[np.int64]:
    """The time of every call, reading the clock included."""
    times = []
    for argument in arguments:
        began = perf_counter_ns()
        function(argument)
        times.append(perf_counter_ns() - began)
    return np.array(times)


class Engine:
    """A pool whose streams each read their own part of a text, one token a step."""

    def __init__(self, vocabulary: Vocabulary | None, ids: NDArray[np.int64], streams: int, steps: int) -> None:
        self.pool = GuardPool(vocabulary=vocabulary)
        self.slots = np.array([self.pool.open() for _ in range(streams)])
        self._ids = ids
        self._next = np.random.default_rng(0).integers(0, len(ids) - steps, streams)

    def steps(self, count: int) -> list[NDArray[np.int64]]:
        """The ids of the next steps."""
        self._next += count
        return [self._ids[self._next - back] for back in range(count, 0, -1)]

    def feed(self, ids: NDArray[np.int64]) -> None:
        self.pool.feed_tokens(self.slots, ids)

    def run(self, count: int) -> NDArray[np.int64]:
        """The time of each of the next steps."""
        batches = (self.steps(min(100, count - done)) for done in range(0, count, 100))
        return np.concatenate([each_ns(self.feed, batch) for batch in batches])

    def stopped_share(self) -> float:
        return sum(self.pool.detection(slot) is not None for slot in self.slots) / len(self.slots)
