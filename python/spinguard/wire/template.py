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
from typing import Final

from .deltas import Delta, Text
from .framing import dump

TEXT: Final = NotImplemented
"""In a pattern, the place of the text. `...` stands for anything."""

_PROBE = "\0probe"
_MAX_PATTERN_DEPTH = 12  # Levels. The text of any protocol lies less deep.
_MAX_PATTERN_ITEMS = 64  # In one list or object.
_EAGER_TRIES, _LATER_TRIES_EVERY = 8, 64  # Events.
_decode_prefix = json.JSONDecoder().raw_decode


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
            return {key: ... if key in volatile else visit(item, depth + 1) for key, item in node.items()}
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
    """The bytes before and after the text, in a frame that holds only text: as last seen, and with counters masked."""

    __slots__ = ("_head", "_masked", "_tail", "_volatile")

    def __init__(self, head: bytes, tail: bytes, volatile: frozenset[str]) -> None:
        self._head, self._tail, self._volatile = head, tail, _volatile_values(volatile)
        self._masked = self._mask(head), self._mask(tail)

    @classmethod
    def learn(
        cls, frame: bytes, delta: Text, read: Callable[[bytes], list[Delta]], volatile: frozenset[str]
    ) -> Template | None:
        """The template of `frame`, in which `read` finds only `delta`. The values of `volatile` keys may change."""
        for ascii_only in (False, True):
            literal = json.dumps(delta.text, ensure_ascii=ascii_only).encode(errors="replace")
            head, found, tail = frame.partition(literal)
            # The literal may also be a key or another value, so see that replacing it replaces the text.
            if found and literal not in tail and read(head + dump(_PROBE) + tail) == [delta._replace(text=_PROBE)]:
                return cls(head, tail, volatile)
        return None

    def match(self, frame: bytes) -> str | None:
        """The text of `frame`, if it is exactly one frame of this form."""
        head, tail = self._head, self._tail
        exact = frame.startswith(head) and frame.endswith(tail)
        if exact:
            literal = frame[len(head) : -len(tail)]
        else:
            (head, tail), masked = self._masked, self._mask(frame)
            if not (masked.startswith(head) and masked.endswith(tail)):
                return None
            literal = masked[len(head) : -len(tail)]
        try:
            source = literal.decode()
            text, end = _decode_prefix(source) if source[:1] == '"' else (None, -1)
        except ValueError:
            return None
        if end != len(source):
            return None
        if not exact and frame.find(literal) == frame.rfind(literal) > 0:
            self._head, _, self._tail = frame.partition(literal)  # A clock stays the same for the next few events.
        return text

    def _mask(self, frame: bytes) -> bytes:
        return self._volatile.sub(b'"":0', frame)


@cache
def _volatile_values(keys: frozenset[str]) -> re.Pattern[bytes]:
    """No string can hold a match, since its quotes are escaped."""
    names = "|".join(sorted(keys)).encode() or b"(?!)"
    return re.compile(rb'"(?:%b)": ?(?:[1-9]\d{0,18}\b|0\b|"[\w:.+-]*")' % names)
