"""What `recover` and `arecover` yield."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from spinguard._core import Detection
from spinguard.policy import Compact, Resume, Steer
from spinguard.wire import ToolCall


@dataclass(slots=True)  # Not frozen: that would double the cost of the commonest event.
class Chunk:
    """One item of the upstream stream, as `raw`, with the answer text and the reasoning that it holds."""

    raw: Any
    text: str = ""
    reasoning: str = ""


@dataclass(frozen=True)
class Retry:
    """Attempt number `attempt` looped and was closed: withdraw its chunks. It had produced `characters`.

    What a `Resume` keeps of them comes again, as the first chunks of the next attempt.
    """

    attempt: int
    detection: Detection
    channel: str
    action: Resume | Steer | Compact
    characters: int


@dataclass(frozen=True)
class Done:
    """The reply that ran to its end, and how it came about.

    Attributes:
        messages: The history to go on with. It holds no steer and no prefill of ours.
        message: The reply as the next message of that history, signatures included. For Responses, a list of items.
        resumed: Whether the reply begins with what an earlier attempt wrote.
        sampling: The request parameters that were changed for it.
        shortened: Whether its history was compacted, or had loops or refused thinking cut out.
    """

    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    finish_reason: str
    messages: list[Any]
    attempts: int
    detections: tuple[Detection, ...]
    message: Any = field(default=None, compare=False)
    resumed: bool = False
    sampling: Mapping[str, Any] = field(default_factory=dict)
    shortened: bool = False


RecoveryEvent = Chunk | Retry | Done
