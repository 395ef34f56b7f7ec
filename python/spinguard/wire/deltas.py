"""What every protocol's events are reduced to: text on a channel, and the end of a choice or a tool call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple, cast

MARKER: Final = "spinguard"
"""The field of a closing event that says what repeated."""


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
    """The end of a choice or, with `call`, of one tool call. `looped` is the server's own repetition stop."""

    choice: int = 0
    call: int | str | None = None
    reason: str = ""
    looped: bool = False


Delta = Text | End
Fields = Callable[[str], Any]

_NOT_A_MODEL: Any = object()


def fields(node: Any) -> Fields:
    """Looks up the fields of parsed JSON or of an SDK object. A missing one is None."""
    if type(node) is dict:
        return node.get
    # Asking a pydantic model for an attribute that it lacks costs more than reading a whole event from its dicts.
    extra = getattr(node, "__pydantic_extra__", _NOT_A_MODEL)
    if extra is not _NOT_A_MODEL:
        return cast(Fields, ({**node.__dict__, **extra} if extra else node.__dict__).get)
    return node.get if isinstance(node, Mapping) else lambda name: getattr(node, name, None)


def field(node: object, name: str) -> Any:
    return fields(node)(name)


def string(node: object, name: str) -> str:
    value = fields(node)(name)
    return value if isinstance(value, str) else ""


def integer(node: object, name: str) -> int:
    value = fields(node)(name)
    return value if isinstance(value, int) else 0


def array(node: object, name: str) -> Sequence[Any]:
    value = fields(node)(name)
    return value if isinstance(value, (list, tuple)) else ()
