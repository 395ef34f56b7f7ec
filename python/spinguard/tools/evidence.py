"""The counts that graded calls add up to. Each knows when it is time for a note or a block."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from spinguard.tools.canonical import MAX_COMPARED, digest_of
from spinguard.tools.cues import words_in
from spinguard.tools.grading import remember

RELIEF = 4.0  # What a call that brings something new takes off the weight of those that did not.
LAST_NOTE = 0.75  # The share of the allowance at which a note is given in any case.
RECENT = 8  # Calls with which a new call is compared, to see whether it goes on with a stall.

_WORD = re.compile(r"[^\W\d_]+")


class Loop(NamedTuple):
    """The calls of a loop so far, and its period and repeats if it is exact."""

    length: int
    period: int | None = None
    repeats: int | None = None


@dataclass(slots=True)
class Cycle:
    """The latest calls in a row that each had a result that it had before."""

    length: int = 0
    counts: dict[int, int] = field(default_factory=dict)

    def add(self, call: int) -> None:
        self.length += 1
        remember(self.counts, call, self.counts.get(call, 0) + 1)

    def is_spent(self, allowance: int) -> bool:
        # A second look at several old things is no loop: a third round must have begun.
        return self.length >= allowance - 1 and (self.length > len(self.counts) or self.length == 1)

    def judge(self, call: int, allowance: int) -> Loop | None:
        if call in self.counts and self.is_spent(allowance):
            period = len(self.counts)
            return Loop(self.length + period, period, self.counts[call] + 2)
        return None


@dataclass(slots=True)
class Stall:
    """The latest calls in a row that brought nothing new, in whatever way."""

    length: int = 0
    spent: float = 0.0  # The share of the allowance, of which each call takes a part according to its grade.
    calls: dict[int, bool] = field(default_factory=dict)
    wordings: deque[tuple[str, frozenset[int]]] = field(default_factory=lambda: deque(maxlen=RECENT))

    def add(self, name: str, text: str, call: int, cost: float) -> bool:
        """Count a call. True if the last note before a block is due."""
        before = self.spent
        self.length += 1
        self.spent = round(before + cost, 9)
        remember(self.calls, call, True)
        if self.spent >= LAST_NOTE:
            self.wordings.append((name, _words_of(name, text)))
        return before < LAST_NOTE <= self.spent

    def judge(self, name: str, text: str, call: int) -> Loop | None:
        """A loop if the allowance is spent and the call is one of the stall's, or shares half its words with one."""
        if self.spent < 1:
            return None
        words = _words_of(name, text)
        alike = (2 * len(words & its) >= max(len(words), len(its)) for tool, its in self.wordings if tool == name)
        return Loop(self.length) if call in self.calls or any(alike) else None


def _words_of(name: str, text: str) -> frozenset[int]:
    """Digests of the words in the values of a call's arguments."""
    return frozenset(map(digest_of, set(_WORD.findall(" ".join(words_in(name, text[:MAX_COMPARED]))))))


@dataclass(slots=True)
class Doubt:
    """The weight of the calls that brought nothing new, less a relief for each call that did."""

    weight: float = 0.0
    notes: int = 0

    def add(self, weight: float, threshold: int) -> bool:
        """True if a note is due: at the threshold, and each time that the weight has doubled."""
        self.weight = max(0.0, self.weight + weight)
        due = self.weight >= threshold << self.notes
        self.notes += due
        return due

    def relieve(self, threshold: int) -> None:
        # The cap lets a few good calls make up for a stall of any length.
        self.weight = max(0.0, min(self.weight, threshold) - RELIEF)
        self.notes = 0
