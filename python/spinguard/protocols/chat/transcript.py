"""What a client has received of a chat stream: its ending, its next attempt, and the whole reply."""

from __future__ import annotations

import re

from ...wire import Usage
from ...wire.calls import OpenCall
from ...wire.fields import Json, fields, integer, json_text, mapping, objects, string, without
from ...wire.merge import joined, slot
from ..base import MARKER, Ask, Stop, Transcript, estimated
from .history import REASONING_KEYS, SIGNED_KEYS

STOP_REASON = "repetition_detected"  # vLLM's word. Gateways rewrite the finish reason, but keep the stop reason.

CALL_KEYS = ("tool_calls", "function_call")
_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint")
_LLAMA_BUILD = re.compile(r"b\d+-[0-9a-f]+")


class ChatTranscript(Transcript):
    PIECEWISE = frozenset({"content", "refusal", *REASONING_KEYS, "text", "thinking", "summary", "data", "signature"})

    def __init__(self, ask: Ask, keep: bool) -> None:
        super().__init__(ask, keep)
        self.envelope: Json = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, list[tuple[int, OpenCall, Json]]] = {}  # By choice: index, text and other fields.
        self._has_role = False
        self._details = self._details_before = 0  # Indexes of `reasoning_details` in use, now and by earlier attempts.

    def _add(self, event: Json) -> None:
        self.id = self.id or string(event, "id")
        for key, value in event.items():
            # Azure's first chunk has an empty id and model.
            if key not in ("choices", "obfuscation") and (self.keep or key in (*_ENVELOPE, "usage")):
                is_settled = key in _ENVELOPE and self.envelope.get(key)
                self.envelope[key] = self.envelope[key] if is_settled else value or self.envelope.get(key, value)
        for choice in objects(event, "choices"):
            delta = mapping(choice, "delta")
            self._has_role |= bool(delta.get("role"))
            # Clients join these fragments until one is signed, so they would join two attempts.
            self.can_splice &= not delta.get("thinking_blocks")
            for detail in objects(delta, "reasoning_details"):
                self._details = max(self._details, integer(detail, "index") + 1)
            if self.keep:
                index = integer(choice, "index")
                self.merger.merge(self._choices.setdefault(index, {}), without(choice, "delta"))
                self._add_delta(slot(self._choices[index], "message", dict), delta, index)

    def _add_delta(self, message: Json, delta: Json, choice: int) -> None:
        content = delta.get("content")
        if isinstance(content, list) or isinstance(message.get("content"), list):
            self._add_typed_content(message, content)
            delta = without(delta, "content")
        for part in objects(delta, "tool_calls"):
            self._add_call(self._calls.setdefault(choice, []), part)
        if legacy := mapping(delta, "function_call"):
            call = slot(message, "function_call", dict)
            call["name"] = legacy.get("name") or call.get("name")
            self.merger.write(call.setdefault("arguments", OpenCall().arguments), string(legacy, "arguments"))
        for key in SIGNED_KEYS:
            for fragment in objects(delta, key):
                self._add_fragment(slot(message, key, list), fragment)
        self.merger.merge(message, without(delta, *CALL_KEYS, *SIGNED_KEYS))

    def _add_typed_content(self, message: Json, content: object) -> None:
        """Mistral sends a list of typed chunks, thinking among them, and later plain strings."""
        if not isinstance(message.get("content"), list):
            before = message.get("content")
            message["content"] = [{"type": "text", "text": before}] if joined(before) else []
        text = [{"type": "text", "text": content}] if content and isinstance(content, str) else []
        for chunk in objects({"content": content}, "content") or text:
            self._add_fragment(message["content"], chunk)

    def _add_fragment(self, blocks: list[Json], fragment: Json) -> None:
        """A fragment goes on with the block before it, unless that is another one, or is signed or opaque."""
        last = blocks[-1] if blocks else {}
        is_same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        is_text = any(key in fragment for key in ("text", "thinking", "summary", "signature"))
        if not (blocks and is_same and is_text) or joined(last.get("signature")):
            blocks.append({})
        if isinstance(fragment.get("thinking"), list):
            for inner in objects(fragment, "thinking"):
                self._add_fragment(slot(blocks[-1], "thinking", list), inner)
            fragment = without(fragment, "thinking")
        self.merger.merge(blocks[-1], fragment)

    def _add_call(self, calls: list[tuple[int, OpenCall, Json]], part: Json) -> None:
        kind, key = ("custom", "input") if part.get("custom") else ("function", "arguments")
        tool, index = mapping(part, kind), integer(part, "index")
        call_id, name, text = string(part, "id"), string(tool, "name"), json_text(tool.get(key))
        held = next((each for each in reversed(calls) if each[0] == index), None)
        if held is None or held[1].is_followed_by(call_id, name, text):
            call = OpenCall()
            calls.append(held := (index, call, {"type": kind, kind: {key: call.arguments}}))
        _, call, whole = held
        call.id, call.name = call.id or call_id, call.name or name
        self.merger.write(call.arguments, text)
        self.merger.merge(whole, {**without(part, "index"), kind: without(tool, key)})

    def whole(self) -> Json:
        choices = [self._whole_choice(index) for index in sorted(self._choices)]
        whole = {**self.envelope, "object": "chat.completion", "choices": choices}
        return _with_empty_fields(whole)

    def _whole_choice(self, index: int) -> Json:
        choice = {"index": index, "finish_reason": None, **joined(self._choices[index])}
        message = choice["message"] = {"role": "assistant", "content": None, **choice["message"]}
        if calls := self._calls.get(index):
            message["tool_calls"] = [joined(whole) for _, _, whole in calls]
        if calls or any(message.get(key) for key in ("refusal", "function_call")):
            message["content"] = message["content"] or None
        return choice

    def end_choice(self, stop: Stop) -> list[Json]:
        choice = {"index": stop.choice, **self._no_text(), **reason_fields(stop)}
        usage = {"usage": usage_fields(stop.usage)} if stop.usage and self._usage_with_reason() else {}
        return [{**self._chunk([choice]), **usage, MARKER: stop.marker}]

    def usage_events(self, stop: Stop) -> list[Json]:
        return [{**self._chunk([]), "usage": usage_fields(stop.usage)}] if stop.usage and self.ask.wants_usage else []

    def error_events(self, error: Json, stop: Stop) -> list[Json]:
        return [*self.usage_events(stop), error]

    def interrupt(self) -> list[Json]:
        self._details_before = self._details
        return []

    def splice(self, event: Json) -> Json | None:
        """Clients refuse a second id, and would join a second role to the first, or two attempts' signed reasoning."""
        choices = []
        for choice in objects(event, "choices"):
            delta = without(mapping(choice, "delta"), "role") if self._has_role else mapping(choice, "delta")
            if details := objects(delta, "reasoning_details"):
                moved = [{**each, "index": integer(each, "index") + self._details_before} for each in details]
                delta = {**delta, "reasoning_details": moved}
            choices.append({**choice, "delta": delta})
        return {**event, "id": self.id or event.get("id"), "choices": choices} if "choices" in event else event

    def _no_text(self) -> Json:
        return {"delta": {}}

    def _usage_with_reason(self) -> bool:
        """A client that did not ask for a chunk without choices may fail on one."""
        return not self.ask.wants_usage and bool(self.envelope.get("usage"))

    def _chunk(self, choices: list[Json]) -> Json:
        return {**{key: self.envelope[key] for key in _ENVELOPE if key in self.envelope}, "choices": choices}


