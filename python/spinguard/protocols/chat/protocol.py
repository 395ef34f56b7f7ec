"""The chunks and whole replies of chat completions."""

from __future__ import annotations

import re
import time
import uuid
from collections.abc import Collection
from typing import Any

from ...wire import ANSWER, Channel, Delta, End, Failure, ServerStop, Text, Usage
from ...wire.calls import OpenCall
from ...wire.fields import Fields, Json, array, field, fields, integer, json_text, mapping, objects, string, without
from ...wire.merge import joined, slot
from ..base import MARKER, Ask, Protocol, Stop, Transcript, estimated, is_plain
from .history import REASONING_KEYS, SIGNED_KEYS, ChatHistory

STOP_REASON = "repetition_detected"  # vLLM's word. Gateways rewrite the finish reason, but keep the stop reason.

_CALLS = ("tool_calls", "function_call")
_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint")
_LLAMA_BUILD = re.compile(r"b\d+-[0-9a-f]+")

# Options whose effect shows only in a whole reply, or differs there.
_WHOLE_ONLY = {"audio", "modalities", "echo", "prompt_logprobs", "return_token_ids", "return_prompt_text", "verbose"}
_WHOLE_ONLY |= {"use_beam_search", "best_of", "kv_transfer_params", "web_search_options", "stream_options"}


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
        self.merger.merge(message, without(delta, *_CALLS, *SIGNED_KEYS))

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
        choice = {"index": stop.choice, **self._no_text(), **_reasons(stop)}
        usage = {"usage": _usage(stop.usage)} if stop.usage and self._usage_with_reason() else {}
        return [{**self._chunk([choice]), **usage, MARKER: stop.marker}]

    def usage_events(self, stop: Stop) -> list[Json]:
        return [{**self._chunk([]), "usage": _usage(stop.usage)}] if stop.usage and self.ask.wants_usage else []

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


class Chat(Protocol):
    name = "chat/completions"
    routes = ("/chat/completions",)
    done = b"[DONE]"
    volatile = frozenset({"created", "obfuscation"})
    transcript = ChatTranscript
    history = ChatHistory()

    def claims(self, event: object) -> bool:
        choices = field(self.unwrap(event), "choices")
        return isinstance(choices, (list, tuple)) and all(field(each, "delta") is not None for each in choices)

    def claims_whole(self, reply: object) -> bool:
        return any(field(choice, "message") is not None for choice in array(reply, "choices"))

    def unwrap(self, item: object) -> object:
        return field(item, "chunk") if field(item, "type") == "chunk" else item  # OpenAI's stream helper wraps each.

    def read(self, event: object) -> list[Delta]:
        get = fields(event)
        return _read(fields(get("chunk")) if get("type") == "chunk" else get, "delta")

    def read_whole(self, reply: object) -> list[Delta]:
        return _read(fields(reply), "message")

    def server(self, event: object) -> str:
        return server_of(self.unwrap(event))

    def ask(self, path: str, request: Json) -> Ask:
        stream, choices = request.get("stream") is True, max(integer(request, "n"), 1)
        last = (objects(request, "messages") or [{}])[-1]
        is_prefill = last.get("role") == "assistant"
        # vLLM's `echo` repeats a prefill, and llama-server's whole reply always does.
        echoes = is_prefill and (request.get("echo") or not stream)
        echoed = sum(len(delta.text) for delta in _read_message(last, 0, []) if isinstance(delta, Text)) * bool(echoes)
        assembles = choices == 1 and not is_prefill and is_plain(request, "stream", *_WHOLE_ONLY)
        wants_usage = bool(field(request.get("stream_options"), "include_usage"))
        return Ask(string(request, "model"), stream, choices, echoed, wants_usage, assembles)

    def streamed(self, request: Json) -> Json:
        return {**request, "stream": True, "stream_options": {"include_usage": True}}

    def cut(self, reply: Json, stop: Stop) -> Json:
        choices = [
            {**_without_calls(choice), **_reasons(stop)} if integer(choice, "index") == stop.choice else choice
            for choice in objects(reply, "choices")
        ]
        return {
            **reply,
            "choices": choices,
            **({"usage": _usage(stop.usage)} if stop.usage else {}),
            MARKER: stop.marker,
        }

    def unfinished(self, event: Json, choice: int) -> Json | None:
        choices = [
            {**without(_without_calls(each), "stop_reason"), "finish_reason": None}
            if integer(each, "index") == choice
            else each
            for each in objects(event, "choices")
        ]
        return {**event, "choices": choices}

    def without_choices(self, event: Json, choices: Collection[int]) -> Json | None:
        others = [each for each in objects(event, "choices") if integer(each, "index") not in choices]
        return {**event, "choices": others} if others else None

    def prepend(self, reply: Json, reasoning: str, answer: str) -> Json:
        [choice] = objects(reply, "choices") or [{"index": 0}]
        message = {"role": "assistant", **mapping(choice, "message")}
        default = "reasoning" if "reasoning" in message else "reasoning_content"
        for key, text in (
            (next((key for key in REASONING_KEYS if message.get(key)), default), reasoning),
            ("content", answer),
        ):
            if text:
                message[key] = text + string(message, key)
        return {**reply, "choices": [{**choice, "message": message}]}

    def message(self, reply: Json) -> list[Any]:
        message = mapping((objects(reply, "choices") or [{}])[0], "message")
        said = {key: value for key, value in message.items() if value and key != "annotations"}
        return [{"role": "assistant", "content": None if message.get("tool_calls") else "", **said}]

    def say(self, text: str, ask: Ask, marker: Json) -> list[Json]:
        chunk = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion.chunk", "created": int(time.time())}
        chunk["model"] = ask.model
        choice = {"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": None}
        ending = {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], MARKER: marker}
        return [{**chunk, "choices": [choice]}, {**ending, "usage": _usage(Usage())}]


