"""The attempts at a reply, as LangChain's middleware and as a runnable."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool

from ...protocols.langchain import LangChainHistory
from ...recovery.agent import AgentGuard, ModelCall, OnEvent
from ...settings import Settings
from .watcher import watched

_HISTORY = LangChainHistory()


class SpinguardMiddleware(AgentMiddleware):
    """Guards an agent: `create_agent(model, tools, middleware=[SpinguardMiddleware()])`."""

    def __init__(self, settings: Settings | None = None, *, on_event: OnEvent | None = None) -> None:
        self._guard = AgentGuard(settings, on_event)

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        call = self._begin(request)
        while call.is_open:
            with call, watched(request.model, call) as model:
                response = handler(_revised(request, model, call))
                call.judge(response.result)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        call = self._begin(request)
        while call.is_open:
            with call, watched(request.model, call) as model:
                response = await handler(_revised(request, model, call))
                call.judge(response.result)
        return response

    def _begin(self, request: ModelRequest) -> ModelCall:
        def schemas() -> list[object]:
            output = getattr(request.response_format, "schema", None)
            return [*map(convert_to_openai_tool, request.tools), _schema(output)]

        name, system = _name(request.model), request.system_prompt or ""
        return ModelCall(self._guard, _HISTORY, request.messages, model=name, system=system, schemas=schemas)


def guard_model(
    model: Runnable[Any, BaseMessage], settings: Settings | None = None, *, on_event: OnEvent | None = None
) -> Runnable[Any, BaseMessage]:
    """A runnable that calls `model` under guard. Bind its tools first: `guard_model(model.bind_tools(tools))`."""
    guard = AgentGuard(settings, on_event)

    def begin(given: Any) -> ModelCall:
        messages = convert_to_messages([given] if isinstance(given, str) else given)
        bound = getattr(model, "kwargs", {}).values()
        return ModelCall(guard, _HISTORY, messages, model=_name(model), schemas=lambda: map(_schema, bound))

    def invoke(given: Any, **options: Any) -> BaseMessage:
        call = begin(given)
        while call.is_open:
            with call, watched(model, call) as tapped:
                reply: BaseMessage = tapped.invoke(call.messages, **options | call.sampling)
                call.judge([reply])
        return reply

    async def ainvoke(given: Any, **options: Any) -> BaseMessage:
        call = begin(given)
        while call.is_open:
            with call, watched(model, call) as tapped:
                reply: BaseMessage = await tapped.ainvoke(call.messages, **options | call.sampling)
                call.judge([reply])
        return reply

    return RunnableLambda(invoke, ainvoke, name="spinguard")


def _revised(request: ModelRequest, model: Any, call: ModelCall) -> ModelRequest:
    return request.override(model=model, messages=call.messages, model_settings=request.model_settings | call.sampling)


def _name(model: object) -> object:
    return getattr(model, "model_name", None) or getattr(model, "model", None)


def _schema(output: Any) -> object:
    return output.model_json_schema() if hasattr(output, "model_json_schema") else output
