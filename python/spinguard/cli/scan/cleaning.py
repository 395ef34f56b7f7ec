"""The edits that take the repeats out of a message, and leave its row valid."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from spinguard.analysis import Report
from spinguard.cli.scan import json_text
from spinguard.cli.scan.chats import Message
from spinguard.cli.scan.rows import Edits, nodes, value_at
from spinguard.protocols.conversation import as_json
from spinguard.wire.lanes import unescaped

Analyze = Callable[[str], Report]

_MOST_PASSES = 4


def cleaned(row: Any, message: Message, report: Report, analyze: Analyze) -> Edits | None:
    """Return the values to replace in `row`, or None if the loop cannot be cut. `analyze` gave `report`."""
    old = value_at(row, message.path)
    if message.kind == "arguments":
        new = _cleaned_arguments(old, analyze)
    else:
        new = _without_loops(report, analyze) if old == message.text else None
    if new is None:
        return None
    around = message.path if message.reply is None else message.reply
    return {path: new for path, node in nodes(value_at(row, around), around) if node == old}


def _without_loops(report: Report, analyze: Analyze) -> str | None:
    """What a cut leaves can, rarely, add up to a loop again."""
    for _ in range(_MOST_PASSES):
        report = analyze(report.cleaned)
        if not report.loops:
            return report.cleaned
    return None


def _cleaned_arguments(arguments: Any, analyze: Analyze) -> Any:
    """Arguments that were valid JSON stay so: their strings are cut, and then, if that is not enough, their items."""
    source = arguments if isinstance(arguments, str) else as_json(arguments)
    value = json_text.parse(source)
    if not isinstance(value, dict | list):  # Free text, or JSON that a token limit cut off.
        return analyze(source).cleaned if isinstance(arguments, str) else None
    reports = ((path, analyze(node)) for path, node in nodes(value) if isinstance(node, str))
    source = json_text.edited(source, {path: report.cleaned for path, report in reports if report.loops})
    if analyze(unescaped(source)).loops:
        source = analyze(source).cleaned
    value = json_text.parse(source)
    if not isinstance(value, dict | list) or analyze(unescaped(source)).loops:
        return None
    return source if isinstance(arguments, str) else value
