"""What the judge is asked to do with each example, and what a failure costs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from training.measured import Measured

# What stopping a good text costs, by label.
FALSE_ALARM = {
    "healthy": 36,
    "transcripts": 30,
    "grid": 20,
    "document": 16,
    "file": 14,
    "twice": 16,
    "more files": 6,
    "healthy shapes": 6,
    "arguments": 3,
    "minified": 2,
    "long files": 1,
}
# What stopping a runaway costs while it may still be a good text.
TOO_EARLY = 1
# What missing a runaway costs, by label.
MISS = {
    "runaway": 7,
    "counting": 1.2,
    "salad": 4,
    "repeat shapes": 1.5,
    "salad shapes": 1.5,
    "counter shapes": 1.2,
    "derailed repeats": 0.4,
    "derailed counters": 0.2,
}
# In characters after the onset, each with the share of that cost which passing it incurs.
DEADLINES = {4200: 0.5, 9000: 0.25, 24_000: 0.25}
# In characters. Passing a deadline costs once more for each such length that the runaway went on after it.
WASTE = 20_000
# In characters. Counters are good text for longer, so all their deadlines come later.
COUNTER_GRACE = 400
# The share of the cost that is left if the periodic signal meets the deadline. That signal can be switched off.
IF_EXACT = 0.03


@dataclass(frozen=True)
class Aim:
    # The evidence that stops a text while training, at its start and at most. A model meets more false alarms on new
    # texts than on those that it was trained on, so the default asks for more than this.
    evidence: tuple[int, int]
    miss: dict[str, float]
    # Whether a shape gets costlier for as long as the model fails it.
    insists_on_shapes: bool


AIMS = {
    "text": Aim((2304, 4096), MISS, True),
    # Raw ids do not show what many shapes and files differ from loops in, so a model with the usual costs gives up on
    # plain loops too. This one is more eager.
    "token_ids": Aim(
        (512, 1024),
        MISS | {"runaway": 15, "repeat shapes": 4, "derailed repeats": 4},
        False,
    ),
}


@dataclass(frozen=True)
class Goal:
    """The evidence should be complete somewhere in these windows of an example if `stop`, and otherwise nowhere."""

    windows: range
    stop: bool
    cost: float


def goals_of(measured: Measured, aim: Aim) -> Iterator[Goal]:
    example = measured.example

    def windows_until(character: int) -> int:
        return int(np.searchsorted(measured.ends, character, "right"))

    if example.onset is None:
        # A lone window that is not plainly new can never be enough evidence.
        if (measured.follows & ~measured.in_run).any():
            yield Goal(range(len(measured.ends)), False, FALSE_ALARM[example.label])
        return
    if (good := windows_until(example.good_until)) > 2:
        yield Goal(range(good), False, TOO_EARLY)
    for delay, share in DEADLINES.items():
        deadline = example.onset + delay + COUNTER_GRACE * (example.label == "counter shapes")
        if windows := range(windows_until(example.onset), windows_until(deadline)):
            cost = aim.miss[example.label] * share * (1 + max(0, measured.length - deadline) / WASTE)
            is_exact = measured.exact_stop <= min(deadline, measured.length)
            yield Goal(windows, True, cost * (IF_EXACT if is_exact else 1))
