"""What every format is reduced to: batches of rows, which can be written again with some rows changed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Final, NamedTuple, TypeVar

MAX_ROW: Final = 1 << 26
"""Bytes or characters. A row is parsed whole, so this bounds memory."""

BATCH_SIZE = 1 << 20
"""Bytes or characters: a few milliseconds of work, against a tenth of one to hand a batch to another process."""

BLANK: Final = ...
"""The value of a row that holds nothing, such as an empty line."""

Path = tuple[str | int, ...]
"""The keys and indices that lead to a value in a row."""

Row = tuple[int | None, int | None, Any]
"""A row's line, its index if the file is an array, and its value."""

Edits = Mapping[Path, Any]
Changes = Mapping[int, Edits | None]
"""By a row's index in its batch: the values to replace in it, or None to leave it out."""

T = TypeVar("T")


class RowError(Exception):
    """A row that cannot be scanned. The readers yield it in the row's place."""


class LostRowError(RowError):
    """A row that was not even read whole, so that the file cannot be written again."""


class Batch(NamedTuple):
    """Consecutive rows of a file."""

    rows: Iterable[Row]
    """All that goes to a worker process, so it can be pickled. Iterating does as much of the parsing as it can."""
    size: int
    rewrite: Callable[[Changes], Any]
    """Returns this part of the file with changes. It is called on each batch in turn."""
    lines_from_start: bool = True
    """If false, each row is one line, and lines are numbered within the batch."""


def too_long() -> LostRowError:
    return LostRowError(f"the row is longer than the limit of {MAX_ROW >> 20} MiB")


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def grouped(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[tuple[list[T], int]]:
    """Yield lists of consecutive items that reach BATCH_SIZE, each with its size."""
    group: list[T] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= BATCH_SIZE:
            yield group, size
            group, size = [], 0
    if group:
        yield group, size


def value_at(row: Any, path: Path) -> Any:
    for key in path:
        row = row[key]
    return row


def nodes(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield `value` and every value in it, each with its path, the shallowest first."""
    waiting = deque([(path, value)])
    while waiting:
        path, value = waiting.popleft()
        yield path, value
        items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        waiting.extend(((*path, key), item) for key, item in items)
