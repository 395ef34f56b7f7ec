"""The core's judge against its plain Python form."""

import random

import numpy as np
import pytest

from spinguard import Config, StreamGuard, _core
from support import judge
from support.measurements import WINDOW
from support.reference import verdict
from support.shapes import HEALTHY, LOOPS, SCRIPTS, WORD_SALADS, Writer, take

RUNAWAYS = LOOPS | WORD_SALADS
LEVELS = ("low", "normal", "high")


def assert_same_measurements(symbols):
    is_text = isinstance(symbols, str)
    codes = np.array([ord(symbol) for symbol in symbols] if is_text else symbols, np.uint32)
    plain = [(measured.inputs(), measured.plainly_new()) for _, measured in judge.windows(symbols)]
    for path in _core.vector_paths():
        _core.use_vector_path(path)
        inputs, plainly_new, _ = _core.measure(codes, raw_ids=not is_text)
        assert list(zip(inputs.tolist(), plainly_new.tolist(), strict=True)) == plain


def judged(hit):
    return hit and (hit.kind, hit.start, hit.end)


@pytest.mark.parametrize("script", SCRIPTS)
def test_every_shape_is_measured_alike(script):
    shapes = [*RUNAWAYS.values(), *(generate for _, generate in HEALTHY.values())]
    w, share = Writer(script), shapes[list(SCRIPTS).index(script) :: len(SCRIPTS)]
    assert_same_measurements("".join(w.prose(200) + take(generate(w), 900)[:900] for generate in share))


def test_every_class_of_character_is_measured_alike():
    rng = random.Random(0)
    codes = [*range(0x3200), *range(0xFE00, 0x10000), *rng.sample(range(0x3200, 0x45000), 3000)]
    assert_same_measurements("".join(map(chr, codes)))
    assert_same_measurements("".join(rng.choices("aZ_ .!?\n\t09٣３，。é一ж🙂", k=20 * WINDOW)))


def test_numbers_of_any_size_are_measured_alike():
    rng = random.Random(0)
    steps = [0, 1, 1, 1, -1, 2**15 - 2, 2**15 - 1, 2**15, -(2**15), 10**9]
    numbers = np.cumsum([rng.choice(steps) for _ in range(100) for _ in range(3)]).tolist()
    assert_same_measurements("".join(f"the value of {rng.choice('xy')} is now {number}, " for number in numbers))


def test_numbers_of_several_fields_are_measured_alike():
    rng = random.Random(0)
    pieces = ["1", "2", "07", "250", "12345678", ":", ":30", ":45,", ".", ",", " ", "\n"]
    for _ in range(5):
        assert_same_measurements("".join(rng.choices(pieces, k=4 * WINDOW)))


def test_measurements_are_alike_past_the_longest_streak_and_age():
    unit = Writer().words(30)
    assert_same_measurements(Writer(seed=1).prose(1000) + (unit * 999)[: 260 * WINDOW] + Writer(seed=1).prose(1000))


def test_raw_ids_are_measured_alike():
    rng = random.Random(0)
    phrases = [rng.choices(range(2**31), k=30) for _ in range(40)]
    assert_same_measurements([token for _ in range(200) for token in rng.choice(phrases)])


@pytest.mark.parametrize("shape", RUNAWAYS)
def test_the_decision_is_the_same(shape):
    rng = random.Random(shape)
    w = Writer(rng.choice(list(SCRIPTS)))
    text = w.prose(500) + take(RUNAWAYS[shape](w), 9000)
    off = rng.choice([{}, {}, {"variation": False}, {"recycled": False}, {"counting": False}, {"salad": False}])
    config = Config(sensitivity=rng.choice(LEVELS), periodic=rng.random() < 0.5, **off)
    hit = verdict(text, config)
    if hit and hit.kind == "periodic":
        assert judge.first_detection(text[: hit.end - 1], config) is None
    else:
        assert judge.first_detection(text, config) == judged(hit)


@pytest.mark.parametrize("words", [6, 12, 17, 20, 24, 26, 30, 42, 46, 50])
def test_a_counter_among_ever_more_words_is_named_alike(words):
    """The rarer the number, the nearer the text lies to recycled text, and the more its kind flickers."""
    config = Config(periodic=False, variation=False, recycled=False, counting=True)
    line = Writer(seed=words).words(words)
    text = "".join(f"{line} {n}\n" for n in range(12_000 // len(line)))
    hit = verdict(text, config)
    assert hit.kind == "counting"
    assert judge.first_detection(text, config) == judged(hit)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("opening", [0, 16_000])
def test_the_decision_on_raw_ids_is_the_same(level, opening):
    rng, config = random.Random(0), Config(sensitivity=level, periodic=False)
    passages = [rng.choices(range(50_000), k=60) for _ in range(8)]
    ids = rng.choices(range(50_000), k=opening) + [token for _ in range(200) for token in rng.choice(passages)]
    hit = StreamGuard(config).feed_tokens(ids)
    assert hit
    assert judge.first_detection(ids, config) == judged(hit)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("opening", [10_000, 50_000])
def test_the_evidence_grows_with_the_message_alike(level, opening):
    w, config = Writer(), Config(sensitivity=level)
    text = w.prose(opening) + take(RUNAWAYS["sign-off-shuffle"](w), 12_000)
    hit = verdict(text, config)
    assert hit
    assert judge.first_detection(text, config) == judged(hit)
