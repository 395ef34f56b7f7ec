"""How much a finished call brought that was new.

An exact repeat is found by digest. The two dearer comparisons run only where they can matter: a known call
with a new result is compared with its last result, and a new call with a known result with its rewordings.
"""

from __future__ import annotations

import re
import string
from dataclasses import dataclass, field
from typing import TypeVar
from zlib import crc32

from spinguard.tools.canonical import digest

# Grades of novelty, least first. Each but NEW has an allowance.
SAME, NOISE, UNSURE, NEW = range(4)

MEMORY = 64  # Entries in each table: several rounds of the longest cycle worth the name.
MAX_CHANGES = 6  # More numbers than this changing at once are data, not noise.
MAX_NUMBERS = 256  # Numbers followed in one result; later ones count as its text.
RESULT_EDGE = 4096  # Characters at each end of a result in which noise is looked for.
MAX_WORDING = 1000  # Characters; longer arguments are content, not a way of saying something.
MAX_WORDS = 512  # Words remembered for one reworded call.

_NOISE = re.compile(
    r"""
      \d{4}-\d\d-\d\d[t ]\d\d:\d\d[\d:.,]* | \b\d\d?:\d\d:\d\d[\d.,]*       # a time
    | \b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b                                    # Unix time
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \b0x[0-9a-f]+\b     # a UUID, an address
    | \b(?=\d*[a-f])[0-9a-f]{8,}\b                                          # a hash
    """,
    re.VERBOSE,
)
_REQUEST = re.compile(r"(?:request|req|trace|attempt|retry)[_ -]?(?:id\W{1,4}[\w-]+|(?:no|number|count)?\W{0,4}\d+)")
_NUMERALS = b"0123456789abcdef.,"
_NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?)( ?%| ?/ ?\d+| of \d+)?")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_PUNCTUATION = str.maketrans("", "", "'’-，。、！？")

V = TypeVar("V")


def remember(table: dict[bytes, V], key: bytes, value: V) -> V | None:
    """Store `value` as the newest entry, dropping the oldest when full, and return what it replaces."""
    previous = table.pop(key, None)
    table[key] = value
    if len(table) > MEMORY:
        del table[next(iter(table))]
    return previous


@dataclass(slots=True)
class _Numbers:
    """The numbers in the results that share one template, and how each has moved."""

    values: list[float]
    trends: dict[int, tuple[bool, int]] = field(default_factory=dict)  # Whether it last rose, and its steadiness.

    def is_steady(self, i: int, rose: bool) -> bool:
        """Note a move of number `i`. Jitter turns on most moves; a count turns twice when it starts over."""
        before, steadiness = self.trends.get(i, (rose, -1))
        steadiness = min(steadiness + 1, 12) if rose == before else max(steadiness - 6, -8)
        self.trends[i] = rose, steadiness
        return steadiness >= 0


@dataclass(slots=True)
class _Wording:
    """The words used by the calls that differ only in wording, as checksums."""

    words: set[int] = field(default_factory=set)
    lead: int = 0  # Calls that used a new word, less calls that used none.


class Novelty:
    """A bounded memory of calls and results, which grades each new pair."""

    def __init__(self) -> None:
        self._calls: dict[bytes, bool] = {}
        self._results: dict[bytes, bool] = {}
        self._pairs: dict[bytes, bool] = {}
        self._outlines: dict[bytes, bool] = {}
        self._templates: dict[bytes, _Numbers] = {}
        self._wordings: dict[bytes, _Wording] = {}
        self._known_results = 0  # In a row.

    def grade(self, name: str, arguments: str, call: bytes, result: str) -> tuple[int, bytes | None]:
        """Return the pair's grade, and its `gist` if it is a rewording of earlier calls."""
        outcome = digest(name, result)
        known_call = remember(self._calls, call, True)
        known_result = remember(self._results, outcome, True)
        self._known_results = self._known_results + 1 if known_result else 0
        grade, reworded = NEW, None
        if self._known_results > 2:
            grade, reworded = self._grade_wording(name, arguments, outcome)
        if remember(self._pairs, call + outcome, True):
            grade = SAME
        elif known_call:
            grade = self._grade_result(call, result)
        return grade, reworded

    def _grade_result(self, call: bytes, result: str) -> int:
        middle = result[RESULT_EDGE:-RESULT_EDGE]
        if middle:
            # Cut at line ends, so that noise of another length does not shift the middle.
            middle = middle.partition("\n")[2].rpartition("\n")[0] or middle
            result = result.replace(middle, "\n", 1)
        result = _REQUEST.sub("~", result.lower())
        # Most results that change, change their words, and that is quick to see.
        outline = crc32(result.encode(errors="replace").translate(None, _NUMERALS))
        if not remember(self._outlines, call + outline.to_bytes(4, "big"), True):
            return NEW
        # Each number leaves three parts: the text before it, its digits, and the total that it is a share of.
        parts = _NUMBER.split(_NOISE.sub("~", result), MAX_NUMBERS)
        numbers = _Numbers([float(digits.replace(",", "")) for digits in parts[1::3]])
        last = remember(self._templates, call + digest(middle, "#".join(parts[::3])), numbers)
        if last is None or len(last.values) != len(numbers.values):
            return NEW
        changed = [i for i, value in enumerate(numbers.values) if value != last.values[i]]
        numbers.trends = last.trends
        steady = [i for i in changed if numbers.is_steady(i, numbers.values[i] > last.values[i])]
        if len(changed) > MAX_CHANGES or any(parts[3 * i + 2] for i in changed):
            return NEW
        return UNSURE if steady else NOISE

    def _grade_wording(self, name: str, arguments: str, outcome: bytes) -> tuple[int, bytes | None]:
        key, words = gist(name, arguments)
        if key is None:
            return NEW, None
        last = self._wordings.get(key + outcome)
        wording = last or _Wording()
        remember(self._wordings, key + outcome, wording)
        wording.lead += -1 if words <= wording.words else 1
        if len(wording.words) < MAX_WORDS:
            wording.words |= words
        if last is None:
            return NEW, None
        return (UNSURE if wording.lead > 0 else NOISE), key


def gist(name: str, arguments: str) -> tuple[bytes | None, set[int]]:
    """Split a call into a digest of all but its prose, and the words of that prose. None if it has no prose.

    Paths, numbers and identifiers inside a sentence say what the call acts on, so they are not prose.
    """
    if len(arguments) > MAX_WORDING:
        return None, set()
    words = set()
    parts = _STRING.split(arguments) if arguments.startswith(("{", "[")) else ["", arguments]
    for i in range(1, len(parts), 2):
        if " " in parts[i] or not parts[i].isascii():
            kept = []
            for token in parts[i].split():
                word = token.strip(string.punctuation).translate(_PUNCTUATION)
                if word.isalpha():
                    words.add(crc32(word.lower().encode()))
                else:
                    kept.append(token.rstrip(".,;!?"))
            parts[i] = " ".join(kept)
    return (digest(name, '"'.join(parts)) if words else None), words
