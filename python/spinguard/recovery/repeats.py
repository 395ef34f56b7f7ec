"""Loops that a history brings back with it. A model that reads its own loop is apt to take it up again."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from spinguard.analysis import Report, analyze
from spinguard.config import Config
from spinguard.protocols.conversation import Message, Part, replaced
from spinguard.protocols.history import History

LEFT_OUT = "[reply left out]"
"""Stands for a reply that was dropped, so that the roles still take turns."""

MIN_LOOP = 200
"""Characters. No shorter text is searched."""

_KEENEST_SPAN = 300  # Characters: somewhat under what the high sensitivity asks of any unit.

# The opening tag is often part of the chat template, and so missing from the reply.
_THOUGHT_IN_TEXT = re.compile(r"\s*<think>.*?(?=</think>|\Z)|.*?(?=</think>)", re.DOTALL)


def keener(config: Config | None) -> Config:
    """`config`, made to find a loop that was stopped: a client holds a little less of it than made the guard fire."""
    config = config or Config()
    if config.sensitivity == "high" and config.min_span is None:
        return config.replace(min_span=_KEENEST_SPAN, min_repeats=max(config.min_repeats, 3))
    return config.replace(sensitivity="high")


def without_looped_reasoning(history: History, messages: Sequence[Any], config: Config | None) -> list[Any]:
    """The messages with the repeats cut out of their reasoning. One that needs no change is the same object.

    Signed reasoning cannot be cut, so a looped block goes whole. So does an unsigned one beside signed ones, which is
    what a client keeps of an attempt that was stopped.
    """
    result: list[Any] = []
    keen = cache(lambda: keener(config))
    prompt = cache(lambda: history.prompt(history.with_messages({}, list(messages))))

    def judge(thought: str, is_signed: bool) -> Report:
        """A server signs a thought at its end, so a signed one was not stopped. It goes only if it should have been."""
        return analyze(thought, config, prompt) if is_signed else analyze(thought, keen())

    detach = False
    for message in map(history.read, messages):
        raw = message.raw
        if message.role != "assistant":
            detach = False
        else:
            raw = _without_repeats(history, message, judge)
            if raw is None:
                detach = True
                if history.ALTERNATES:
                    result.append(history.message("assistant", LEFT_OUT))
                continue
            if detach and not message.of("reasoning"):
                raw = history.detached(raw)
        result.append(raw)
    return without_void_signatures(history, messages, result)


def without_void_signatures(history: History, before: Sequence[Any], after: list[Any]) -> list[Any]:
    """`after`, less the signed thinking that its changes to `before` have made invalid."""
    same = next((i for i, (old, new) in enumerate(zip(before, after, strict=False)) if old is not new), len(after))
    return after[:same] + _without(history, after[same:], lambda part: part.seal == "bound")


def without_checked_thinking(history: History, messages: list[Any]) -> list[Any]:
    """The messages less all thinking that a server may refuse for its signature, or for having none."""
    return _without(history, messages, lambda part: part.seal == "bound" or history.SIGNS_REASONING)


def _without(history: History, messages: list[Any], is_void: Callable[[Part], bool]) -> list[Any]:
    result = []
    for message in map(history.read, messages):
        void = list(filter(is_void, message.of("reasoning")))
        raw = history.without(message, void) if void else message.raw
        result.append(history.message("assistant", LEFT_OUT) if raw is None else raw)
    return result


def _without_repeats(history: History, message: Message, judge: Callable[[str, bool], Report]) -> Any | None:
    raw, looped = message.raw, []
    for part, thought, rest in _thoughts(message.parts):
        if (report := judge(thought, bool(part.seal))).loops:
            if part.seal or (part.kind == "reasoning" and history.SIGNS_REASONING):
                looped.append(part)
            else:
                raw = replaced(raw, part.path, report.cleaned + rest)
    if not looped:
        return raw
    message = history.read(raw)
    if len(message.of("reasoning")) == len(message.parts):
        return None
    paths = {part.path for part in looped}
    return history.without(message, [part for part in message.parts if part.path in paths])


def _thoughts(parts: Iterable[Part]) -> Iterable[tuple[Part, str, str]]:
    """Each part that holds a thought long enough to loop, the thought, and the text that follows it in the part."""
    for part in parts:
        if part.kind in ("reasoning", "text") and len(text := part.text) >= MIN_LOOP:
            if part.kind == "reasoning":
                yield part, text, ""
            elif "think>" in text and (match := _THOUGHT_IN_TEXT.match(text)):
                yield part, match[0], text[match.end() :]
