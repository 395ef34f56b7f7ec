"""Examples as the judge sees them, and where it would stop them."""

import random
import string
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

import corpus
from spinguard import Config, StreamGuard, _core
from support import judge
from support.measurements import WINDOW
from training import staleness
from training.examples import Example

PERIODIC = Config(variation=False, recycled=False)
# How many characters of a runaway, after its onset, are worth a disguise.
LONGEST_TAIL = 24_000
# Runaways are few, and so are healthy answers that come close. Each of them is also measured in this many disguises.
DISGUISES = {"runaway": 1, "counting": 5, "salad": 3, "healthy": 2, "document": 2, "grid": 2}
LEAST_SUSPECT_WINDOWS = 5


@dataclass(frozen=True)
class Measured:
    # Without its text.
    example: Example
    length: int
    # Where the periodic signal stops it, or infinity.
    exact_stop: float
    # For each window that is not plainly new: the inputs, the character and the symbol at which it ends, whether the
    # window before it is also here, whether it ends in an exact run, and the evidence that is due to it, or NaN.
    inputs: NDArray[np.int16]
    ends: NDArray[np.int64]
    positions: NDArray[np.int64]
    follows: NDArray[np.bool_]
    in_run: NDArray[np.bool_]
    due: NDArray[np.float32]


def _measure(example: Example, raw_ids: bool) -> Measured:
    text = example.text
    if raw_ids:
        ids = corpus.token_ids(text)
        symbols, hit = np.array(ids, np.uint32), StreamGuard(PERIODIC).feed_tokens(ids)
        characters = corpus.characters_until(symbols)
        # Each text gets ids of its own, or the model would learn this tokenizer's commonest tokens.
        symbols = symbols * np.uint32(zlib.crc32(symbols) | 1) % 2**31
    else:
        symbols = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        characters, hit = np.arange(1, len(text) + 1), StreamGuard(PERIODIC).feed(text)
    inputs, plainly_new, in_run = _core.measure(symbols, raw_ids)
    kept = np.flatnonzero(~plainly_new)
    ends, due = characters[WINDOW - 1 :: WINDOW], np.full(len(inputs), np.nan, np.float32)
    if example.label in staleness.TELLS_OF and len(kept) > 1:
        due = staleness.due_evidence(text, ends, inputs, raw_ids)
    return Measured(
        example=replace(example, text=""),
        length=len(example.text),
        exact_stop=characters[hit.end - 1] if hit else np.inf,
        inputs=inputs[kept],
        ends=ends[kept],
        positions=(kept + 1) * WINDOW,
        follows=np.diff(kept, prepend=-2) == 1,
        in_run=in_run[kept],
        due=due[kept],
    )


def _disguised(example: Example, rng: random.Random, raw_ids: bool) -> Example:
    """The same text in other windows and, where that changes nothing else, with other hashes."""
    letters = string.ascii_lowercase
    cut = rng.randrange(WINDOW)
    text = example.text[cut : None if example.onset is None else example.onset + LONGEST_TAIL]
    text = text if raw_ids else text.translate(str.maketrans(letters, "".join(rng.sample(letters, len(letters)))))
    onset = None if example.onset is None else max(0, example.onset - cut)
    return replace(example, text=text, onset=onset, good_until=max(0, example.good_until - cut), is_copy=True)


def measure(examples: Iterable[Example], raw_ids: bool, seed: int) -> Iterator[Measured]:
    rng = random.Random(seed)
    for example in examples:
        yield (measured := _measure(example, raw_ids))
        if len(measured.ends) >= LEAST_SUSPECT_WINDOWS and not example.is_copy:
            for _ in range(DISGUISES.get(example.label, 0)):
                yield _measure(_disguised(example, rng, raw_ids), raw_ids)


def stop(measured: Measured, scores: NDArray[np.int64], level: tuple[int, int]) -> float:
    """The character at which a guard stops an example, given the model's scores, or infinity."""
    evidence = 0
    if len(scores) and scores.max() > 0:
        columns = scores, measured.ends, measured.follows, measured.in_run, judge.needed_at(measured.positions, level)
        for score, end, follows, in_run, needed in zip(*(column.tolist() for column in columns), strict=True):
            evidence, reported = judge.weigh(evidence if follows else 0, score, in_run, needed)
            if reported:
                return min(end, measured.exact_stop)
    return measured.exact_stop
