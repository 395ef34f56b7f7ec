"""Finished texts: every loop with its whole extent, and the text without its repeats."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from spinguard import _core
from spinguard._core import Detection

if TYPE_CHECKING:
    from spinguard.prompts import Prompt


class Report(NamedTuple):
    """What `analyze` found in one text.

    Attributes:
        loops: Every loop in order, each from where it began to where it ended.
        looped_share: `looped_chars` as a share of the text, from 0 to 1.
        runs_to_end: Whether the text ends within its last loop, as when a token limit cuts it off.
        cleaned: The text without its repeats, cut at natural breaks. What came after a loop is kept.
        looped_chars: The characters of all loops, the first copy of an exact unit aside.
        first: The Detection at which a guard would have stopped the text, as `detect` gives it.
    """

    loops: tuple[Detection, ...]
    looped_share: float
    runs_to_end: bool
    cleaned: str
    looped_chars: int
    first: Detection | None


def analyze(text: str, config: _core.Config | None = None, prompt: Prompt | None = None) -> Report:
    """Find every loop in a finished text. What `prompt` shows or asks for is no loop."""
    found = _core.find_loops(text, config, prompt)
    if found is None:
        return Report((), 0.0, False, text, 0, None)
    first, loops, cuts, runs_to_end = found
    starts = [0, *(end for _, end in cuts)]
    ends = [*(start for start, _ in cuts), len(text)]
    cleaned = "".join(text[start:end] for start, end in zip(starts, ends, strict=True))
    looped_chars = sum(loop.end - loop.loop_start for loop in loops)
    return Report(tuple(loops), looped_chars / len(text), runs_to_end, cleaned, looped_chars, first)


def text_before(text: str, detection: Detection) -> str:
    """The text before a detection's repeats, cut at a natural break. It keeps one whole copy of an exact unit."""
    return text[: _core.end_before_repeats(text, detection)]


def shifted(hit: Detection, by: int) -> Detection:
    """The same detection in a text that has `by` more characters before it."""
    return Detection(hit.kind, hit.start + by, hit.end + by, hit.period, hit.repeats, hit.unit)
