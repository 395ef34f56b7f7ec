"""What a supervisor asks for, and what it reports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from spinguard._core import Detection


@dataclass(frozen=True)
class Resume:
    """Send the reply so far, without its repeats, as a prefill. Only a caller that offers to do so is asked to."""


@dataclass(frozen=True)
class Steer:
    """Send `message` to the model as the user, and generate again with `sampling` changed."""

    message: str
    sampling: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Compact:
    """Let the run settle, shrink the history, then call `Supervisor.on_compacted`."""


@dataclass(frozen=True)
class GiveUp:
    """End the turn, and tell the user `reason`."""

    reason: str


Action = Resume | Steer | Compact | GiveUp
EventName = Literal["detection", "resume", "steer", "compaction", "give_up"]


@dataclass(frozen=True)
class SupervisorEvent:
    """A loop, or what a supervisor did about it. `message` is its log line, fit to show to the user."""

    name: EventName
    message: str
    detection: Detection
    action: Action | None = None
