"""What transformers' `generate` knows, and does not tell a stopping criterion.

A criterion gets only the ids so far. The rest is read from the local variables of its callers, when a generation
starts. Each fact is optional: without it the criterion still guards. The host tests hold every name used here.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, NamedTuple

_DEEPEST_CALLER = 16  # Frames: the decoding loop, `generate`, Whisper's fallback, and the wrappers between them.


class Window(NamedTuple):
    """One of the passes of Whisper's `generate`: 30 seconds of some audios, at one temperature."""

    audios: list[int]
    """The audio that each row belongs to. The batch shrinks as audios end, and in a fallback."""
    is_first: bool
    is_fallback: bool
    """Whether its output replaces that of the pass before."""


class Step(NamedTuple):
    """The step of decoding from which a criterion is being called."""

    width_before: int | None
    """The columns that the rows had before it. With assisted decoding a step adds several."""
    is_beam_search: bool
    encoder_ids: Any
    """The tensor of an encoder-decoder model's input, if that is text."""
    window: Window | None


def current_step(width: int) -> Step:
    """Describe the step that made the rows `width` columns wide."""
    callers = _callers()

    def variables_of(function: str) -> dict[str, Any]:
        return callers[function].f_locals if function in callers else {}

    width_before = width - 1 if "_sample" in callers else variables_of("_assisted_decoding").get("cur_len")

    generate = variables_of("generate")
    inputs = generate.get("inputs_tensor")
    has_encoder = getattr(getattr(generate.get("self"), "config", None), "is_encoder_decoder", False)
    encoder_ids = inputs if has_encoder and inputs is not None and not inputs.is_floating_point() else None

    window, whisper = None, variables_of("generate_with_fallback")
    if all(name in whisper for name in ("batch_idx_map", "fallback_index_map", "fallback_idx", "seek")):
        audios = [whisper["batch_idx_map"][row] for row in whisper["fallback_index_map"]]
        is_fallback = whisper["fallback_idx"] > 0
        window = Window(audios, not (is_fallback or whisper["seek"].any()), is_fallback)
    return Step(width_before, "_beam_search" in callers, encoder_ids, window)


def _callers() -> dict[str, FrameType]:
    """Return the frames of transformers' functions on the stack, by name. The innermost of a name counts."""
    callers: dict[str, FrameType] = {}
    frame = sys._getframe(2)  # Not this module's own, which would then hold itself and every tensor in a cycle.
    for _ in range(_DEEPEST_CALLER):
        if frame.f_globals.get("__name__", "").startswith("transformers."):
            callers.setdefault(frame.f_code.co_name, frame)
        if frame.f_back is None:
            break
        frame = frame.f_back
    return callers
