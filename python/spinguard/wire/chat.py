"""OpenAI's chat completions and legacy completions, which differ only in where a choice holds its text."""

from __future__ import annotations

from .deltas import ANSWER, Channel, Delta, End, Fields, Text, field, fields, integer, string

# vLLM's words for a repetition stop. Gateways rewrite the finish reason, but keep the stop reason.
FINISH_REASON = "repetition"
STOP_REASON = "repetition_detected"


def read(choices: object) -> list[Delta]:
    """This runs for every token, so each node's fields are looked up once, and a type is checked only on a hit."""
    deltas: list[Delta] = []
    for node in choices if isinstance(choices, (list, tuple)) else ():
        choice = fields(node)
        index = choice("index")
        index = index if isinstance(index, int) else 0
        if (delta := choice("delta")) is not None:
            _read_message(fields(delta), index, deltas)
        elif (text := choice("text")) and isinstance(text, str):
            deltas.append(Text(Channel("answer", index) if index else ANSWER, text))
        if (reason := choice("finish_reason")) and isinstance(reason, str):
            looped = reason == FINISH_REASON or choice("stop_reason") == STOP_REASON
            deltas.append(End(index, reason=reason, looped=looped))
    return deltas


def _read_message(delta: Fields, index: int, deltas: list[Delta]) -> None:
    # Some servers send the same reasoning under both names.
    if (text := delta("reasoning_content") or delta("reasoning")) and isinstance(text, str):
        deltas.append(Text(Channel("reasoning", index), text))
    if (text := delta("content") or delta("refusal")) and isinstance(text, str):
        deltas.append(Text(Channel("answer", index) if index else ANSWER, text))
    if (calls := delta("tool_calls")) and isinstance(calls, (list, tuple)):
        for call in calls:
            tool = field(call, "function") or field(call, "custom")
            text = string(tool, "arguments") or string(tool, "input")
            channel = Channel("tool", index, integer(call, "index"))
            deltas.append(Text(channel, text, string(call, "id"), string(tool, "name")))
    if tool := delta("function_call"):
        deltas.append(Text(Channel("tool", index, 0), string(tool, "arguments"), name=string(tool, "name")))
