"""The judge's decision in its slow, obvious form. tests/core/test_reference.py holds the core equal to it."""

import ast
import re
from functools import cache
from pathlib import Path

import numpy as np

from spinguard import Config
from support.measurements import WINDOW, Measurements, byte_of, byte_of_id, percent

WEIGHTS = Path(__file__).parents[2] / "cpp" / "signals" / "weights"
WEIGHT_BITS, MAX_OUTPUT = 8, 4095
# By alphabet and sensitivity: the evidence needed, in symbols, at the start of a message and at most.
EVIDENCE = {
    "text": {"low": (4608, 6400), "normal": (3200, 4608), "high": (1792, 2816)},
    "token_ids": {"low": (1024, 1792), "normal": (768, 1280), "high": (512, 1024)},
}
# One more symbol of evidence is needed for every so many of the message.
SYMBOLS_PER_EVIDENCE = 16
# The most that one window adds, in symbols.
MOST_GAIN = 384
# By kind, the streak that says where it began.
STREAK_OF = {
    "variation": ("words_not_in_16", 4),
    "recycled": ("new_passages", 4),
    "counting": ("phrases_not_in_8", 4),
    "salad": ("words_not_in_16", 16),
}


@cache
def layers(alphabet):
    """The weights and biases of each layer, from the table that is compiled into the core."""
    source = re.sub(r"//.*", "", (WEIGHTS / f"{alphabet}.inc").read_text())
    table = ast.literal_eval(source.strip().translate(str.maketrans("{}", "[]")))
    return [(np.array(weights), np.array(biases)) for [weights], biases in table]


def score(layers, inputs):
    """Of one window, or of many. Floats are fast, and hold these sums exactly."""
    sums = outputs = np.asarray(inputs, np.float64)
    for weights, biases in layers:
        sums = np.floor((outputs @ weights.T + biases) / 2**WEIGHT_BITS)
        outputs = sums.clip(0, MAX_OUTPUT)
    return sums[..., 0].astype(np.int64)


def needed_at(end, evidence):
    """At one position, or at many. `evidence` is a pair from EVIDENCE."""
    least, most = evidence
    return np.minimum(least + end // SYMBOLS_PER_EVIDENCE, most)


def weigh(evidence, score, in_run, needed):
    """The evidence after a window that is not plainly new, and whether that window is reported."""
    gain = min(score, MOST_GAIN)
    if gain > 0 and in_run:
        return evidence, False
    evidence = max(0, min(evidence + gain, needed))
    return evidence, gain > 0 and evidence == needed


def kind_of(measured, config):
    new, in_words = (percent(measured.recent[name]) for name in ("new_passages", "new_passages_without_digit"))
    lines, templates = (percent(measured.recent[name]) for name in ("new_lines", "new_templates"))
    if (templates < 3 and lines > 15) or new - in_words >= max(3, in_words):
        return "counting"
    if new >= (12 if measured.unpunctuated >= 1000 else 45):
        return "salad"
    is_near = percent(measured.recent["words_not_in_4"]) <= 15
    return "variation" if new > 30 or (is_near and config.variation) else "recycled"


def ends_in_run(symbols, config):
    """Whether there are two copies of a unit or more, with at least 512 symbols after the first."""
    for period in range(config.min_unit, config.max_unit + 1):
        matches = max(period, 512)
        fits = period + matches <= min(len(symbols), config.max_unit + 128 + 256)  # The history is that long.
        if fits and symbols[-1] == symbols[-1 - period] and symbols[-matches:] == symbols[-matches - period : -period]:
            return True
    return False


def windows(symbols):
    """The end of each whole window of a text or a list of raw ids, with the measurements after it."""
    data, measured = bytes(map(byte_of if isinstance(symbols, str) else byte_of_id, symbols)), Measurements()
    for end in range(WINDOW, len(data) + 1, WINDOW):
        measured.read(data[end - WINDOW : end])
        yield end, measured


def first_detection(symbols, config=None):
    """(kind, start, end) of the judge's first detection, or None. Of a Config it reads the level and the switches."""
    config, alphabet = config or Config(), "text" if isinstance(symbols, str) else "token_ids"
    evidence = start = 0
    for end, measured in windows(symbols):
        kind = kind_of(measured, config) if alphabet == "text" else "recycled"
        if measured.plainly_new() or not getattr(config, kind):
            evidence = 0 if measured.plainly_new() else max(evidence - MOST_GAIN, 0)
            continue
        if evidence == 0:
            start = end - max(WINDOW, measured.streaks[STREAK_OF[kind]], measured.unpunctuated * (kind == "salad"))
        in_run = config.periodic and ends_in_run(symbols[:end], config)
        points = int(score(layers(alphabet), measured.inputs()))
        evidence, reported = weigh(evidence, points, in_run, needed_at(end, EVIDENCE[alphabet][config.sensitivity]))
        if reported:
            return kind, start, end
    return None
