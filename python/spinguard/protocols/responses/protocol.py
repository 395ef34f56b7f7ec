"""The events of a response. Its messages are one channel, and so are its reasoning items."""

from __future__ import annotations

import io
import time
import uuid
from typing import Any, NamedTuple

from ...wire import ANSWER, REASONING, Channel, Delta, End, Failure, ServerStop, Text, Usage
from ...wire.fields import Json, array, field, integer, json_text, mapping, objects, string, without
from ..base import MARKER, Ask, Protocol, Stop, Transcript, estimated, is_plain, is_stop_marker
from .history import ResponsesHistory


class _Prose(NamedTuple):
    """One kind of text: its channel, and the type, the list and the key under which an item holds it."""

    channel: Channel
    part_type: str
    parts: str = "content"
    key: str = "text"


_PROSE = {
    "output_text": _Prose(ANSWER, "output_text"),
    "refusal": _Prose(ANSWER, "refusal", key="refusal"),
    "audio.transcript": _Prose(ANSWER, "output_text"),
    "reasoning_text": _Prose(REASONING, "reasoning_text"),
    "reasoning": _Prose(REASONING, "reasoning_text"),
    "reasoning_summary_text": _Prose(REASONING, "summary_text", "summary"),
}
_CALLS = {"function_call_arguments", "custom_tool_call_input", "mcp_call_arguments", "code_interpreter_call_code"}
_CALL_ENDS = {f"response.{call}.done" for call in _CALLS} | {"response.output_item.done"}
_CALLS |= {"shell_call_command", "apply_patch_call_operation_diff"}
_CLIENT_CALLS = {
    "function_call",
    "custom_tool_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
    "computer_call",
}
_ENDS = {"response.completed", "response.incomplete", "response.failed"}
_CUT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
_REQUIRED = {"id": "", "object": "response", "created_at": 0, "model": "", "parallel_tool_calls": True}


