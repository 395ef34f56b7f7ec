"""The guard of one channel, which judges what the model meant: no echoed prompt, no escapes, thought and answer apart.

Each verdict is the same however the text is cut.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Final

from .._core import Detection, StreamGuard
from .deltas import Channel

THOUGHT_OPENS: Final = "<think>"
THOUGHT_CLOSES: Final = "</think>"

_ALWAYS, _HARDLY_EVER = "", "\0"
_HEX = "[0-9a-fA-F]"
_HIGH, _LOW = rf"\\u[dD][89abAB]{_HEX}{{2}}", rf"\\u[dD][c-fC-F]{_HEX}{{2}}"
_ESCAPES = re.compile(
    rf"(?=\\)(?:(?P<whole>(?:{_HIGH}{_LOW}|(?!{_HIGH})\\u{_HEX}{{4}}|\\[\"\\/bfnrt]){{1,4096}})"
    rf"|(?:{_HIGH})?(?:\\(?:u{_HEX}{{0,3}})?)?\Z)"
)


class Lane:
    """Judges text as it is.

    A piece that does not hold `trigger` may go straight to `guard`, if its length is added to `length`.
    """

    __slots__ = ("_new_guard", "channel", "guard", "length", "offset", "reported", "trigger")

    def __init__(self, channel: Channel, new_guard: Callable[[], StreamGuard], before: int = 0) -> None:
        self.channel = channel
        self._new_guard = new_guard
        self.length = before
        self.trigger = _HARDLY_EVER
        self.restart()

    @property
    def in_thought(self) -> bool:
        """The text is reasoning, though it arrives as the answer."""
        return False

    def feed(self, text: str) -> Detection | None:
        self.length += len(text)
        return self.guard.feed(text)

    def restart(self) -> None:
        """Judge afresh from here. The guard's offsets then lack `offset` characters."""
        self.guard = self._new_guard()
        self.offset = self.length
        self.reported = False


class AnswerLane(Lane):
    """Skips the first `echoed` characters, and gives the text after a closing think tag a guard of its own.

    A chat template may open the thought in the prompt, so the closing tag counts without an opening one.
    """

    __slots__ = ("_closed", "_echoed", "_head", "_opened", "_tail")

    def __init__(self, channel: Channel, new_guard: Callable[[], StreamGuard], before: int, echoed: int) -> None:
        super().__init__(channel, new_guard, before)
        self.trigger = _ALWAYS
        self._echoed = echoed
        self._head: str | None = None if before else ""  # The text so far, while it may yet be the opening tag.
        self._tail = ""  # The end of the text, if it may be the start of the closing tag.
        self._opened = self._closed = False

    @property
    def in_thought(self) -> bool:
        return self._opened and not self._closed

    def feed(self, text: str) -> Detection | None:
        if self._echoed:
            skipped = min(self._echoed, len(text))
            self._echoed -= skipped
            self.offset = self.length = self.length + skipped
            text = text[skipped:]
        if self._head is not None:
            head = (self._head + text).lstrip()
            self._opened = head.startswith(THOUGHT_OPENS)
            self._head = head if not self._opened and THOUGHT_OPENS.startswith(head) else None
        return super().feed(text) if self._closed else self._feed_until_closed(text)

    def _feed_until_closed(self, text: str) -> Detection | None:
        thought, tag, answer = (self._tail + text).partition(THOUGHT_CLOSES)
        if not tag:
            tail = thought[thought.rfind("<") :]
            self._tail = tail if THOUGHT_CLOSES.startswith(tail) else ""
            self.trigger = _ALWAYS if self._tail or self._head is not None else "<"
            return super().feed(text)
        # What is still pending is not judged: the model has left that thought.
        if (detection := super().feed(text[: len(text) - len(answer)])) and not self.reported:
            self.length += len(answer)
            return detection
        self._closed, self.trigger = True, _HARDLY_EVER
        self.restart()
        return super().feed(answer)


class ArgumentsLane(Lane):
    """Judges JSON with each escape replaced by its character. Input that is not a JSON object stays as it is."""

    __slots__ = ("_is_json", "_unfinished")

    def __init__(self, channel: Channel, new_guard: Callable[[], StreamGuard]) -> None:
        super().__init__(channel, new_guard)
        self.trigger = _ALWAYS
        self._is_json: bool | None = None
        self._unfinished = ""  # The start of an escape.

    def feed(self, text: str) -> Detection | None:
        if self._is_json is None and (start := text.lstrip()):
            self._is_json = start[0] == "{"
        if self._is_json:
            text, self._unfinished = self._unfinished + text, ""
            text = _ESCAPES.sub(self._unescape, text) if "\\" in text else text
            self.trigger = _ALWAYS if self._unfinished else "\\"
        elif self._is_json is not None:
            self.trigger = _HARDLY_EVER
        return super().feed(text)

    def _unescape(self, match: re.Match[str]) -> str:
        if match["whole"]:
            return str(json.loads(f'"{match[0]}"'))
        self._unfinished = match[0]
        return ""


def unescaped(arguments: str) -> str:
    """The text that an ArgumentsLane judges, for arguments that are already whole."""
    if not arguments.lstrip().startswith("{"):
        return arguments
    return _ESCAPES.sub(lambda match: json.loads(f'"{match[0]}"') if match["whole"] else "", arguments)


def split_thought(content: str) -> tuple[str, str]:
    """The thought that `content` opens with, without its tags, and the answer after it."""
    head = content.lstrip()
    if not head.startswith(THOUGHT_OPENS):
        return "", content
    thought, _, answer = head.removeprefix(THOUGHT_OPENS).partition(THOUGHT_CLOSES)
    return thought, answer
