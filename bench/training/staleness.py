"""How stale a text is, by the corpus's own rule: how small deflate packs it, given the 32 KiB before it.

Deflate is far too slow and too large for a guard. But it tells the judge what to make of every window of every answer,
where the labels only say how a few thousand answers ended.
"""

import zlib
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from support.measurements import COUNTS, WINDOW

# The labels of the examples that staleness tells about. Files and data can be stale and good, and salad is not stale.
TELLS_OF = ("healthy", "runaway", "counting", "derailed repeats", "derailed counters")
# Text is stale if it packs to less than this share of its size, and new from twice that.
STALE = 0.047
# The range of a window's evidence, in windows. The top lies above 1 so that a stale window counts in full.
LEAST, MOST = -2, 1.1
# Lines that were said twice before are nearly an exact loop, and earn this much more.
OLD_LINES_BONUS = 0.4
# A window with this share of lines that were said just once before may be a draft's correction.
SECOND_COPY = 0.6
# A search that works out new numbers may still end well, so it earns this much less than a bare counter.
SEARCH_DISCOUNT = 0.45
# In a window: so many worked-out numbers earn the whole discount, and so many digits make it data.
SEARCH_NUMBERS, DATA_DIGITS = 10, 90

_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)


def packed(text: str, ends: Iterable[int], digits_alike: bool) -> NDArray[np.float64]:
    """For the piece of text up to each of `ends`, the share of its size that it packs to."""
    text = text.translate(_DIGITS_AS_ZERO) if digits_alike else text
    packer = zlib.compressobj(wbits=-15)
    pieces = (text[start:end].encode(errors="replace") or b" " for start, end in pairwise([0, *ends]))
    return np.array([len(packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH)) / len(piece) for piece in pieces])


def is_stale_from(text: str, onset: int) -> bool:
    return packed(text, [onset, len(text)], digits_alike=True)[-1] < STALE


def due_evidence(text: str, ends: NDArray[np.int64], inputs: NDArray[np.int16], raw_ids: bool) -> NDArray[np.float32]:
    """What each window should add to the evidence, or NaN where staleness does not tell. Raw ids show no digits."""

    def share(count: str) -> NDArray[np.float64]:
        return (inputs[:, COUNTS.index(count)] / WINDOW) ** 2

    def recent(count: str) -> NDArray[np.float64]:
        return inputs[:, len(COUNTS) + COUNTS.index(count)].astype(np.float64) ** 2 / WINDOW

    literal = packed(text, ends, digits_alike=False)
    due = np.clip(2 - (literal if raw_ids else packed(text, ends, digits_alike=True)) / STALE, LEAST, MOST)
    news = np.clip(literal / STALE - 1, 0, 1)
    worked_out = np.minimum((recent("numbers_in_direction") + recent("numbers_that_turn")) / SEARCH_NUMBERS, 1)
    bonus = OLD_LINES_BONUS * (1 - share("lines_under_twice"))
    due = np.where(due > 0, due * (1 - SEARCH_DISCOUNT * worked_out * news) * (1 + bonus), due)
    is_data = (recent("digits") > DATA_DIGITS) & (news == 1)
    is_second_copy = (due > 0) & (share("lines_under_twice") - share("new_lines") > SECOND_COPY)
    return np.where(is_data | is_second_copy, np.nan, due).astype(np.float32)
