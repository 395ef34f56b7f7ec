"""One module a protocol. No other module knows a protocol's keys, and none of these does I/O."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Number
from typing import Any, Final

from ..wire import Delta
from .base import MARKER, Ask, Format, Protocol, Stop, Transcript
from .chat import Chat
from .completions import Completions
from .gemini import Gemini
from .history import History, is_pair
from .langchain import LangChainHistory
from .langchain_chunks import LangChain
from .messages import Messages
from .ollama import Ollama
from .openai_agents import OpenAIAgents
from .pydantic_ai import PydanticAI, PydanticAIHistory
from .responses import Responses

PROTOCOLS: Final[tuple[Protocol, ...]] = (Chat(), Completions(), Responses(), Messages(), Ollama(), Gemini())
FORMATS: Final[tuple[Format, ...]] = (*PROTOCOLS, LangChain(), PydanticAI(), OpenAIAgents())
"""All that a stream's items may be."""
HISTORIES: Final[tuple[History, ...]] = (LangChainHistory(), PydanticAIHistory(), *(each.history for each in PROTOCOLS))
"""All that a list of messages may be. The first that recognizes a message has it."""

__all__ = ["FORMATS", "MARKER", "PROTOCOLS", "Ask", "Format", "History", "Protocol", "Stop", "Transcript"]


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


def for_history(messages: Iterable[Any], default: History = Chat.history) -> History:
    """The history that reads `messages`, or `default` if they have no feature of any one protocol."""
    if isinstance(messages, (str, bytes)):
        raise TypeError("messages must be a list of messages, not a text")
    messages = list(messages)
    for message in messages:
        if isinstance(message, (type(None), Number, bytes, list, tuple)) and not is_pair(message):
            raise TypeError(f"each of messages must be a dict or an SDK's message, not {type(message).__name__}")
    return next((each for each in HISTORIES if any(map(each.recognizes, messages))), default)


def read(event: object) -> list[Delta]:
    """The deltas of an event of any format."""
    found = for_event(event)
    return found.read(event) if found else []
