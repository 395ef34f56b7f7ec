"""One module a protocol. No other module knows a protocol's keys, and none of these does I/O."""

from __future__ import annotations

from typing import Final

from ..wire import Delta
from .base import MARKER, Ask, Format, Protocol, Stop, Transcript
from .chat import Chat
from .completions import Completions
from .gemini import Gemini
from .messages import Messages
from .ollama import Ollama
from .responses import Responses

PROTOCOLS: Final[tuple[Protocol, ...]] = (Chat(), Completions(), Responses(), Messages(), Ollama(), Gemini())
FORMATS: Final[tuple[Format, ...]] = (*PROTOCOLS,)
"""All that a stream's items may be."""

__all__ = ["FORMATS", "MARKER", "PROTOCOLS", "Ask", "Format", "Protocol", "Stop", "Transcript"]


def named(name: str) -> Protocol:
    return next(protocol for protocol in PROTOCOLS if protocol.name == name)


def for_path(path: str) -> Protocol | None:
    """The protocol of a POST request to `path`."""
    path = path.rstrip("/")
    return next((protocol for protocol in PROTOCOLS if path.endswith(protocol.routes)), None)


def for_event(event: object) -> Format | None:
    """The format of one item of a stream, as parsed JSON or as an SDK object."""
    return next((each for each in FORMATS if each.claims(event)), None)


def for_reply(reply: object) -> Format | None:
    """The format of a whole reply."""
    return next((each for each in FORMATS if each.claims_whole(reply)), None)


def read(event: object) -> list[Delta]:
    """The deltas of an event of any format."""
    found = for_event(event)
    return found.read(event) if found else []
