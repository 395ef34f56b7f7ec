"""OpenAI's Responses. The messages of a response are one channel, and so are its reasoning items."""

from __future__ import annotations

from .deltas import ANSWER, MARKER, REASONING, Channel, Delta, End, Text, field, integer, string

_TEXT = {
    "response.output_text.delta": ANSWER,
    "response.refusal.delta": ANSWER,
    "response.reasoning_text.delta": REASONING,
    "response.reasoning_summary_text.delta": REASONING,
}
_CALLS = ("function_call_arguments", "custom_tool_call_input", "mcp_call_arguments", "code_interpreter_call_code")
_CALL_DELTAS = {f"response.{call}.delta" for call in _CALLS}
_CALL_ENDS = {f"response.{call}.done" for call in _CALLS} | {"response.output_item.done"}
_ENDS = {"response.completed", "response.incomplete", "response.failed"}


def read(event: object, kind: str) -> list[Delta]:
    if channel := _TEXT.get(kind):
        return [Text(channel, string(event, "delta"))]
    if kind in _CALL_DELTAS:
        return [Text(Channel("tool", 0, item_key(event)), string(event, "delta"))]
    if kind in _CALL_ENDS:
        return [End(call=item_key(event))]
    if kind in _ENDS:
        return [End(reason=kind.removeprefix("response."), looped=field(event, MARKER) is not None)]
    if kind == "response.output_item.added" and (name := string(item := field(event, "item"), "name")):
        return [Text(Channel("tool", 0, item_key(event)), "", string(item, "call_id"), name)]
    return []


def item_key(event: object) -> int | str:
    """llama-server sends no output index, and some gateways change an item's id from event to event."""
    if field(event, "output_index") is not None:
        return integer(event, "output_index")
    item = field(event, "item")
    return string(event, "item_id") or string(item, "id") or string(item, "call_id")
