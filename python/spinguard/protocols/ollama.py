"""Ollama's native API, chat and generate: one JSON object a line. A tool call arrives whole."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from ..wire import ANSWER, REASONING, Channel, Delta, End, Failure, ServerStop, Text, Usage
from ..wire.fields import Fields, Json, array, field, fields, integer, json_text, mapping, string, without
from ..wire.framing import NDJSON
from ..wire.merge import joined
from .base import MARKER, Ask, Protocol, Stop, Transcript, is_plain, is_stop_marker
from .chat import ChatHistory
from .conversation import Message, Part
from .history import Prefill, Request


class OllamaTranscript(Transcript):
    PIECEWISE = frozenset({"content", "response", "thinking"})

    def __init__(self, ask: Ask, keep: bool) -> None:
        super().__init__(ask, keep)
        self._whole: Json = {}
        self._latest: Json = {}

    def _add(self, event: Json) -> None:
        self._latest = event
        if self.keep:
            self.merger.merge(self._whole, event)

    def whole(self) -> Json:
        return dict(joined(self._whole))

    def end_choice(self, stop: Stop) -> list[Json]:
        is_chat = "message" in self._latest
        no_text = {"message": {"role": "assistant", "content": ""}} if is_chat else {"response": ""}
        return [{**_envelope(string(self._latest, "model") or self.ask.model), **no_text, **_ending(stop)}]


class OllamaHistory(ChatHistory):
    """The messages are chat's, with a few more fields. A request to generate has none, and is not retried."""

    SYSTEM_KEYS = ("system", "prompt", "suffix")

    def recognizes(self, message: Any) -> bool:
        get = fields(message)
        tools = (field(call, "function") for call in array(message, "tool_calls"))
        has_call = any(isinstance(field(tool, "arguments"), Mapping) for tool in tools)
        return has_call or bool(get("thinking") or get("images") or get("tool_name"))

    def output_format(self, request: Request) -> list[object]:
        return list(filter(None, [request.get("format")]))

    def prefill(self, request: Request, reasoning: str, answer: str, server: str) -> Prefill | None:
        return None

    def with_sampling(self, request: Request, sampling: Mapping[str, Any]) -> dict[str, Any]:
        return {**request, "options": {**mapping(request, "options"), **sampling}}

    def _read(self, message: Any, get: Fields) -> Message:
        said = super()._read(message, get)
        if said.role == "tool":
            said.parts[0].name = string(message, "tool_name") or said.parts[0].name
        elif thought := string(message, "thinking"):
            said.parts.insert(0, Part("reasoning", thought, ("thinking",)))
        images = enumerate(array(message, "images"))
        said.parts += [Part("media", image, ("images", index), seal="fixed") for index, image in images]
        return said


class Ollama(Protocol):
    name = "ollama"
    routes = ("/api/chat", "/api/generate")
    framing = NDJSON
    volatile = frozenset({"created_at"})
    transcript = OllamaTranscript
    history = OllamaHistory()

    def claims(self, event: object) -> bool:
        get = fields(event)
        has_text = isinstance(get("response"), str) or field(get("message"), "role") is not None
        return isinstance(get("done"), bool) and get("model") is not None and has_text

    def claims_whole(self, reply: object) -> bool:
        return self.claims(reply) and field(reply, "done") is True

    def read(self, event: object) -> list[Delta]:
        get = fields(event)
        said = get("message") or event
        texts = ((REASONING, string(said, "thinking")), (ANSWER, string(said, "content") or string(said, "response")))
        deltas: list[Delta] = [Text(channel, text) for channel, text in texts if text]
        for index, call in enumerate(array(said, "tool_calls")):
            tool = field(call, "function")
            arguments = json_text(field(tool, "arguments"))
            deltas += [
                Text(Channel("tool", 0, index), arguments, string(call, "id"), string(tool, "name")),
                End(0, index),
            ]
        if get("done") is True:
            reason = string(event, "done_reason") or "stop"
            deltas += [ServerStop()] if is_stop_marker(get(MARKER)) else []
            deltas.append(End(reason=reason, cut=reason in ("length", "repetition")))
            deltas.append(Usage(integer(event, "prompt_eval_count"), integer(event, "eval_count")))
        return [Failure()] if get("error") else deltas

    def read_whole(self, reply: object) -> list[Delta]:
        return self.read(reply)

    def ask(self, path: str, request: Json) -> Ask:
        stream = request.get("stream") is not False
        # A request with nothing to answer loads or unloads a model, and gets no stream.
        assembles = not stream and not is_plain(request, "messages", "prompt")
        return Ask(string(request, "model"), stream, wants_usage=True, assembles=assembles)

    def cut(self, reply: Json, stop: Stop) -> Json:
        return {**_without_calls(reply), **_ending(stop)}

    def unfinished(self, event: Json, choice: int) -> Json | None:
        return {**without(_without_calls(event), "done_reason"), "done": False}

    def message(self, reply: Json) -> list[Any]:
        said = {key: value for key, value in mapping(reply, "message").items() if value}
        return [{"role": "assistant", "content": string(reply, "response"), **said}]

    def say(self, text: str, ask: Ask, marker: Json) -> list[Json]:
        ending = {"done": True, "done_reason": "stop", "prompt_eval_count": 0, "eval_count": 0, MARKER: marker}
        return [{**_envelope(ask.model), "message": {"role": "assistant", "content": text}, **ending}]

    def error(self, kind: str, message: str, status: int) -> Json:
        return {"error": message}


def _envelope(model: str) -> Json:
    return {"model": model, "created_at": datetime.now(timezone.utc).isoformat().replace("+00:00", "Z")}


def _ending(stop: Stop) -> Json:
    counts = {"prompt_eval_count": stop.usage.input, "eval_count": stop.usage.output} if stop.usage else {}
    reason = "repetition" if stop.stop_as == "repetition" else "length"
    return {"done": True, "done_reason": reason, **counts, MARKER: stop.marker}


def _without_calls(event: Json) -> Json:
    return {**event, "message": without(mapping(event, "message"), "tool_calls")} if "message" in event else event
