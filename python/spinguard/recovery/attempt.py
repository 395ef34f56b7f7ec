"""One call of the user's `generate`: its items as chunks, and its reply as a message."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from spinguard.protocols.conversation import as_dict, updated
from spinguard.protocols.history import History
from spinguard.recovery.events import Chunk
from spinguard.recovery.resume import Kept
from spinguard.streams import Reader
from spinguard.wire import ANSWER, REASONING, Channel, Delta, Reply, Text


class Attempt:
    """Feed it a stream's items. `reply` holds their text and their loops."""

    def __init__(self, reply: Reply, kept: Kept | None = None) -> None:
        self.reply = reply
        self._kept = kept
        self.reader = Reader(reply, keep=True)
        self.first_item: object = None
        """None until the stream has yielded one."""
        self._items: list[object] = []  # Of a framework, which puts its own chunks together.
        self._samples: dict[Channel, tuple[object, str]] = {}  # An item that held only text, and that text.

    def feed(self, item: object) -> Chunk:
        reader = self.reader
        if (text := reader.feed_fast(item)) is not None:
            if self._items:
                self._items.append(item)
            channel = reader.channel
            return Chunk(item, text) if channel == ANSWER else Chunk(item, "", text if channel == REASONING else "")
        if self.first_item is None:
            self.first_item = item
        deltas = reader.feed(item)
        if reader.format and not reader.protocol:
            self._items.append(item)
        if len(deltas) == 1 and isinstance(delta := deltas[0], Text):
            _, longest = self._samples.get(delta.channel, (None, ""))
            if len(delta.text) > len(longest):
                self._samples[delta.channel] = item, delta.text
        return _chunk(item, deltas)

    def finish(self) -> list[Chunk]:
        """The stream is over. Returns a chunk for any text that the reader had held back."""
        chunk = _chunk("", self.reader.finish())
        return [chunk] if chunk.text or chunk.reasoning else []

    def replay(self, reasoning: str, answer: str) -> list[Chunk]:
        """Chunks that hold these texts, each with an item like those that this stream gave."""
        thought = [Chunk(self._item_with(REASONING, reasoning), "", reasoning)] if reasoning else []
        return [*thought, Chunk(self._item_with(ANSWER, answer), answer)] if answer else thought

    def message(self, history: History) -> Any:
        """The reply as the next message of a history. Responses has a list of items for it."""
        protocol, whole = self.reader.protocol, self.reader.whole()
        if protocol is None or whole is None:
            own = self.reader.format and self.reader.format.message_from(self._items)
            messages = [own or history.message("assistant", self.reply.text())]
        else:
            messages = protocol.message(protocol.prepend(whole, *self._kept) if self._kept else whole)
        return messages[0] if (protocol.history if protocol else history).ALTERNATES else messages

    def _item_with(self, channel: Channel, text: str) -> object:
        item, old = self._samples.get(channel, (self.first_item, None))
        if isinstance(item, (str, bytes)):
            text = "" if self.reader.format else text  # A piece of a raw body cannot be rewritten.
            return text if isinstance(item, str) else text.encode()
        return _substituted(item, old, text) if old else item


def _chunk(item: object, deltas: list[Delta]) -> Chunk:
    chunk = Chunk(item)
    for delta in deltas:
        if isinstance(delta, Text) and delta.channel == ANSWER:
            chunk.text += delta.text
        elif isinstance(delta, Text) and delta.channel == REASONING:
            chunk.reasoning += delta.text
    return chunk


def _substituted(node: Any, old: str, new: str) -> Any:
    """A copy of parsed JSON or of an SDK object, with `new` in the place of the very string `old`."""
    if node is old:
        return new
    if isinstance(node, list):
        return [_substituted(item, old, new) for item in node]
    if isinstance(node, Mapping) or hasattr(node, "model_copy"):
        return updated(node, {key: _substituted(item, old, new) for key, item in as_dict(node).items()})
    return node
