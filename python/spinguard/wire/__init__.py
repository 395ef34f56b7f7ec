"""The wire formats of chat completions, completions, Responses and Anthropic Messages, without I/O."""

from .deltas import ANSWER, REASONING, Channel, Delta, End, Text
from .watcher import MAX_GUARDS, Loop, Watcher, read

__all__ = ["ANSWER", "MAX_GUARDS", "REASONING", "Channel", "Delta", "End", "Loop", "Text", "Watcher", "read"]
