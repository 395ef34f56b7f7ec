"""Model text and detections as short, inert lines, for steers, logs, terminals and markers."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spinguard._core import Detection

_WITHOUT_PERIOD = {
    "periodic": "the same text again and again",
    "variation": "near-identical sentences again and again",
    "recycled": "earlier text recycled at length",
    "counting": "the same text with only its numbers changing",
    "salad": "words without end that form no sentence",
    "server": "repetition that the server itself stopped",
    "tool": "tool calls that bring nothing new",
}


def quote(text: str, limit: int = 80, *, ascii_only: bool = False) -> str:
    """Return the start of `text` as a one-line string literal, with `...` after it if it was cut.

    At most `limit` characters stand between the quotes. Control, format and surrogate characters
    are escaped, and so is `<`, so that no markup or chat-template token survives. `ascii_only`
    suits HTTP headers.
    """
    literal = ascii if ascii_only else repr
    sample = text[:limit]
    while len(quoted := literal(sample).replace("<", r"\x3c")) > limit + 2:
        # An escape has at most ten characters, so this never cuts more than it must.
        sample = sample[: -max(1, (len(quoted) - limit - 2) // 10)]
    return quoted if len(sample) == len(text) else quoted + "..."


def describe(detection: Detection, *, sample: bool = False) -> str:
    """Say what repeated, as a noun phrase on one line. It holds model text only with `sample`."""
    period, repeats = detection.period, detection.repeats
    if period and repeats and detection.kind == "periodic":
        what = f"a unit of length {period} repeated {repeats} times"
    elif period and repeats and detection.kind == "tool":
        calls = "the same tool call" if period == 1 else f"a cycle of {period} tool calls"
        what = f"{calls} made {repeats} times"
    else:
        what = _WITHOUT_PERIOD[detection.kind]
    return f"{what}: {quote(detection.unit)}" if sample and detection.unit else what
