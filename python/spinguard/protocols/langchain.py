"""LangChain's message objects. Their content is in the form of whichever provider wrote it, or in LangChain's own."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from ..wire.fields import Fields, array, field, string
from .chat.history import CHAT_ROLES, ChatHistory
from .conversation import Message, Part, Path, Role
from .history import Prefill, Request
from .messages import MessagesHistory

_ROLES: dict[str, Role] = {**CHAT_ROLES, "ai": "assistant"}
_CALL_BLOCKS = ("tool_use", "function_call", "tool_call")  # Each repeats an entry of `tool_calls`.


class LangChainHistory(ChatHistory):
    """LangChain takes chat's dicts among its objects, so those are read as chat's."""

    def recognizes(self, message: Any) -> bool:
        return isinstance(field(message, "additional_kwargs"), dict)

    def message(self, role: Role, text: str) -> Any:
        messages = import_module("langchain_core.messages")
        return messages.AIMessage(text) if role == "assistant" else messages.HumanMessage(text)

    def prefill(self, request: Request, reasoning: str, answer: str, server: str) -> Prefill | None:
        return None

    def _read(self, message: Any, get: Fields) -> Message:
        if not self.recognizes(message):
            return super()._read(message, get)
        kind = string(message, "role") or string(message, "type").removesuffix("MessageChunk").lower()
        role, name = _ROLES.get(kind, "user"), string(message, "name")
        if role == "tool":
            parts = self._result(get("content"), ("content",), get("tool_call_id"), name)
            parts[0].failed = get("status") == "error"
            return Message(role, parts, message)
        thought = string(get("additional_kwargs"), "reasoning_content")
        parts = [Part("reasoning", thought, ("additional_kwargs", "reasoning_content"))] if thought else []
        return Message(role, [*parts, *self._content(get("content")), *_calls(message)], message, name)

    def _block(self, block: Any, get: Fields, path: Path) -> list[Part]:
        kind = get("type")
        if kind in _CALL_BLOCKS:
            return []
        if kind == "reasoning":
            # Its provider may tie the blocks after it to its id, and no block can be sent here without its own.
            if get("id"):
                return [Part("reasoning", "", path, seal="fixed")]
            is_signed = field(get("extras"), "signature")
            thought = string(block, "reasoning")
            return [Part("reasoning", thought, (*path, "reasoning"), seal="bound" if is_signed else "")]
        return MessagesHistory()._block(block, get, path)


def _calls(message: Any) -> Iterator[Part]:
    """Arguments that the message also holds in its provider's form are fixed, since the two must agree."""
    in_content = any(string(block, "type") in _CALL_BLOCKS for block in array(message, "content"))
    for key in ("tool_calls", "invalid_tool_calls"):
        for index, call in enumerate(array(message, key)):
            names = string(call, "id"), string(call, "name")
            yield Part("call", field(call, "args"), (key, index, "args"), *names, seal="fixed" if in_content else "")
