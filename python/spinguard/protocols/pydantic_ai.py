"""Pydantic AI's stream events and messages. Both are dataclasses that name their kind in a field."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from ..wire import ANSWER, REASONING, Channel, Delta, End, Text
from ..wire.fields import Fields, array, field, integer, json_text, string
from .base import Format
from .conversation import Message, Part, Path, Role, updated
from .history import History

_PROSE = {"text": ANSWER, "thinking": REASONING}
_CALLS = ("tool-call", "builtin-tool-call")
_RESULTS = ("tool-return", "builtin-tool-return")
# An agent's events run on from one response to the next, and these come between.
_AFTER_RESPONSE = ("function_tool_call", "output_tool_call", "model_response_rejected", "agent_run_result")


class PydanticAI(Format):
    name = "pydantic-ai"

    def claims(self, event: object) -> bool:
        return bool(string(event, "event_kind"))

    def read(self, event: object) -> list[Delta]:
        kind, index = string(event, "event_kind"), integer(event, "index")
        if kind == "part_delta":
            delta = field(event, "delta")
            if channel := _PROSE.get(string(delta, "part_delta_kind")):
                return [Text(channel, string(delta, "content_delta") or _raw_thought(delta))]
            arguments = json_text(field(delta, "args_delta"))
            return [Text(Channel("tool", 0, index), arguments)] if arguments else []
        if kind == "part_start":
            part = field(event, "part")
            if channel := _PROSE.get(string(part, "part_kind")):
                return [Text(channel, string(part, "content") or _raw_thought(part))]
            if string(part, "part_kind") in _CALLS:
                names = string(part, "tool_call_id"), string(part, "tool_name")
                return [Text(Channel("tool", 0, index), json_text(field(part, "args")), *names)]
        return [End()] if kind in _AFTER_RESPONSE else []


class PydanticAIHistory(History):
    """One request may hold the system's words, the user's and the results of calls, all at once."""

    SIGNS_REASONING = True

    def recognizes(self, message: Any) -> bool:
        return string(message, "kind") in ("request", "response") and field(message, "parts") is not None

    def message(self, role: Role, text: str) -> Any:
        messages = import_module("pydantic_ai.messages")
        if role == "assistant":
            return messages.ModelResponse([messages.TextPart(text)])
        return messages.ModelRequest([messages.UserPromptPart(text)])

    def with_text(self, message: Any, text: str, *, first: bool = False) -> Any:
        """Parts become messages on the wire, and many chat templates refuse two of the user's in a row."""
        parts = list(message.parts)
        if parts and not first and string(parts[-1], "part_kind") == "user-prompt":
            parts[-1] = updated(parts[-1], {"content": self._joined(parts[-1].content, text, first)})
        else:
            parts.insert(0 if first else len(parts), self.message(self.read(message).role, text).parts[0])
        return updated(message, {"parts": parts})

    def text_block(self, text: str) -> Any:
        return text

    def _joined(self, content: Any, text: str, first: bool) -> Any:
        """A tool may return any object, which the framework serialises later."""
        return super()._joined(content if isinstance(content, (str, list, tuple)) else [content], text, first)

    def _read(self, message: Any, get: Fields) -> Message:
        given = array(message, "parts")
        parts = [part for index, each in enumerate(given) for part in self._parts(each, ("parts", index))]
        if get("kind") == "response":
            return Message("assistant", parts, message)
        if any(part.kind == "result" for part in parts):
            return Message("tool", parts, message)
        is_user = any(string(each, "part_kind") == "user-prompt" for each in given)
        return Message("user" if is_user else "system", parts, message)

    def _parts(self, part: Any, path: Path) -> Iterator[Part]:
        kind, content = string(part, "part_kind"), field(part, "content")
        names = string(part, "tool_call_id"), string(part, "tool_name")
        is_hosted = kind.startswith("builtin-")
        is_typed = is_hosted or field(part, "tool_kind") is not None  # The framework or the server reads its fields.
        if kind in _CALLS:
            yield Part("call", field(part, "args"), (*path, "args"), *names, "fixed" if is_typed else "", is_hosted)
        elif kind in _RESULTS:
            yield Part("result", content, (*path, "content"), *names, "fixed" if is_typed else "", is_hosted)
            items = enumerate(content) if isinstance(content, (list, tuple)) else ()
            yield from (_media(item, (*path, "content", index)) for index, item in items if hasattr(item, "media_type"))
        elif kind == "thinking":
            is_signed = field(part, "signature") or field(part, "provider_details")
            yield Part("reasoning", content, (*path, "content"), seal="bound" if is_signed else "")
        elif kind == "user-prompt" and not isinstance(content, str):
            for index, item in enumerate(content):
                where = (*path, "content", index)
                yield Part("text", item, where) if isinstance(item, str) else _media(item, where)
        elif kind in ("text", "user-prompt", "system-prompt"):
            yield Part("text", content, (*path, "content"))
        else:
            yield Part("other", part, path, seal="fixed")


def _raw_thought(node: object) -> str:
    """The reasoning of open models on the Responses API. A delta holds a function that adds its piece."""
    details = field(node, "provider_details")
    return "".join(array(details(None) if callable(details) else details, "raw_content"))


def _media(item: object, path: Path) -> Part:
    return Part("media", item, path, seal="fixed")