class ResponsesTranscript(Transcript):
    """The last event repeats the output, so this always keeps it, but for a call that is not finished."""

    PIECEWISE = frozenset({"delta"})

    def __init__(self, ask: Ask, keep: bool) -> None:
        super().__init__(ask, keep=True)
        self._response: Json = {}
        self._is_over = False
        self._items: dict[int | str, Json] = {}
        self._open: dict[int | str, dict[tuple[str, int], tuple[Json, io.StringIO]]] = {}  # Each part's first event.
        self._sequence = -1
        self._next = self._before = 0  # Indexes of items in use, now and by earlier attempts.
        self._earlier_ids: set[str] = set()

    def add(self, event: Json) -> None:
        self._sequence = integer(event, "sequence_number") or self._sequence + self.merger.extensions + 1
        super().add(event)

    def _add(self, event: Json) -> None:
        kind, key, item = string(event, "type"), _item_key(event), mapping(event, "item")
        self._response = mapping(event, "response") or self._response
        self._is_over, self.id = kind in _ENDS, string(self._response, "id")
        if isinstance(key, int):
            self._next = max(self._next, key + 1)
        if kind == "response.output_item.done":
            self._items[key] = item
            self._open.pop(key, None)
        elif kind == "response.output_item.added" and item.get("type") in ("message", "reasoning"):
            self._items[key], self._open[key] = item, {}
        elif (stem := _stem(kind)) in _PROSE:
            self._items.setdefault(key, {"id": string(event, "item_id")})
            place = stem, integer(event, "content_index") + integer(event, "summary_index")
            _, text = self._open.setdefault(key, {}).setdefault(place, (event, io.StringIO()))
            self.merger.write(text, string(event, "delta"))

    def whole(self) -> Json:
        if self._is_over and self._response.get("output"):
            if "kv_transfer_params" in self._response:
                return _without_reasoning_status(self._response)
            is_llama_server = not self._next and self._response.get("status") == "completed"  # It sends no indexes.
            return _with_whole_fields(self._response) if is_llama_server else self._response
        output = [self._item(key, "incomplete") for key in self._items]
        return {**_REQUIRED, "tool_choice": "auto", "tools": [], **self._response, "output": output}

    def end_choice(self, stop: Stop) -> list[Json]:
        response = {**self.whole(), **_CUT, "usage": _usage(stop.usage or Usage())}
        ending = {"type": "response.incomplete", "response": response, MARKER: stop.marker}
        return self._numbered([*self._close_items("incomplete"), ending])

    def error_events(self, error: Json, stop: Stop) -> list[Json]:
        cause = {"code": "invalid_prompt", "message": error["message"]}  # The one code that clients do not retry.
        failed = {**self.whole(), "status": "failed", "error": cause, "usage": _usage(stop.usage or Usage())}
        # Some clients read these fields on the event. opencode reads them under `error`.
        details = {**cause, "param": None}
        event = {**error, **details, "error": {**mapping(error, "error"), **details}}
        return self._numbered([event, {"type": "response.failed", "response": failed}])

    def interrupt(self) -> list[Json]:
        self._before, self._earlier_ids = self._next, {string(item, "id") for item in self._items.values()} - {""}
        return self._numbered(self._close_items("incomplete"))

    def splice(self, event: Json) -> Json | None:
        """The last event keeps the last attempt's id and output: those are what the server has stored."""
        if event.get("type") in ("response.created", "response.queued", "response.in_progress") and self._response:
            return None
        if "output_index" in event:
            event = {**event, "output_index": integer(event, "output_index") + self._before}
        if item := mapping(event, "item"):
            event = {**event, "item": self._renamed(item, "id")}
        if output := objects(response := mapping(event, "response"), "output"):
            event = {**event, "response": {**response, "output": [self._renamed(item, "id") for item in output]}}
        return self._numbered([self._renamed(event, "item_id")])[0]

    def _renamed(self, node: Json, key: str) -> Json:
        """A server that merely numbers its items gives two attempts the same ids, and OpenAI's helper refuses that."""
        return {**node, key: f"{node[key]}_{self._before}"} if string(node, key) in self._earlier_ids else node

    def _item(self, key: int | str, status: str) -> Json:
        if key not in self._open:
            return self._items[key]
        item = {**self._items[key], "status": status}
        parts: Json = {}
        for (stem, _), (_, text) in self._open[key].items():
            item |= _empty_item(_PROSE[stem].channel)
            parts.setdefault(_PROSE[stem].parts, []).append(_part(_PROSE[stem], text.getvalue()))
        return item | parts

    def _close_items(self, status: str) -> list[Json]:
        """Some clients wait for the `done` events of open text and reasoning."""
        events = []
        for key, parts in self._open.items():
            for (stem, _), (first, text) in parts.items():
                prose, where = _PROSE[stem], without(first, "type", "delta", "obfuscation", "logprobs", "snapshot")
                events.append({"type": f"response.{stem}.done", **where, prose.key: text.getvalue(), "logprobs": []})
                name = "reasoning_summary_part" if prose.parts == "summary" else "content_part"
                events.append({"type": f"response.{name}.done", **where, "part": _part(prose, text.getvalue())})
            where = {"output_index": key} if isinstance(key, int) else {}
            events.append({"type": "response.output_item.done", **where, "item": self._item(key, status)})
        return events

    def _numbered(self, events: list[Json]) -> list[Json]:
        first = self._sequence + self.merger.extensions + 1
        return [{**event, "sequence_number": number} for number, event in enumerate(events, first)]


