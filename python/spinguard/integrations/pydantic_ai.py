"""Pydantic AI: a capability that wraps whichever model serves a request."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Literal

from .._extras import require
from ..protocols.pydantic_ai import PydanticAIHistory
from ..recovery.agent import AgentGuard, ModelCall, OnEvent, streams_alike
from ..settings import Settings

require("pydantic_ai", "pydantic-ai")
from pydantic_ai import ModelMessage, RetryModelRequest, RunContext  # noqa: E402
from pydantic_ai.capabilities import AbstractCapability  # noqa: E402
from pydantic_ai.exceptions import ModelEmptyResponseError  # noqa: E402
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse  # noqa: E402
from pydantic_ai.models.fallback import FallbackModel  # noqa: E402
from pydantic_ai.models.wrapper import WrapperModel  # noqa: E402

__all__ = ["Spinguard"]

_HISTORY = PydanticAIHistory()


class Spinguard(AbstractCapability[Any]):
    """Guards an agent: `Agent(model, capabilities=[Spinguard()])`."""

    def __init__(self, settings: Settings | None = None, *, on_event: OnEvent | None = None) -> None:
        self._guard = AgentGuard(settings, on_event)
        self._runner: Literal["run", "run_stream", "iter"] = "iter"  # What drives the present request.
        self._rejected: ModelCall | None = None  # Its next attempt is the framework's to start.

    async def for_run(self, ctx: RunContext[Any]) -> Spinguard:
        return copy.copy(self)

    def get_wrapper_model(self, model: Model) -> Model:
        return _GuardedModel(model, self)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """`run_stream` makes a request between this hook and the next, and a caller of `iter` before both."""
        self._runner = "run" if self._runner == "run" else "run_stream"
        return node

    async def wrap_node_run(self, ctx: RunContext[Any], *, node: Any, handler: Any) -> Any:
        self._runner = "run"
        try:
            return await handler(node)
        finally:
            self._runner, self._rejected = "iter", None

    async def after_model_request(self, ctx: RunContext[Any], *, request_context: Any, response: Any) -> Any:
        if self._rejected:
            raise RetryModelRequest
        return response


class _GuardedModel(WrapperModel):
    def __init__(self, wrapped: Model, owner: Spinguard) -> None:
        super().__init__(wrapped)
        self._owner = owner

    async def request(self, messages: list[ModelMessage], model_settings: Any, model_request_parameters: Any) -> Any:
        call = self._begin(messages, model_request_parameters)
        call.prefers_stream &= _can_stream(self.wrapped)
        while call.is_open:
            with call:
                response = await self._whole(call, _request(call, model_settings, model_request_parameters))
                call.judge([response])
        return response

    async def _whole(self, call: ModelCall, request: tuple[Any, Any, Any]) -> Any:
        if call.prefers_stream:
            with suppress(ModelEmptyResponseError):  # As from a server that ignores the request for a stream.
                async with self.wrapped.request_stream(*request) as stream:
                    async for event in stream:
                        if call.stops(event):
                            break
                return stream.get()
        return await self.wrapped.request(*request)

    @asynccontextmanager
    async def request_stream(
        self, messages: list[ModelMessage], model_settings: Any, model_request_parameters: Any, run_context: Any = None
    ) -> AsyncGenerator[Any]:
        owner = self._owner
        call, owner._rejected = owner._rejected or self._begin(messages, model_request_parameters), None
        call.prefers_stream = False

        async def attempts() -> AsyncGenerator[Any]:
            announced = None
            while call.is_open and not owner._rejected:
                with call:
                    request = _request(call, model_settings, model_request_parameters)
                    async with self.wrapped.request_stream(*request, run_context) as stream:
                        yield stream
                        async for event in stream:
                            if call.stops(event):
                                break
                            yield event
                    call.judge([stream.get()])
                    announced = announced or stream.final_result_event
                if call.is_stopped and owner._runner == "run":  # The others cannot take a second response.
                    owner._rejected = call
            if owner._runner == "run_stream" and announced and not stream.final_result_event:
                raise call.error("run_stream had begun to give its output, and the retry called a tool instead")

        async with aclosing(attempts()) as items:
            yield _Attempts(await anext(items), items)

    def _begin(self, messages: list[ModelMessage], parameters: ModelRequestParameters) -> ModelCall:
        def schemas() -> list[object]:
            tools, output = [*parameters.function_tools, *parameters.output_tools], parameters.output_object
            return [*(tool.parameters_json_schema for tool in tools), output and output.json_schema]

        system = "\n".join(part.content for part in parameters.instruction_parts or ())
        return ModelCall(self._owner._guard, _HISTORY, messages, model=self.model_name, system=system, schemas=schemas)


class _Attempts:
    """Stands for the latest attempt's `StreamedResponse`. `items` holds each of those, followed by its events."""

    def __init__(self, first: StreamedResponse, items: AsyncIterator[Any]) -> None:
        self._stream, self._items = first, items
        self._event_iterator = self._read()  # The framework replaces it once it has peeked at the first event.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> AsyncIterator[Any]:
        return self._event_iterator

    async def _read(self) -> AsyncGenerator[Any]:
        async for item in self._items:
            if isinstance(item, StreamedResponse):
                self._stream = item
            else:
                yield item


def _can_stream(model: Model) -> bool:
    """A `FallbackModel` falls back from a response, or from a late error, only if the request is for a whole one."""
    if isinstance(model, FallbackModel) or not streams_alike(model, "request", "request_stream"):
        return False
    return not isinstance(model, WrapperModel) or _can_stream(model.wrapped)


def _request(call: ModelCall, settings: Any, parameters: ModelRequestParameters) -> tuple[Any, Any, Any]:
    return call.messages, {**(settings or {}), **call.sampling} if call.sampling else settings, parameters
