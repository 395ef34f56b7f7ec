"""Runaways made from healthy answers, so that the judge meets loops in every style of writing that it has seen.

The corpus's own runaways come from the few kinds of task on which its models happened to loop.
"""

import itertools
import random
import re
from collections.abc import Callable, Iterator

_SENTENCE = re.compile(r".+?(?:(?:[.!?] |[。！？]|\n|\\n)\s*|\Z)", re.DOTALL)
_NUMBER = re.compile(r"([0-9]{1,9})")


def sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def recycling(said: list[str], unsaid: list[str], rng: random.Random) -> Iterator[str]:
    """Stretches of what was said, in a new order, with a changed word or a new sentence now and then."""
    reach, stretch = int(3 * 100 ** rng.random()), 1.5 * 20 ** rng.random()  # In sentences.
    slips = rng.choice([0, 0, 0.03, 0.1, 0.25])
    said, unsaid = said[-reach:], unsaid[::-1]
    while True:
        first = rng.randrange(max(0, len(said) - reach), len(said))
        for sentence in said[first : first + 1 + int(rng.expovariate(1 / stretch))]:
            words = sentence.split(" ")
            if rng.random() < slips:
                words[rng.randrange(len(words))] = rng.choice(rng.choice(said).split(" "))
            said.append(unsaid.pop() if unsaid and rng.random() < slips / 6 else " ".join(words))
            yield said[-1]


def _series(start: int, rng: random.Random) -> Callable[[int], int]:
    """How one number of a trial changes from one trial to the next."""
    step, period = rng.choice([1, 1, 1, 2, 5, -1, rng.randint(2, 10 + start // 5)]), rng.randint(2, 9)
    return rng.choice(
        [
            *[lambda _: start] * 4,
            *[lambda trial: abs(start + step * trial)] * 4,
            lambda trial: start + abs(step) * trial * trial,
            lambda trial: start + trial // period,
            lambda trial: (start + step * trial) % period,
        ]
    )


def counting(said: list[str], rng: random.Random) -> Iterator[str]:
    """The last few sentences again and again, with their numbers moving on."""
    trial = "".join(said[-int(12 ** rng.random()) :])
    parts = _NUMBER.split(trial if _NUMBER.search(trial) else f"1. {trial}")
    # Equal numbers stay equal, and one of them is sure to count.
    series = {number: _series(int(number), rng) for number in parts[1::2]}
    counter = rng.choice(parts[1::2])
    series[counter] = lambda trial: int(counter) + trial
    for count in itertools.count(1):
        yield "".join(str(series[part](count)) if index % 2 else part for index, part in enumerate(parts))