class Responses(Protocol):
    name = "responses"
    routes = ("/responses",)
    volatile = frozenset({"sequence_number", "obfuscation", "snapshot"})
    transcript = ResponsesTranscript
    history = ResponsesHistory()

    def claims(self, event: object) -> bool:
        return string(event, "type").startswith("response.")

    def claims_whole(self, reply: object) -> bool:
        output = field(reply, "output")
        has_items = isinstance(output, (list, tuple)) and any(map(_read_item, output, range(len(output))))
        return has_items or (field(reply, "object") == "response" and output is not None)

    def read(self, event: object) -> list[Delta]:
        kind = string(event, "type")
        stem = _stem(kind)
        if prose := _PROSE.get(stem):
            return [Text(prose.channel, string(event, "delta"))]
        if stem in _CALLS:
            return [Text(Channel("tool", 0, _item_key(event)), string(event, "delta"))]
        if kind in _CALL_ENDS:
            return [End(call=_item_key(event))]
        if kind in _ENDS:
            return _read_ending(field(event, "response"), kind.removeprefix("response."), field(event, MARKER))
        if kind == "response.output_item.added" and (name := _call_name(item := field(event, "item"))):
            return [Text(Channel("tool", 0, _item_key(event)), "", string(item, "call_id"), name)]
        return [Failure()] if kind == "error" else []

    def read_whole(self, reply: object) -> list[Delta]:
        items = [delta for index, item in enumerate(array(reply, "output")) for delta in _read_item(item, index)]
        return items + _read_ending(reply, string(reply, "status"), field(reply, MARKER))

    def ask(self, path: str, request: Json) -> Ask:
        is_prefill = (objects(request, "input") or [{}])[-1].get("role") == "assistant"
        assembles = (
            "input" in request and not is_prefill and is_plain(request, "stream", "background", "stream_options")
        )
        return Ask(string(request, "model"), request.get("stream") is True, wants_usage=True, assembles=assembles)

    def cut(self, reply: Json, stop: Stop) -> Json:
        if response := mapping(reply, "response"):
            response = without(self.cut(response, stop), MARKER)
            return {**reply, "type": "response.incomplete", "response": response, MARKER: stop.marker}
        output = [item for item in objects(reply, "output") if string(item, "type") not in _CLIENT_CALLS]
        usage = _usage(stop.usage) if stop.usage else reply.get("usage") or _usage(Usage(estimated=True))
        return {**reply, "output": output, **_CUT, "usage": usage, MARKER: stop.marker}

    def message(self, reply: Json) -> list[Any]:
        # The SDK's stream helper adds fields that the API would refuse.
        items = [without(item, "parsed_arguments") for item in objects(reply, "output")]
        for item in items:
            if isinstance(item.get("content"), list):
                item["content"] = [without(part, "parsed") for part in objects(item, "content")]
        return items

    def say(self, text: str, ask: Ask, marker: Json) -> list[Json]:
        response = {**_REQUIRED, "id": f"resp_{uuid.uuid4().hex}", "created_at": int(time.time()), "model": ask.model}
        response |= {"tool_choice": "auto", "tools": [], "status": "in_progress", "output": []}
        item = {"id": f"msg_{uuid.uuid4().hex}", **_empty_item(ANSWER), "status": "in_progress"}
        where = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        events: list[Json] = [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.added", "output_index": 0, "item": item},
            {"type": "response.content_part.added", **where, "part": _part(_PROSE["output_text"], "")},
            {"type": "response.output_text.delta", **where, "delta": text, "logprobs": []},
        ]
        transcript = ResponsesTranscript(ask, keep=True)
        for event in events:
            transcript.add(event)
        events += transcript._close_items("completed")
        response = {**response, "status": "completed", "output": [events[-1]["item"]], "usage": _usage(Usage())}
        events.append({"type": "response.completed", "response": response, MARKER: marker})
        return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _with_whole_fields(response: Json) -> Json:
    """The response with what llama-server sends only in a whole one."""
    output = [{"status": "completed", **item} for item in objects(response, "output")]
    return {"completed_at": int(time.time()), **response, "output": output}


def _without_reasoning_status(response: Json) -> Json:
    """vLLM gives reasoning a status only in a stream."""
    items = objects(response, "output")
    output = [{**item, "status": None} if item.get("type") == "reasoning" else item for item in items]
    return {**response, "output": output}


def _stem(kind: str) -> str:
    """The middle of a delta's type, as "output_text" in "response.output_text.delta". Empty for other events."""
    return kind[len("response.") : -len(".delta")] if kind.endswith(".delta") else ""


def _item_key(event: object) -> int | str:
    """llama-server sends no output index, and some gateways change an item's id from event to event."""
    if field(event, "output_index") is not None:
        return integer(event, "output_index")
    item = field(event, "item")
    return string(event, "item_id") or string(item, "id") or string(item, "call_id")


def _call_name(item: object) -> str:
    """A built-in tool has no name, and goes by its type."""
    kind = string(item, "type")
    return string(item, "name") or (kind if kind in _CLIENT_CALLS or kind == "code_interpreter_call" else "")


def _read_item(item: object, index: int) -> list[Delta]:
    if name := _call_name(item):
        given = (field(item, key) for key in ("arguments", "input", "code", "action", "operation"))
        arguments = next(filter(None, given), None)
        return [Text(Channel("tool", 0, index), json_text(arguments), string(item, "call_id"), name)]
    channel = {"message": ANSWER, "reasoning": REASONING}.get(string(item, "type"))
    parts = [*array(item, "summary"), *array(item, "content")]
    return [Text(channel, string(part, "text") or string(part, "refusal")) for part in parts] if channel else []


def _read_ending(response: object, status: str, marker: object) -> list[Delta]:
    usage = field(response, "usage")
    deltas: list[Delta] = [ServerStop()] if is_stop_marker(marker) else [Failure()] if status == "failed" else []
    deltas.append(End(reason=status, cut=status == "incomplete"))
    return [*deltas, Usage(integer(usage, "input_tokens"), integer(usage, "output_tokens"))]


def _empty_item(channel: Channel) -> Json:
    if channel == REASONING:
        return {"type": "reasoning", "summary": []}
    return {"type": "message", "role": "assistant", "content": []}


def _part(prose: _Prose, text: str) -> Json:
    return {
        "type": prose.part_type,
        prose.key: text,
        **({"annotations": []} if prose.part_type == "output_text" else {}),
    }


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input + usage.output,
        **estimated(usage),
    }
