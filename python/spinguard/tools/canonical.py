"""One text for all the spellings of a call's arguments, and for the content of a result."""

from __future__ import annotations

import dataclasses
import json
import math
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

from spinguard._core import CallMemory

MAX_COMPARED = 2000  # Characters of a call that are read as words. The rest only has to be the same or not.

# Types whose repr is all their content. That of most others leaves some out, or holds only an address.
_SPELLED_OUT = (bytes, bytearray, Number, date, time, timedelta, Enum, PurePath, UUID, range, BaseException)
# Methods that give the data of pandas, polars, Arrow, NumPy and PyTorch, and Pillow.
_EXPORTS = ("to_csv", "to_dicts", "to_pylist", "tolist", "tobytes")
_MAX_PARTS = 250_000  # Cells of a table, or values in a graph of objects, beyond which it counts as unreadable.
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


class CallText(str):
    """What `call_text` returned. Given in place of the arguments, it saves reading them again."""

    __slots__ = ()


class _UnreadableError(Exception):
    """A value does not show its content."""


def _content(value: Any) -> Any:
    """The content of a value that JSON does not know, in simpler values."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(map(_text_of, value))
    if isinstance(value, deque):
        return list(value)
    if isinstance(value, _SPELLED_OUT):
        return repr(value)
    if hasattr(type(value), "model_dump"):
        return value.model_dump()
    if export := next((name for name in _EXPORTS if hasattr(type(value), name)), None):
        if math.prod(getattr(value, "shape", ())) > _MAX_PARTS:
            raise _UnreadableError
        # Data has no noise, so one changed cell is news. As letters, its digest is not taken for an id.
        return f"data/{digest_of(_text_of(getattr(value, export)())):x}".translate(_AS_LETTERS)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    hides_state = callable(value) or isinstance(value, Iterator) or getattr(value, "__slots__", None)
    if not hides_state and (attributes := getattr(value, "__dict__", None)):
        return attributes
    raise _UnreadableError


_encode = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":"), default=_content).encode


def _text_of(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="surrogateescape")
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError):
        return ",".join(_flatten(value))


def digest_of(text: str) -> int:
    """The digest by which the native memory knows `text`."""
    return CallMemory.digest(text.encode(errors="surrogatepass"))


def result_text(result: object) -> str | None:
    """A string as it is, and anything else as JSON with sorted keys and no spacing. None if it cannot be read."""
    try:
        return _text_of(result)
    except Exception:  # Reading an object runs its own code, which may raise anything.
        return None


def call_text(name: str, arguments: object) -> str:
    """`name(arguments)`, in which JSON in a string counts as its value, and no arguments as `{}`."""
    if isinstance(arguments, (str, bytes, bytearray)):
        if type(arguments) is CallText:
            return arguments
        text = _text_of(arguments).strip()
        try:
            arguments = json.loads(text or "{}")
        except (ValueError, RecursionError):
            return f"{name}({text})"
    try:
        if type(arguments) is dict or isinstance(arguments, Mapping):
            arguments = _shortened(arguments)
        return f"{name}({'{}' if arguments is None else _text_of(arguments)})"
    except Exception:  # As in `result_text`. What does not show its content is known by its identity.
        return f"{name}({','.join(_flatten(arguments, by_identity=True))})"


def _shortened(arguments: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """With a digest for the rest of each long text. Escaping a whole file would cost more than all else."""
    for key, value in arguments.items():
        if type(value) is str and len(value) > MAX_COMPARED:
            arguments = {**arguments, key: f"{value[:MAX_COMPARED]}{digest_of(value):x}"}
    return arguments


def _flatten(root: object, by_identity: bool = False) -> Iterator[str]:
    """Spell out what JSON refuses (great depth, cycles, mixed keys, vast integers) without recursion."""
    stack = [root]
    visited: dict[int, tuple[int, object]] = {}  # Holding each value keeps its id from being used again.
    while stack:
        value = stack.pop()
        if value is None or isinstance(value, (str, int, float)):
            yield hex(value) if type(value) is int else repr(value)
        elif id(value) in visited:
            yield f"@{visited[id(value)][0]}"
        elif len(visited) == _MAX_PARTS and not by_identity:
            raise _UnreadableError
        else:
            visited[id(value)] = len(visited), value
            if isinstance(value, dict):
                yield f"{{{len(value)}"
                for key in sorted(value, key=repr):
                    stack += value[key], key
            elif isinstance(value, (list, tuple)):
                yield f"[{len(value)}"
                stack += value
            elif by_identity:
                yield object.__repr__(value)
            else:
                stack.append(_content(value))
