"""Gemini's `generateContent`. The wire spells its keys in camel case, and Google's SDK with underscores."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal

from ..wire import Channel, Delta, End, Failure, ServerStop, Text, Usage
from ..wire.fields import Fields, Json, array, field, integer, json_text, mapping, objects, string, without
from ..wire.merge import joined
from .base import MARKER, Ask, Protocol, Stop, Transcript, is_stop_marker
from .conversation import Message, Part, Path, Role, Seal, updated
from .history import History, Request, texts_in

_MODEL = re.compile(r"([^/]*):\w+/?$")
_CUT = "MAX_TOKENS"
# The kind of each part that belongs to a tool, and the key of its body.
_TOOL_PARTS: dict[str, tuple[Literal["call", "result"], str]] = {
    "functionCall": ("call", "args"),
    "functionResponse": ("result", "response"),
    "executableCode": ("call", "code"),
    "codeExecutionResult": ("result", "output"),
}


class GeminiTranscript(Transcript):
    PIECEWISE = frozenset({"text"})

    def __init__(self, ask: Ask, keep: bool) -> None:
        super().__init__(ask, keep)
        self._envelope: Json = {}
        self._candidates: dict[int, tuple[Json, list[Json]]] = {}  # The fields of each, and its parts.

    def _add(self, event: Json) -> None:
        event = _without_nulls(event)
        self._envelope |= without(event, "candidates", "sdkHttpResponse")
        self.id = self.id or string(event, "responseId")
        for candidate in objects(event, "candidates") if self.keep else ():
            whole, parts = self._candidates.setdefault(integer(candidate, "index"), ({}, []))
            whole |= without(candidate, "content")
            for part in objects(candidate.get("content"), "parts"):
                # A part with a signature must go back as it came, joined to no other.
                if not (
                    parts and _is_prose(part) and _is_prose(parts[-1]) and _is_thought(part) == _is_thought(parts[-1])
                ):
                    parts.append({})
                if _is_prose(part):
                    self.merger.merge(parts[-1], part)
                else:
                    parts[-1], self.merger.extendable = part, False

    def whole(self) -> Json:
        candidates = [
            {**whole, "content": {"role": "model", "parts": joined(parts)}}
            for _, (whole, parts) in sorted(self._candidates.items())
        ]
        return {**self._envelope, "candidates": candidates}

    def end_choice(self, stop: Stop) -> list[Json]:
        candidate = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": _CUT, "index": stop.choice}
        envelope: Json = {key: self._envelope[key] for key in ("modelVersion", "responseId") if key in self._envelope}
        return [{"candidates": [candidate], **envelope, **_ending(stop)}]


class GeminiHistory(History):
    KEY = "contents"

    def recognizes(self, message: Any) -> bool:
        return field(message, "parts") is not None and field(message, "content") is None

    def message(self, role: Role, text: str) -> Any:
        return {"role": "model" if role == "assistant" else "user", "parts": [{"text": text}]}

    def output_format(self, request: Request) -> list[object]:
        config = _get(request, "generationConfig")
        is_text = _get(config, "responseMimeType") in (None, "text/plain")
        schemas = [_get(config, "responseSchema"), _get(config, "responseJsonSchema")]
        return list(filter(None, schemas)) or ([] if is_text else [{}])

    def with_sampling(self, request: Request, sampling: Mapping[str, Any]) -> dict[str, Any]:
        key = _key(request, "generationConfig")
        changed = {re.sub("_(.)", lambda letter: letter[1].upper(), name): value for name, value in sampling.items()}
        return {**request, key: {**without(mapping(request, key), *sampling), **changed}}

    def _with_text(self, message: Any, text: str, first: bool) -> Any:
        parts = _parts(message)
        return updated(message, {"parts": [{"text": text}, *parts] if first else [*parts, {"text": text}]})

    def _read(self, message: Any, get: Fields) -> Message:
        is_list = isinstance(get("parts"), (list, tuple))
        parts = [_part(each, ("parts", i) if is_list else ("parts",)) for i, each in enumerate(_parts(message))]
        if get("role") in ("model", "assistant"):
            return Message("assistant", parts, message)
        return Message("tool" if any(part.kind == "result" for part in parts) else "user", parts, message)

    def _given_texts(self, request: Request) -> Iterator[str]:
        instruction = _get(request, "systemInstruction")
        yield from texts_in(_parts(instruction) or instruction)
        yield from super()._given_texts(request)


class Gemini(Protocol):
    name = "gemini"
    routes = (":streamGenerateContent", ":generateContent")
    transcript = GeminiTranscript
    history = GeminiHistory()

    def claims(self, event: object) -> bool:
        candidates = array(event, "candidates")
        is_answered = any(array(field(each, "content"), "parts") or _get(each, "finishReason") for each in candidates)
        return is_answered or _get(event, "usageMetadata") is not None or _get(event, "promptFeedback") is not None

    def claims_whole(self, reply: object) -> bool:
        return self.claims(reply) and all(_get(each, "finishReason") for each in array(reply, "candidates"))

    def read(self, event: object) -> list[Delta]:
        deltas: list[Delta] = []
        for candidate in array(event, "candidates"):
            choice = integer(candidate, "index")
            for index, part in enumerate(array(field(candidate, "content"), "parts")):
                deltas += _read_part(part, choice, index)
            if (reason := _get(candidate, "finishReason")) and isinstance(reason, str):
                reason = getattr(reason, "value", reason)
                deltas += [ServerStop(choice)] if is_stop_marker(field(event, MARKER)) else []
                deltas.append(End(choice, reason=reason, cut=reason == _CUT))
        if usage := _get(event, "usageMetadata"):
            read, said, thought = (_get(usage, f"{kind}TokenCount") for kind in ("prompt", "candidates", "thoughts"))
            deltas.append(Usage(_count(read), _count(said) + _count(thought)))
        return [Failure(integer(error, "code"))] if (error := field(event, "error")) else deltas

    def read_whole(self, reply: object) -> list[Delta]:
        """Without `alt=sse` a stream is one JSON array."""
        return [delta for event in (reply if isinstance(reply, list) else [reply]) for delta in self.read(event)]

    def ask(self, path: str, request: Json) -> Ask:
        """A whole reply does not assemble: its parts, and where their signatures stand, differ from a stream's."""
        model, choices = _MODEL.search(path), _count(_get(_get(request, "generationConfig"), "candidateCount"))
        return Ask(model[1] if model else "", self.routes[0] in path, max(choices, 1), wants_usage=True)

    def id_of(self, reply: Json) -> str:
        return string(reply, "responseId")

    def cut(self, reply: Json, stop: Stop) -> Json:
        return {**_change(reply, stop.choice, {"finishReason": _CUT}), **_ending(stop)}

    def unfinished(self, event: Json, choice: int) -> Json | None:
        return _change(event, choice, {})

    def without_choices(self, event: Json, choices: Collection[int]) -> Json | None:
        others = [each for each in objects(event, "candidates") if integer(each, "index") not in choices]
        return {**event, "candidates": others} if others else None

    def message(self, reply: Json) -> list[Any]:
        parts = objects((objects(reply, "candidates") or [{}])[0].get("content"), "parts")
        return [{"role": "model", "parts": [part for part in parts if part != {"text": ""}]}]

    def say(self, text: str, ask: Ask, marker: Json) -> list[Json]:
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP", "index": 0}
        return [{"candidates": [candidate], "modelVersion": ask.model, **_ending(Stop(0, "length", marker, Usage()))}]

    def error(self, kind: str, message: str, status: int) -> Json:
        """Google's SDK takes an event for an error only if this is its first key."""
        return {
            "error": {
                "code": status,
                "message": message,
                "status": "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE",
            }
        }


