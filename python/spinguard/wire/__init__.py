"""What all protocols share, without I/O: framing, neutral deltas, and a reply with its guards."""

from .calls import ToolCall
from .deltas import ANSWER, REASONING, Channel, Delta, End, Failure, ServerStop, Text, Usage
from .reply import Reply
from .watcher import MAX_GUARDS, Loop, Watcher

__all__ = [
    "ANSWER",
    "MAX_GUARDS",
    "REASONING",
    "Channel",
    "Delta",
    "End",
    "Failure",
    "Loop",
    "Reply",
    "ServerStop",
    "Text",
    "ToolCall",
    "Usage",
    "Watcher",
]
