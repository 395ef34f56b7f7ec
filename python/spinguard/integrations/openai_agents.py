"""The OpenAI Agents SDK: a provider for agents that name their model, and a wrapper for a `Model` object."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from .._extras import require
from .._options import check_type
from ..protocols.responses import Responses
from ..recovery.agent import AgentGuard, ModelCall, OnEvent, keep_latest, streams_alike
from ..settings import Settings
from ..streams import aopened

require("agents", "openai-agents")
from agents import Model, ModelBehaviorError, ModelProvider, ModelResponse, MultiProvider, Usage  # noqa: E402

__all__ = ["GuardedModel", "GuardedProvider"]

_MAX_STORED_TURNS = 1024
_OWN_METHODS = ("get_response", "stream_response", "_reports_dispatch")
_ARGUMENTS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
_USAGE = ("input_tokens", "input_tokens_details", "output_tokens", "output_tokens_details", "total_tokens")


class GuardedModel(Model):
    """Guards one agent: `Agent(name, model=GuardedModel(model))`."""

    def __init__(self, model: Model, settings: Settings | None = None, *, on_event: OnEvent | None = None) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, not {type(model).__name__}; for a name use GuardedProvider")
        self.wrapped = model
        self._guard = AgentGuard(settings, on_event)
        self._stored: dict[str, list[Any]] = {}  # The unfinished turns of conversations that the server keeps.
        for name in vars(Model).keys() - _OWN_METHODS:
            if not name.startswith("__") and callable(method := getattr(model, name)):
                setattr(self, name, method)

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self, "wrapped").__getattribute__(name)

    async def get_response(self, *arguments: Any, **options: Any) -> ModelResponse:
        async with aclosing(self._attempts(arguments, options, wants_stream=False)) as items:
            async for item in items:
                last = item
        return last if isinstance(last, ModelResponse) else _whole(last)

    def stream_response(self, *arguments: Any, **options: Any) -> AsyncGenerator[Any]:
        return self._attempts(arguments, options, wants_stream=True)

    async def _attempts(self, arguments: Any, options: dict[str, Any], wants_stream: bool) -> AsyncGenerator[Any]:
        """The events of every attempt, and last the one that ends the reply that stands, or else that reply whole."""
        request = dict(zip(_ARGUMENTS, arguments, strict=False)) | options
        given, settings = Responses.history.messages(request), request["model_settings"]
        stored_as = request.get("conversation_id") or request.get("previous_response_id") or ""
        earlier = self._stored.pop(stored_as, [])
        call = self._begin(request, given, earlier)
        can_stream = streams_alike(self.wrapped, "get_response", "stream_response") and not settings.preserve_raw_usage
        call.prefers_stream &= can_stream and not wants_stream
        while call.is_open:
            with call:
                revised = {**request, "input": call.messages, "model_settings": _revised(settings, call)}
                positional = [revised.pop(name) for name in _ARGUMENTS[: len(arguments)]]
                last, output = None, []
                if wants_stream or call.prefers_stream:
                    async with aopened(self.wrapped.stream_response(*positional, **revised)) as events:
                        async for event in events:
                            if call.stops(event):
                                break
                            if event.type == "response.output_item.done":
                                output.append(event.item)
                            elif event.type in ("response.completed", "response.incomplete"):
                                # The runner fills an empty output from the events, which are of all the attempts.
                                output = event.response.output = event.response.output or output
                                last, reply_id = event, event.response.id
                                continue
                            yield event
                if not (wants_stream or output or call.is_stopped):  # Not streamed, or the server ignored the request.
                    last = await self.wrapped.get_response(*positional, **revised)
                    reply_id, output = last.response_id, last.output
                call.judge(output)
        if last is None:
            raise ModelBehaviorError("The model's stream ended without a response")
        if stored_as and any(item.type.endswith("_call") for item in output):
            key = request.get("conversation_id") or reply_id or ""
            keep_latest(self._stored, key, [*earlier, *given, *output], _MAX_STORED_TURNS)
        yield last

    def _begin(self, request: dict[str, Any], given: list[Any], earlier: list[Any]) -> ModelCall:
        def schemas() -> list[object]:
            output = request["output_schema"]
            tools = [getattr(tool, "params_json_schema", None) for tool in request["tools"]]
            return [*tools, output.json_schema()] if output and not output.is_plain_text() else tools

        return ModelCall(
            self._guard,
            Responses.history,
            given,
            model=getattr(self.wrapped, "model", None),
            system=request["system_instructions"] or "",
            schemas=schemas,
            earlier=earlier,
            can_retry=Responses.history.can_resend({"conversation": request.get("conversation_id")}),
        )


class GuardedProvider(ModelProvider):
    """Guards every agent of a run that names its model: `RunConfig(model_provider=GuardedProvider())`."""

    def __init__(
        self,
        provider: ModelProvider | None = None,
        settings: Settings | None = None,
        *,
        on_event: OnEvent | None = None,
    ) -> None:
        self.wrapped = MultiProvider() if provider is None else provider
        check_type("provider", self.wrapped, ModelProvider)
        self._guard = AgentGuard(settings, on_event)
        self._stored: dict[str, list[Any]] = {}

    def get_model(self, model_name: str | None) -> Model:
        model = GuardedModel(self.wrapped.get_model(model_name))
        model._guard, model._stored = self._guard, self._stored
        return model

    async def aclose(self) -> None:
        await self.wrapped.aclose()


def _revised(settings: Any, call: ModelCall) -> Any:
    changes = {name: value for name, value in call.sampling.items() if hasattr(settings, name)}
    if others := {name: value for name, value in call.sampling.items() if name not in changes}:
        changes["extra_body"] = {**(settings.extra_body or {}), **others}
    if call.prefers_stream and settings.include_usage is None:
        changes["include_usage"] = True
    return dataclasses.replace(settings, **changes) if changes else settings


def _whole(ending: Any) -> ModelResponse:
    response, control = ending.response, getattr(ending, "_agents_control", None)
    usage = Usage(requests=1, **{name: getattr(response.usage, name) for name in _USAGE if response.usage})
    decisions = {name: getattr(control, name, None) for name in ("checkpoint_reason", "end_turn")}
    reply_id = None if response.id == "__fake_id__" else response.id  # The SDK's stand-in for an API without ids.
    return ModelResponse(response.output, usage, reply_id, getattr(response, "_request_id", None), **decisions)
