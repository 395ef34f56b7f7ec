"""The guards of one reply, one for each choice and channel."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Final, NamedTuple

from .. import faults
from .._core import Detection, StreamGuard
from ..analysis import shifted
from ..config import Config
from ..prompts import Prompt
from .deltas import Channel, End
from .lanes import AnswerLane, ArgumentsLane, Lane

MAX_GUARDS: Final = 256
"""Guards held for one reply. Past it a new channel takes the oldest tool call's guard, or goes unguarded."""


class Loop(NamedTuple):
    """A detection, whose offsets count the text of `channel`.

    With `inline` the loop is in reasoning that arrived between think tags, and the offsets count the answer's text.
    """

    channel: Channel
    detection: Detection
    inline: bool = False

    @property
    def by_server(self) -> bool:
        """The server stopped it, and did not say where it began: the detection spans the whole channel."""
        return self.detection.kind == "server"


class _FaultCount:
    def __get__(self, instance: object, owner: type) -> int:
        return faults.count()


class Watcher:
    """Finds the loops of one reply, and reports each channel once. The first `echoed` characters are not judged."""

    __slots__ = ("_echoed", "_new_guard", "crowded", "lanes")

    faults: Final = _FaultCount()
    """How many faults this process has had."""

    def __init__(self, config: Config | None = None, prompt: Prompt | None = None, echoed: int = 0) -> None:
        if config is not None and not isinstance(config, Config):
            raise TypeError(f"config must be a Config or None, not {type(config).__name__}")
        shared = cache(prompt) if callable(prompt) else prompt
        self._new_guard: Callable[[], StreamGuard] = partial(StreamGuard, config, None, shared)
        self._echoed = echoed
        self.lanes: dict[Channel, Lane] = {}
        self.crowded = False
        """A channel went unguarded for want of a guard."""

    def open(self, channel: Channel, before: int = 0) -> Lane | None:
        """The lane of a new channel, whose first `before` characters will not be fed. None if there is no room."""
        if len(self.lanes) >= MAX_GUARDS:
            oldest = next((held for held in self.lanes if held.kind == "tool"), None)
            if oldest is None:
                self.crowded = True
                return None
            del self.lanes[oldest]
        if channel.kind == "answer":
            lane: Lane = AnswerLane(channel, self._new_guard, before, self._echoed)
        elif channel.kind == "tool":
            lane = ArgumentsLane(channel, self._new_guard)
        else:
            lane = Lane(channel, self._new_guard, before)
        self.lanes[channel] = lane
        return lane

    def close(self, end: End) -> list[Loop]:
        """Judge what is pending in the channels that `end` ends."""
        ended = [channel for channel in self.lanes if channel.choice == end.choice and end.call in (None, channel.call)]
        lanes = [self.lanes.pop(channel) for channel in ended]
        if lanes and lanes[-1].channel.kind != "reasoning" and lanes[-1].length:
            lanes = [lane for lane in lanes if lane.channel.kind != "reasoning"]  # The model has left that thought.
        return [loop for lane in lanes if (loop := self.report(lane, lane.guard.finish()))]

    @staticmethod
    def report(lane: Lane, hit: Detection | None) -> Loop | None:
        """The loop that a detection of the lane's guard stands for, the first time."""
        if hit is None or lane.reported:
            return None
        lane.reported = True
        hit = shifted(hit, lane.offset)
        return Watcher.loop_in(lane, hit)

    @staticmethod
    def loop_in(lane: Lane, detection: Detection) -> Loop:
        if lane.in_thought:
            return Loop(Channel("reasoning", lane.channel.choice), detection, inline=True)
        return Loop(lane.channel, detection)
