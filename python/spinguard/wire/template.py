"""Reading an event without parsing it.

Nearly every event of a stream is the one before it with another piece of text. Comparing the bytes around that text
costs a fraction of parsing the event, and proves that it holds nothing else.
"""

from __future__ import annotations

import json
import re

from . import sse
from .deltas import Text
from .watcher import read

# Fields that change within a stream and mean nothing to a guard. No string holds this: its quotes are escaped.
_VOLATILE = re.compile(rb'"(?:created|sequence_number|obfuscation)": ?(?:[1-9]\d{0,18}\b|0\b|"\w*")')
_PROBE = "\0probe"
_decode_prefix = json.JSONDecoder().raw_decode


class Template:
    """The bytes before and after the text, in an event that holds only text: as last seen, and with counters masked."""

    __slots__ = ("_head", "_masked", "_tail")

    def __init__(self, head: bytes, tail: bytes) -> None:
        self._head, self._tail = head, tail
        self._masked = _mask(head), _mask(tail)

    @classmethod
    def learn(cls, event: bytes, delta: Text) -> Template | None:
        """The template of `event`, whose only delta is `delta`."""
        for ascii_only in (False, True):
            literal = json.dumps(delta.text, ensure_ascii=ascii_only).encode(errors="replace")
            head, found, tail = event.partition(literal)
            # The literal may also be a key or another value, so see that replacing it replaces the text.
            if found and read(sse.parse(sse.data_of(head + sse.dump(_PROBE) + tail))) == [Text(delta.channel, _PROBE)]:
                return cls(head, tail)
        return None

    def match(self, event: bytes) -> str | None:
        """The text of `event`, if it is exactly one event of this form."""
        head, tail = self._head, self._tail
        exact = event.startswith(head) and event.endswith(tail)
        if exact:
            literal = event[len(head) : -len(tail)]
        else:
            (head, tail), masked = self._masked, _mask(event)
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
        if not exact and event.find(literal) == event.rfind(literal) > 0:
            self._head, _, self._tail = event.partition(literal)  # A clock stays the same for the next few events.
        return text


def _mask(event: bytes) -> bytes:
    return _VOLATILE.sub(b'"":0', event)
