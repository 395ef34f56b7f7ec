"""The text of steers."""

from __future__ import annotations

from collections.abc import Mapping
from string import Template

from spinguard._core import Detection
from spinguard._options import check_type
from spinguard.quoting import describe, quote

MAX_TEMPLATE = 10_000  # Characters.

_ACT = "Do not describe your next step: carry it out now."

# A first steer is chosen by the kind of loop, or is "structured" if the reply is data, which may have to repeat itself.
# "firm" follows it in later steers, and "resume" after a compaction.
WORDING = {
    "periodic": f"Your last reply was stopped because it kept repeating itself$sample. {_ACT} Say each thing once.",
    "variation": f"Your last reply was stopped because it kept rewording one point$sample. {_ACT} Say each thing once.",
    "recycled": f"Your last reply was stopped because it kept going over old ground$sample. {_ACT} Then conclude.",
    "counting": (
        "Your last reply was stopped because it kept repeating one step with other numbers$sample. "
        f"Do not go through more cases: find a shorter way, or conclude from what you have. {_ACT}"
    ),
    "salad": (
        "Your last reply was stopped because it turned into a string of unrelated words$sample. "
        f"{_ACT} Write short, whole sentences."
    ),
    "server": f"The server stopped your last reply because it kept repeating itself. {_ACT} Say each thing once.",
    "tool": f"Your tool call$sample was blocked because repeating it brings nothing new. Choose another action. {_ACT}",
    "structured": (
        "Your last reply was stopped because it kept repeating itself$sample. "
        "Write it again in the required format, and close it as soon as the data is complete."
    ),
    "firm": "This has happened before. You must change your approach. If something blocks you, name it and stop.",
    "resume": "The conversation was shortened after repeated loops. Finish the original task now.",
}


def check_template(name: str, template: str) -> None:
    """Raise unless `template` is a text whose placeholders are all known."""
    check_type(name, template, str)
    if not template.strip() or len(template) > MAX_TEMPLATE:
        raise ValueError(f"{name} must have from 1 to {MAX_TEMPLATE:,} characters, not {len(template.strip())}")
    values = _placeholders(Detection("periodic", 0, 2, 1, 2), False)
    try:
        Template(template).substitute(values)
    except (KeyError, ValueError) as error:
        allowed = ", ".join(f"${key}" for key in values)
        raise ValueError(f"{name} has a bad placeholder ({error}); use {allowed}, or $$ for a dollar sign") from None


def first_key(detection: Detection, structured: bool, wording: Mapping[str, str]) -> str:
    """The key of a first steer. The user's own text for the kind of loop comes before our "structured"."""
    own = detection.kind in wording and "structured" not in wording
    return "structured" if structured and not own and detection.kind != "tool" else detection.kind


def write(keys: list[str], detection: Detection, wording: Mapping[str, str], sample: bool) -> str:
    """Join the templates named by `keys`, taking the user's `wording` before our own."""
    values = _placeholders(detection, sample)
    return " ".join(Template(wording.get(key, WORDING[key])).substitute(values) for key in keys)


def _placeholders(detection: Detection, sample: bool) -> dict[str, object]:
    return {
        "what": describe(detection),
        "period": detection.period or "unknown",
        "repeats": detection.repeats or "several",
        "sample": f" (quoted as data: {quote(detection.unit)})" if sample and detection.unit else "",
    }
