"""An SGLang plugin that stops looping requests. It is off unless the server's environment has SPINGUARD_SGLANG."""

from __future__ import annotations

import os
from typing import Any

from spinguard.settings import Settings

VARIABLE = "SPINGUARD_SGLANG"
"""Its value is "on", "shadow", "off" or the path of a settings file."""

_SCHEDULER = "sglang.srt.managers.scheduler.Scheduler"
_FRONT = "sglang.srt.managers.tokenizer_manager.TokenizerManager"


def register() -> None:
    """The entry point, which SGLang calls in each of its processes."""
    if os.environ.get(VARIABLE, "off") in ("", "off"):
        return
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    from spinguard.integrations.sglang import server

    HookRegistry.register(f"{_SCHEDULER}.__init__", _attach, HookType.AFTER)
    HookRegistry.register(f"{_SCHEDULER}.process_batch_result", _judge, HookType.AFTER)
    HookRegistry.register(f"{_FRONT}.__init__", server.add_middleware, HookType.AFTER)
    HookRegistry.register(f"{_FRONT}.generate_request", server.generate, HookType.AROUND)


def _attach(_result: None, scheduler: Any, *_args: Any, **_kwargs: Any) -> None:
    """Bad settings raise here, and stop start-up. SGLang would only log an error from `register`."""
    from spinguard.integrations.sglang.scheduler import SchedulerGuard

    value = os.environ[VARIABLE]
    settings = Settings(shadow=value == "shadow") if value in ("on", "shadow") else Settings.load(value)
    scheduler.spinguard = SchedulerGuard(scheduler, settings)


def _judge(_result: None, scheduler: Any, batch: Any, *_args: Any, **_kwargs: Any) -> None:
    scheduler.spinguard.judge(batch.reqs)
