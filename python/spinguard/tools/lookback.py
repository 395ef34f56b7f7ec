"""Brings a new guard to the state that a history leaves.

Only the history's end is replayed, so the cost has a bound. What lies before that looks new, which blocks nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

from spinguard._core import Detection
from spinguard.protocols.history import History
from spinguard.tools.grading import Grade
from spinguard.tools.steps import Step, replies_backwards
from spinguard.tools_config import ToolConfig

HORIZON = 64  # Calls that are replayed at first.
LONG_SPELL = 20  # Calls of a spell that may have begun before the horizon, or repeat a cycle that did.
SPELL_GAP = 4  # Calls with news after which a spell of calls without any is over.
FORGIVEN_AFTER = 20  # Replies without a loop that refill the steers, so that a long run may recover many times.
NOTE_LIFE = 8  # Replies for which a note stays. Taking it away again costs a server's cache all that follows it.


class Guard(Protocol):
    """What a replay needs of `ToolGuard`, whose `from_messages` is built on it."""

    config: ToolConfig

    @property
    def is_stalled(self) -> bool: ...
    def reset(self) -> None: ...
    def check(self, name: str, arguments: object) -> Detection | None: ...
    def check_all(self, calls: Iterable[tuple[str, object]]) -> list[Detection | None]: ...
    def record(self, name: str, arguments: object, result: object, seconds: float | None) -> str | None: ...


G = TypeVar("G", bound=Guard)


@dataclass(frozen=True)
class Advice:
    """What to do with a request.

    Attributes:
        action: "note" adds `message` to the result of `call_id`. Without an id it joins the last result, or the user's
            message if that is last. "steer" adds it as the user's. "end" answers the client with it, and asks nothing.
        detection: The loop. A note has none.
    """

    action: Literal["note", "steer", "end"]
    message: str
    detection: Detection | None = None
    call_id: str | None = None


class Replay(Generic[G]):
    """Replies as a guard would have seen them.

    Attributes:
        note: The latest note, if it still holds because nothing new has come since.
        detection: The loop that the last reply went on with, if any.
        loops: The replies that went on with a loop, the last one included.
        spell: The latest calls, for as long as those that brought nothing new lie close together.
    """

    def __init__(self, guard: G, replies: Iterable[list[Step]], seconds: Mapping[str, float]) -> None:
        guard.reset()
        self.guard = guard
        self.note: Advice | None = None
        self.detection: Detection | None = None
        self.loops = self.spell = 0
        self._note_age = self._since_loop = self._since_stall = 0
        for reply in replies:
            self._add(reply, seconds)

    def _add(self, reply: list[Step], seconds: Mapping[str, float]) -> None:
        guard = self.guard
        hits = guard.check_all([(step.name, step.call) for step in reply])
        self._note_age += 1
        for call_id, name, call, result in reply:
            note = guard.record(name, call, result, seconds.get(call_id))
            is_stalled = guard.is_stalled
            if note:
                self.note, self._note_age = Advice("note", note, call_id=call_id or None), 0
            elif self._note_age >= NOTE_LIFE or (self._note_age and not is_stalled):
                self.note = None
            self._since_stall = 0 if is_stalled else self._since_stall + 1
            self.spell = self.spell + 1 if is_stalled or (self.spell and self._since_stall < SPELL_GAP) else 0
        self.detection = None
        if any(hits):
            # The calls ran all the same. One that then brought something new was no loop.
            again = (hit for hit, step in zip(hits, reply, strict=True) if hit and guard.check(step.name, step.call))
            self.detection = next(again, None)
        self._since_loop = 0 if self.detection else self._since_loop + 1
        self.loops = 0 if self._since_loop >= FORGIVEN_AFTER else self.loops + (self.detection is not None)


def look_back(
    guard: G, history: History, messages: Sequence[Any], seconds: Mapping[str, float] | None = None, steers: int = 0
) -> Replay[G]:
    """Replay the calls since the user last spoke, as far back as needed to tell whether `steers` steers are spent."""
    config = guard.config
    own_limit = max(config.limits.values(), default=0)
    longest = max(config.allowance, own_limit, *(grade.calls_allowed(config) for grade in Grade))
    first = HORIZON + max(config.window, 2 * own_limit)
    unread = replies_backwards(history, messages)
    replies: list[list[Step]] = []
    calls = 0
    for horizon in first, first + longest + steers:
        while calls < horizon and (reply := next(unread, None)):
            replies.append(reply)
            calls += len(reply)
        state = Replay(guard, reversed(replies), seconds or {})
        if calls < horizon or state.spell < LONG_SPELL or (state.detection and state.loops > steers):
            break
    return state