def _get(node: object, name: str) -> Any:
    """The field `name`, in either spelling."""
    value = field(node, name)
    return field(node, _with_underscores(name)) if value is None else value


def _key(node: object, name: str) -> str:
    """The spelling of `name` that `node` uses."""
    other = _with_underscores(name)
    return name if field(node, other) is None else other


@cache
def _with_underscores(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def _count(value: object) -> int:
    return value if isinstance(value, int) else 0


def _read_part(part: object, choice: int, index: int) -> list[Delta]:
    if text := string(part, "text"):
        return [Text(Channel("reasoning" if _is_thought(part) else "answer", choice), text)]
    channel = Channel("tool", choice, index)
    if code := string(_get(part, "executableCode"), "code"):
        return [Text(channel, code), End(choice, index)]
    if (call := _get(part, "functionCall")) is None:
        return []
    # Vertex AI can stream the arguments, a piece of one value at a time.
    pieces = "".join(
        json_text(_get(piece, "stringValue")) for piece in array(call, "partialArgs") or array(call, "partial_args")
    )
    text = json_text(field(call, "args")) or pieces
    ending = [] if _get(call, "willContinue") else [End(choice, index)]
    return [Text(channel, text, string(call, "id"), string(call, "name")), *ending]


def _is_thought(part: object) -> bool:
    return bool(field(part, "thought"))


def _is_prose(part: Json) -> bool:
    return "text" in part and part.keys() <= {"text", "thought"}


def _without_nulls(value: Any) -> Any:
    """The SDK's objects hold every field. A null within a call's arguments is the model's."""
    if isinstance(value, dict):
        return {key: item if key == "args" else _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _change(event: Json, choice: int, ending: Json) -> Json:
    """The event with no call in `choice`, and with `ending` for its finish reason."""
    candidates = objects(event, "candidates")
    for place, candidate in enumerate(candidates):
        if integer(candidate, "index") == choice:
            parts = [part for part in objects(candidate.get("content"), "parts") if "functionCall" not in part]
            content = {"role": "model", **mapping(candidate, "content"), "parts": parts or [{"text": ""}]}
            candidates[place] = {**without(candidate, "finishReason"), "content": content, **ending}
    return {**event, "candidates": candidates}


def _ending(stop: Stop) -> Json:
    if stop.usage is None:
        return {MARKER: stop.marker}
    counts = {"promptTokenCount": stop.usage.input, "candidatesTokenCount": stop.usage.output}
    return {"usageMetadata": {**counts, "totalTokenCount": stop.usage.input + stop.usage.output}, MARKER: stop.marker}


def _parts(content: object) -> Sequence[Any]:
    """The API takes a single part in place of a list of one."""
    parts = field(content, "parts")
    return parts if isinstance(parts, (list, tuple)) else [parts] if parts else []


def _part(node: Any, path: Path) -> Part:
    if isinstance(node, str):
        return Part("text", node, path)
    seal: Seal = "fixed" if _get(node, "thoughtSignature") else ""
    if isinstance(text := field(node, "text"), str):
        return Part("reasoning" if _is_thought(node) else "text", text, (*path, "text"), seal=seal)
    for name, (kind, body) in _TOOL_PARTS.items():
        if (tool := _get(node, name)) is not None:
            path = (*path, _key(node, name), body)
            if name.startswith("function"):
                return Part(kind, field(tool, body), path, string(tool, "id"), string(tool, "name"), seal)
            return Part(kind, field(tool, body), path, name="code_execution", seal="fixed", hosted=True)
    return Part("media" if _get(node, "inlineData") or _get(node, "fileData") else "other", node, path, seal="fixed")
