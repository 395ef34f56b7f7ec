"""Guarding one stream of any protocol: as a client that reads it, or as a proxy that relays it."""

from .events import EventFilter, Verdict, mark_whole, marker
from .frames import FrameFilter
from .reader import Reader
from .sources import aopened, opened
from .wrapper import AsyncGuardedStream, GuardedStream, guarded

__all__ = [
    "AsyncGuardedStream",
    "EventFilter",
    "FrameFilter",
    "GuardedStream",
    "Reader",
    "Verdict",
    "aopened",
    "guarded",
    "mark_whole",
    "marker",
    "opened",
]
