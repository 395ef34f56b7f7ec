"""The calls and turns of a history, in the terms that the guards take. It is read from its end, as far as needed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from spinguard.protocols.conversation import Message, Part, exchanges, is_media
from spinguard.protocols.history import History
from spinguard.tools.canonical import CallText, call_text
from spinguard.tools.notes import without_note


class Step(NamedTuple):
    """A call that ran, and the content of its result."""

    id: str
    name: str
    call: CallText
    result: object


class Turn(NamedTuple):
    """What the user said, and all that followed until they spoke again."""

    asked: list[Message]
    answered: list[Message]


def turns_backwards(history: History, messages: Sequence[Any]) -> Iterator[Turn]:
    """The turns of a conversation, latest first."""
    asked: list[Message] = []
    answered: list[Message] = []
    for message in map(history.read, reversed(messages)):
        if message.role == "user":
            asked.append(message)
        elif message.role != "system":
            if asked:
                yield Turn(asked[::-1], answered[::-1])
                asked, answered = [], []
            answered.append(message)
    yield Turn(asked[::-1], answered[::-1])


def replies_backwards(history: History, messages: Sequence[Any]) -> Iterator[list[Step]]:
    """The steps of each reply since the user last spoke, latest reply first. One that ran no call is left out."""
    group: list[Message] = []  # One reply and its results, backwards.
    for message in map(history.read, reversed(messages)):
        if message.role == "user":
            break
        if message.role == "tool" and group and group[-1].role == "assistant":
            if steps := steps_of(group[::-1]):
                yield steps
            group = []
        if message.role != "system":
            group.append(message)
    if steps := steps_of(group[::-1]):
        yield steps


def steps_of(messages: list[Message]) -> list[Step]:
    """The calls that the client ran. A server's own tools cannot be steered from outside."""
    return [
        Step(call.id, call.name, CallText(call_text(call.name, call.body)), _content_of(result))
        for call, result in exchanges(messages)
        if result is not None and not call.hosted
    ]


def _content_of(result: Part) -> object:
    """A result without any note of ours. One with an attachment is kept whole, since the news may be in that."""
    body = result.body
    if isinstance(body, Mapping) and len(body) == 1:  # A protocol that takes only objects has text wrapped in one.
        ((key, value),) = body.items()
        body = f"{key}: {value}" if isinstance(value, str) else body
    if not isinstance(body, str):
        if isinstance(body, (list, tuple)) and any(map(is_media, body)):
            return body
        body = result.text
    return without_note(body)
