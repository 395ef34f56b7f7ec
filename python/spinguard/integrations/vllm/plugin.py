"""The entry point that vLLM calls in each of its processes. It changes only an API server with a GuardedScheduler."""

from __future__ import annotations

import sys
from typing import Any

_APP_MODULE = "vllm.entrypoints.launchers.app"


def register() -> None:
    """Have the API server add our middleware inside all others, so that one flag switches everything on."""
    module: Any = sys.modules.get(_APP_MODULE)  # An API server has imported it by now, and no other process needs it.
    if module is None:
        return
    add_vllms_own = module.init_entrypoints_middleware

    def add_middleware(args: Any, app: Any, *others: Any, **options: Any) -> None:
        if _is_guarded(getattr(args, "scheduler_cls", None)):
            from spinguard.integrations.vllm.server import NoteMiddleware

            app.add_middleware(NoteMiddleware)
        add_vllms_own(args, app, *others, **options)

    module.init_entrypoints_middleware = add_middleware


def _is_guarded(scheduler: str | type | None) -> bool:
    if scheduler is None:
        return False
    from vllm.utils.import_utils import resolve_obj_by_qualname

    from spinguard.integrations.vllm.scheduler import GuardedScheduler

    return issubclass(resolve_obj_by_qualname(scheduler) if isinstance(scheduler, str) else scheduler, GuardedScheduler)
