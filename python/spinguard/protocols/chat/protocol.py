"""The chunks and whole replies of chat completions."""

from __future__ import annotations

import time
import uuid
from collections.abc import Collection
from typing import Any

from ...wire import ANSWER, Channel, Delta, End, Failure, ServerStop, Text, Usage
from ...wire.fields import Fields, Json, array, field, fields, integer, json_text, mapping, objects, string, without
from ..base import MARKER, Ask, Protocol, Stop, is_plain
from .history import REASONING_KEYS, ChatHistory
from .transcript import CALL_KEYS, STOP_REASON, ChatTranscript, reason_fields, server_of, usage_fields

# Options whose effect shows only in a whole reply, or differs there.
_WHOLE_ONLY = {"audio", "modalities", "echo", "prompt_logprobs", "return_token_ids", "return_prompt_text", "verbose"}
_WHOLE_ONLY |= {"use_beam_search", "best_of", "kv_transfer_params", "web_search_options", "stream_options", "logprobs"}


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
            {**_without_calls(choice), **reason_fields(stop)} if integer(choice, "index") == stop.choice else choice
            for choice in objects(reply, "choices")
        ]
        return {
            **reply,
            "choices": choices,
            **({"usage": usage_fields(stop.usage)} if stop.usage else {}),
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
        return [{**chunk, "choices": [choice]}, {**ending, "usage": usage_fields(Usage())}]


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


def _without_calls(choice: Json) -> Json:
    return choice | {key: without(mapping(choice, key), *CALL_KEYS) for key in ("delta", "message") if key in choice}
