"""What `recover` and `arecover` yield."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from spinguard._core import Detection
from spinguard.policy import Compact, Steer


@dataclass(slots=True)  # Not frozen: that would double the cost of the commonest event.
class Chunk:
    """One item of the upstream stream, as `raw`, with the answer text and the reasoning that it holds."""

    raw: Any
    text: str = ""
    reasoning: str = ""


@dataclass(frozen=True)
class Retry:
    """Attempt number `attempt` looped and was closed: withdraw its chunks. It had produced `characters`."""

    attempt: int
    detection: Detection
    channel: str
    action: Steer | Compact
    characters: int


class ToolCall(NamedTuple):
    """A call that the model asked for. `arguments` is the text that it wrote."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Done:
    """The reply that ran to its end, the `messages` that led to it, and the loops before it."""

    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    finish_reason: str
    messages: list[Any]
    attempts: int
    detections: tuple[Detection, ...]


RecoveryEvent = Chunk | Retry | Done
