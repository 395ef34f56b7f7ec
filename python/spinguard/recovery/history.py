"""Messages in the formats of chat completions, Responses and Anthropic, as dicts or SDK objects. None is changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from spinguard.wire.fields import array, field, string


def plain(value: Any) -> Any:
    """An SDK object as the dict that its SDK would send. Anything else as it is."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True)
    return dict(value) if isinstance(value, Mapping) else value


def role(message: object) -> str:
    """ "system", "user", "assistant", or "tool" for a message that carries tool results."""
    name = string(message, "role")
    if not name:  # An item of the Responses API.
        return "tool" if string(message, "type").endswith(("_output", "_response")) else "assistant"
    if name == "user" and any(string(part, "type") == "tool_result" for part in array(message, "content")):
        return "tool"
    return {"developer": "system", "function": "tool"}.get(name, name)


def text_of(message: object) -> str:
    """What a message says, without its tool calls, results and attachments."""
    return string(message, "content") or "".join(string(part, "text") for part in array(message, "content"))


def with_user_text(messages: Sequence[Any], text: str) -> list[Any]:
    """A new list in which the user also says `text`.

    It joins a final user message, since many chat templates refuse two in a row.
    """
    message = {"role": "user", "content": text}
    if messages and string(messages[-1], "role") == "user":
        return [*messages[:-1], joined(messages[-1], message)]
    return [*messages, message]


def with_steer(messages: Sequence[Any], text: str) -> list[Any]:
    """Like `with_user_text`, but a final assistant message is a prefill, and stays last."""
    end = len(messages) - (bool(messages) and string(messages[-1], "role") == "assistant")
    return [*with_user_text(messages[:end], text), *messages[end:]]


def joined(first: Any, second: Any) -> dict[str, Any]:
    """Two user messages as one."""
    contents = [field(first, "content") or "", field(second, "content") or ""]
    if all(isinstance(content, str) for content in contents):
        return {**plain(first), "content": "\n\n".join(filter(None, contents))}
    parts = [*array(first, "content"), *array(second, "content")]
    kind = "input_text" if any(string(part, "type").startswith("input_") for part in parts) else "text"
    lists = [[{"type": kind, "text": item}] if isinstance(item, str) else item for item in contents if item]
    return {**plain(first), "content": [part for parts in lists for part in parts]}
