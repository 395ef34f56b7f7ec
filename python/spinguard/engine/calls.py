"""The tool calls of one reply, as a model writes them and before any parser has read them."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable

from spinguard._core import Detection, StreamGuard
from spinguard.tools import CallStream, ToolConfig
from spinguard.wire import Channel
from spinguard.wire.lanes import ArgumentsLane

# The tool's name in a JSON object, in a tag, or as the call's first word.
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"|<function=([^>]*)>|<invoke name="([^"]*)"|\A\s*([\w.-]+)')
_HEAD = 256  # Characters. The name, and an id beside it, come within so many.
_SERIAL = re.compile(r"\A\s*[\w.-]+(?::\d+|\[CALL_ID\]\w+)")  # A name with an id, which differs from call to call.


class Calls:
    """Judges them as a proxy would: each call's text with its escapes read, and the calls together for copies."""

    def __init__(self, new_guard: Callable[[], StreamGuard], tools: ToolConfig) -> None:
        self._new_guard = new_guard
        self._copies = CallStream(tools)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._begin()

    def feed(self, data: bytes) -> Detection | None:
        """Take more of the open call."""
        text = self._decode(data)
        self._text.write(text)
        return self._lane.feed(text)

    def next_call(self) -> Detection | None:
        """The open call is over, and another begins."""
        text = self._text.getvalue()
        self._begin()
        name = _NAME.search(text, 0, _HEAD)
        return self._copies.add(name[name.lastindex or 0] if name else "", _SERIAL.sub("", text))

    def _begin(self) -> None:
        self._text = io.StringIO()
        self._lane = ArgumentsLane(Channel("tool"), self._new_guard)
