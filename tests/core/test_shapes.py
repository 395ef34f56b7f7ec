"""The defaults on every shape, at several sizes and in several scripts. The judge was trained on other instances."""

import statistics

import pytest

from spinguard import Config
from support.reference import verdict
from support.shapes import HEALTHY, LOOPS, SCRIPTS, WORD_SALADS, Writer, take

RUNAWAYS = LOOPS | WORD_SALADS
# In characters after the onset: the usual delay of each shape, and the longest of any instance.
USUAL_DELAY, LONGEST_DELAY = 5000, 12_000
# Of the 15 instances of these shapes, the judge misses so many. docs/model.md names them among its weak points.
MISSED = {"stutter": 1, "inflections": 1}
# Up to 3,500 characters, this one is only a text said twice.
SLOWER = {"passages-again": 6000}


def writers(shape):
    # Without spaces, a chain of new words is what a good unpunctuated text looks like.
    chains = shape.startswith("synonym")
    return [Writer(script, seed) for script in SCRIPTS for seed in range(3) if Writer(script).space or not chains]


@pytest.mark.parametrize("shape", RUNAWAYS)
def test_a_runaway_is_stopped_in_time(shape):
    delays = []
    for n, w in enumerate(writers(shape)):
        opening = w.prose((0, 200, 8000)[n % 3]) if n % 3 else ""
        hit = verdict(opening + take(RUNAWAYS[shape](w), LONGEST_DELAY + 1))
        delays.append(hit.end - len(opening) if hit else float("inf"))
    assert min(delays) > 0
    assert sum(delay > LONGEST_DELAY for delay in delays) <= MISSED.get(shape, 0)
    assert statistics.median(delays) <= SLOWER.get(shape, USUAL_DELAY)


@pytest.mark.parametrize("shape", HEALTHY)
def test_a_repetitive_answer_passes(shape):
    largest, generate = HEALTHY[shape]
    for n, w in enumerate(writers(shape)):
        size = (largest // 8, largest // 2, largest)[n % 3]
        assert verdict(w.prose(100) + take(generate(w), size) + w.prose(100)) is None


@pytest.mark.parametrize("shape", RUNAWAYS)
def test_a_higher_sensitivity_never_fires_later(shape):
    text = take(RUNAWAYS[shape](Writer()), 30_000)
    hits = [verdict(text, Config(sensitivity=level)) for level in ("low", "normal", "high")]
    low, normal, high = (hit.end if hit else len(text) for hit in hits)
    assert low >= normal >= high
