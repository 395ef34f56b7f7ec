"""The rows of JSON Lines and of JSON documents, read one at a time, and the model's text in each."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from spinguard.cli.files import undecodable
from spinguard.quoting import quote

MAX_ROW = 1 << 26  # Characters. A row is parsed whole, so this bounds memory.

_TOO_LONG = f"the row is longer than the limit of {MAX_ROW:,} characters"
_TOO_DEEP = "the row is nested too deeply"
_BLOCK = 1 << 18
_DECODER = json.JSONDecoder(strict=False)  # A raw tab in a string is not ambiguous.
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")

_OTHER_ROLES = ("system", "developer", "user", "human", "tool", "function", "observation", "ipython")
_CHAT_LISTS = ("messages", "conversations", "choices")
# Where chat formats keep what the model wrote, or the way to it.
_CHAT_KEYS = (
    *(*_CHAT_LISTS, "message", "parts"),
    *("reasoning_content", "reasoning", "thinking", "content", "text", "value"),
    *("tool_calls", "function", "arguments"),
)

Rows = Iterator[tuple[int, int | None, Any]]  # Each row's line, its index if it is in an array, and its value.


class RowError(Exception):
    """A row that cannot be scanned. The readers yield it in the row's place."""


def json_lines(stream: TextIO) -> Rows:
    """Yield a row for each line that is not blank."""
    number = 0
    while line := stream.readline(MAX_ROW + 1):
        number += 1
        if len(line) > MAX_ROW and not line.endswith("\n"):
            while (line := stream.readline(_BLOCK)) and not line.endswith("\n"):
                pass
            yield number, None, RowError(_TOO_LONG)
        elif bad := undecodable(line):
            yield number, None, RowError(bad[1])
        elif line.lstrip("\ufeff \t\n"):
            try:
                row = _DECODER.decode(line.lstrip("\ufeff"))
            except (ValueError, RecursionError) as error:
                column = f" at column {min(error.pos + 1, len(line))}" if hasattr(error, "pos") else ""
                row = RowError(_syntax_error(error) + column)
            yield number, None, row


def json_document(stream: TextIO) -> Rows:
    """Yield a row for each item of a top-level array, and for each value outside one.

    Nothing marks the next row after a syntax error, so the first one ends the file.
    """
    buffer, at, line = "", 0, 1
    item: int | None = None  # The index of the next item, inside an array.
    while True:
        start = _BETWEEN_ROWS.match(buffer, at).end()  # type: ignore[union-attr]
        line, at = line + buffer.count("\n", at, start), start
        if at == len(buffer):
            buffer, at = stream.read(_BLOCK), 0
            if not buffer:
                break
        elif buffer[at] == ("[" if item is None else "]"):
            at, item = at + 1, 0 if item is None else None
        else:
            try:
                row, end = _DECODER.raw_decode(buffer, at)
            except (ValueError, RecursionError) as error:
                held = len(buffer) - at
                if _is_cut(error) and held > MAX_ROW:
                    problem = _TOO_LONG
                # Doubling keeps the cost of parsing a long row again and again linear.
                elif _is_cut(error) and (more := stream.read(min(max(held, _BLOCK), MAX_ROW + 1 - held))):
                    buffer, at = buffer[at:] + more, 0
                    continue
                else:
                    problem = _syntax_error(error)
                    line += buffer.count("\n", at, getattr(error, "pos", at))
                yield line, item, RowError(f"{problem}; the rest of the file was not read")
                return
            bad = undecodable(buffer[at:end])
            yield line, item, RowError(bad[1]) if bad else row
            line, at = line + buffer.count("\n", at, end), end
            item = None if item is None else item + 1
    if item is not None:
        yield line, None, RowError("the file ends before the array does")


def _is_cut(error: Exception) -> bool:
    """Say whether more text might mend the error: it lies in the last literal or escape, or in an open string."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or error.pos >= len(error.doc) - len(r"\ud83d\ude00")
    )


def _syntax_error(error: Exception) -> str:
    cause: str = getattr(error, "msg", str(error))
    return _TOO_DEEP if isinstance(error, RecursionError) else f"not JSON: {cause.removesuffix(' at')}"


def texts_of(row: Any, field: str | None) -> list[tuple[str, str]]:
    """Return the path and the text of each message in a row, or raise RowError.

    `field` is a key or a dotted path. Without one, a row holds "text" or is a chat.
    """
    if isinstance(row, RowError):
        raise row
    name = field or "text"
    if type(row) is dict and type(text := row.get(name)) is str and (field or "role" not in row):
        return [(name, text)]
    try:
        return list(_follow(row, "", name.split(".")) if field else _default_texts(row, ""))
    except RecursionError:
        raise RowError(_TOO_DEEP) from None


def _default_texts(row: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(row, list):
        for index, item in enumerate(row):
            yield from _default_texts(item, _join(path, index))
    elif isinstance(row, str) or (isinstance(row, dict) and "role" in row):
        yield from _follow(row, path, [])
    else:
        # A prompt's messages, or a quiz's choices, do not make a chat: the model's reply is in some other field.
        lists = [key for key in _CHAT_LISTS if isinstance(row, dict) and _holds_objects(row.get(key))]
        replies = [reply for key in lists for reply in _chat_texts(row[key], _join(path, key))]
        yield from replies or _follow(row, path, ["text"])


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _follow(value: Any, path: str, keys: list[str]) -> Iterator[tuple[str, str]]:
    """Walk down `keys`. A list that they give no index for stands for all of its items."""
    if isinstance(value, list) and keys and keys[0].isdecimal():
        if int(keys[0]) >= len(value):
            raise RowError(f"{_name(path)} has {len(value)} items, so none is number {keys[0]}")
        yield from _follow(value[int(keys[0])], _join(path, keys[0]), keys[1:])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _follow(item, _join(path, index), keys)
    elif isinstance(value, str) and not keys:
        yield path, value
    elif not isinstance(value, dict):
        found = {type(None): "null", bool: "a boolean", str: "text"}.get(type(value), "a number")
        raise RowError(f"{_name(path)} is {found}, not {'an object' if keys else 'text'}")
    elif keys:
        if ".".join(keys) in value:  # Flattened exports keep the dots in their keys.
            keys = [".".join(keys)]
        if keys[0] not in value:
            raise RowError(f"no field {quote(_join(path, keys[0]))}: {_choices(value, path)}")
        yield from _follow(value[keys[0]], _join(path, keys[0]), keys[1:])
    elif any(key in value for key in _CHAT_KEYS) or not _is_model(value):
        yield from _chat_texts(value, path)
    else:
        raise RowError(f"{_name(path)} is an object, not text: {_choices(value, path)}")


def _chat_texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Yield what the model wrote, and nothing from the system, the user or a tool."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _chat_texts(item, _join(path, index))
    elif isinstance(value, dict) and _is_model(value):
        for key in _CHAT_KEYS:
            if key in value:
                yield from _chat_texts(value[key], _join(path, key))


def _is_model(message: dict[str, Any]) -> bool:
    role = message.get("role", message.get("from"))
    return not isinstance(role, str) or role.lower() not in _OTHER_ROLES


def _join(path: str, key: str | int) -> str:
    return f"{path}.{key}" if path else str(key)


def _name(path: str) -> str:
    return f"field {quote(path)}" if path else "the row"


def _choices(value: dict[str, Any], path: str) -> str:
    names = [quote(_join(path, key), 40) for key in list(value)[:12]] + ["..."] * (len(value) > 12)
    return f"give --field one of {', '.join(names)}, or use --format text" if names else "the object is empty"
