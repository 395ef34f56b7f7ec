"""Where a row keeps what the model wrote."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from spinguard import protocols
from spinguard.cli.scan import chats
from spinguard.cli.scan.chats import Message
from spinguard.cli.scan.json_text import TOO_DEEP
from spinguard.cli.scan.names import Meaning, meaning_of
from spinguard.cli.scan.rows import Path, RowError, dotted
from spinguard.quoting import quote

_ENVELOPES = 3  # Objects of any name that may lie around a reply, as two do in a batch's results.
_MOST_NAMES = 12  # Listed in an error.
_OUTPUTS: tuple[Meaning, ...] = ("output", "likely output", "text", "maybe output", "pair", "reasoning")


class Messages(list[Message]):
    """A row whose messages are already known, as those of a saved stream are."""

    row_id = ""


@dataclass(frozen=True)
class Fields:
    """The dotted paths that the user named for the model's text and for the request. With none, they are found."""

    named: Sequence[str] = ()
    prompts: Sequence[str] = ()

    def messages_of(self, row: Any) -> Sequence[Message]:
        """Return the messages of a row, or raise RowError."""
        if type(row) is dict:
            # Most data sets are flat, and this is all that their rows cost.
            for name in self.prompts:  # A missing one is an error now, not once a loop needs it.
                next(follow(row, (), name.split("."), "--prompt-field"), None)
            keys = self.named or _keys_if_flat(tuple(row))
            if len(keys) == 1 and type(text := row.get(keys[0])) is str and (self.named or not _is_reply(row)):
                return [Message((keys[0],), text)]
        elif isinstance(row, RowError):
            raise row
        elif isinstance(row, Messages):
            return row
        try:
            if not self.named:
                return _read_if_only_a_chat(row) or list(_read(row, ()))
            found = (place for name in self.named for place in follow(row, (), name.split(".")))
            return [message for path, value in found for message in _read(value, path)]
        except RecursionError:
            raise RowError(TOO_DEEP) from None

    def is_field(self, column: str) -> bool:
        """Say whether a column of this name may hold the model's text."""
        return _leads_to(column, self.named) if self.named else meaning_of(column) in _OUTPUTS

    def is_needed(self, column: str) -> bool:
        """Say whether scanning a row may read this column."""
        is_named = _leads_to(column, [*self.named, *self.prompts])
        return is_named or bool(meaning_of(column)) or column.lower() in ("id", "custom_id", "role", "from")


def follow(value: Any, path: Path, keys: list[str], option: str = "--field") -> Iterator[tuple[Path, Any]]:
    """Walk down `keys`. `*` stands for every item or field, and so does a list that they give no index for."""
    if not keys:
        yield path, value
    elif isinstance(value, list) and keys[0].isdecimal():
        if (index := int(keys[0])) >= len(value):
            raise RowError(f"{_name(path)} has {len(value)} items, so none is number {index}")
        yield from follow(value[index], (*path, index), keys[1:], option)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from follow(item, (*path, index), keys[keys[0] == "*" :], option)
    elif keys[0] == "*" and isinstance(value, dict):
        for key, item in value.items():
            yield from follow(item, (*path, key), keys[1:], option)
    elif isinstance(value, dict):
        if ".".join(keys) in value:  # Flattened exports keep the dots in their keys.
            keys = [".".join(keys)]
        if keys[0] not in value:
            raise RowError(f"no field {quote(dotted((*path, keys[0])))}: {_choices(value, path, option)}")
        yield from follow(value[keys[0]], (*path, keys[0]), keys[1:], option)
    else:
        raise RowError(f"{_name(path)} is {_type_of(value)}, not an object")


def is_column(value: Any) -> bool:
    """Say whether `value` is a column as pandas writes it by default: an object with row numbers as its keys."""
    return isinstance(value, dict) and bool(value) and all(map(str.isdecimal, value))


def _read_if_only_a_chat(row: Any) -> list[Message]:
    """The commonest row after a flat one: a chat, and nothing else that could be output or make it a reply."""
    if type(row) is not dict or (key := _only_chat(tuple(row))) is None:
        return []
    types = list(map(type, row.values()))
    is_alone = types.count(list) == 1 and chats.is_chat(row[key])
    return list(chats.messages_of_chat(row[key], (key,))) if is_alone else []


def _read(value: Any, path: Path) -> Iterator[Message]:
    """Yield the messages in a value that holds the model's output."""
    if isinstance(value, str):
        yield Message(path, value)
    elif chats.is_chat(value):
        yield from chats.messages_of_chat(value, path)
    elif isinstance(value, list) or is_column(value):
        for key, item in enumerate(value) if isinstance(value, list) else value.items():
            yield from _read(item, (*path, key))
    elif isinstance(value, dict):
        yield from _read_object(value, path)
    else:
        raise RowError(f"{_name(path)} is {_type_of(value)}, not {'text' if path else 'an object'}")


