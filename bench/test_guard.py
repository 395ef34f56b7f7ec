"""One StreamGuard on real text, with every signal on."""

import itertools
from functools import partial

import numpy as np
import pytest

import peers
import timing
from spinguard import Config, StreamGuard

TOKENS = 200_000


def test_feed_per_token(measure, report, text):
    chunks = text.chunks[:TOKENS]
    guard = StreamGuard()
    report(measure(lambda: guard.reset() or guard.feed, chunks))
    assert guard.finish() is None


def test_feed_bytes_per_token(measure, report, text):
    report(measure(lambda: StreamGuard().feed, [chunk.encode() for chunk in text.chunks[:TOKENS]]))


def test_feed_token(measure, report, text, vocabulary):
    report(measure(lambda: StreamGuard(vocabulary=vocabulary).feed_token, text.ids[:TOKENS].tolist()))


def test_feed_raw_token(measure, report, texts):
    guard = StreamGuard()
    report(measure(lambda: guard.reset() or guard.feed_token, texts["mixed"].ids[:20_000].tolist()))
    assert guard.finish() is None


@pytest.mark.parametrize("form", ["array", "list"])
def test_feed_tokens_per_token(measure, report, texts, vocabulary, form):
    ids = texts["mixed"].ids[:TOKENS]
    ns = measure(lambda: StreamGuard(vocabulary=vocabulary).feed_tokens, [ids if form == "array" else ids.tolist()])
    report(ns / len(ids))


@pytest.mark.parametrize("form", ["str", "bytes"])
def test_whole_message_per_character(measure, report, text, form):
    message = text.text if form == "str" else text.text.encode()
    report(measure(lambda: StreamGuard().feed, [message]) / len(text.text))


@pytest.mark.parametrize("widest", ["~", "é", "語", "🙂"], ids=["ascii", "latin-1", "two-byte", "four-byte"])
def test_str_width_per_character(measure, report, texts, widest):
    message = widest + texts["mixed"].text[:500_000].encode("ascii", "replace").decode()
    report(measure(lambda: StreamGuard().feed, [message]) / len(message))


@pytest.mark.parametrize("size", [100, 2000])
def test_short_message_with_a_new_guard_per_character(measure, report, texts, size):
    def judge(message):
        guard = StreamGuard()
        return guard.feed(message) or guard.finish()

    text = texts["mixed"].text
    report(measure(lambda: judge, [text[start : start + size] for start in range(0, 200_000, size)]) / size)


def test_max_unit_16384(measure, report, texts):
    chunks = texts["mixed"].chunks[:TOKENS]
    small, large = Config(max_unit=300), Config(max_unit=16_384)
    base = timing.best_ns(lambda: StreamGuard(small).feed, chunks, rounds=15)
    report(measure(lambda: StreamGuard(large).feed, chunks), base, "max_unit=300")


def test_feed_p999(benchmark, report, texts):
    chunks = texts["mixed"].chunks[:TOKENS]
    tails = []
    benchmark.pedantic(lambda: tails.append(np.percentile(timing.each_ns(StreamGuard().feed, chunks), 99.9)), rounds=5)
    report(np.median(tails))


def test_creating_a_guard(measure, report, vocabulary):
    def keeper():
        guards = []
        return lambda _: guards.append(StreamGuard(None, vocabulary))

    report(measure(keeper, range(10_000)))


def test_10000_guards_in_turn(measure, report, texts):
    chunks, streams, steps = texts["mixed"].chunks, 10_000, 100
    guards = [StreamGuard() for _ in range(streams)]
    starts = np.linspace(2000, len(chunks) - steps, streams, dtype=int)
    in_turn = [chunks[start + step] for step in range(steps) for start in starts]

    def run(feeds, arguments):
        for feed, chunk in zip(itertools.cycle(feeds), arguments):
            feed(chunk)

    def warmed_up():
        for guard, start in zip(guards, starts, strict=True):
            guard.reset()
            guard.feed("".join(chunks[start - 2000 : start]))
        return partial(run, [guard.feed for guard in guards])

    base = timing.best_ns(lambda: partial(run, [StreamGuard().feed]), [chunks]) / len(chunks)
    report(measure(warmed_up, [in_turn], rounds=3) / len(in_turn), base, "one guard")


@pytest.mark.parametrize(
    "make",
    [peers.exllamav3, lambda: peers.vllm(20, 0, 3), lambda: peers.vllm(1024, 16, 4)],
    ids=["exllamav3", "vllm-20", "vllm-1024"],
)
def test_peer(measure, report, texts, vocabulary, make):
    ids = texts["mixed"].ids[:8000].tolist()
    base = timing.best_ns(lambda: StreamGuard(vocabulary=vocabulary).feed_token, ids, rounds=30)
    report(measure(make, ids, rounds=3), base, "feed_token")
