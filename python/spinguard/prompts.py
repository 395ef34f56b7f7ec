"""A request as the one text that a guard takes for its `prompt`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from spinguard import faults

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

PromptContent: TypeAlias = "str | bytes | Sequence[int] | NDArray[np.int32] | NDArray[np.int64]"
Prompt: TypeAlias = "PromptContent | Callable[[], PromptContent | None]"

# A counted repeat of a regex, of GBNF or of EBNF, as in x{60} and x{20,60}, or of Lark, as in x ~ 20..60.
_REPEAT = re.compile(r"(?<!\\)\{ *(\d{0,9}) *(?:, *(\d{0,9}) *)?\}|~ *(\d{1,9})(?: *\.\. *(\d{1,9}))?")
_SCHEMA_BOUNDS = ("minItems", "maxItems", "minContains", "minProperties", "minLength")
# Schemas use a larger maxItems to mean "no limit".
_LARGEST_LIMIT = 10_000
# Steps through one schema. References can make a small schema stand for a huge or an endless one.
_MOST_STEPS = 100_000


def prompt_of(texts: Iterable[str], constraints: Iterable[object] = ()) -> str:
    """Join what the system, the user and tools said with the bounds that the output is held to.

    Leave out what the model itself said, or one loop would excuse the next. A constraint is a JSON
    schema, or anything that holds one, such as a tool or a `response_format`, parsed or as a str; or a
    regex or a grammar as a str. Whatever names no bound adds nothing.
    """
    if isinstance(constraints, str | Mapping):
        constraints = [constraints]
    bounds = dict.fromkeys(bound for constraint in constraints for bound in _bounds(constraint))
    return "\n\n".join([*([texts] if isinstance(texts, str) else texts), *bounds])


def _bounds(constraint: object) -> Iterator[str]:
    """Each bound, in a notation that the core reads."""
    if not isinstance(constraint, str):
        return _schema_bounds(constraint)
    try:
        schema = json.loads(constraint)
    except (ValueError, RecursionError):
        schema = None
    return _schema_bounds(schema) if isinstance(schema, dict) else _repeat_bounds(constraint)


def _repeat_bounds(pattern: str) -> Iterator[str]:
    is_grammar = "::=" in pattern or "start:" in pattern
    for repeat in _REPEAT.finditer(pattern):
        least, most = int(repeat[1] or repeat[3] or 0), int(repeat[2] or repeat[4] or 0)
        count = max(least, most if most <= _LARGEST_LIMIT else 0)
        before = pattern[max(repeat.start() - 1, 0) : repeat.start()]
        is_one_character = before == "]" or (before != ")" and not is_grammar)
        if count:
            yield f'"minLength": {count}' if is_one_character else f"(...){{{count}}}"


def _schema_bounds(root: object) -> Iterator[str]:
    definitions = _definitions(root)
    # Each part with the number of times that the arrays around it hold it, and the references that led to it.
    parts: list[tuple[object, int, frozenset[str]]] = [(root, 1, frozenset())]
    for _ in range(_MOST_STEPS):
        if not parts:
            return
        part, copies, path = parts.pop()
        if isinstance(part, list | tuple):
            parts += [(item, copies, path) for item in part]
        elif isinstance(part, Mapping):
            yield from (f'"{key}": {part[key]}' for key in _SCHEMA_BOUNDS if type(part.get(key)) is int)
            for key in ("pattern", "regex", "grammar", "definition"):
                if isinstance(part.get(key), str):
                    yield from _repeat_bounds(part[key])
            size = _array_size(part)
            total = min(copies * size, _LARGEST_LIMIT)
            if size > 1 and copies > 1:
                yield f"array {copies} x {size}" if _holds_values(part) else f'"maxItems": {total}'
            parts += [(value, total if key == "items" else copies, path) for key, value in part.items()]
            name = str(part.get("$ref", "")).rpartition("/")[2]
            if copies > 1 and name in definitions and name not in path:
                parts.append((definitions[name], copies, path | {name}))


def _definitions(root: object) -> Mapping[str, object]:
    """The named parts of a schema, which may stand inside a tool or a `response_format`."""
    for key in ("function", "json_schema", "parameters", "input_schema", "schema"):
        root = root.get(key, root) if isinstance(root, Mapping) else root
    found = root.get("$defs", root.get("definitions")) if isinstance(root, Mapping) else None
    return found if isinstance(found, Mapping) else {}


def _array_size(schema: Mapping[str, Any]) -> int:
    sizes = (schema.get("minItems"), schema.get("maxItems"))
    return max([1, *(size for size in sizes if type(size) is int and size <= _LARGEST_LIMIT)])


def _holds_values(array: Mapping[str, Any]) -> bool:
    items = array.get("items")
    return not isinstance(items, Mapping) or not (items.get("type") in ("object", "array") or "$ref" in items)


def _load_or_report(load: Callable[[], None]) -> None:
    """The core fetches a prompt through this, so that a failure never ends the stream."""
    try:
        load()
    except Exception:
        faults.report("a stream is judged without its prompt")
