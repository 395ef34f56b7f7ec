"""One streamed reply: its text by channel, and its guards."""

from __future__ import annotations

import codecs
from collections import defaultdict
from io import StringIO

from spinguard._core import Detection
from spinguard.config import Config
from spinguard.recovery.events import Chunk, ToolCall
from spinguard.wire import ANSWER, REASONING, Channel, Loop, Text, Watcher, read


class Reply:
    """Feed it a stream's items, then `finish` it. `loop` is set by the call that finds one."""

    def __init__(self, config: Config) -> None:
        self.loop: Loop | None = None
        self.finish_reason = ""
        self.started = False
        self._config = config
        self._watcher = Watcher(config)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._texts: defaultdict[Channel, StringIO] = defaultdict(StringIO)
        self._unwatched: dict[Channel, int] = {}  # Characters that came before the present watcher.
        self._calls: list[tuple[Text, StringIO]] = []
        self._call_ids: dict[Channel, str] = {}

    def feed(self, item: object) -> Chunk:
        self.started = True
        if isinstance(item, (str, bytes)):
            text = item if isinstance(item, str) else self._utf8.decode(item)
            self._texts[ANSWER].write(text)
            if loop := self._watcher.feed_text(ANSWER, text):
                self._found(loop)
            return Chunk(item, text)
        chunk = Chunk(item)
        try:
            deltas = read(item)
        except Exception:
            self._watcher.fault()
            return chunk
        for delta in deltas:
            if not isinstance(delta, Text):
                self.finish_reason = delta.reason or self.finish_reason
                continue
            if delta.channel == ANSWER:
                chunk.text += delta.text
            elif delta.channel == REASONING:
                chunk.reasoning += delta.text
            elif delta.name:
                self._open_call(delta)
            self._texts[delta.channel].write(delta.text)
        if loop := self._watcher.feed(deltas):
            self._found(loop)
        return chunk

    def finish(self) -> None:
        if self.loop is None and (loop := self._watcher.finish()):
            self._found(loop)

    def let_through(self) -> None:
        """Forget the loop, and watch afresh from here, so that it is found again if it goes on."""
        self.loop = None
        self._watcher = Watcher(self._config)
        self._unwatched = {channel: text.tell() for channel, text in self._texts.items()}

    def text(self, channel: Channel = ANSWER) -> str:
        return self._texts[channel].getvalue()

    def length(self) -> int:
        return self._texts[ANSWER].tell()

    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(ToolCall(opening.call_id, opening.name, text.getvalue()) for opening, text in self._calls)

    def characters(self) -> int:
        return sum(text.tell() for text in {*self._texts.values(), *(text for _, text in self._calls)})

    def _open_call(self, delta: Text) -> None:
        """Servers may repeat a call's name on each delta, or give every call the same index."""
        known = self._call_ids.get(delta.channel)
        if known is None or delta.call_id not in ("", known):
            if known is not None:
                del self._texts[delta.channel]
                self._unwatched.pop(delta.channel, None)
            self._call_ids[delta.channel] = delta.call_id
            self._calls.append((delta, self._texts[delta.channel]))

    def _found(self, loop: Loop) -> None:
        hit, shift = loop.detection, self._unwatched.get(loop.channel, 0)
        shifted = Detection(hit.kind, hit.start + shift, hit.end + shift, hit.period, hit.repeats, hit.unit)
        self.loop = loop._replace(detection=shifted)
