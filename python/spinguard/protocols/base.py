"""The interface behind which each protocol keeps its keys."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Final, NamedTuple

from ..settings import StopAs
from ..wire import Delta, Usage
from ..wire.fields import Json, string
from ..wire.framing import SSE, Framing, dump
from ..wire.merge import Merger
from .history import History

MARKER: Final = "spinguard"
"""The field of a closing event or a whole reply that says what repeated, and what was done about it."""


class Ask(NamedTuple):
    """What a request asks for."""

    model: str = ""
    stream: bool = False
    choices: int = 1
    echoed: int | None = 0
    """Characters of the prompt that an answer begins with, or None if that cannot be told."""
    wants_usage: bool = False
    """A stream that is not stopped would end with its usage."""
    assembles: bool = False
    """The whole reply can be put together from a stream, with nothing lost."""


class Stop(NamedTuple):
    """How to end a choice that looped. With no `usage`, the reply keeps the server's own."""

    choice: int
    stop_as: StopAs
    marker: Json
    usage: Usage | None = None


class Transcript:
    """What a client has received of one stream, as parsed JSON: enough to end it and, with `keep`, to make it whole."""

    PIECEWISE: ClassVar[Collection[str]] = ()
    """The keys of strings that arrive in pieces."""

    def __init__(self, ask: Ask, keep: bool) -> None:
        self.ask = ask
        self.keep = keep
        self.merger = Merger(self.PIECEWISE)
        self.id = ""
        self.can_splice = True
        """Another attempt can follow in the same stream."""

    def add(self, event: Json) -> None:
        """Take an event. While `merger.extendable`, give the text of further ones like it to `merger.extend`."""
        self.merger.begin_event()
        self._add(event)

    def _add(self, event: Json) -> None:
        raise NotImplementedError

    def whole(self) -> Json:
        """The reply that a request without a stream would have had."""
        raise NotImplementedError

    def end_choice(self, stop: Stop) -> list[Json]:
        """The events that end the choice as cut short."""
        raise NotImplementedError

    def usage_events(self, stop: Stop) -> list[Json]:
        """What follows the last choice's end, or comes before an error."""
        return []

    def error_events(self, error: Json, stop: Stop) -> list[Json]:
        """The events that end the stream with `error`."""
        return [error]

    def interrupt(self) -> list[Json]:
        """Another attempt follows. The events that close what this one left open."""
        return []

    def splice(self, event: Json) -> Json | None:
        """An event of a later attempt as it fits into this stream, or None to leave it out."""
        return event


class Format:
    """Events that can be read for their text. A framework's chunks are no more than that."""

    name: ClassVar[str]
    volatile: ClassVar[frozenset[str]] = frozenset()
    """Keys whose values change from event to event and mean nothing to a guard."""

    def claims(self, event: object) -> bool:
        """Say whether `event`, as parsed JSON or an SDK object, is one of this format."""
        raise NotImplementedError

    def read(self, event: object) -> list[Delta]:
        """What the event brings. One that is unknown, or of any other shape, brings nothing."""
        raise NotImplementedError

    def claims_whole(self, reply: object) -> bool:
        return False

    def read_whole(self, reply: object) -> list[Delta]:
        """The deltas of a whole reply. Each text is the very string that the reply holds."""
        raise NotImplementedError

    def message_from(self, events: Sequence[Any]) -> Any | None:
        """The message that a framework's chunks add up to, where the framework has a way to join them."""
        return None

    def server(self, event: object) -> str:
        """The server's kind, "llama-server" or "vllm", if the first event of a stream shows it."""
        return ""

    def abort(self, stream: object) -> None:
        """Stop what writes an async stream of this format, where closing the stream does not."""


class Protocol(Format):
    """An HTTP API. `name` is its label in logs and metrics."""

    routes: ClassVar[tuple[str, ...]]
    """The ends of the paths that it serves."""
    framing: ClassVar[Framing] = SSE
    done: ClassVar[bytes] = b""
    """The data of a stream's last frame, where that is no event."""
    transcript: ClassVar[type[Transcript]]
    history: ClassVar[History]

    def ask(self, path: str, request: Json) -> Ask:
        raise NotImplementedError

    def streamed(self, request: Json) -> Json:
        """A request that `assembles`, changed to ask for a stream."""
        return {**request, "stream": True}

    def id_of(self, reply: Json) -> str:
        return string(reply, "id")

    def unwrap(self, item: object) -> object:
        """The server's event within an item of an SDK's stream."""
        return item

    def cut(self, reply: Json, stop: Stop) -> Json:
        """A whole reply, or the event that ends a choice, changed to read as cut short and to hold no tool call."""
        raise NotImplementedError

    def unfinished(self, event: Json, choice: int) -> Json | None:
        """The prose of an event that also ends `choice` or holds a call of it. None if it has none."""
        return None

    def without_choices(self, event: Json, choices: Collection[int]) -> Json | None:
        """The event for the other choices, or None if it has nothing for them."""
        return None

    def prepend(self, reply: Json, reasoning: str, answer: str) -> Json:
        """A whole reply with the prefill that it went on from. Needed only where `History.prefill` gives one."""
        raise NotImplementedError

    def message(self, reply: Json) -> list[Any]:
        """What to append to a history for a whole reply, signatures included."""
        raise NotImplementedError

    def say(self, text: str, ask: Ask, marker: Json) -> list[Json]:
        """The stream of a finished reply that no model wrote."""
        raise NotImplementedError

    def error(self, kind: str, message: str, status: int) -> Json:
        """An error, as a body or as an event, that this protocol's clients raise."""
        return error(kind, message)

    def done_frame(self) -> bytes:
        """What follows the events of a stream that did not fail."""
        return self.framing.frame(self.done) if self.done else b""

    def encode(self, events: Sequence[Json]) -> bytes:
        # A name comes from the server, and must not end its line.
        return b"".join(self.framing.frame(dump(each), json.dumps(string(each, "type"))[1:-1]) for each in events)


def error(kind: str, message: str) -> Json:
    """An error in a shape that the clients of OpenAI and of Anthropic both read."""
    return {"type": "error", "message": message, "error": {"type": kind, "message": message}}


def is_stop_marker(marker: object) -> bool:
    """A marker may also just tell of earlier attempts."""
    return bool(string(marker, "kind"))


def estimated(usage: Usage) -> Json:
    """The field that marks a usage object as an estimate."""
    return {"estimated": True} if usage.estimated else {}


def is_plain(request: Json, *options: str) -> bool:
    """Say whether a request sets none of `options`."""
    return all(request.get(option) is None or request[option] is False for option in options)
