"""A tool call that arrives in pieces."""

from __future__ import annotations

import io
from typing import NamedTuple

from .framing import parse


class ToolCall(NamedTuple):
    """A call that the model asked for. `arguments` is the text that it wrote."""

    id: str
    name: str
    arguments: str


class OpenCall:
    __slots__ = ("arguments", "id", "name")

    def __init__(self) -> None:
        self.id = self.name = ""
        self.arguments = io.StringIO()

    def is_followed_by(self, call_id: str, name: str, text: str) -> bool:
        """Say whether a piece that comes under this call's index begins another call.

        Some servers give every call the same index, or no id. Others repeat the name with each piece.
        """
        if not name or not self.name:
            return False
        if call_id and self.id:
            return call_id != self.id
        return name != self.name or (text.lstrip()[:1] in ("", "{") and self.is_complete())

    def is_complete(self) -> bool:
        return parse(self.arguments.getvalue()) is not None

    def to_call(self) -> ToolCall:
        return ToolCall(self.id, self.name, self.arguments.getvalue())
