"""What the middleware tells the operator. Nothing here sees a request, so no credential or prompt can be logged."""

from __future__ import annotations

import logging
from typing import Literal

from ...quoting import describe
from ...wire import Loop

Action = Literal["stopped", "retried", "shadowed", "stopped_by_server"]
Problem = Literal["compressed", "event_too_large", "upstream_error"]

logger = logging.getLogger("spinguard")


class Reporter:
    """Logs to the `spinguard` logger. Subclass it to count as well."""

    def opened(self, endpoint: str) -> None:
        """A guarded stream began."""

    def closed(self, endpoint: str) -> None:
        """It ended, in whatever way."""

    def loop(self, endpoint: str, loop: Loop, action: Action) -> None:
        logger.warning("loop on %s (%s), %s: %s", endpoint, loop.channel.kind, action, describe(loop.detection))

    def problem(self, problem: Problem, detail: str) -> None:
        logger.warning("%s: %s", problem, detail)
