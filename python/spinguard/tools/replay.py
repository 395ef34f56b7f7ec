"""What a request needs, judged from its history alone, for a host that keeps no state between requests.

The history holds the calls that ran, also those that a live guard would have blocked, and none of the notes and steers
that such a host added to earlier requests. Replaying it gives the same notes and steers again, so they can be counted.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from spinguard import wording
from spinguard._core import Detection
from spinguard.protocols.history import History
from spinguard.quoting import describe
from spinguard.settings import Settings
from spinguard.tools import notes
from spinguard.tools.canonical import result_text
from spinguard.tools.guard import ToolGuard
from spinguard.tools.lookback import Advice, Replay, look_back
from spinguard.tools.steps import Turn, steps_of, turns_backwards
from spinguard.tools.turns import TurnGuard
from spinguard.tools_config import ToolConfig

__all__ = ["Advice", "advise", "replay"]

TURN_MARGIN = 8  # Turns read before the longest loop that the budget allows, to know what was said already.
TURN_MESSAGES = 8  # Messages read for each of those turns. Longer turns are work.
UNLIMITED_STEERS = 8  # What a policy without a limit counts as, in choosing how much to read.


def replay(
    history: History, messages: Sequence[Any], config: ToolConfig, seconds: Mapping[str, float] | None = None
) -> Replay[ToolGuard]:
    """The guard and the note that a history leaves, for a host that can still block the next calls."""
    return look_back(ToolGuard(config), history, messages, seconds)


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
    state = look_back(ToolGuard(settings.tools), history, messages, seconds, steers)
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
