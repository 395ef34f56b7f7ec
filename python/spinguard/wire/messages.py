"""Anthropic's Messages. The text blocks of a message are one channel, and so are its thinking blocks."""

from __future__ import annotations

from .deltas import ANSWER, MARKER, REASONING, Channel, Delta, End, Text, field, integer, string


def read(event: object, kind: str) -> list[Delta]:
    if kind == "content_block_delta":
        return _read_content(field(event, "delta"), event)
    if kind == "content_block_start":
        return _read_content(field(event, "content_block"), event)
    if kind == "content_block_stop":
        return [End(call=integer(event, "index"))]
    if kind == "message_delta":
        return [End(reason=string(field(event, "delta"), "stop_reason"), looped=field(event, MARKER) is not None)]
    return [End()] if kind == "message_stop" else []


def _read_content(content: object, event: object) -> list[Delta]:
    kind = string(content, "type")
    if kind in ("text_delta", "text"):
        return [Text(ANSWER, string(content, "text"))]
    if kind in ("thinking_delta", "thinking"):
        return [Text(REASONING, string(content, "thinking"))]
    if kind == "input_json_delta" or kind.endswith("tool_use"):
        channel = Channel("tool", 0, integer(event, "index"))
        return [Text(channel, string(content, "partial_json"), string(content, "id"), string(content, "name"))]
    return []
