"""Where the model's own turns are in a prompt, learned by rendering a made-up chat with its chat template."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from typing import Any

_ASKED, _ANSWERED, _NEXT = "spinguardasked", "spinguardanswered", "spinguardnext"
_TAG = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")
_UNIT = re.compile(rf"{_TAG.pattern}|\w+|.", re.DOTALL)


class Turns:
    """The text that opens an assistant's turn, and the texts that can end it."""

    def __init__(self, opener: str, closers: Iterable[str]) -> None:
        self._opener = opener
        self._closer = re.compile("|".join(map(re.escape, closers)))

    @classmethod
    def of(cls, tokenizer: Any, thought_marks: Iterable[str] = ()) -> Turns | None:
        """Learn them from `tokenizer`'s template, if it has one. The opener stops short of any of `thought_marks`."""
        asked = [{"role": "user", "content": _ASKED}]
        answered = [*asked, {"role": "assistant", "content": _ANSWERED}]
        chat = _render(tokenizer, [*answered, {"role": "user", "content": _NEXT}])
        with_result = _render(tokenizer, [*answered, {"role": "tool", "content": _NEXT}])

        # A template may write more before a new answer than before an old one, or less. Both begin with the opener.
        new = _render(tokenizer, asked).partition(_ASKED)[2]
        old = _between(chat, _ASKED, _ANSWERED)
        pairs = zip(_UNIT.findall(new), _UNIT.findall(old), strict=False)
        opener = "".join(unit for unit, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        for mark in thought_marks:
            opener = opener.partition(mark)[0]
        # A tool's turn may end in other words than a user's, so the end of the user's is no part of the opener.
        user_end = _render(tokenizer, asked, prompted=False).partition(_ASKED)[2]
        opener = opener.removeprefix(user_end).strip() or opener.strip()

        gaps = (_between(text, _ANSWERED, _NEXT).strip() for text in (chat, with_result))
        closers = {tag[0] if (tag := _TAG.match(gap)) else gap for gap in gaps if gap}
        return cls(opener, sorted(closers)) if opener and closers else None

    def said(self, prompt: str) -> list[str]:
        """The parts of `prompt` that the system, the user and tools wrote."""
        first, *from_each_opener = prompt.split(self._opener)
        return [first, *(text[end.end() :] for text in from_each_opener if (end := self._closer.search(text)))]

    def open_turn(self, prompt: str) -> str | None:
        """What the assistant's turn holds so far, or None if `prompt` does not end inside one."""
        _, opener, turn = prompt.rpartition(self._opener)
        return turn if opener and not self._closer.search(turn) else None


def _render(tokenizer: Any, messages: list[dict[str, str]], *, prompted: bool = True) -> str:
    with suppress(Exception):  # There may be no template, and a template may refuse any role or order.
        return str(tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompted))
    return ""


def _between(text: str, first: str, second: str) -> str:
    gap, found, _ = text.partition(first)[2].partition(second)
    return gap if found else ""
