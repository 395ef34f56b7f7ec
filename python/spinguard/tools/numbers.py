"""Whether the numbers that change between two results of one call show progress."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from spinguard._core import CallMemory

MAX_CHANGES = 6  # More numbers than this changing at once are data, not noise.
MAX_NUMBERS = 256  # Numbers followed in one result. One with more is data.

_NUMBER = re.compile(rb"(\d+(?:,\d{3})*(?:\.\d+)?)( ?%| ?/ ?\d+| of \d+)?")


class Movement(Enum):
    PROGRESS = auto()  # A share of a total, a count that falls, or a whole new set of data.
    RISE = auto()  # A count of things done, or of mere attempts.
    JITTER = auto()


@dataclass(slots=True)
class Numbers:
    """The numbers of the results that differ in nothing else, and how each has moved."""

    values: list[float] = field(default_factory=list)
    trends: dict[int, tuple[bool, int]] = field(default_factory=dict)  # Whether it last rose, and its steadiness.

    def follow(self, result: str) -> Movement:
        """Compare the numbers of `result` with the last ones, and keep them in their place."""
        found = _NUMBER.findall(CallMemory.without_noise(result.encode(errors="replace")))
        last, self.values = self.values, [float(digits.replace(b",", b"")) for digits, _ in found[:MAX_NUMBERS]]
        if len(last) != len(found):
            return Movement.PROGRESS
        changed = [i for i, value in enumerate(self.values) if value != last[i]]
        if len(changed) > MAX_CHANGES:
            return Movement.PROGRESS
        steady = [i for i in changed if self._is_steady(i, self.values[i] > last[i])]
        if any(found[i][1] for i in changed) or any(self.values[i] < last[i] for i in steady):
            return Movement.PROGRESS
        if steady:
            return Movement.RISE
        # Jitter stands beside words that stay. A result of numbers alone is a reading.
        return Movement.JITTER if any(map(str.isalpha, result)) else Movement.PROGRESS

    def _is_steady(self, i: int, rose: bool) -> bool:
        """Note a move of number `i`. Jitter turns on most moves; a count turns twice when it starts over."""
        before, steadiness = self.trends.get(i, (rose, -2))
        steadiness = min(steadiness + 1, 12) if rose == before else max(steadiness - 6, -8)
        self.trends[i] = rose, steadiness
        return steadiness >= 0
