"""How a retry differs from the request that the caller made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spinguard import faults
from spinguard.config import Config
from spinguard.policy_config import Policy
from spinguard.protocols.conversation import is_same
from spinguard.protocols.history import History, Prefill, Request
from spinguard.recovery.compaction import compact_history
from spinguard.recovery.repeats import without_checked_thinking, without_looped_reasoning
from spinguard.tools.replay import Advice


class Correction(NamedTuple):
    """A steer, after the text of the reply that it answers if that stays in the history."""

    steer: str
    reply: str = ""


@dataclass(frozen=True)
class Revision:
    """Small, pure and picklable, so that a server can apply it to a large request in another process.

    Attributes:
        config: What counts as a loop in the history.
        cut_loops: Whether loops are cut out of the history's reasoning.
        drop_thinking: Whether it loses all thinking whose signature a server checks.
        summaries: One for each compaction so far, empty if it had none.
        compact_chars: The size that they aim at.
        old_steers: Steers that the caller may have kept in its history, which a compaction drops.
        corrections: What is said after the history.
        as_note: Whether a steer joins the last tool result, for a server that takes no user message after one.
        prefill: The start of the reply.
        sampling: Request parameters to change.
    """

    config: Config
    cut_loops: bool = True
    drop_thinking: bool = False
    summaries: tuple[str, ...] = ()
    compact_chars: int = Policy.compact_chars
    old_steers: tuple[str, ...] = ()
    corrections: tuple[Correction, ...] = ()
    as_note: bool = False
    prefill: Prefill | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)

    def apply(self, history: History, request: Request) -> Request:
        """The request to send. It is `request` itself if nothing changes."""
        given = history.messages(request)
        messages = self.for_attempt(history, self.lasting(history, given))
        if not is_same(messages, given):
            request = history.with_messages(request, messages)
        if self.prefill:
            request = {**request, **self.prefill.parameters}
        return history.with_sampling(request, self.sampling) if self.sampling else request

    def lasting(self, history: History, messages: list[Any]) -> list[Any]:
        """The history with only those changes that later turns should keep."""
        if self.drop_thinking:
            messages = without_checked_thinking(history, messages)
        if self.cut_loops:
            try:
                messages = without_looped_reasoning(history, messages, self.config)
            except Exception:
                faults.report("the history is sent as it came")
        for summary in self.summaries:
            messages = compact_history(history, messages, self.compact_chars, self.config, self.old_steers, summary)
        return messages

    def for_attempt(self, history: History, messages: list[Any]) -> list[Any]:
        """A `lasting` history with what is said for this attempt alone."""
        for steer, reply in self.corrections:
            if reply.strip():
                messages = history.with_user_text([*messages, history.message("assistant", reply)], steer)
            else:
                messages = history.with_note(messages, steer) if self.as_note else history.with_steer(messages, steer)
        return [*messages, *self.prefill.messages] if self.prefill else messages


def with_advice(history: History, messages: list[Any], advice: Advice | None) -> list[Any]:
    """The messages with a note or a steer on their tool calls or turns. They are the same list if there is neither."""
    if advice is None or advice.action == "end":
        return messages
    if advice.action == "note" and history.read(messages[-1]).role != "user":
        return history.with_note(messages, advice.message, advice.call_id)
    return history.with_steer(messages, advice.message)
