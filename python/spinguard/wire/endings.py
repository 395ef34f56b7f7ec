"""The events that end a stream that was stopped, for each protocol.

A stop reads as a reply that was cut short, never as success, and a tool call that was cut is never closed.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

from ..quoting import describe
from . import sse
from .chat import FINISH_REASON, STOP_REASON
from .deltas import MARKER, Delta, End, Text, array, field, integer, string
from .responses import item_key
from .watcher import MAX_GUARDS, Loop, read

Event = dict[str, Any]

_ENVELOPE: tuple[str, ...] = ("id", "object", "created", "model", "system_fingerprint", "usage")


def marker(loop: Loop) -> dict[str, Any]:
    """What repeated, and where."""
    return {
        "message": f"stopped a loop: {describe(loop.detection, sample=True)}",
        "channel": loop.channel.kind,
        "choice": loop.channel.choice,
        **loop.detection.to_dict(),
    }


class Ending:
    """Follows what the client has received, so as to be able to end it."""

    note_text: Callable[[str], None] | None = None
    """If set, is given the text of each further event like the last, in place of `note`."""

    def note(self, event: Event, deltas: list[Delta]) -> None:
        """The client has received `event`."""
        raise NotImplementedError

    def close(self, loop: Loop, event: Event, mark: dict[str, Any]) -> bytes:
        """What to send in place of `event`, which completed the loop. It is empty if the stream's end did."""
        raise NotImplementedError

    def _pass_prose(self, event: Event) -> bytes:
        """`event` itself, if it only adds to the answer or the reasoning."""
        deltas = read(event)
        if deltas and all(isinstance(delta, Text) and delta.channel.kind != "tool" for delta in deltas):
            self.note(event, deltas)
            return sse.encode(event, event.get("type", ""))
        return b""


class ChatEnding(Ending):
    """The looping choice ends as it does in vLLM. The other open choices end with "length"."""

    def __init__(self) -> None:
        self._chunk: Event = {}
        self._open: dict[int, bool] = {}

    def note(self, event: Event, deltas: list[Delta]) -> None:
        for choice in array(event, "choices"):
            self._chunk = event
            if len(self._open) < MAX_GUARDS:
                self._open.setdefault(integer(choice, "index"), True)
        for delta in deltas:
            if isinstance(delta, End) and delta.choice in self._open:
                self._open[delta.choice] = False

    def close(self, loop: Loop, event: Event, mark: dict[str, Any]) -> bytes:
        looping = loop.channel.choice
        last = b""
        if choices := array(event, "choices"):
            event = {**event, "choices": [_unfinished(c) if integer(c, "index") == looping else c for c in choices]}
            self.note(event, read(event))
            last = sse.encode(event)
        legacy = any(field(choice, "text") is not None for choice in array(self._chunk, "choices"))
        empty: Event = {"text": "", "logprobs": None} if legacy else {"delta": {}}
        reasons = {index: {"finish_reason": "length"} for index, is_open in self._open.items() if is_open}
        reasons[looping] = {"finish_reason": FINISH_REASON, "stop_reason": STOP_REASON}
        closing = {key: self._chunk[key] for key in _ENVELOPE if key in self._chunk}
        closing["choices"] = [{"index": index, **empty, **reasons[index]} for index in sorted(reasons)]
        return last + sse.encode({**closing, MARKER: mark}) + sse.DONE


def _unfinished(choice: object) -> Event:
    """A choice's text, without what could end it or one of its tool calls."""
    kept = {**_object(choice), "finish_reason": None}
    kept.pop("stop_reason", None)
    if "delta" in kept:
        kept["delta"] = {k: v for k, v in _object(kept["delta"]).items() if k not in ("tool_calls", "function_call")}
    return kept


