"""The model's messages in a conversation or in a whole reply, read through the protocol modules."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from spinguard import protocols
from spinguard.cli.scan.json_text import parse
from spinguard.cli.scan.rows import Path, nodes, value_at
from spinguard.wire import Channel, Text
from spinguard.wire.lanes import unescaped

Kind = Literal["text", "reasoning", "arguments"]

# Data sets name the speakers in their own ways. Any other speaker is the model.
_ROLES = {"human": "user", "observation": "tool", "ipython": "tool", "function_response": "tool"}
_ROLES |= {role: role for role in ("system", "developer", "user", "tool", "function", "model")}
_KIND_OF_PART: dict[str, Kind] = {"text": "text", "refusal": "text", "reasoning": "reasoning", "call": "arguments"}
_KIND_OF_CHANNEL: dict[str, Kind] = {"answer": "text", "reasoning": "reasoning", "tool": "arguments"}

_last_paths: dict[str, Path] = {}  # By the kind of channel. The replies of one file mostly have one shape.


class Message(NamedTuple):
    """One text that the model wrote. Tool arguments are the text that their JSON stands for."""

    path: Path
    text: str
    kind: Kind = "text"
    reply: Path | None = None
    """The reply or turn that it is part of. Servers repeat a text there under several names."""


def is_turn(value: Any) -> bool:
    """Say whether `value` is an object that names its speaker, as the protocols or ShareGPT's data sets do."""
    return isinstance(value, dict) and (isinstance(value.get("role"), str) or ("from" in value and "value" in value))


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_turn, value)) and set(map(type, value)) == {dict}


def is_by_model(turn: dict[str, Any]) -> bool:
    return _role_of(turn) in ("assistant", "model", None)


def messages_of_chat(chat: list[dict[str, Any]], path: Path, *, indexed: bool = True) -> Iterator[Message]:
    """Yield each answer, piece of reasoning and tool call of the model's turns."""
    for index, turn in enumerate(chat):
        if not is_by_model(turn):
            continue
        place = (*path, index) if indexed else path
        if len(turn) == 2 and type(text := turn.get(key := _text_key(turn))) is str and _role_of(turn):
            yield Message((*place, key), text)  # A speaker and a text read the same in every protocol.
        else:
            yield from _messages_of_turn(turn, place)


def _messages_of_turn(turn: dict[str, Any], place: Path) -> Iterator[Message]:
    usual = _in_protocol_form(turn)
    said, thoughts = protocols.for_history([usual]).read(usual), {""}
    for part in said.parts if said.role == "assistant" else ():
        kind = _KIND_OF_PART.get(part.kind)
        if kind is None or part.body is None or (kind == "reasoning" and part.text in thoughts):
            continue
        if kind == "reasoning":
            thoughts.add(part.text)
        key, *rest = part.path
        yield message((*place, key if key in turn else _text_key(turn), *rest), part.text, kind, place)


def prompt_of_chat(chat: list[dict[str, Any]], request: dict[str, Any]) -> str:
    """Return what others said in `chat`, with the tools and the output format that `request` has."""
    turns = list(map(_in_protocol_form, chat))
    history = protocols.for_history(turns)
    return history.prompt(history.with_messages(request, turns))


def messages_of_reply(reply: dict[str, Any], protocol: protocols.Format, path: Path) -> Iterator[Message]:
    for delta in protocol.read_whole(reply):
        if isinstance(delta, Text) and (delta.text or delta.channel.kind == "answer"):
            yield message(path + _path_of(delta.text, delta.channel, reply), delta.text, kind_of(delta.channel), path)


def kind_of(channel: Channel) -> Kind:
    return _KIND_OF_CHANNEL[channel.kind]


def message(path: Path, text: str, kind: Kind, reply: Path | None = None) -> Message:
    return Message(path, unescaped(text) if kind == "arguments" else text, kind, reply)


def _role_of(turn: dict[str, Any]) -> str | None:
    role = turn.get("role") or turn.get("from")
    return _ROLES.get(role.lower(), "assistant") if isinstance(role, str) else None


def _text_key(turn: dict[str, Any]) -> str:
    return "content" if "content" in turn else next((key for key in ("value", "text") if key in turn), "content")


def _in_protocol_form(turn: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a turn such as {"from": "gpt", "value": ...} as one of chat completions."""
    role, key = _role_of(turn), _text_key(turn)
    if role is None or (role == turn.get("role") and key == "content"):
        return turn
    return {**turn, "role": role, **({"content": turn[key]} if key in turn else {})}


def _path_of(text: str, channel: Channel, reply: dict[str, Any]) -> Path:
    """Find where a text stands. A protocol gives the very string of the reply, or the JSON of an object in it."""
    with suppress(LookupError, TypeError):
        if value_at(reply, path := _last_paths[channel.kind]) is text:
            return path
    if not text:
        return ()
    found = next((path for path, node in nodes(reply) if node is text), None)
    if found is None:
        arguments = parse(text)
        found = next((path for path, node in nodes(reply) if node == arguments), ())
    _last_paths[channel.kind] = found
    return found
