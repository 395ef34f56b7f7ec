"""Reading the items of a client's stream into a reply: text, raw bytes, or events as dicts or SDK objects."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from typing import Any

from .. import protocols
from .._core import text_in
from ..protocols import Ask, Format, Protocol, Transcript
from ..wire import ANSWER, Channel, Delta, Reply, Text
from ..wire.fields import Json, field, plain
from ..wire.template import TEXT, pattern_of, text_to_learn
from .raw import RawBody

_UNKNOWN_LEADERS = 4  # Events of an unknown type that may come before the first known one.


class Reader:
    """Feeds `reply`. With `keep` it also puts the events together, for `whole`.

    Items that no format claims raise TypeError, unless the stream has shown its format by then.
    """

    def __init__(self, reply: Reply, *, keep: bool = False) -> None:
        self.reply = reply
        self.format: Format | None = None
        """None for plain text."""
        self.channel: Channel = ANSWER
        """Of the text that `feed_fast` returns."""
        self._keep = keep
        self._transcript: Transcript | None = None
        self._pattern: object = None
        self._misses = 0
        self._unknown: list[type] = []
        self._has_text = False
        self._raw = RawBody()
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def protocol(self) -> Protocol | None:
        return self.format if isinstance(self.format, Protocol) else None

    def feed_fast(self, item: object) -> str | None:
        """Take `item` and return its text, if it is like the last, as most are. If not, it is still to be fed."""
        text = text_in(self._pattern, item)
        if text is not None:
            self._misses = 0
            self.reply.extend(text)
            if self._transcript is not None:
                self._transcript.merger.extend(text)
        return text

    def feed(self, item: object) -> list[Delta]:
        """Take any item, and return what it brought. The loops that it completes are in `reply.loops`."""
        if (text := self.feed_fast(item)) is not None:
            return [Text(self.channel, text)]
        if isinstance(item, (str, bytes, bytearray, memoryview)):
            return self._feed_text(item if isinstance(item, str) else self._utf8.decode(item))
        try:
            deltas = self._feed_event(item)
        except Exception:  # The event is the caller's object, and reading its fields runs its code.
            self.reply.fault()
            return []
        if self.format is None and not self._has_text:
            self._unknown.append(type(item))
            has_type = item is None or field(item, "type") is not None or field(item, "error") is not None
            if not has_type or len(self._unknown) > _UNKNOWN_LEADERS:
                raise _unreadable(item)
        return deltas

    def finish(self) -> list[Delta]:
        """The stream is over. Returns the text that was held back to see whether it began a raw body."""
        if self._unknown and self.format is None and not self._has_text:
            raise _unreadable(self._unknown[-1])
        deltas = self._feed_text("\n") if self._raw.is_body else self._add_text(self._raw.flush())
        self.reply.finish()
        return deltas

    def whole(self) -> Json | None:
        """The reply as a request without a stream would have had it. None unless its protocol is known."""
        return self._transcript.whole() if self._transcript else None

    def _feed_text(self, piece: str) -> list[Delta]:
        self._has_text = True
        if self._raw.is_body is False:
            return self._add_text(piece)
        events, text = self._raw.feed(piece)
        if events and self.format is None:
            self.reply.clear()  # Its first line was taken for text.
        return [delta for event in events for delta in self._feed_event(event)] if events else self._add_text(text)

    def _add_text(self, text: str) -> list[Delta]:
        deltas: list[Delta] = [Text(ANSWER, text)] if text else []
        self.reply.add(deltas)
        if text and self._raw.is_body is False:
            self._pattern, self.channel = TEXT, ANSWER
        return deltas

    def _feed_event(self, item: object) -> list[Delta]:
        if self.format is None:
            self._begin(item)
        if self.format is None:
            return []
        deltas = self.format.read(item)
        protocol = self.protocol if self._transcript else None
        if protocol and self._transcript and (deltas or protocol.claims(item)):
            self._transcript.add(plain(protocol.unwrap(item)))
        elif not deltas:
            return deltas  # Such as the events that an SDK's helper puts between the server's.
        self._pattern = None
        self.reply.add(deltas)
        self._misses += 1
        is_extendable = self._transcript is None or self._transcript.merger.extendable
        if is_extendable and not self._raw.is_body and (delta := text_to_learn(deltas, self._misses)):
            self._pattern, self.channel = pattern_of(item, delta.text, self.format.volatile), delta.channel
        return deltas

    def _begin(self, item: object) -> None:
        self.format = protocols.for_event(item)
        if self.format is not None:
            self.reply.server = self.format.server(item)
        if self._keep and self.protocol:
            self._transcript = self.protocol.transcript(Ask(), keep=True)


def _unreadable(item: Any) -> TypeError:
    kind = item if isinstance(item, type) else type(item)
    keys = f" with the keys {', '.join(ascii(key)[:30] for key in list(item)[:6])}" if isinstance(item, Mapping) else ""
    known = ", ".join(each.name for each in protocols.FORMATS)
    return TypeError(f"cannot read a stream of {kind.__name__}{keys}; give text, or the events of one of: {known}")
