"""Anthropic's Messages. The text blocks of a message are one channel, and so are its thinking blocks."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable
from typing import Any

from ..wire import ANSWER, REASONING, Channel, Delta, End, Failure, ServerStop, Text, Usage
from ..wire.fields import Fields, Json, array, field, integer, json_text, mapping, objects, string, without
from ..wire.framing import parse
from ..wire.merge import joined, slot
from .base import MARKER, Ask, Protocol, Stop, Transcript, estimated, is_plain, is_stop_marker
from .conversation import Message, Part, Path
from .history import History, Request, texts_in

_EVENTS = {"message_start", "message_delta", "message_stop", "ping"}
_EVENTS |= {"content_block_start", "content_block_delta", "content_block_stop"}
_CUT = "max_tokens"  # The one stop reason that says a reply was cut, and on which no tool is run.
_CUT_REASONS = (_CUT, "model_context_window_exceeded")
_VLLM_ID = re.compile(r"chatcmpl-[0-9a-f]{16}")


class MessagesTranscript(Transcript):
    PIECEWISE = frozenset({"text", "thinking", "partial_json"})

    def __init__(self, ask: Ask, keep: bool) -> None:
        super().__init__(ask, keep)
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._open: int | None = None
        self._next = self._before = 0  # Indexes of blocks in use, now and by earlier attempts.

    def _add(self, event: Json) -> None:
        kind, index = string(event, "type"), integer(event, "index")
        if kind == "message_start":
            self._message = {**mapping(event, "message")}
            self.id, self._usage = string(self._message, "id"), mapping(self._message, "usage")
        elif kind == "message_delta":
            counts = {key: value for key, value in mapping(event, "usage").items() if value is not None}
            self._message |= without(event, "type", "delta") | mapping(event, "delta")
            self._message["usage"] = self._usage = self._usage | counts
        elif kind == "content_block_stop":
            self._open = None
        elif kind in ("content_block_start", "content_block_delta"):
            self._open, self._next = index, max(self._next, index + 1)
            if self.keep:
                self._add_to_block(self._blocks.setdefault(index, {}), event)

    def _add_to_block(self, block: Json, event: Json) -> None:
        delta = mapping(event, "delta")
        if "citation" in delta:
            slot(block, "citations", list).append(delta["citation"])
        else:
            # llama-server may leave out the event that starts a block.
            block.setdefault("type", "thinking" if "thinking" in delta else "text")
            self.merger.merge(block, mapping(event, "content_block") or without(delta, "type"))

    def whole(self) -> Json:
        content = []
        for index in sorted(self._blocks):
            block = joined(self._blocks[index])
            if arguments := block.pop("partial_json", ""):
                block["input"] = parse(json_text(arguments)) or {}
            content.append(block)
        whole = {"type": "message", "role": "assistant", **self._message, "content": content}
        if not _VLLM_ID.fullmatch(self.id):
            return whole
        # vLLM's whole reply has no empty field, and at least one block.
        whole["content"] = content or [{"type": "text", "text": ""}]
        return {key: value for key, value in whole.items() if value is not None}

    def end_choice(self, stop: Stop) -> list[Json]:
        usage = _usage(stop.usage or Usage(), self._usage)
        ending = {"type": "message_delta", "delta": {"stop_reason": _CUT, "stop_sequence": None}, "usage": usage}
        return [*self.interrupt(), {**ending, MARKER: stop.marker}, {"type": "message_stop"}]

    def interrupt(self) -> list[Json]:
        self._before, index, self._open = self._next, self._open, None
        return [] if index is None else [{"type": "content_block_stop", "index": index}]

    def splice(self, event: Json) -> Json | None:
        if event.get("type") == "message_start" and self._message:
            return None
        return {**event, "index": integer(event, "index") + self._before} if "index" in event else event


class MessagesHistory(History):
    SYSTEM_KEYS = ("system",)
    SIGNS_REASONING = True

    def recognizes(self, message: Any) -> bool:
        for block in array(message, "content"):
            kind = string(block, "type")
            if kind.endswith(("tool_use", "tool_result")) or kind in ("redacted_thinking", "compaction"):
                return True
            if isinstance(field(block, "thinking"), str) or field(block, "source"):
                return True
        return False

    def output_format(self, request: Request) -> list[object]:
        return list(filter(None, [field(request.get("output_config"), "format"), request.get("output_format")]))

    def can_resend(self, request: Request) -> bool:
        """The server calls MCP tools itself. A stream is not retried after a call, but a whole reply would be."""
        return bool(request.get("stream")) or not request.get("mcp_servers")

    def _read(self, message: Any, get: Fields) -> Message:
        parts, role = self._content(get("content")), get("role")
        if role in ("assistant", "system"):
            return Message(role, parts, message)
        return Message("tool" if any(part.kind == "result" for part in parts) else "user", parts, message)

    def _block(self, block: Any, get: Fields, path: Path) -> list[Part]:
        kind = string(block, "type")
        if kind.endswith("thinking"):
            is_signed = get("signature") or kind == "redacted_thinking"
            return [
                Part("reasoning", string(block, "thinking"), (*path, "thinking"), seal="bound" if is_signed else "")
            ]
        if kind.endswith("tool_use"):
            parts = [Part("call", get("input"), (*path, "input"), string(block, "id"), string(block, "name"))]
        elif kind.endswith("tool_result"):
            parts = self._result(get("content"), (*path, "content"), get("tool_use_id"))
            parts[0].failed = get("is_error") is True
        else:
            return super()._block(block, get, path)
        if kind not in ("tool_use", "tool_result"):
            parts[0].seal, parts[0].hosted = "fixed", True
        return parts

    def _takes_user_text(self, message: Message) -> bool:
        return message.role == "tool" or super()._takes_user_text(message)

    def _document_texts(self, attachment: Any) -> Iterable[str]:
        source = field(attachment, "source")
        return texts_in(field(source, "data") if field(source, "type") == "text" else field(source, "content"))


class Messages(Protocol):
    name = "messages"
    routes = ("/messages",)
    transcript = MessagesTranscript
    history = MessagesHistory()

    def claims(self, event: object) -> bool:
        return string(event, "type") in _EVENTS

    def claims_whole(self, reply: object) -> bool:
        # A message of the Responses API has the same type, but neither of these.
        has_ending = field(reply, "stop_reason") is not None or field(reply, "usage") is not None
        return field(reply, "type") == "message" and has_ending

    def read(self, event: object) -> list[Delta]:
        kind = string(event, "type")
        if kind == "content_block_delta":
            return _read_block(field(event, "delta"), integer(event, "index"))
        if kind == "content_block_start":
            return _read_block(field(event, "content_block"), integer(event, "index"))
        if kind == "content_block_stop":
            return [End(call=integer(event, "index"))]
        if kind == "message_start":
            return [Usage(integer(field(field(event, "message"), "usage"), "input_tokens"))]
        if kind == "message_delta":
            return _read_ending(event, string(field(event, "delta"), "stop_reason"))
        return [End()] if kind == "message_stop" else [Failure()] if kind == "error" else []

    def read_whole(self, reply: object) -> list[Delta]:
        blocks = [delta for index, block in enumerate(array(reply, "content")) for delta in _read_block(block, index)]
        return blocks + _read_ending(reply, string(reply, "stop_reason"))

    def ask(self, path: str, request: Json) -> Ask:
        stream, last = request.get("stream") is True, (objects(request, "messages") or [{}])[-1]
        is_prefill = last.get("role") == "assistant"
        # llama-server's whole reply repeats a prefill.
        prefill = string(last, "content") or "".join(string(block, "text") for block in array(last, "content"))
        echoed = len(prefill) if is_prefill and not stream else 0
        assembles = bool(last) and not is_prefill and is_plain(request, "stream")  # Other APIs have this route too.
        return Ask(string(request, "model"), stream, 1, echoed, True, assembles)

    def cut(self, reply: Json, stop: Stop) -> Json:
        reason = {"stop_reason": _CUT, "stop_sequence": None}
        usage = {"usage": _usage(stop.usage, mapping(reply, "usage"))} if stop.usage else {}
        if reply.get("type") == "message_delta":
            return {**reply, "delta": mapping(reply, "delta") | reason, **usage, MARKER: stop.marker}
        content = [block for block in objects(reply, "content") if block.get("type") != "tool_use"]
        return {**reply, "content": content, **reason, **usage, MARKER: stop.marker}

    def message(self, reply: Json) -> list[Any]:
        # The API refuses an empty text block, which it may itself have sent.
        content = [block for block in objects(reply, "content") if block.get("type") != "text" or block.get("text")]
        return [{"role": "assistant", "content": content}]

    def say(self, text: str, ask: Ask, marker: Json) -> list[Json]:
        usage = {"input_tokens": 0, "output_tokens": 0}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": ask.model}
        ending = {"stop_reason": "end_turn", "stop_sequence": None}
        return [
            {"type": "message_start", "message": {**message, "content": [], **dict.fromkeys(ending), "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": usage, MARKER: marker},
            {"type": "message_stop"},
        ]


def blames_thinking(problem: str) -> bool:
    """Whether the text of a refusal is about the thinking in a history. Gateways pass it on in any protocol."""
    return "thinking" in problem and ("signature" in problem or "block" in problem)


def _read_block(block: object, index: int) -> list[Delta]:
    kind = string(block, "type")
    if kind in ("text_delta", "text"):
        return [Text(ANSWER, string(block, "text"))]
    if kind in ("thinking_delta", "thinking"):
        return [Text(REASONING, string(block, "thinking"))]
    if kind == "input_json_delta" or kind.endswith("tool_use"):
        arguments = string(block, "partial_json") or json_text(field(block, "input") or None)
        return [Text(Channel("tool", 0, index), arguments, string(block, "id"), string(block, "name"))]
    return []


def _read_ending(node: object, reason: str) -> list[Delta]:
    usage = field(node, "usage")
    deltas: list[Delta] = [ServerStop()] if is_stop_marker(field(node, MARKER)) else []
    deltas.append(End(reason=reason, cut=reason in _CUT_REASONS))
    return [*deltas, Usage(integer(usage, "input_tokens"), integer(usage, "output_tokens"))]


def _usage(usage: Usage, known: Json) -> Json:
    """The server's own count of the input stays, since it may be split by what was cached."""
    return {"input_tokens": usage.input, **known, "output_tokens": usage.output, **estimated(usage)}
