"""Reading parsed JSON and the objects of SDKs alike. A field that is missing or of another type reads as empty."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

Json = dict[str, Any]
Fields = Callable[[str], Any]

_NOT_A_MODEL: Any = object()


def fields(node: Any) -> Fields:
    """A function that looks up the fields of `node`. A missing one is None."""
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


def mapping(node: object, name: str) -> Json:
    """For parsed JSON only."""
    value = fields(node)(name)
    return value if isinstance(value, dict) else {}


def objects(node: object, name: str) -> list[Json]:
    """The objects in an array of parsed JSON."""
    return [item for item in array(node, name) if isinstance(item, dict)]


def plain(value: Any) -> Any:
    """An SDK object as the JSON that it stands for. Anything else as it is."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True, by_alias=True, warnings=False)
    return dict(value) if isinstance(value, Mapping) and not isinstance(value, dict) else value


def json_text(arguments: object) -> str:
    """A tool call's arguments as text, whether the protocol sends them as text or as an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False, default=repr)


def without(node: Json, *names: str) -> Json:
    return {name: value for name, value in node.items() if name not in names}