class MessagesEnding(Ending):
    """Ends with "max_tokens", the one stop reason that says a reply was cut, and on which no tool is run."""

    def __init__(self) -> None:
        self._prose_block: int | None = None
        self._events = 0  # Only the server can count tokens. This is a lower bound.
        self.note_text = self._note_text

    def note(self, event: Event, deltas: list[Delta]) -> None:
        for delta in deltas:
            is_prose = isinstance(delta, Text) and delta.channel.kind != "tool"
            self._prose_block = integer(event, "index") if is_prose else None
            self._events += isinstance(delta, Text) and bool(delta.text)

    def _note_text(self, text: str) -> None:
        self._events += bool(text)

    def close(self, loop: Loop, event: Event, mark: dict[str, Any]) -> bytes:
        last = self._pass_prose(event)
        closing: list[Event] = [
            {
                "type": "message_delta",
                "delta": {"stop_reason": "max_tokens", "stop_sequence": None},
                "usage": event.get("usage") or {"output_tokens": self._events},
                MARKER: mark,
            },
            {"type": "message_stop"},
        ]
        if self._prose_block is not None:
            closing.insert(0, {"type": "content_block_stop", "index": self._prose_block})
        return last + b"".join(sse.encode(each, each["type"]) for each in closing)


class ResponsesEnding(Ending):
    """Ends with `response.incomplete`. That event repeats the output, so this keeps it, but for a cut tool call."""

    def __init__(self) -> None:
        self._response: Event = {}
        self._items: dict[int | str, Event] = {}
        self._texts: dict[int | str, tuple[str, io.StringIO]] = {}
        self._latest: io.StringIO | None = None
        self._sequence = 0
        self.note_text = self._note_text

    def note(self, event: Event, deltas: list[Delta]) -> None:
        self._sequence += 1
        self._response = _object(event.get("response")) or self._response
        self._latest = None
        kind, key, item = string(event, "type"), item_key(event), _object(event.get("item"))
        if kind == "response.output_item.done":
            self._items[key] = item
            self._texts.pop(key, None)
        elif kind == "response.output_item.added" and item.get("type") in ("message", "reasoning"):
            self._items[key] = {**item, "status": "incomplete"}
        for delta in deltas:
            if isinstance(delta, Text) and delta.channel.kind != "tool":
                self._items.setdefault(key, {"id": string(event, "item_id")})
                self._latest = self._texts.setdefault(key, (kind, io.StringIO()))[1]
                self._latest.write(delta.text)

    def _note_text(self, text: str) -> None:
        self._sequence += 1
        if self._latest:
            self._latest.write(text)

    def close(self, loop: Loop, event: Event, mark: dict[str, Any]) -> bytes:
        self._sequence = max(self._sequence, integer(event, "sequence_number"))
        last = self._pass_prose(event)
        for key, (kind, text) in self._texts.items():
            self._items[key] = {**self._items[key], **_cut_item(kind, text.getvalue()), "status": "incomplete"}
        response = {
            "id": "",
            "object": "response",
            "created_at": 0,
            "model": "",
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **(_object(event.get("response")) or self._response),
            "status": "incomplete",
            "incomplete_details": {"reason": "max_output_tokens"},
            "output": list(self._items.values()),
        }
        closing = {"type": "response.incomplete", "sequence_number": self._sequence, "response": response, MARKER: mark}
        return last + sse.encode(closing, "response.incomplete")


def _cut_item(delta_type: str, text: str) -> Event:
    if delta_type == "response.reasoning_summary_text.delta":
        return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}
    if delta_type == "response.reasoning_text.delta":
        return {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": text}]}
    part: Event = {"type": "output_text", "text": text, "annotations": []}
    if delta_type == "response.refusal.delta":
        part = {"type": "refusal", "refusal": text}
    return {"type": "message", "role": "assistant", "content": [part]}


def _object(value: object) -> Event:
    return value if isinstance(value, dict) else {}


ENDINGS: dict[str, type[Ending]] = {
    "chat/completions": ChatEnding,
    "completions": ChatEnding,
    "responses": ResponsesEnding,
    "messages": MessagesEnding,
}
"""By endpoint: the end of a request's path."""


def endpoint_of(path: str) -> str | None:
    path = path.rstrip("/")
    return next((endpoint for endpoint in ENDINGS if path.endswith("/" + endpoint)), None)
