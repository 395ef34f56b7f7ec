"""Pi's messages and stream events, in spinguard's terms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from spinguard.prompts import prompt_of
from spinguard.recovery.repeats import LEFT_OUT
from spinguard.wire import ANSWER, REASONING, Channel, Delta, End, Text

Message = Mapping[str, Any]

_CHANNELS = {"text_delta": ANSWER, "thinking_delta": REASONING}


def deltas_of(type: str, index: int, delta: str = "", id: str = "", name: str = "") -> list[Delta]:
    """What an update of a streamed reply brings."""
    if type in _CHANNELS:
        return [Text(_CHANNELS[type], delta)]
    if type in ("toolcall_start", "toolcall_delta"):
        return [Text(Channel("tool", 0, index), delta, id, name)]
    return [End(0, index)] if type == "toolcall_end" else []


def calls_in(message: Message) -> list[tuple[str, str, Any]]:
    """The id, name and arguments of each tool call."""
    return [(each["id"], each["name"], each["arguments"]) for each in _blocks(message) if each["type"] == "toolCall"]


def text_in(message: Message, *, images: bool = False) -> str:
    """A message's words. With `images`, the data of each image stands among them."""
    texts = (block.get("text") or (block.get("data") if images else "") for block in _blocks(message))
    return "\n".join(filter(None, texts))


def with_text(message: Message, text: str) -> list[Any]:
    """The content of `message`, followed by `text`."""
    return [*_blocks(message), {"type": "text", "text": text}]


def left_out(entry: str) -> Message:
    """The entry that takes a reply's content out of the model's context. The transcript keeps it."""
    return {"type": "context_edit", "targetId": entry, "replacement": {"content": LEFT_OUT}}


def prompt_in(context: Mapping[str, Any]) -> str:
    """All that the model was given and did not write itself. A steer may quote the model."""
    given = (
        each for each in context["messages"] if each["role"] != "assistant" and each.get("customType") != "spinguard"
    )
    return prompt_of([context["system"], *(each.get("output") or text_in(each) for each in given)])


def _blocks(message: Message) -> list[Any]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
