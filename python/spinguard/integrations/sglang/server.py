"""The part in SGLang's API server: it hands the scheduler's stops to their HTTP replies."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from spinguard import faults
from spinguard._core import Detection
from spinguard.integrations.engine_server import RestatingMiddleware, ServedRequest, current
from spinguard.protocols import MARKER
from spinguard.records import Finding
from spinguard.wire import Usage

Outputs = AsyncGenerator[Any, None]


def add_middleware(*_args: Any, **_kwargs: Any) -> None:
    """Wrap the router, for a tokenizer worker's app has started by now and takes no more middleware."""
    if http_server := sys.modules.get("sglang.srt.entrypoints.http_server"):
        router = http_server.app.router
        if not isinstance(router.middleware_stack, RestatingMiddleware):
            router.middleware_stack = RestatingMiddleware(router.middleware_stack)


def generate(original: Callable[..., Outputs], manager: Any, request: Any, *args: Any, **kwargs: Any) -> Outputs:
    """Stands in for TokenizerManager.generate_request."""
    served = current.get()
    if served and served.options:
        _add_options(request, served.options)
    outputs = original(manager, request, *args, **kwargs)
    return _noting(outputs, served) if served and served.restater else outputs


def _add_options(request: Any, options: dict[str, object]) -> None:
    given = getattr(request, "sampling_params", None)
    for params in given if isinstance(given, list) else [given]:
        if isinstance(params, dict) and isinstance(own := params.get("custom_params") or {}, dict):
            params["custom_params"] = {**options, **own}


async def _noting(outputs: Outputs, served: ServedRequest) -> Outputs:
    latest: dict[int, dict[str, Any]] = {}  # The `meta_info` of each choice.
    served.counters.append(lambda: _usage(latest))
    async with aclosing(outputs):
        async for output in outputs:
            try:
                for choice, each in (
                    enumerate(output) if isinstance(output, list) else [(output.get("index", 0), output)]
                ):
                    meta = latest[choice] = each["meta_info"]
                    if (marker := (meta.get("finish_reason") or {}).get(MARKER)) and served.restater:
                        fields = dict(marker)
                        channel, stop_as = fields.pop("channel"), fields.pop("stop_as")
                        loop = Finding(channel, Detection(**fields), "stopped", meta["completion_tokens"], choice)
                        served.restater.note(loop, stop_as)
            except Exception:
                faults.report("a stop will read as a plain token limit")
            yield output


def _usage(latest: dict[int, dict[str, Any]]) -> Usage:
    """The choices are taken to share one prompt, as those of a chat do."""
    metas = latest.values()
    return Usage(max(meta["prompt_tokens"] for meta in metas), sum(meta["completion_tokens"] for meta in metas))
