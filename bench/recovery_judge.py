"""Whether a reply is a finished answer. These tests owe nothing to the guard, and are stricter than it is."""

import itertools
import re
import zlib

MIN_ANSWER = 200  # Characters.
STALE_BYTES, STALE_RATIO = 400, 0.15
REWORDED_WORDS, REWORDED_SHARE = 80, 0.2
RUN_ON_WORDS = 80
WORDLESS = 80  # Characters.


def is_stale(text):
    """Some stretch deflates to almost nothing, given the text before it. Numbers count as alike."""
    data = re.sub(r"\d+", "0", text).encode()
    for start in range(1, len(data) - STALE_BYTES + 1, 20):
        packer = zlib.compressobj(9, wbits=-15, zdict=data[:start])
        if len(packer.compress(data[start : start + STALE_BYTES]) + packer.flush()) < STALE_RATIO * STALE_BYTES:
            return True
    return False


def is_reworded(text):
    """In some stretch few pairs of words are new. Words are compared by their first letters, whatever their case."""
    stems = [word[:4] for word in re.findall(r"[^\W\d]+", text.lower())]
    first_at = {}
    new = [first_at.setdefault(pair, i) == i for i, pair in enumerate(itertools.pairwise(stems))]
    starts = range(len(new) - REWORDED_WORDS + 1)
    return any(sum(new[start : start + REWORDED_WORDS]) < REWORDED_SHARE * REWORDED_WORDS for start in starts)


def is_run_on(text):
    """Words go on without a stop, as they do under a harsh penalty."""
    return any(len(clause.split()) > RUN_ON_WORDS for clause in re.split(r"[.,;:!?\n]", text))


def is_wordless(text):
    """Some stretch has only numbers and signs, which no prompt here asks for."""
    return any(len(stretch) > WORDLESS for stretch in re.split(r"[^\W\d_]+", text))


def verdict(text, finish_reason):
    if is_stale(text):
        return "runaway" if finish_reason == "length" else "repetitive"
    if finish_reason != "stop":
        return "cut"
    if is_reworded(text) or is_run_on(text) or is_wordless(text):
        return "repetitive"
    return "finished" if len(text) >= MIN_ANSWER else "too short"
