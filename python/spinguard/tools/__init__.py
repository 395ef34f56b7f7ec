"""The guard for agents that get nowhere: in their tool calls, or turn after turn."""

from spinguard.tools.batch import CallStream
from spinguard.tools.guard import ToolGuard
from spinguard.tools.notes import with_note
from spinguard.tools.turns import TurnGuard
from spinguard.tools_config import ToolConfig

__all__ = ["CallStream", "ToolConfig", "ToolGuard", "TurnGuard", "with_note"]
