"""The input of a Responses request: a list of items, several of which make one reply."""

from __future__ import annotations

from typing import Any

from ...wire.fields import Fields, array, field, string, without
from ..conversation import Message, Part, as_dict
from ..history import ROLES, History, Request

_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_OTHER_ITEMS = ("reasoning", "compaction", "item_reference", "mcp_list_tools", "mcp_approval_response")
_FREE_CALLS = ("function_call", "custom_tool_call")  # The other tools take and give data of a set form.
_ARGUMENTS = ("arguments", "input", "action", "operation", "code", "queries")
_OUTCOMES = ("output", "outputs", "results", "error", "status")


class ResponsesHistory(History):
    KEY = "input"
    SYSTEM_KEYS = ("instructions",)
    ALTERNATES = False

    def recognizes(self, message: Any) -> bool:
        kind = string(message, "type")
        is_item = kind in _OTHER_ITEMS or kind.endswith(("_call", "_call_output"))
        return is_item or any(string(block, "type") in _BLOCKS for block in array(message, "content"))

    def text_block(self, text: str) -> Any:
        return {"type": "input_text", "text": text}

    def output_format(self, request: Request) -> list[object]:
        form = field(request.get("text"), "format")
        return [form] if form and field(form, "type") != "text" else []

    def can_resend(self, request: Request) -> bool:
        """A background response outlives its connection, and a stored conversation would take the input twice.

        The server calls MCP tools itself. A stream is not retried after a call, but a whole reply would be.
        """
        may_have_acted = not request.get("stream") and any(field(tool, "type") == "mcp" for tool in self.tools(request))
        return not (request.get("background") or request.get("conversation") or may_have_acted)

    def detached(self, message: Any) -> Any:
        """The server knows by an item's id which reasoning came before it. A call of its own tools needs its id."""
        item = self.read(message)
        if item.of("other"):
            return message
        if call := next((part for part in item.of("call") if part.hosted), None):
            return self.message("assistant", call.record(item.of("result")[0], 400))
        return without(as_dict(message), "id")

    def _read(self, message: Any, get: Fields) -> Message:
        kind = string(message, "type")
        if role := string(message, "role"):
            return Message(ROLES.get(role, "user"), self._content(get("content")), message)
        if kind == "reasoning":
            return Message("assistant", _reasoning(message), message)
        if kind.endswith("_call"):
            return Message("assistant", _call(message, kind), message)
        if kind.endswith("_call_output"):
            parts = self._result(get("output"), ("output",), get("call_id") or get("id"))
            parts[0].seal = "" if kind.removesuffix("_output") in _FREE_CALLS else "fixed"
            return Message("tool", parts, message)
        opaque = [Part("other", message, (), seal="fixed")]
        return Message("tool" if kind == "mcp_approval_response" else "assistant", opaque, message)


def _reasoning(item: Any) -> list[Part]:
    is_sealed = field(item, "encrypted_content")
    parts = [
        Part("reasoning", string(block, "text"), (key, index, "text"), seal="fixed" if is_sealed else "")
        for key in ("summary", "content")
        for index, block in enumerate(array(item, key))
    ]
    return parts or [Part("reasoning", "", ("summary",), seal="fixed")]


def _call(item: Any, kind: str) -> list[Part]:
    """A call. One that the server ran has no `call_id`, and holds its own result."""
    key = next((key for key in _ARGUMENTS if field(item, key) is not None), "arguments")
    call_id, name = string(item, "call_id"), string(item, "name") or kind.removesuffix("_call")
    if call_id or kind in _FREE_CALLS:
        return [Part("call", field(item, key), (key,), call_id, name, "" if kind in _FREE_CALLS else "fixed")]
    outcome = next((key for key in _OUTCOMES if field(item, key)), "status")
    shared = string(item, "id"), name
    call = Part("call", field(item, key), (key,), *shared, seal="fixed", hosted=True)
    return [call, Part("result", field(item, outcome), (outcome,), *shared, seal="fixed", hosted=True)]
