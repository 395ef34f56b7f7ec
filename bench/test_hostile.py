"""Input made to be expensive without firing, against ordinary text."""

import random
import string

import pytest

import timing
from spinguard import Config, StreamGuard
from support.shapes import Writer, endless, take

SIZE = 400_000


def fibonacci(size):
    older, word = "a", "ab"
    while len(word) < size:
        older, word = word, word + older
    return word[:size]


def letters(rng, count):
    return "".join(rng.choices(string.ascii_lowercase, k=count))


def respelled(rng, word):
    """The word over two new letters, so that it is not recycled text."""
    return word.translate(dict(zip(b"ab", rng.sample(range(0x400, 0x480), 2), strict=True)))


def just_under(unit, length):
    return (unit * length)[:length]


def pieces(make):
    return lambda rng, w: take(endless(lambda _: make(rng, w)), SIZE)


HOSTILE = {
    "runs-just-under": pieces(lambda rng, w: just_under(letters(rng, rng.randint(17, 400)), 930) + w.prose(200)),
    "long-units-just-under": pieces(lambda rng, w: (unit := letters(rng, rng.randint(900, 3000))) * 2 + unit[:120]),
    "floods-just-under": pieces(lambda rng, w: "-" * rng.randint(1700, 1790) + w.prose(80)),
    "letter-floods-just-under": pieces(lambda rng, w: rng.choice("ab") * rng.randint(1700, 1790) + w.prose(300)),
    "fillers-just-under": pieces(lambda rng, w: just_under(w.name() + "... ", 3390) + w.prose(700)),
    "fibonacci-words": pieces(lambda rng, w: respelled(rng, fibonacci(930)) + w.prose(200)),
    "two-letters": pieces(lambda rng, w: respelled(rng, "".join(rng.choices("ab", k=8000))) + w.prose(400)),
    "two-digits": pieces(lambda rng, w: rng.choice("01")),
    "tiny-segments": pieces(lambda rng, w: chr(rng.randrange(0x4E00, 0x9FFF)) + "\n"),
    "tiny-restatements": pieces(
        lambda rng, w: (chr(rng.randrange(0x4E00, 0x9FFF)) + "。") * 8 + w.name() * (rng.random() < 0.05)
    ),
    "no-segment-end": pieces(lambda rng, w: letters(rng, 1000)),
}


def cost(measure, report, ordinary, text, config=None):
    guard = StreamGuard(config)
    guard.feed(text)
    text = text[: guard.position - 1]  # The judge takes some of these for loops in the end.
    base = timing.best_ns(lambda: StreamGuard().feed, [ordinary]) / len(ordinary)
    report(measure(lambda: StreamGuard(config).feed, [text], rounds=5) / len(text), base, "ordinary text")


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile(measure, report, texts, name):
    cost(measure, report, texts["mixed"].text[:SIZE], HOSTILE[name](random.Random(0), Writer()))


def test_one_long_fibonacci_word(measure, report, texts):
    """It holds cubes and recycles itself, so it only passes with a rule of four copies."""
    config = Config(min_repeats=4, variation=False, recycled=False)
    cost(measure, report, texts["mixed"].text[:SIZE], fibonacci(SIZE), config)


def test_symbols_with_one_fingerprint(measure, report, texts):
    """Every period passes the sieve."""
    text = "".join(chr(0x101 * byte) for byte in random.Random(0).choices(range(0x4E, 0x9F), k=SIZE))
    cost(measure, report, texts["mixed"].text[:SIZE], text)
