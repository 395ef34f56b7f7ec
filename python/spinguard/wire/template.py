"""Reading an event without parsing it.

Nearly every event of a stream is the one before it with another piece of text. Comparing the bytes around that text
costs a fraction of parsing the event, and proves that it holds nothing else.
"""

from __future__ import annotations

import json
import re

from . import sse
from .deltas import Channel, Text
from .watcher import read

# Fields that change from event to event and mean nothing to a guard. No string holds this: its quotes are escaped.
_VOLATILE = re.compile(rb'"(?:created|sequence_number|obfuscation)": ?(?:\d+|"\w*")')
_PROBE = "\0probe"
_decode_prefix = json.JSONDecoder().raw_decode


class Template:
    """The bytes before and after the text in an event that holds only text, on `channel`."""

    __slots__ = ("_head", "_masked", "_tail", "_text", "channel")

    def __init__(self, channel: Channel, head: bytes, tail: bytes, masked: bool) -> None:
        self.channel = channel
        self._head = head
        self._tail = tail
        self._text = slice(len(head), -len(tail))
        self._masked = masked

    @classmethod
    def learn(cls, event: bytes, delta: Text, masked: bool) -> Template | None:
        """The template of `event`, whose only delta is `delta`. A `masked` one is slower, and ignores counters."""
        if masked:
            event = _mask(event)
        for ascii_only in (False, True):
            literal = json.dumps(delta.text, ensure_ascii=ascii_only).encode(errors="replace")
            head, found, tail = event.partition(literal)
            # The literal may also be a key or another value, so see that replacing it replaces the text.
            if found and read(sse.parse(sse.data_of(head + sse.dump(_PROBE) + tail))) == [Text(delta.channel, _PROBE)]:
                return cls(delta.channel, head, tail, masked)
        return None

    def match(self, event: bytes) -> str | None:
        """The text of `event`, if it is exactly one event of this form."""
        if self._masked:
            event = _mask(event)
        if event.startswith(self._head) and event.endswith(self._tail):
            try:
                literal = event[self._text].decode()
                text, end = _decode_prefix(literal) if literal[0] == '"' else (None, 0)
            except (ValueError, IndexError):
                return None
            if end == len(literal):
                return text
        return None


def _mask(event: bytes) -> bytes:
    return _VOLATILE.sub(b'"":0', event)
