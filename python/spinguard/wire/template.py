"""Reading an event without taking it apart.

Nearly every event of a stream is the one before it with another piece of text. Comparing all that stands around that
text costs a fraction of reading the event, and proves that it holds nothing else. A `Template` does so for bytes, and
a pattern for objects.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection
from functools import cache
from types import MethodType
from typing import Final

from .._core import text_in_frame
from .deltas import Delta, Text
from .framing import dump

TEXT: Final = NotImplemented
"""In a pattern, the place of the text. `...` stands for anything."""

_PROBE = "\0probe"
_MAX_PATTERN_DEPTH = 12  # Levels. The text of any protocol lies less deep.
_MAX_PATTERN_ITEMS = 64  # In one list or object.
_EAGER_TRIES, _LATER_TRIES_EVERY = 8, 64  # Events.
_MAX_TEMPLATE_BYTES = 1 << 16
_TEXT_SLOT, _VOLATILE_SLOT = b"\0t", b"\0v"


def text_to_learn(deltas: list[Delta], misses: int) -> Text | None:
    """The delta of an event that only goes on with a text, if it is worth learning from.

    `misses` counts the events since one last fitted. Those with log probabilities, say, never do.
    """
    delta = deltas[0] if len(deltas) == 1 else None
    is_due = misses < _EAGER_TRIES or misses % _LATER_TRIES_EVERY == 0
    return delta if is_due and isinstance(delta, Text) and delta.text and not delta.name else None


def pattern_of(event: object, text: str, volatile: Collection[str]) -> object:
    """What `_core.text_in` takes to find the text in further events like this one. None if it is too large."""

    def visit(node: object, depth: int) -> object:
        if depth > _MAX_PATTERN_DEPTH or (isinstance(node, (dict, list)) and len(node) > _MAX_PATTERN_ITEMS):
            raise RecursionError
        if type(node) is dict:
            return {key: ... if key in volatile and item else visit(item, depth + 1) for key, item in node.items()}
        if type(node) is list:
            return [visit(item, depth + 1) for item in node]
        if node is None or isinstance(node, (str, int, float, bytes)):
            return TEXT if node is text else node
        parts: list[object] = [type(node), "__dict__", visit(vars(node), depth + 1)]
        if hasattr(node, "__pydantic_extra__"):
            parts += ["__pydantic_extra__", visit(node.__pydantic_extra__, depth + 1)]
        return tuple(parts)

    try:
        return visit(event, 0)
    except (RecursionError, TypeError):  # `vars` refuses an object that has no dict.
        return None


class Template:
    """A frame that holds only text, with slots for that text and for counters (cpp/wire/frame_template.hpp).

    Attributes:
        match: Gives the text of a frame that is exactly one of this form, and None for any other bytes.
    """

    __slots__ = ("match",)

    def __init__(self, slotted: bytes) -> None:
        self.match: Callable[[bytes], str | None] = MethodType(text_in_frame, slotted)  # Calls faster than a partial.

    @classmethod
    def learn(
        cls, frame: bytes, delta: Text, read: Callable[[bytes], list[Delta]], volatile: frozenset[str]
    ) -> Template | None:
        """The template of `frame`, in which `read` finds only `delta`. The values of `volatile` keys may change."""
        if len(frame) > _MAX_TEMPLATE_BYTES or b"\0" in frame:
            return None
        text = delta.text
        literal = json.dumps(text, ensure_ascii=frame.isascii()).encode(errors="replace")
        # Some servers send the same text under two names.
        slotted = frame.replace(b'":' + literal, b'":' + _TEXT_SLOT).replace(b'": ' + literal, b'": ' + _TEXT_SLOT)
        # Another value may be the same by chance, and replacing it must not change what is read.
        if read(slotted.replace(_TEXT_SLOT, dump(_PROBE))) != [delta._replace(text=_PROBE)]:
            return None
        return cls(_volatile_values(volatile).sub(lambda found: found[1] + _VOLATILE_SLOT, slotted))


@cache
def _volatile_values(keys: frozenset[str]) -> re.Pattern[bytes]:
    """No string can hold a match, since its quotes are escaped.

    A value of 0 or "" is no match: the server has not set it yet, so the event that does must be read.
    """
    names = "|".join(sorted(keys)).encode() or b"(?!)"
    return re.compile(rb'([{,] ?"(?:%b)": ?)(?:[1-9]\d*(?=[,}])|"[\w:.+-]+")' % names)
