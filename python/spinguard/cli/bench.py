"""Measure the cost per token and the memory per stream on this machine."""

from __future__ import annotations

import argparse
import json
import platform
import re
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle
from time import perf_counter_ns
from typing import Any

from spinguard import GuardPool, StreamGuard, Vocabulary, __version__

MAX_STREAMS = 100_000
_WARM_UP = 4096  # Tokens that a stream has behind it before the clock starts, so that its tables are in use.
_CALLS = 1_000_000  # Calls to time, if the text and the streams allow.
_MIN_STEPS, _MAX_STEPS = 64, 16_384  # Tokens a stream in each pass: several blocks, and no more than the text has.
_TOKEN = re.compile(r" ?\w{1,5}|\s+|.")  # About the size of a model's tokens.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--streams", type=_streams, default=1000, help="streams fed in turn (default: 1000)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    result = measure(args.streams)
    print(json.dumps(result) if args.json else _table(result))
    return 0


def _streams(value: str) -> int:
    if not value.isdecimal() or not 1 <= int(value) <= MAX_STREAMS:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {MAX_STREAMS}, not {value!r}")
    return int(value)


def workload() -> list[str]:
    """Return real prose and code in token-sized pieces: the Python reference that comes with the interpreter."""
    from pydoc_data.topics import topics

    # Topics quote one another at length, so each paragraph is taken once.
    paragraphs = dict.fromkeys(paragraph for topic in topics.values() for paragraph in topic.split("\n\n"))
    return _TOKEN.findall("\n\n".join(paragraphs))


def measure(streams: int) -> dict[str, Any]:
    """Time each interface on `streams` streams at the default settings, each at its own place in the text."""
    import numpy as np

    tokens = workload()
    pieces = list(dict.fromkeys(tokens))
    id_of = {piece: index for index, piece in enumerate(pieces)}
    ids = np.array([id_of[token] for token in tokens], dtype=np.int32)
    vocabulary = Vocabulary([piece.encode() for piece in pieces])
    steps = min(max(_CALLS // streams, _MIN_STEPS), _MAX_STEPS)
    starts = np.linspace(_WARM_UP, len(ids) - 2 * steps, streams, dtype=np.int64)
    schedule = ids[np.arange(2 * steps)[:, None] + starts]  # A row is a step, a column a stream.
    histories = [ids[start - _WARM_UP : start] for start in starts]
    order = np.arange(len(pieces), dtype=object)[schedule.ravel()].tolist()  # One int object for each id.

    sinks: list[list[int]] = [[] for _ in range(streams)]
    timings = {"list.append": _time([sink.append for sink in sinks], order)}

    guards = [StreamGuard(vocabulary=vocabulary) for _ in range(streams)]
    for method, arguments in (("feed", [pieces[token] for token in order]), ("feed_token", order)):
        for guard, history in zip(guards, histories, strict=True):
            guard.reset()
            guard.feed_tokens(history)
        timings[f"StreamGuard.{method}"] = _time([getattr(guard, method) for guard in guards], arguments)
        _expect_healthy(guard.detection for guard in guards)
    nbytes = max(guard.nbytes for guard in guards)
    del guards

    pool = GuardPool(vocabulary=vocabulary)
    slots = np.array([pool.open() for _ in range(streams)], dtype=np.int64)
    for slot, history in zip(slots, histories, strict=True):
        pool.feed_tokens(np.full(_WARM_UP, slot), history)
    timings["GuardPool.feed_tokens"] = _time([partial(pool.feed_tokens, slots)], list(schedule), streams)
    _expect_healthy(pool.detection(slot) for slot in slots.tolist())

    return {
        "spinguard": __version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "streams": streams,
        "characters_per_token": round(sum(map(len, tokens)) / len(tokens), 2),
        "ns_per_token": timings,
        "bytes_per_stream": nbytes,
    }


def _time(methods: list[Callable[[Any], object]], arguments: list[Any], tokens_per_call: int = 1) -> dict[str, float]:
    """Give the methods the arguments in turn: half under one clock for the mean, half under a clock each.

    Reading the clock costs as much as a call, so it is kept out of the mean. Nothing is subtracted.
    """
    import numpy as np

    half = len(arguments) // 2
    first, second = arguments[:half], arguments[half:]
    began = perf_counter_ns()
    for method, argument in zip(cycle(methods), first):
        method(argument)
    mean = (perf_counter_ns() - began) / half

    samples = array("q")
    for method, argument in zip(cycle(methods), second):
        began = perf_counter_ns()
        method(argument)
        samples.append(perf_counter_ns() - began)
    figures = zip(("mean", "p50", "p99", "p99.9"), (mean, *np.percentile(samples, (50, 99, 99.9))), strict=True)
    return {name: round(float(value) / tokens_per_call, 1) for name, value in figures}


def _expect_healthy(detections: Iterable[object]) -> None:
    if any(detections):
        raise ValueError("a guard fired on the workload, and the times of a stopped stream would mean nothing")


def _table(result: dict[str, Any]) -> str:
    timings, streams = result["ns_per_token"], result["streams"]
    return "\n".join(
        [
            f"spinguard {result['spinguard']}, Python {result['python']}, {result['machine']}",
            f"Streams: {streams:,}, of healthy text, {result['characters_per_token']} characters a token",
            "",
            f"{'ns per token':<22}" + "".join(f"{name:>10}" for name in timings["list.append"]),
            *(f"{name:<22}" + "".join(f"{ns:>10,.1f}" for ns in row.values()) for name, row in timings.items()),
            "",
            f"Memory per stream: {result['bytes_per_stream'] / 1024:.1f} KiB",
            "",
            "Means include the Python loop. Percentiles include reading the clock: list.append shows that floor.",
            "The pool takes one token for every stream in each call, and its row is that call's time over the streams.",
        ]
    )
