"""What LangChain streams: message chunks, LangGraph's pairs of a chunk and its metadata, and content-block events."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ..wire import Channel, Delta, End, Text
from ..wire.fields import array, field, fields, integer, json_text, string
from .base import Format

_BLOCK_EVENTS = ("message-start", "content-block-start", "content-block-delta", "content-block-finish")
_CHUNK, _WHOLE = "AIMessageChunk", "ai"


class LangChain(Format):
    name = "langchain"

    def claims(self, event: object) -> bool:
        message, _ = _unwrapped(event)
        return isinstance(field(message, "additional_kwargs"), dict) or string(event, "event") in _BLOCK_EVENTS

    def read(self, event: object) -> list[Delta]:
        message, choice = _unwrapped(event)
        get = fields(message)
        kind = get("type")
        if kind not in (_CHUNK, _WHOLE):
            return _read_block_event(event)
        deltas: list[Delta] = []
        # Providers that keep reasoning beside the content have no block for it.
        if thought := string(get("additional_kwargs"), "reasoning_content"):
            deltas.append(Text(Channel("reasoning", choice), thought))
        content = get("content")
        for block in content if isinstance(content, list) else [content]:
            deltas += _read_block(block, choice)
        for place, call in enumerate(array(message, "tool_call_chunks" if kind == _CHUNK else "tool_calls")):
            channel = Channel("tool", choice, integer(call, "index") if kind == _CHUNK else place)
            deltas.append(Text(channel, json_text(field(call, "args")), string(call, "id"), string(call, "name")))
        return [*deltas, End(choice)] if kind == _WHOLE or get("chunk_position") == "last" else deltas

    def message_from(self, events: Sequence[Any]) -> Any | None:
        if not all(field(event, "type") == _CHUNK and hasattr(event, "model_copy") for event in events):
            return None
        return import_module("langchain_core.messages").message_chunk_to_message(events[0] + list(events[1:]))


def _unwrapped(event: object) -> tuple[object, int]:
    """The message, and a choice for the graph's task that wrote it, since the chunks of parallel nodes interleave."""
    if type(event) is tuple and len(event) == 2:
        return event[0], zlib.crc32(string(event[1], "langgraph_checkpoint_ns").encode(errors="replace"))
    return event, 0


def _read_block(block: object, choice: int) -> list[Delta]:
    """The pieces of a call that the content holds are also in `tool_call_chunks`."""
    if text := block if isinstance(block, str) else string(block, "text"):
        return [Text(Channel("answer", choice), text)]
    if isinstance(block, str):
        return []
    thoughts = [
        string(block, "thinking"),
        string(block, "reasoning"),
        string(field(block, "reasoning_content"), "text"),
    ]
    if string(block, "type") == "reasoning":
        thoughts += [string(part, "text") for key in ("summary", "content") for part in array(block, key)]
    return [Text(Channel("reasoning", choice), thought) for thought in thoughts if thought]


def _read_block_event(event: object) -> list[Delta]:
    kind, index = string(event, "event"), integer(event, "index")
    if kind == "content-block-delta":
        delta = field(event, "delta")
        return [Text(Channel("tool", 0, index), args)] if (args := string(delta, "args")) else _read_block(delta, 0)
    if kind == "content-block-start" and (name := string(block := field(event, "content"), "name")):
        return [Text(Channel("tool", 0, index), "", string(block, "id"), name)]
    return [End(call=index)] if kind == "content-block-finish" else [End()] if kind == "message-finish" else []
