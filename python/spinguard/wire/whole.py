"""A whole chat completion with one choice, out of its chunks."""

from __future__ import annotations

import io
from typing import Any

from .deltas import array, field, integer

# Strings that come in pieces. Any other replaces the one before.
_PIECEWISE = {"content", "refusal", "reasoning", "reasoning_content", "arguments", "input", "text", "summary", "data"}
_STREAM_ONLY = ("choices", "obfuscation")


class Completion:
    """Fields that a server adds of its own, at any level, are kept."""

    def __init__(self) -> None:
        self._envelope: dict[str, Any] = {}
        self._choice: dict[str, Any] = {}
        self._calls: list[dict[str, Any]] = []
        self._call_at: dict[int, dict[str, Any]] = {}

    @property
    def finished(self) -> bool:
        return bool(self._choice.get("finish_reason"))

    def add(self, chunk: dict[str, Any]) -> None:
        self._envelope.update((k, v) for k, v in chunk.items() if v is not None and k not in _STREAM_ONLY)
        for choice in array(chunk, "choices"):
            delta = dict(field(choice, "delta") or {})
            for call in delta.pop("tool_calls", None) or ():
                self._add_call(call)
            _merge(self._choice, {**choice, "delta": delta})

    def to_dict(self) -> dict[str, Any]:
        choice = _joined(self._choice)
        message = {"role": "assistant", "content": None, **choice.pop("delta", {})}
        if self._calls:
            message["content"] = message["content"] or None
            message["tool_calls"] = [{"type": "function", **_joined(call)} for call in self._calls]
        return {**self._envelope, "object": "chat.completion", "choices": [{"index": 0, **choice, "message": message}]}

    def _add_call(self, part: dict[str, Any]) -> None:
        index = integer(part, "index")
        call = self._call_at.get(index)
        # Some servers give every call the same index.
        if call is None or (field(part.get("function"), "name") and part.get("id") not in (None, "", call.get("id"))):
            call = self._call_at[index] = {}
            self._calls.append(call)
        _merge(call, {key: value for key, value in part.items() if key != "index"})


def _merge(whole: dict[str, Any], part: dict[str, Any]) -> None:
    for key, value in part.items():
        if isinstance(value, str) and key in _PIECEWISE:
            _slot(whole, key, io.StringIO).write(value)
        elif isinstance(value, dict):
            _merge(_slot(whole, key, dict), value)
        elif isinstance(value, list):
            _slot(whole, key, list).extend(value)
        elif value not in (None, "") or key not in whole:
            whole[key] = value


def _slot(whole: dict[str, Any], key: str, kind: type) -> Any:
    if not isinstance(whole.get(key), kind):
        whole[key] = kind()
    return whole[key]


def _joined(whole: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value.getvalue()
        if isinstance(value, io.StringIO)
        else _joined(value)
        if isinstance(value, dict)
        else value
        for key, value in whole.items()
    }
