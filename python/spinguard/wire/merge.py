"""Joining the fragments of a JSON object that arrives in pieces."""

from __future__ import annotations

import io
from collections.abc import Collection
from typing import Any

from .fields import Json


class Merger:
    """Strings under the `piecewise` keys and all lists are joined. Any other value replaces the one before."""

    def __init__(self, piecewise: Collection[str]) -> None:
        self._piecewise = piecewise
        self._written: list[io.StringIO] = []
        self.extendable = True
        """The latest event brought nothing but text, so `extend` can stand for another like it."""
        self.extensions = 0
        """How many it has stood for since."""

    def begin_event(self) -> None:
        self._written, self.extendable, self.extensions = [], True, 0

    def extend(self, text: str) -> None:
        """Add `text` wherever the latest event added text."""
        self.extensions += 1
        for buffer in self._written:
            buffer.write(text)

    def write(self, buffer: io.StringIO, text: str) -> None:
        if text:
            buffer.write(text)
            self._written.append(buffer)

    def merge(self, whole: Json, part: Json) -> None:
        for key, value in part.items():
            if isinstance(value, str) and key in self._piecewise:
                self.write(slot(whole, key, io.StringIO), value)
            elif isinstance(value, dict):
                self.merge(slot(whole, key, dict), value)
            elif isinstance(value, list):
                slot(whole, key, list).extend(value)
                self.extendable &= not value
            elif value not in (None, "") or whole.get(key) is None:
                whole[key] = value


def slot(whole: Json, key: str, kind: type) -> Any:
    """`whole[key]`, made anew unless it is a `kind`."""
    if not isinstance(whole.get(key), kind):
        whole[key] = kind()
    return whole[key]


def joined(value: Any) -> Any:
    """A copy of what was merged, as plain JSON."""
    if isinstance(value, io.StringIO):
        return value.getvalue()
    if isinstance(value, dict):
        return {key: joined(item) for key, item in value.items()}
    return [joined(item) for item in value] if isinstance(value, list) else value
