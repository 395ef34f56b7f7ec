"""The defaults on every shape from bug reports, at several sizes and in several scripts."""

import pytest

from spinguard import Config
from support.reference import verdict
from support.shapes import HEALTHY, LOOPS, SCRIPTS, WORD_SALADS, Writer, take


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("shape", LOOPS)
def test_a_loop_is_stopped(shape, script):
    for seed, (opening_size, size) in enumerate([(0, 18_000), (200, 24_000), (8000, 40_000)]):
        w = Writer(script, seed)
        opening = w.prose(opening_size) if opening_size else ""
        hit = verdict(opening + take(LOOPS[shape](w), size))
        assert hit
        assert hit.end > len(opening)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("shape", HEALTHY)
def test_a_repetitive_answer_passes(shape, script):
    largest, generate = HEALTHY[shape]
    for seed, size in enumerate([largest // 8, largest // 2, largest]):
        w = Writer(script, seed)
        assert verdict(w.prose(100) + take(generate(w), size) + w.prose(100)) is None


@pytest.mark.parametrize("shape", WORD_SALADS)
@pytest.mark.xfail(strict=True, reason="words in ever new order read as new text; docs/detection.md states the limit")
def test_a_word_salad_is_stopped(shape):
    assert verdict(take(WORD_SALADS[shape](Writer()), 20_000))


@pytest.mark.parametrize("shape", LOOPS)
def test_a_higher_sensitivity_never_fires_later(shape):
    text = take(LOOPS[shape](Writer()), 60_000)
    low, normal, high = (verdict(text, Config(sensitivity=level)).end for level in ("low", "normal", "high"))
    assert low >= normal >= high