def server_of(event: object) -> str:
    get = fields(event)
    build = get("system_fingerprint") if isinstance(get("system_fingerprint"), str) else ""
    if _LLAMA_BUILD.fullmatch(build):
        return "llama-server"
    names = event if isinstance(event, dict) else getattr(event, "__pydantic_extra__", None) or ()
    return "vllm" if build.startswith("vllm-") or "prompt_token_ids" in names else ""


def _read(get: Fields, key: str) -> list[Delta]:
    """Each node's fields are looked up once, and a type is checked only on a hit."""
    deltas: list[Delta] = []
    choices = get("choices")
    for node in choices if isinstance(choices, (list, tuple)) else ():
        choice = fields(node)
        index = choice("index")
        index = index if isinstance(index, int) else 0
        if (message := choice(key)) is not None:
            _read_message(message, index, deltas, is_whole=key == "message")
        elif isinstance(text := choice("text"), str):
            deltas.append(Text(Channel("answer", index), text))
        reason = choice("finish_reason")
        if reason == "repetition" or choice("stop_reason") == STOP_REASON:
            deltas.append(ServerStop(index))
        if reason and isinstance(reason, str):
            deltas.append(End(index, reason=reason, cut=reason in ("length", "repetition")))
    if usage := get("usage"):
        deltas.append(Usage(integer(usage, "prompt_tokens"), integer(usage, "completion_tokens")))
    if error := get("error"):
        deltas.append(Failure(integer(error, "code")))
    return deltas


def _read_message(node: object, choice: int, deltas: list[Delta], is_whole: bool = False) -> list[Delta]:
    get = fields(node)
    reasoning, answer = Channel("reasoning", choice), Channel("answer", choice) if choice else ANSWER
    # Servers send the same reasoning under several names.
    thoughts = get("reasoning_content") or get("reasoning") or get("reasoning_details") or get("thinking_blocks")
    if thoughts:
        _read_content(thoughts, reasoning, deltas)
    for content in (get("content"), get("refusal"), get("audio") and field(get("audio"), "transcript")):
        if content:
            _read_content(content, answer, deltas)
    if (calls := get("tool_calls")) and isinstance(calls, (list, tuple)):
        for place, call in enumerate(calls):
            tool = field(call, "function") or field(call, "custom")
            text = json_text(field(tool, "arguments") or field(tool, "input"))
            channel = Channel("tool", choice, place if is_whole else integer(call, "index"))
            deltas.append(Text(channel, text, string(call, "id"), string(tool, "name")))
    if tool := get("function_call"):
        deltas.append(Text(Channel("tool", choice, 0), json_text(field(tool, "arguments")), name=string(tool, "name")))
    if get("role") and not deltas:
        deltas.append(Text(answer, ""))  # The choice has begun.
    return deltas


def _read_content(content: object, channel: Channel, deltas: list[Delta]) -> None:
    if isinstance(content, str):
        deltas.append(Text(channel, content))
    elif isinstance(content, (list, tuple)):
        for part in content:
            if thinking := field(part, "thinking"):
                _read_content(thinking, Channel("reasoning", channel.choice), deltas)
            elif text := string(part, "text") or string(part, "summary") or string(part, "refusal"):
                deltas.append(Text(channel, text))


def _reasons(stop: Stop) -> Json:
    return {"finish_reason": "repetition" if stop.stop_as == "repetition" else "length", "stop_reason": STOP_REASON}


def _usage(usage: Usage) -> Json:
    counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
    return {**counts, "total_tokens": usage.input + usage.output, **estimated(usage)}


def _without_calls(choice: Json) -> Json:
    return choice | {key: without(mapping(choice, key), *_CALLS) for key in ("delta", "message") if key in choice}


def _with_empty_fields(whole: Json) -> Json:
    """A whole reply with the empty fields that its server leaves out of a stream, and that programs may read."""
    server = server_of(whole)
    for choice in whole["choices"]:
        message = choice["message"]
        if server == "llama-server":
            message["content"] = message["content"] or ""
        elif server == "vllm":
            message["content"] = message["content"] or (None if message.get("reasoning") else message["content"])
            empty = dict.fromkeys(("refusal", "annotations", "audio", "function_call", "reasoning"))
            choice.update(dict.fromkeys(("stop_reason", "token_ids", "routed_experts")) | choice)
            choice["message"] = empty | message
    if server == "vllm":
        return dict.fromkeys(("service_tier", "prompt_logprobs", "kv_transfer_params")) | whole
    return whole
