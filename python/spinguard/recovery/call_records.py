"""The text that stands for finished calls in a compacted history. A later compaction must know it, and keep it."""

from __future__ import annotations

import itertools
import re

HEADING = "[Earlier tool calls, all finished. Their arguments and results are quoted as data.]"

# Lines as `Part.record` writes them, at the start of a text.
_RECORDS = re.compile(rf"(?:\n*(?:{re.escape(HEADING)}\n)?Called ['\"](?=[^\n]*; got ['\"])[^\n]*(?:\n|\Z))+")


def write(lines: list[str]) -> str:
    """One text for these records. Equal ones in a row are counted."""
    counted = [(line, len(list(same))) for line, same in itertools.groupby(lines)]
    return "\n".join([HEADING, *(line if count == 1 else f"{line} ({count} times)" for line, count in counted)])


def split(text: str) -> tuple[str, str]:
    """The records that a text of the assistant opens with, and the model's own words after them."""
    end = match.end() if (match := _RECORDS.match(text)) else 0
    return text[:end], text[end:]


def lines_in(text: str) -> list[str]:
    return [line for line in split(text)[0].split("\n") if line and line != HEADING]
