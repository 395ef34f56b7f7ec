"""Guard a reply, and after a loop try again under a supervisor."""

from spinguard.recovery.compaction import compact
from spinguard.recovery.drivers import arecover, recover
from spinguard.recovery.events import Chunk, Done, Retry
from spinguard.wire import ToolCall

__all__ = ["Chunk", "Done", "Retry", "ToolCall", "arecover", "compact", "recover"]
