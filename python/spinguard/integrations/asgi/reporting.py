"""What a server tells its operator. Nothing here sees a request, so no credential or prompt can be logged."""

from __future__ import annotations

import logging
from typing import Literal

from ..._core import Detection
from ...quoting import describe
from ...records import ActionTaken, Outcome
from ...wire import Loop

Problem = Literal["compressed", "event_too_large", "upstream_error", "shutdown"]
Cause = Literal[
    "off",  # The settings or the request switched the guard off.
    "compressed",
    "echo",  # The reply begins with the prompt, and cannot be told from it.
    "unreadable",  # The request or the reply is in no form that the guard knows.
    "too_large",
    "too_many_channels",
    "fault",
]

logger = logging.getLogger("spinguard")


class Reporter:
    """Logs to the `spinguard` logger. Subclass it to count as well. `loop` may be called from another thread."""

    def opened(self, endpoint: str) -> None:
        """A guarded stream began."""

    def closed(self, endpoint: str) -> None:
        """It ended, in whatever way."""

    def loop(self, endpoint: str, loop: Loop, action: ActionTaken) -> None:
        """A loop in a reply's text was found just now."""
        what = "the server's own repetition stop" if action == "stopped_by_server" else describe(loop.detection)
        logger.warning("loop on %s (%s), %s: %s", endpoint, loop.channel.kind, action, what)

    def tool_loop(self, endpoint: str, detection: Detection, action: ActionTaken) -> None:
        """A loop of tool calls was found just now."""
        logger.warning("tool loop on %s, %s: %s", endpoint, action, describe(detection))

    def replied(self, outcome: Outcome) -> None:
        """A guarded reply is over, streamed or not, with or without loops."""

    def unguarded(self, cause: Cause) -> None:
        """A reply, or a part of it, passed without being judged."""
        logger.debug("a reply passed unguarded: %s", cause)

    def problem(self, problem: Problem, detail: str) -> None:
        """A request failed, or met a limit."""
        logger.warning("%s: %s", problem, detail)
