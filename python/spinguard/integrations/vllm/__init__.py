"""Guards vLLM's requests: `--scheduler-cls spinguard.integrations.vllm.GuardedScheduler`.

The scheduler runs in the engine's process, and decides. The API server is another process, where `plugin` adds what
the scheduler cannot: the marker in a reply, the error that ends a cut tool call, and the metrics.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from spinguard._extras import require

if TYPE_CHECKING:
    from spinguard.integrations.vllm.scheduler import GuardedScheduler

require("vllm", "vllm")

__all__ = ["GuardedScheduler"]


def __getattr__(name: str) -> Any:
    """Import the scheduler on demand: vLLM loads `plugin` in every process, guarded or not."""
    if name != "GuardedScheduler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from spinguard.integrations.vllm.scheduler import GuardedScheduler

    return GuardedScheduler
