"""The request that a row holds for one of its messages. It is put together only when a loop is in sight."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from spinguard.cli.scan import chats
from spinguard.cli.scan.chats import Message
from spinguard.cli.scan.fields import Fields, follow, is_column
from spinguard.cli.scan.json_text import parse
from spinguard.cli.scan.names import meaning_of
from spinguard.prompts import prompt_of


def request_of(row: Any, message: Message, messages: Sequence[Message], fields: Fields) -> str | None:
    """Return what was said before `message`, one of the row's `messages`, or None."""
    if fields.prompts and isinstance(row, dict):
        values = (value for name in fields.prompts for _, value in follow(row, (), name.split(".")))
        return prompt_of([text for value in values for text in _texts(value, {})])
    texts: list[str] = []
    path, node = message.path, row
    around: dict[str, Any] = {}
    for depth, key in enumerate(path if isinstance(row, dict | list) and row is not messages else ()):
        if chats.is_chat(node):
            texts.append(chats.prompt_of_chat(node[:key], _options(around)))
            break
        if isinstance(node, dict):
            outputs = {each.path[depth] for each in messages if each.path[:depth] == path[:depth] != each.path}
            is_table = depth + 1 < len(path) and is_column(node[key])
            texts += _texts_of_object(_row_of(node, path[depth + 1]) if is_table else node, outputs)
            around = node
        if path[:depth] == message.reply:  # All that lies deeper is the model's.
            break
        node = node[key]
    return prompt_of(filter(None, texts)) or None


def _texts_of_object(node: dict[str, Any], outputs: Collection[str | int] = ()) -> Iterator[str]:
    meanings = {key: meaning_of(key) for key in node if key not in outputs}
    given = [key for key, meaning in meanings.items() if meaning in ("prompt", "chat")]
    for key in given or [key for key, meaning in meanings.items() if meaning == "text"]:
        yield from _texts(_questions(node[key]) if meanings[key] == "chat" else node[key], node)
    yield prompt_of((), [node[key] for key, meaning in meanings.items() if meaning == "bounds"])
    yield chats.prompt_of_chat([], _options(node))


def _row_of(columns: dict[str, Any], number: str | int) -> dict[str, Any]:
    return {name: column.get(number) if is_column(column) else column for name, column in columns.items()}


def _questions(history: Any) -> Any:
    """Read a history that a table keeps as JSON, and leave the answers out of one that is kept as pairs."""
    if isinstance(history, str) and isinstance(parsed := parse(history), list):
        history = parsed
    is_paired = isinstance(history, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in history)
    return [question for question, _ in history] if is_paired else history


def _texts(value: Any, around: dict[str, Any]) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif chats.is_chat(value):
        yield chats.prompt_of_chat(value, _options(around))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, around)
    elif chats.is_turn(value):
        yield chats.prompt_of_chat([value], {})
    elif isinstance(value, dict):
        yield from _texts_of_object(value)


def _options(request: dict[str, Any]) -> dict[str, Any]:
    """Return a request without the texts that are read by their names, so that none counts twice."""
    return {key: value for key, value in request.items() if meaning_of(key) != "prompt"}
