"""One text, and one digest, for all the spellings of a call's arguments or result."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(map(repr, value))
    if hasattr(value, "model_dump"):
        return value.model_dump()
    # The repr of a big array leaves out its middle.
    return value.tolist() if hasattr(value, "tolist") else repr(value)


_encode = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":"), default=_as_json).encode


def text_of(value: object) -> str:
    """A string as it is, and anything else as JSON with sorted keys and no spacing."""
    if isinstance(value, str):
        return value
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="surrogateescape")
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError):
        return ",".join(_flatten(value))


def arguments_text(arguments: object) -> str:
    """Like `text_of`, but JSON in a string counts as its value, and no arguments as `{}`."""
    if isinstance(arguments, (str, bytes, bytearray)):
        text = text_of(arguments).strip()
        try:
            arguments = json.loads(text or "{}")
        except (ValueError, RecursionError):
            return text
    return "{}" if arguments is None else text_of(arguments)


def digest(name: str, text: str) -> bytes:
    """Sixteen bytes that stand for a tool's name and a text."""
    return blake2b(f"{name}\0{text}".encode(errors="surrogatepass"), digest_size=16).digest()


def _flatten(root: object) -> Iterator[str]:
    """Spell out what JSON refuses (great depth, cycles, mixed keys, vast integers) without recursion."""
    stack = [root]
    visited: dict[int, int] = {}
    while stack:
        value = stack.pop()
        if not isinstance(value, (dict, list, tuple)):
            yield hex(value) if type(value) is int else repr(value)
        elif id(value) in visited:
            yield f"@{visited[id(value)]}"
        else:
            visited[id(value)] = len(visited)
            if isinstance(value, dict):
                yield f"{{{len(value)}"
                for key in sorted(value, key=repr):
                    stack += value[key], key
            else:
                yield f"[{len(value)}"
                stack += value
