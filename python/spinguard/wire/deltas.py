"""What the events of every protocol are reduced to."""

from __future__ import annotations

from typing import Final, Literal, NamedTuple


class Channel(NamedTuple):
    """One run of text within a reply. `call` tells the tool calls of a choice apart."""

    kind: Literal["reasoning", "answer", "tool"]
    choice: int = 0
    call: int | str | None = None


ANSWER: Final = Channel("answer")
REASONING: Final = Channel("reasoning")


class Text(NamedTuple):
    """More text on a channel. A tool call's id and name come where the server sends them, often with no text."""

    channel: Channel
    text: str
    call_id: str = ""
    name: str = ""


class End(NamedTuple):
    """The end of a choice or, with `call`, of one tool call.

    `reason` is the protocol's own word, and `cut` says that it stands for a reply that was cut short.
    """

    choice: int = 0
    call: int | str | None = None
    reason: str = ""
    cut: bool = False


class ServerStop(NamedTuple):
    """The server has itself stopped this choice for repeating. It comes with the choice's `End`, or before it."""

    choice: int = 0


class Usage(NamedTuple):
    """Tokens read and written so far, with 0 where the server has not said."""

    input: int = 0
    output: int = 0
    estimated: bool = False


class Failure(NamedTuple):
    """The server reports an error in place of the rest. `status` is the HTTP status that it names, or 0."""

    status: int = 0


Delta = Text | End | ServerStop | Usage | Failure


def choices_of(deltas: list[Delta]) -> set[int]:
    texts = {each.channel.choice for each in deltas if isinstance(each, Text)}
    return texts | {each.choice for each in deltas if isinstance(each, End)}
