"""What a request needs, judged from its history alone, for a host that keeps no state between requests.

The history holds the calls that ran, also those that a live guard would have blocked, and none of the notes and steers
that such a host added to earlier requests. Replaying it gives the same notes and steers again, so they can be counted.
Only its end is replayed, so the cost has a bound. What lies before that looks new, which blocks nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from spinguard import wording
from spinguard._core import Detection
from spinguard.protocols.history import History
from spinguard.quoting import describe
from spinguard.settings import Settings
from spinguard.tools import notes
from spinguard.tools.canonical import result_text
from spinguard.tools.config import ToolConfig
from spinguard.tools.grading import Grade
from spinguard.tools.guard import ToolGuard
from spinguard.tools.steps import Step, Turn, replies_backwards, steps_of, turns_backwards
from spinguard.tools.turns import TurnGuard

HORIZON = 64  # Calls that are replayed at first.
LONG_SPELL = 20  # Calls of a spell that may have begun before the horizon, or repeat a cycle that did.
SPELL_GAP = 4  # Calls with news after which a spell of calls without any is over.
FORGIVEN_AFTER = 20  # Replies without a loop that refill the steers, so that a long run may recover many times.
NOTE_LIFE = 8  # Replies for which a note stays. Taking it away again costs a server's cache all that follows it.
TURN_MARGIN = 8  # Turns read before the longest loop that the budget allows, to know what was said already.
TURN_MESSAGES = 8  # Messages read for each of those turns. Longer turns are work.
UNLIMITED_STEERS = 8  # What a policy without a limit counts as, in choosing how much to read.


@dataclass(frozen=True)
class Advice:
    """What to do with a request.

    Attributes:
        action: "note" adds `message` to the result of `call_id`, or after the last message if that is None.
            "steer" adds it as the user's. "end" answers the client with it, and asks the model nothing.
        detection: The loop. A note has none.
    """

    action: Literal["note", "steer", "end"]
    message: str
    detection: Detection | None = None
    call_id: str | None = None


class Replay:
    """Replies as a guard would have seen them.

    Attributes:
        note: The latest note, if it still holds because nothing new has come since.
        detection: The loop that the last reply went on with, if any.
        loops: The replies that went on with a loop, the last one included.
        spell: The latest calls, for as long as those that brought nothing new lie close together.
    """

    def __init__(self, config: ToolConfig, replies: Iterable[list[Step]], seconds: Mapping[str, float]) -> None:
        self.guard = ToolGuard(config)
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


def replay(
    history: History,
    messages: Sequence[Any],
    config: ToolConfig,
    seconds: Mapping[str, float] | None = None,
    steers: int = 0,
) -> Replay:
    """Replay the calls since the user last spoke, as far back as needed to tell whether `steers` steers are spent."""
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
        state = Replay(config, reversed(replies), seconds or {})
        if calls < horizon or state.spell < LONG_SPELL or (state.detection and state.loops > steers):
            break
    return state


def advise(
    history: History, messages: Sequence[Any], settings: Settings, seconds: Mapping[str, float] | None = None
) -> Advice | None:
    """What the request that holds `messages` needs, or None. The same history always gives the same answer.

    `seconds` says how long calls took, by their ids, where the host knows.
    """
    if not (settings.enabled and settings.tools.enabled and messages):
        return None
    steers = UNLIMITED_STEERS if settings.policy.steers is None else settings.policy.steers
    if history.read(messages[-1]).role == "user":
        count = settings.tools.allowance + steers + TURN_MARGIN
        last, *earlier = islice(turns_backwards(history, messages[-TURN_MESSAGES * count :]), count + 1)
        return _advise_on_turns(earlier[::-1], _words_of(last), settings)
    state = replay(history, messages, settings.tools, seconds, steers)
    if state.detection:
        return _escalate(state.detection, state.loops, notes.STEER_CALLS, describe(state.detection), settings)
    return state.note


def _advise_on_turns(turns: list[Turn], message: str, settings: Settings) -> Advice | None:
    if len(turns) < settings.tools.allowance - 1:
        return None
    guard, note = TurnGuard(settings.tools), None
    for turn in turns:
        texts = (answer.text for answer in reversed(turn.answered) if answer.role == "assistant")
        reply = next(filter(None, texts), "")
        if reply.startswith(notes.MARK):  # We ended that turn. Whoever goes on after it starts afresh.
            guard, note = TurnGuard(settings.tools), None
        else:
            work = "".join(f"{step.call} {result_text(step.result)}\n" for step in steps_of(turn.answered))
            note = guard.record(_words_of(turn), reply, work)
    if detection := guard.check(message):
        return _escalate(detection, guard.surplus(message) + 1, notes.STEER_TURNS, notes.EMPTY_TURNS, settings)
    return Advice("note", note) if note and guard.is_doubtful(message) else None


def _words_of(turn: Turn) -> str:
    """What the user said. An attachment stands for itself, as the same words may come with a new picture."""
    return "\n".join(notes.without_note(part.text) for message in turn.asked for part in message.parts)


def _escalate(detection: Detection, number: int, template: str, what: str, settings: Settings) -> Advice:
    """The answer to the `number`th loop in a row: a steer, a firmer one, or the end of the turn."""
    policy = settings.policy
    if policy.steers is not None and number > policy.steers:
        return Advice("end", notes.END.format(what=what), detection)
    # The user's own wording for a tool loop holds here too. That for a loop in text does not fit one across turns.
    templates = (
        {"tool": template, **policy.wording} if detection.kind == "tool" else {**policy.wording, "tool": template}
    )
    return Advice("steer", wording.write(["tool", "firm"][:number], detection, templates, True), detection)
