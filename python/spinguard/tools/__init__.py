"""The guard for agents that repeat tool calls."""

from spinguard.tools.config import ToolConfig
from spinguard.tools.guard import ToolGuard

__all__ = ["ToolConfig", "ToolGuard"]
