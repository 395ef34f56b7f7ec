"""Showing a `ModelCall` the stream of a LangChain model, and closing that stream at a loop.

A callback sees the chunks of any model. That is too little for those built on the SDKs of OpenAI and Anthropic: they
drop the reasoning of other servers, and leave an async response open until the garbage collector finds it. So a copy
of such a model gets a copy of its SDK client, which shows each event as the server sent it. An error from
there makes the SDK close its response.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.runnables import RunnableBinding
from langchain_core.tracers.context import register_configure_hook

from ... import faults
from ...protocols import Ask, named
from ...protocols.chat import Chat
from ...recovery.agent import ModelCall, streams_alike

# Where ChatOpenAI and ChatAnthropic keep a client, and where the first keeps that client's chat completions.
_CLIENTS = {"root_client": "client", "root_async_client": "async_client", "_client": "", "_async_client": ""}
_CHAT = named(Chat.name)

_current: ContextVar[Any] = ContextVar("spinguard", default=None)
register_configure_hook(_current, inheritable=False)


class LoopStopped(Exception):
    """Ends one attempt. Traces show it as that attempt's error."""


class _Watcher(BaseCallbackHandler):
    raise_error = run_inline = True

    def __init__(self, call: ModelCall) -> None:
        self._call = call
        self._response: Any = None
        """The HTTP response whose events a tapped client shows. Its chunks need no second reading."""
        self._events: list[Any] = []
        self._call_chunks: list[Any] = []
        self._read_whole: Any = None
        """How ChatOpenAI reads a reply that is not streamed."""

    def on_chat_model_start(self, *arguments: Any, **options: Any) -> None:
        if self._call.is_stopped:  # A retry or a fallback of LangChain's own has taken the stop for a failure.
            raise LoopStopped
        self._response, self._events, self._call_chunks = None, [], []
        self._call.restart()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **options: Any) -> None:
        message = getattr(chunk, "message", token)
        if getattr(message, "tool_call_chunks", None):
            self._call_chunks.append(message)
        self.on_stream_event(message)

    def on_llm_end(self, response: Any, **options: Any) -> None:
        """The caller may have asked for a whole reply, so make the streamed one equal to that."""
        if self._call.prefers_stream:
            reply = response.generations[0][0].message
            self._invalidate_cut_calls(reply)
            try:
                self._restore_whole_fields(reply)
            except Exception:
                faults.report("a reply has only the metadata of a streamed one")

    def _restore_whole_fields(self, reply: Any) -> None:
        """From a stream, ChatOpenAI drops a refusal's text and the server's account of tokens."""
        if self._read_whole and self._events and _CHAT.claims(self._events[-1]):
            from openai.types.chat import ChatCompletion  # It comes with ChatOpenAI.

            transcript = _CHAT.transcript(Ask(), keep=True)
            for event in self._events:
                transcript.add(event)
            whole = self._read_whole(ChatCompletion.construct(**transcript.whole()))
            [choice] = whole.generations
            reply.additional_kwargs = choice.message.additional_kwargs | reply.additional_kwargs
            reply.response_metadata = whole.llm_output | choice.generation_info | reply.response_metadata

    def _invalidate_cut_calls(self, reply: Any) -> None:
        """From a stream, LangChain would repair and run a call that was cut off."""
        chunks = self._call_chunks
        for call in (chunks[0] + chunks[1:]).tool_call_chunks if chunks else ():
            try:
                json.loads(call["args"] or "{}", strict=False)
            except ValueError:
                if valid := [each for each in reply.tool_calls if each["id"] == call["id"]]:
                    reply.tool_calls.remove(valid[-1])
                    reply.invalid_tool_calls.append(
                        invalid_tool_call(name=call["name"], args=call["args"], id=call["id"])
                    )

    def on_stream_event(self, event: Any, **options: Any) -> None:
        if self._response is None and self._call.stops(event):
            raise LoopStopped

    def tapped(self, model: Any) -> Any:
        if isinstance(model, RunnableBinding):
            return model.model_copy(update={"bound": self.tapped(model.bound)})
        self._read_whole = getattr(model, "_create_chat_result", None)
        changes: dict[str, Any] = {}
        for name, completions in _CLIENTS.items():
            client: Any = getattr(model, name, None)
            if hasattr(client, "_process_response_data"):
                changes[name] = self._tapped_client(client)
                if completions and getattr(model, completions) is client.chat.completions:
                    changes[completions] = changes[name].chat.completions
        if changes and self._call.prefers_stream and getattr(model, "stream_usage", False) is None:
            changes["stream_usage"] = True  # A whole reply would have had it.
        return model.model_copy(update=changes) if changes else model

    def _tapped_client(self, client: Any) -> Any:
        def process(*, data: Any, response: Any, **options: Any) -> Any:
            if response is self._response or "event-stream" in response.headers.get("content-type", ""):
                self._response = response
                self._events.append(data)
                if self._call.stops(data):
                    raise LoopStopped
            return client._process_response_data(data=data, response=response, **options)

        tapped = client.copy()
        tapped._process_response_data = process
        return tapped


class _StreamingWatcher(_Watcher):
    """LangChain streams a reply for a handler with these two methods, unless the model has streaming switched off."""

    def tap_output_iter(self, run_id: object, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


@contextmanager
def watched(model: Any, call: ModelCall) -> Iterator[Any]:
    """The model to invoke within the block."""
    call.prefers_stream &= _can_stream(model)
    watcher = (_StreamingWatcher if call.prefers_stream else _Watcher)(call)
    try:
        model = watcher.tapped(model)
    except Exception:
        faults.report("a model is watched through its callbacks alone")
    token = _current.set(watcher)
    try:
        yield model
    except ValueError as error:
        if call.prefers_stream and "No generation" in str(error):
            raise NotImplementedError("the server sent no stream") from error  # The call then asks for a whole reply.
        raise
    finally:
        _current.reset(token)


def _can_stream(model: Any) -> bool:
    """A stream mixes several choices into one. That of LangChain's fake models, used in tests, lacks their calls."""
    model = model.bound if isinstance(model, RunnableBinding) else model
    is_fake = any(kind.__module__.endswith(".fake_chat_models") for kind in type(model).__mro__)
    if getattr(model, "n", None) not in (None, 1):
        return False
    return not isinstance(model, BaseChatModel) or (streams_alike(model, "_generate", "_stream") and not is_fake)
