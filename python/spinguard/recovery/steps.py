"""A history as steps, each a message or a reply with the results of its calls, and the shorter forms of a step."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from spinguard.protocols.conversation import Message, Part, as_json, exchanges, replaced
from spinguard.protocols.history import History
from spinguard.recovery import call_records

MEDIA_SIZE = 4000  # An attachment costs a model about as much as this many characters, however it is encoded.
OWN_TEXT_FACTOR = 4  # The model's words and arguments are cut to this many times the length of a result.


@dataclass(eq=False)
class Step:
    """Messages that stay or go together."""

    history: History
    messages: list[Message]

    @property
    def is_reply(self) -> bool:
        return self.messages[0].role == "assistant"

    @cached_property
    def calls(self) -> list[tuple[Part, Part | None]]:
        return exchanges(self.messages)

    @property
    def is_removable(self) -> bool:
        """Whether a record can stand for it: it is a reply, its calls and results pair up, and it has nothing opaque.

        A tool that the server runs may have its result in the next reply.
        """
        results = sum(len(message.of("result")) for message in self.messages)
        opaque = any(message.of("other") for message in self.messages if message.role == "assistant")
        return self.is_reply and not opaque and results == len(self.calls) and all(result for _, result in self.calls)

    def whole(self) -> list[Any]:
        return [message.raw for message in self.messages]

    def shortened(self, limit: int, *, keep_media: bool) -> list[Any]:
        """The messages with each result cut to about `limit` characters, and the model's own text cut as well."""
        return [_shortened(message, limit, keep_media) for message in self.messages]

    def record(self, width: int) -> list[str]:
        """A line for each call, after those that an earlier compaction left in the reply."""
        texts = (part.text for message in self.messages if message.role == "assistant" for part in message.of("text"))
        earlier = [line for text in texts for line in call_records.lines_in(text)]
        return [*earlier, *(call.record(result, width) for call, result in self.calls if result)]

    def given(self) -> list[Any]:
        """What stays when the reply and its results go: whatever the user or the system said among them."""
        rest = []
        for message in self.messages:
            if message.role != "assistant":
                results = {part.path[:2] for part in message.of("result")}
                attached = [part for part in message.parts if part.path[:2] in results]
                only_results = message.role == "tool" and any(len(path) == 1 for path in results)
                if not only_results and (raw := self.history.without(message, attached) if results else message.raw):
                    rest.append(raw)
        return rest


def split(history: History, conversation: Iterable[Message]) -> list[Step]:
    steps: list[Step] = []
    caller = None  # The index of the latest step that called a tool.
    for message in conversation:
        if message.role == "tool" and caller is not None:
            for between in steps[caller + 1 :]:
                steps[caller].messages += between.messages
            del steps[caller + 1 :]
            steps[caller].messages.append(message)
        elif steps and not history.ALTERNATES and message.role == "assistant" == steps[-1].messages[-1].role:
            steps[-1].messages.append(message)
        else:
            steps.append(Step(history, [message]))
        if message.role == "assistant" and message.of("call", "other"):
            caller = len(steps) - 1
    return steps


def size(history: History, messages: list[Any]) -> int:
    """Characters of JSON, with each attachment counted as `MEDIA_SIZE`."""
    media = [part for message in map(history.read, messages) for part in message.of("media")]
    return (len(as_json(messages)) if messages else 0) + sum(MEDIA_SIZE - len(as_json(part.body)) for part in media)


def _shortened(message: Message, limit: int, keep_media: bool) -> Any:
    raw = message.raw
    for part in message.parts:
        if part.seal:
            continue
        if part.kind == "result":
            body = _shorter_result(part, message.of("media"), limit, keep_media)
        elif message.role != "assistant":
            continue
        elif part.kind == "call":
            body = _shorter_arguments(part.body, limit * OWN_TEXT_FACTOR)
        else:
            records, words = call_records.split(part.text)
            body = records + _cut(words, limit * OWN_TEXT_FACTOR)
        if body != part.body:
            raw = replaced(raw, part.path, body)
    return raw


def _shorter_result(result: Part, media: list[Part], limit: int, keep_media: bool) -> Any:
    if isinstance(result.body, Mapping):
        return _shorter_object(result.body, limit)
    has_media = any(part.path[:-1] == result.path for part in media)
    if (keep_media or not has_media) and len(result.text) <= limit:
        return result.body
    return _cut(result.text, limit)


def _shorter_arguments(arguments: Any, limit: int) -> Any:
    """Arguments that were a JSON object stay one, since servers parse them."""
    if not isinstance(arguments, str):
        return _shorter_object(arguments, limit)
    if len(arguments) <= limit:
        return arguments
    try:
        return as_json(_shorter_object(json.loads(arguments), limit))
    except ValueError:
        return _cut(arguments, limit)


def _shorter_object(value: Any, limit: int) -> Any:
    """The value with its long strings cut or, if it is long for the number of its items, the cut text of it."""
    if len(text := as_json(value)) <= limit:
        return value
    shorter = _cut_strings(value, limit // 2)
    return shorter if len(as_json(shorter)) <= 2 * limit else {"shortened": _cut(text, limit)}


def _cut_strings(value: Any, limit: int) -> Any:
    if isinstance(value, Mapping):
        return {key: _cut_strings(item, limit) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_cut_strings(item, limit) for item in value]
    return _cut(value, limit) if isinstance(value, str) else value


def _cut(text: str, limit: int) -> str:
    """The text without its middle."""
    cut = len(text) - limit
    note = f"\n[{cut:,} characters left out]\n"
    return text if cut <= len(note) else text[: limit // 2] + note + text[limit // 2 + cut :]
