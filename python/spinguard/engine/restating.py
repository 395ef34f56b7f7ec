"""Words an engine's stop as the proxy words its own. The engine has ended the reply as if at a token limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from spinguard import faults
from spinguard.protocols import Ask, Protocol
from spinguard.records import Finding
from spinguard.settings import StopAs
from spinguard.streams import EventFilter, FrameFilter, mark_whole
from spinguard.wire import Channel, Delta, End, Loop, Reply, ServerStop, Usage, Watcher

MAX_BACKLOG = 1024
"""Chunks of a stream that are kept unread. Most replies end sooner and have no loop, so they are never parsed."""


class Restater:
    """Give it each chunk of one reply. A loop must be noted before the chunk that ends its choice.

    Args:
        ask: Is called only if the reply has to be read.
        usage: The tokens so far, for a stream that ends with an error in place of the engine's own ending.
    """

    def __init__(self, protocol: Protocol, ask: Callable[[], Ask], usage: Callable[[], Usage]) -> None:
        self._protocol, self._ask, self._usage = protocol, ask, usage
        self._stops: dict[int, Finding] = {}
        self._thoughts: dict[int, Finding] = {}
        self._stop_as: StopAs = "length"
        self._backlog: list[bytes] = []
        self._frames: FrameFilter | None = None
        self._events: _Events | None = None
        self._has_failed = False
        self.has_news = False

    def note(self, finding: Finding, stop_as: StopAs) -> None:
        """The engine has stopped a choice, or is ending its thought."""
        self.has_news = True
        if finding.action == "ended_thought":
            self._thoughts[finding.choice] = finding
            return
        self._stops[finding.choice], self._stop_as = finding, stop_as
        if finding.channel == "reasoning":  # It tried to end that thought, and could not.
            self._thoughts.pop(finding.choice, None)

    def stream(self, chunk: bytes) -> bytes:
        """What to send in place of `chunk`, which holds whole events."""
        if self._has_failed:
            return chunk
        try:
            if self.has_news:
                return self._restate(chunk)
            self._backlog.append(chunk)
            if len(self._backlog) >= MAX_BACKLOG:
                self._catch_up()
        except Exception:
            self._has_failed = True
            faults.report("a stop will read as a plain token limit")
        return chunk

    def whole(self, data: bytes) -> tuple[int, bytes]:
        """The status and the body to send in place of a reply that is not streamed."""
        try:
            events = self._filter()
            events.learn(self._stops, self._thoughts, self._stop_as)
            events.stops = {choice: _loop_of(finding) for choice, finding in sorted(self._stops.items())}
            return mark_whole(data, self._protocol, events.whole_stops(None), events.notes)
        except Exception:
            faults.report("a stop will read as a plain token limit")
            return 200, data

    def _filter(self) -> _Events:
        self._events = self._events or _Events(self._protocol, self._ask())
        return self._events

    def _catch_up(self) -> FrameFilter:
        """Read what the client already has."""
        frames = self._frames = self._frames or FrameFilter(self._filter())
        for chunk in self._backlog:
            if not frames.feed_fast(chunk):
                frames.feed(chunk)
        self._backlog.clear()
        return frames

    def _restate(self, chunk: bytes) -> bytes:
        frames, events = self._catch_up(), self._filter()
        if events.over:
            return b""
        events.learn(self._stops, self._thoughts, self._stop_as)
        restated = chunk if frames.feed_fast(chunk) else frames.feed(chunk)
        return restated + frames.close(self._usage()) if events.over else restated


class _Events(EventFilter):
    """An EventFilter that is told of its loops."""

    def __init__(self, protocol: Protocol, ask: Ask) -> None:
        self._told = _ToldReply()
        super().__init__(protocol, ask, self._told)

    def learn(self, stops: dict[int, Finding], thoughts: dict[int, Finding], stop_as: StopAs) -> None:
        self._told.stops, self._stop_as = stops, stop_as
        if len(thoughts) != len(self.notes.get("ended_thoughts", ())) or stops:
            ended = [{"choice": choice, **found.detection.to_dict()} for choice, found in sorted(thoughts.items())]
            self.notes = {"ended_thoughts": ended} if ended else {}


class _ToldReply(Reply):
    """Has no guards. It finds a stopped choice's loop at the event that would end the choice, or its open call."""

    def __init__(self) -> None:
        super().__init__(keep_text=False)
        self.watcher = _NoGuards()
        self.stops: dict[int, Finding] = {}

    def add(self, deltas: Iterable[Delta]) -> list[Loop]:
        loops = []
        for delta in deltas:
            if isinstance(delta, End) and (finding := self.stops.get(delta.choice)):
                if self.has_open_call(delta.choice):
                    loops.append(_loop_of(finding, "tool"))
                    continue  # The call stays open, which makes the stop an error.
                if delta.reason:
                    # Without a tool parser, a call is only text to the client.
                    loops.append(_loop_of(finding, "answer" if finding.channel == "tool" else None))
            if not isinstance(delta, ServerStop):
                super().add([delta])
        return loops


class _NoGuards(Watcher):
    def open(self, channel: Channel, before: int = 0) -> None:
        return None


def _loop_of(finding: Finding, channel: str | None = None) -> Loop:
    kind: Any = channel or finding.channel
    return Loop(Channel(kind, finding.choice), finding.detection)