def server_of(event: object) -> str:
    get = fields(event)
    build = get("system_fingerprint") if isinstance(get("system_fingerprint"), str) else ""
    if _LLAMA_BUILD.fullmatch(build):
        return "llama-server"
    names = event if isinstance(event, dict) else getattr(event, "__pydantic_extra__", None) or ()
    return "vllm" if build.startswith("vllm-") or "prompt_token_ids" in names else ""


def reason_fields(stop: Stop) -> Json:
    return {"finish_reason": "repetition" if stop.stop_as == "repetition" else "length", "stop_reason": STOP_REASON}


def usage_fields(usage: Usage) -> Json:
    counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
    return {**counts, "total_tokens": usage.input + usage.output, **estimated(usage)}


def _with_empty_fields(whole: Json) -> Json:
    """A whole reply with the empty fields that its server leaves out of a stream, and that programs may read."""
    server = server_of(whole)
    for choice in whole["choices"]:
        message = choice["message"]
        if server == "llama-server":
            message["content"] = message["content"] or ""
        elif server == "vllm":
            message["content"] = message["content"] or None
            empty = dict.fromkeys(("refusal", "audio", "function_call", "reasoning"))
            choice.update(dict.fromkeys(("stop_reason", "token_ids", "routed_experts")) | choice)
            choice["message"] = empty | message
    if server == "vllm":
        empty = dict.fromkeys(
            ("service_tier", "prompt_logprobs", "kv_transfer_params", "ec_transfer_params", "metrics")
        )
        return empty | whole
    return whole
