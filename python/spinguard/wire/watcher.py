"""The guards of one reply, one for each choice and channel, fed with the events of any protocol."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import ClassVar, Final, NamedTuple

from .._core import Detection, StreamGuard
from ..config import Config
from . import chat, messages, responses
from .deltas import ANSWER, Channel, Delta, End, Text, field, fields

MAX_GUARDS: Final = 256
"""Guards held for one reply. Past it a new channel takes the oldest tool call's guard, or goes unguarded."""

logger = logging.getLogger("spinguard")


def read(event: object) -> list[Delta]:
    """The deltas in a str, or in an event of any protocol (parsed JSON or an SDK object). An unknown one has none."""
    if isinstance(event, str):
        return [Text(ANSWER, event)]
    get = fields(event)
    if (choices := get("choices")) is not None:
        return chat.read(choices)
    kind = get("type")
    if not isinstance(kind, str):
        return []
    if kind == "chunk":  # The stream helper of OpenAI's chat API wraps each chunk.
        return chat.read(field(get("chunk"), "choices"))
    return responses.read(event, kind) if kind.startswith("response.") else messages.read(event, kind)


class Loop(NamedTuple):
    """A detection, whose offsets count the text of `channel`.

    A server that stops a loop itself does not say where it began, so that detection spans the whole channel.
    """

    channel: Channel
    detection: Detection
    by_server: bool = False


class Watcher:
    """Finds loops in one reply, and reports each channel once.

    It never raises on a fault in a guard: it logs it, sets `faulted`, and lets the rest of the reply pass.
    """

    __slots__ = ("_call_ids", "_config", "_latest", "_reported", "faulted", "guards")

    faults: ClassVar[int] = 0
    """How many replies a fault has left unguarded, in this process."""

    def __init__(self, config: Config | None = None) -> None:
        if config is not None and not isinstance(config, Config):
            raise TypeError(f"config must be a Config or None, not {type(config).__name__}")
        self._config = config
        self._call_ids: dict[Channel, str] = {}
        self._reported: set[Channel] = set()
        self._latest = ANSWER
        self.guards: dict[Channel, StreamGuard] = {}
        self.faulted = False

    def feed(self, deltas: Iterable[Delta]) -> Loop | None:
        """Take the deltas of one event, as `read` gives them, and return the first new loop."""
        if self.faulted:
            return None
        first = None
        try:
            for delta in deltas:
                loop = self._feed_text(delta) if isinstance(delta, Text) else self._feed_end(delta)
                first = first or loop
        except Exception:
            self.fault()
        return first

    def feed_text(self, channel: Channel, text: str) -> Loop | None:
        """`feed` for an event that holds only text, at a fraction of its cost."""
        guard = self.guards.get(channel)
        if guard is None:
            return self.feed([Text(channel, text)])
        try:
            detection = guard.feed(text)
        except Exception:
            self.fault()
            return None
        return detection and self._report(channel, detection)

    def finish(self) -> Loop | None:
        """The stream is over: judge what is pending in the choices that it left open."""
        return self.feed([End(choice) for choice in sorted({channel.choice for channel in self.guards})])

    def fault(self) -> None:
        """Log the exception being handled, and stop guarding."""
        if not self.faulted:
            Watcher.faults += 1
            logger.exception("the guard failed, and the stream goes on unguarded")
        self.faulted = True
        self.guards.clear()

    def _feed_text(self, delta: Text) -> Loop | None:
        channel = self._latest = delta.channel
        displaced = None
        if delta.name and delta.call_id != self._call_ids.get(channel, delta.call_id):
            displaced = self._close(channel)  # Some servers give every call the same index.
        guard = self.guards.get(channel)
        if guard is None:
            if len(self.guards) >= MAX_GUARDS:
                oldest = next((held for held in self.guards if held.kind == "tool"), None)
                if oldest is None:
                    return None
                displaced = self._close(oldest)
            guard = self.guards[channel] = StreamGuard(self._config)
        if delta.name and delta.call_id:
            self._call_ids[channel] = delta.call_id
        loop = self._report(channel, guard.feed(delta.text))
        return displaced or loop

    def _feed_end(self, end: End) -> Loop | None:
        ended = [held for held in self.guards if held.choice == end.choice and end.call in (None, held.call)]
        stop = None
        if end.looped and self._reported.isdisjoint(ended):
            channel = self._latest if self._latest in ended else ended[-1] if ended else Channel("answer", end.choice)
            length = self.guards[channel].position if ended else 0
            stop = Loop(channel, Detection("periodic", 0, length), by_server=True)
        loops = [self._close(channel) for channel in ended]
        return next(filter(None, loops), stop)

    def _close(self, channel: Channel) -> Loop | None:
        loop = self._report(channel, self.guards.pop(channel).finish())
        self._call_ids.pop(channel, None)
        self._reported.discard(channel)
        return loop

    def _report(self, channel: Channel, detection: Detection | None) -> Loop | None:
        if detection is None or channel in self._reported:
            return None
        self._reported.add(channel)
        return Loop(channel, detection)