def _read_object(row: dict[str, Any], path: Path) -> list[Message]:
    by_meaning = _by_meaning(tuple(row))
    if protocol := protocols.for_reply(row):
        return list(chats.messages_of_reply(row, protocol, path))
    if chats.is_turn(row) and "output" not in by_meaning:
        messages = list(chats.messages_of_chat([row], path, indexed=False))
        if messages or "content" in row or not chats.is_by_model(row):
            return messages
    if "custom_id" in row and not any(isinstance(row[key], str | list) for key in _keys_of(by_meaning, *_OUTPUTS)):
        return _enclosed(row, path)  # A batch's result. That of a request which failed has no message.

    talks = [key for key in by_meaning.get("chat", ()) if chats.is_chat(row[key])]
    turns = [message for key in talks for message in chats.messages_of_chat(row[key], (*path, key))]
    is_answered = any(chats.is_by_model(row[key][-1]) for key in talks)
    keys = _output_keys(row, path, by_meaning, is_answered)
    outputs = [message for key in keys for message in _read(row[key], (*path, key))]
    if keys:
        return turns + outputs if is_answered else outputs  # An open chat is the prompt, earlier answers and all.
    if found := turns or _enclosed(row, path) or _read_as_completion(row, path):
        return found
    if protocols.for_event(row):
        raise RowError(f"{_name(path)} is a chunk of a stream: scan the chunks in a file of their own")
    if talks and path == () and row.keys() <= {*talks, "id", "tools"}:
        return []
    if "text" in row:
        raise RowError(f"{_name((*path, 'text'))} is {_type_of(row['text'])}, not text: {_choices(row, path)}")
    what = f"{_name(path)} is an object, not text" if path or "role" in row else "no field 'text'"
    raise RowError(f"{what}: {_choices(row, path)}")


def _output_keys(row: dict[str, Any], path: Path, by_meaning: dict[Meaning, list[str]], is_answered: bool) -> list[str]:
    """Choose the fields that hold output by their names, or raise RowError if the names leave it open."""

    def holding(*meanings: Meaning) -> list[str]:
        keys = [key for key in _keys_of(by_meaning, *meanings) if _may_be_output(row[key])]
        return [key for key in keys if row[key] is not None] or keys[:1]

    candidates = holding("output", "likely output")
    if is_answered:
        return [key for key in candidates if row[key] is not None]
    if not holding("output"):
        # Beside an answer and no question, `text` may be the question.
        has_prompt = "prompt" in by_meaning or "chat" in by_meaning
        answers = [key for key in holding("maybe output") if row[key] is not None]
        rivals = [] if has_prompt else [key for key in answers if key.lower() in ("answer", "solution", "result")]
        if pair := holding("pair"):
            return pair
        texts = holding("text")
        candidates = [*texts, *candidates, *(rivals if texts else ())] or answers or holding("maybe output")
    if len(candidates) > 1:
        names = _listed([(*path, key) for key in candidates])
        raise RowError(f"the model's text could be in any of {names}: give --field, once for each to scan")
    thoughts = [key for key in by_meaning.get("reasoning", ()) if isinstance(row[key], str) and row[key]]
    return thoughts + candidates if candidates or path else []


def _may_be_output(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return first is None or isinstance(first, str | list | dict)


def _enclosed(row: dict[str, Any], path: Path, depth: int = _ENVELOPES) -> list[Message]:
    """Return the messages of the replies and chats that lie under names which say nothing."""
    messages: list[Message] = []
    for key, value in row.items():
        if meaning_of(key) == "prompt" and not (isinstance(value, dict) and protocols.for_reply(value)):
            continue
        if chats.is_chat(value):
            messages += chats.messages_of_chat(value, (*path, key))
        elif isinstance(value, dict) and (protocol := protocols.for_reply(value)):
            messages += chats.messages_of_reply(value, protocol, (*path, key))
        elif isinstance(value, dict) and depth > 1:
            messages += _enclosed(value, (*path, key), depth - 1)
    return messages


def _read_as_completion(row: dict[str, Any], path: Path) -> list[Message]:
    """A completion that was saved without its index and finish reason looks like a quiz, so it is tried last."""
    return list(chats.messages_of_reply(row, protocols.named("completions"), path))


def _is_reply(row: dict[str, Any]) -> bool:
    return list in map(type, row.values()) and protocols.for_reply(row) is not None


@lru_cache(maxsize=256)
def _keys_if_flat(keys: tuple[str, ...]) -> list[str]:
    """Return the output fields of a row with these keys and a text under each, unless it needs a closer look."""
    row, by_meaning = dict.fromkeys(keys, "text"), _by_meaning(keys)
    if "chat" in by_meaning or "role" in row or "from" in row:
        return []
    try:
        return _output_keys(row, (), by_meaning, is_answered=False)
    except RowError:
        return []


@lru_cache(maxsize=256)
def _only_chat(keys: tuple[str, ...]) -> str | None:
    by_meaning = _by_meaning(keys)
    return by_meaning["chat"][0] if "chat" in by_meaning and by_meaning.keys().isdisjoint(_OUTPUTS) else None


@lru_cache(maxsize=256)
def _by_meaning(keys: tuple[str, ...]) -> dict[Meaning, list[str]]:
    by_meaning: dict[Meaning, list[str]] = {}
    for key in keys:
        by_meaning.setdefault(meaning_of(key), []).append(key)
    return by_meaning


def _keys_of(by_meaning: dict[Meaning, list[str]], *meanings: Meaning) -> list[str]:
    return [key for meaning in meanings for key in by_meaning.get(meaning, ())]


def _leads_to(column: str, names: Sequence[str]) -> bool:
    return any(column in (name, name.partition(".")[0]) for name in names)


def _type_of(value: Any) -> str:
    return {type(None): "null", bool: "a boolean", str: "text", bytes: "binary", list: "a list"}.get(
        type(value), "a number"
    )


def _name(path: Path) -> str:
    return f"field {quote(dotted(path))}" if path else "the row"


def _listed(paths: list[Path]) -> str:
    return ", ".join([quote(dotted(path), 40) for path in paths[:_MOST_NAMES]] + ["..."] * (len(paths) > _MOST_NAMES))


def _choices(value: dict[str, Any], path: Path, option: str = "--field") -> str:
    names = _listed([(*path, key) for key in value])
    other_way = ", or use --format text" if option == "--field" else ""
    return f"give {option} one of {names}{other_way}" if names else "the object is empty"
