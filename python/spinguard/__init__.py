"""Stops language models that are stuck in a loop."""

from spinguard._core import Detection, GuardPool, StreamGuard, Vocabulary, detect
from spinguard.config import Config

__version__ = "0.2.0"

# An engine needs only the names above, so the others load on first use.
_LAZY = {
    "Report": "analysis",
    "analyze": "analysis",
    "LoopError": "errors",
    "Compact": "policy",
    "GiveUp": "policy",
    "Policy": "policy",
    "Resume": "policy",
    "Steer": "policy",
    "Supervisor": "policy",
    "arecover": "recovery",
    "recover": "recovery",
    "Settings": "settings",
    "guarded": "streams",
    "ToolConfig": "tools",
    "ToolGuard": "tools",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from spinguard.analysis import Report, analyze
    from spinguard.errors import LoopError
    from spinguard.policy import Compact, GiveUp, Policy, Resume, Steer, Supervisor
    from spinguard.recovery import arecover, recover
    from spinguard.settings import Settings
    from spinguard.streams import guarded
    from spinguard.tools import ToolConfig, ToolGuard
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'spinguard' has no attribute {name!r}")
        from importlib import import_module

        value = globals()[name] = getattr(import_module(f"spinguard.{_LAZY[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


__all__ = [
    "Compact",
    "Config",
    "Detection",
    "GiveUp",
    "GuardPool",
    "LoopError",
    "Policy",
    "Report",
    "Resume",
    "Settings",
    "Steer",
    "StreamGuard",
    "Supervisor",
    "ToolConfig",
    "ToolGuard",
    "Vocabulary",
    "analyze",
    "arecover",
    "detect",
    "guarded",
    "recover",
]
