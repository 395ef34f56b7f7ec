"""OpenAI's chat completions and legacy completions, which differ only in where a choice holds its text."""

from __future__ import annotations

from .deltas import Channel, Delta, End, Text, array, field, integer, string

# vLLM's words for a repetition stop. Gateways rewrite the finish reason, but keep the stop reason.
FINISH_REASON = "repetition"
STOP_REASON = "repetition_detected"


def read(chunk: object) -> list[Delta]:
    deltas: list[Delta] = []
    for choice in array(chunk, "choices"):
        index = integer(choice, "index")
        delta = field(choice, "delta")
        if delta is not None:
            _read_message(delta, index, deltas)
        elif text := string(choice, "text"):
            deltas.append(Text(Channel("answer", index), text))
        if reason := string(choice, "finish_reason"):
            looped = reason == FINISH_REASON or string(choice, "stop_reason") == STOP_REASON
            deltas.append(End(index, reason=reason, looped=looped))
    return deltas


def _read_message(delta: object, index: int, deltas: list[Delta]) -> None:
    # Some servers send the same reasoning under both names.
    if text := string(delta, "reasoning_content") or string(delta, "reasoning"):
        deltas.append(Text(Channel("reasoning", index), text))
    if text := string(delta, "content") or string(delta, "refusal"):
        deltas.append(Text(Channel("answer", index), text))
    for call in array(delta, "tool_calls"):
        tool = field(call, "function") or field(call, "custom")
        text = string(tool, "arguments") or string(tool, "input")
        channel = Channel("tool", index, integer(call, "index"))
        deltas.append(Text(channel, text, string(call, "id"), string(tool, "name")))
    if tool := field(delta, "function_call"):
        deltas.append(Text(Channel("tool", index, 0), string(tool, "arguments"), name=string(tool, "name")))
