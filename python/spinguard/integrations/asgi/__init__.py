"""ASGI middleware that guards the event streams of an inference server or gateway. It needs asyncio and no extra."""

from .middleware import GuardMiddleware
from .reporting import Reporter

__all__ = ["GuardMiddleware", "Reporter"]
