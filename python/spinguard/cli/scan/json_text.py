"""Parsing one row of JSON, and replacing a value in its text while every other character stays."""

from __future__ import annotations

import json
import re
from typing import Any

from msgspec.json import Decoder

from spinguard.cli.scan.files import undecodable
from spinguard.cli.scan.rows import BLANK, Edits, Path, RowError

TOO_DEEP = "the row is nested too deeply"
DECODER = json.JSONDecoder(strict=False)  # A raw tab in a string is not ambiguous.

_decode_strictly = Decoder().decode
_PUNCTUATION = re.compile(r"[\s,:\ufeff]*")


def parse(source: str | bytes) -> Any:
    """Return the value of a row, BLANK or a RowError."""
    try:
        return _decode_strictly(source)
    except Exception:  # Python's own parser is slower, but takes what Python writes: NaN and lone surrogates.
        text = source if isinstance(source, str) else source.decode(errors="surrogateescape")
    text = text.lstrip("\ufeff").rstrip("\r\n")
    if bad := undecodable(text):
        return RowError(bad[1])
    try:
        return DECODER.decode(text) if text.strip() else BLANK
    except (ValueError, RecursionError) as error:
        return RowError(syntax_error(error) + (f" at column {error.pos + 1}" if hasattr(error, "pos") else ""))


def syntax_error(error: Exception) -> str:
    cause: str = getattr(error, "msg", str(error))
    return TOO_DEEP if isinstance(error, RecursionError) else f"not JSON: {cause.removesuffix(' at')}"


def edited(source: str, edits: Edits) -> str:
    """Return the JSON in `source` with the value at each path replaced."""
    parts, done = [], 0
    for start, end, value in sorted(_spans(source, _skip(source, 0), edits), key=lambda span: span[0]):
        text = json.dumps(value, ensure_ascii=source[start:end].isascii())
        parts += [source[done:start], json.dumps(value) if undecodable(text) else text]
        done = end
    return "".join([*parts, source[done:]])


def _spans(source: str, at: int, edits: Edits) -> list[tuple[int, int, Any]]:
    """Find where each edit's old value stands, inside the value that begins at `at`."""
    if () in edits:
        return [(at, DECODER.raw_decode(source, at)[1], edits[()])]
    by_key: dict[str | int, dict[Path, Any]] = {}
    for path, value in edits.items():
        by_key.setdefault(path[0], {})[path[1:]] = value
    starts: dict[str | int, int] = {}  # Of a key that stands twice, the last counts, as in the parsers.
    is_object, at = source[at] == "{", _skip(source, at + 1)
    while source[at] not in "]}":
        key, at = DECODER.raw_decode(source, at) if is_object else (len(starts), at)
        starts[key] = at = _skip(source, at)
        at = _skip(source, DECODER.raw_decode(source, at)[1])
    return [span for key, inner in by_key.items() for span in _spans(source, starts[key], inner)]


def _skip(source: str, at: int) -> int:
    return _PUNCTUATION.match(source, at).end()  # type: ignore[union-attr]
