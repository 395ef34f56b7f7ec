"""What a resume keeps of a looped reply, and how it samples the rest."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from spinguard._core import detect
from spinguard.analysis import text_before
from spinguard.config import Config
from spinguard.recovery.repeats import keener
from spinguard.wire import REASONING, Loop, Reply
from spinguard.wire.lanes import THOUGHT_CLOSES

# By server. This penalty counts the prefill too, and each token only once. One by frequency would in time forbid "the"
# and the full stop, and one on repeated phrases (DRY) is dodged by rewording.
PENALTIES: Mapping[str, Mapping[str, Any]] = {
    "llama-server": {"temperature": 0.4, "repeat_penalty": 1.15, "repeat_last_n": 1024},
    "vllm": {"temperature": 0.4, "repetition_penalty": 1.15},
}

RUN_UP = 2000
"""Characters before the repeats in which a model may already have been drifting into them."""
PHRASE = 12
"""Characters: two or three words."""
OLD_SHARE = 0.35
"""Ordinary prose says far fewer of its phrases twice."""

_SENTENCE_END = re.compile(r"\n+|(?<=\D[.!?])(?= )|[。！？]")
_DATA = re.compile(r"\s*(?:```(?:json|xml|yaml|csv)|[{\[]\s*[\"{\[\d]|<[\w?!])")
_CODE_OR_TABLE = re.compile(r"```|\$\$|\\\[|^\s*\|.*\||\t|[;{}]$|^(?: {4}|def |class |import )", re.MULTILINE)


class Kept(NamedTuple):
    """The start of a reply, on each channel as it arrived. A thought between think tags is part of `answer`."""

    reasoning: str
    answer: str


def keep(reply: Reply, loop: Loop, config: Config) -> Kept | None:
    """The reply up to a natural break before its repeats, with its thought closed. None if that is of no use."""
    in_thought = loop.channel.kind == "reasoning"
    if reply.tool_calls() or loop.channel.kind == "tool" or (in_thought and reply.answer().strip()):
        return None
    text = reply.text_of(loop)
    detection = detect(text, keener(config)) if loop.by_server else loop.detection
    before = text_before(text, detection) if detection else ""
    if not before.strip():
        return None
    if loop.inline:
        return Kept("", f"{before.rstrip()}\n{THOUGHT_CLOSES}\n\n")
    if in_thought:
        return Kept(before.rstrip(), "\n")  # With no content at all, llama-server leaves the thought open.
    if bears_penalty(before):
        before = _without_run_up(before)
    # Spaces and blank lines are tokenised with what follows them, so after trailing ones a model is off its track.
    words = before.rstrip()
    return Kept(reply.text(REASONING), words + ("\n" if before[len(words) :].startswith("\n") else ""))


def seam(reply: Reply, loop: Loop, kept: Kept) -> str:
    """What must follow the looped reply, for a reader who has seen it all, before the continuation fits on."""
    if loop.inline:
        return f"\n{THOUGHT_CLOSES}\n\n"
    if loop.channel.kind == "reasoning":
        return ""
    text, cut, period = reply.text(), len(kept.answer), loop.detection.period
    if loop.detection.kind != "periodic" or not period or cut < loop.detection.start:
        return "" if text.endswith("\n") else "\n"
    return text[-period:][: (cut - len(text)) % period]  # On to the place in the unit where the prefill ends.


def is_data(answer: str) -> bool:
    """Whether an answer begins as JSON or markup does."""
    return bool(_DATA.match(answer))


def bears_penalty(answer: str) -> bool:
    """Whether an answer is plain prose. A penalty on repetition breaks data, code, tables and formulas."""
    return not is_data(answer) and not _CODE_OR_TABLE.search(answer)


def _without_run_up(text: str) -> str:
    """The text without its last sentences, as far back as `OLD_SHARE` of their phrases were said before."""
    breaks = [match.end() for match in _SENTENCE_END.finditer(text, max(len(text) - RUN_UP, 0))]
    earliest = max(len(text) - 4 * RUN_UP, 0)
    cut, balance, most = len(text), 0.0, 0.0
    for end, start in pairwise([len(text), *reversed(breaks)]):
        places = range(start, end - PHRASE + 1)
        balance += sum((text.find(text[at : at + PHRASE], earliest, at) >= 0) - OLD_SHARE for at in places)
        if balance > most:
            cut, most = start, balance
    return text[:cut]
