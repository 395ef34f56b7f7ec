"""The one way to log and count a fault: an exception in spinguard itself, after which a reply goes on unguarded."""

from __future__ import annotations

import logging

_logger = logging.getLogger("spinguard")
_count = 0


def report(consequence: str, logger: logging.Logger = _logger) -> None:
    """Count the exception being handled, and log it with what follows from it. `consequence` holds no model text."""
    global _count
    _count += 1
    logger.exception("spinguard failed, so %s", consequence)


def count() -> int:
    """How many faults this process has had."""
    return _count
