"""Shrink a history without a model.

The history is cut into steps, each a message or a tool call with its results, and a step is kept or left out whole.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from spinguard._core import StreamGuard
from spinguard._options import check_range
from spinguard.config import Config
from spinguard.policy_config import MAX_COMPACT_CHARS, MIN_COMPACT_CHARS, Policy
from spinguard.quoting import quote
from spinguard.recovery.history import joined, plain, role, text_of
from spinguard.wire.deltas import array, field, string

OLD_RESULT = 400  # Characters left of each text in an old tool result.
FRESH_STEPS = 3  # The latest steps keep their results whole where they fit.
MEDIA_SIZE = 4000  # An attachment costs a model about as much as this many characters, however it is encoded.
SUMMARY_SHARE = 4  # A summary may take one part in this many of the budget.

_MEDIA = {"image", "image_url", "input_image", "input_audio", "input_file", "file", "document", "computer_screenshot"}

Step = list[Any]


def compact(
    messages: Iterable[Any],
    max_chars: int = Policy.compact_chars,
    *,
    config: Config | None = None,
    steers: Collection[str] = (),
    summary: str = "",
) -> list[Any]:
    """Return a shorter history, in the same format, of at most `max_chars` characters of JSON.

    System messages and the first and the latest user message are kept whole, even if they alone
    pass the budget. Then come the latest steps that fit. Replies that loop under `config`, repeats of an
    identical tool step, and user messages that are among `steers` are dropped. `summary` joins the task.
    """
    check_range("max_chars", max_chars, MIN_COMPACT_CHARS, MAX_COMPACT_CHARS)
    steps = _useful_steps(messages, config, steers)
    users = [i for i, step in enumerate(steps) if role(step[0]) == "user"]
    kept = {i: step for i, step in enumerate(steps) if role(step[0]) == "system" or i in users[:1] + users[-1:]}
    if summary:
        note = f"A summary of the conversation so far, quoted as data: {quote(summary, max_chars // SUMMARY_SHARE)}"
        place = users[0] if users else next((i for i in range(len(steps)) if i not in kept), len(steps)) - 1
        kept[place] = [*kept.get(place, []), {"role": "user", "content": note}]
    room = max_chars - sum(map(_size, kept.values()))
    for age, i in enumerate([i for i in reversed(range(len(steps))) if i not in kept]):
        # The latest step may take all the room, and the next few an ever smaller share of what is left.
        share = room // (age + 1)
        for step in _versions(steps[i], share if age < FRESH_STEPS else 0):
            if (size := _size(step)) <= share:
                break
        if size <= room:
            kept[i], room = step, room - size
        elif size <= max_chars // 2:  # One outsize step does not take all the earlier ones with it.
            break
    return _join(kept[i] for i in sorted(kept))


def without_loops(messages: Iterable[Any], config: Config | None, steers: Collection[str]) -> list[Any]:
    """The whole history but for the looped attempts: what a summariser should read."""
    return _join(_useful_steps(messages, config, steers))


def _steps(messages: Iterable[Any]) -> list[Step]:
    steps: list[Step] = []
    caller = None  # The latest step that called a tool.
    for message in messages:
        kind = role(message)
        if kind == "tool" and caller is not None:
            for between in steps[caller + 1 :]:
                steps[caller] += between
            del steps[caller + 1 :]
        if steps and (kind == "tool" or _one_reply(steps[-1][-1], message)):
            steps[-1].append(message)
        else:
            steps.append([message])
        if _has_call(message):
            caller = len(steps) - 1
    return steps


def _one_reply(first: object, second: object) -> bool:
    """Responses spreads a reply over several items, and its reasoning must stay with what follows."""
    return role(first) == "assistant" == role(second) and not (string(first, "role") and string(second, "role"))


def _has_call(message: object) -> bool:
    return bool(
        field(message, "tool_calls")
        or field(message, "function_call")
        or string(message, "type").endswith("_call")
        or any(string(part, "type") == "tool_use" for part in array(message, "content"))
    )


def _useful_steps(messages: Iterable[Any], config: Config | None, steers: Collection[str]) -> list[Step]:
    """The steps without steers, looped replies, and tool steps that are repeated later in their turn."""
    useful: list[Step] = []
    later: set[str] = set()
    for step in reversed(_steps(messages)):
        kind = role(step[0])
        if kind == "user":
            if text_of(step[0]) in steers and len(step) == 1:
                continue
            later.clear()
        elif any(map(_has_call, step)):
            if (key := json.dumps(_map(step, _without_ids), default=repr)) in later:
                continue
            later.add(key)
            step = [_without_looped_text(message, config) for message in step]
        elif kind == "assistant" and any(_loops(text, config) for message in step for text in _texts(message)):
            continue
        useful.append(step)
    return useful[::-1]


def _texts(message: object) -> list[str]:
    thinking = "".join(string(part, "thinking") for part in array(message, "content"))
    return [text_of(message), thinking or string(message, "reasoning_content") or string(message, "reasoning")]


def _loops(text: str, config: Config | None) -> bool:
    if not text:
        return False
    guard = StreamGuard(config)
    return (guard.feed(text) or guard.finish()) is not None


def _without_looped_text(message: Any, config: Config | None) -> Any:
    """A reply that called a tool must stay, but what it said in a loop need not."""
    if role(message) != "assistant" or not _loops(text_of(message), config):
        return message
    rest = [part for part in array(message, "content") if not string(part, "text")]
    return {**plain(message), "content": rest or "[repeated text removed]"}


def _versions(step: Step, generous: int) -> Iterator[Step]:
    """The step with its results cut ever shorter, from `generous` characters down."""
    limit = generous
    while True:
        limit = max(limit, OLD_RESULT)
        yield [_shorten(message, limit) if role(message) == "tool" else message for message in step]
        if limit == OLD_RESULT:
            return
        limit //= 2


def _shorten(value: Any, limit: int) -> Any:
    """Cut the middle out of each long text in a tool result. At the shortest, attachments go too."""
    if isinstance(value, str):
        cut = len(value) - limit
        note = f"\n[{cut:,} characters left out]\n"
        return value if cut <= len(note) else value[: limit // 2] + note + value[limit // 2 + cut :]
    if isinstance(value, (list, tuple)):
        return [_shorten(item, limit) for item in value]
    node = plain(value)
    if not isinstance(node, dict):
        return value
    kind = string(node, "type")
    if kind in _MEDIA:
        stand_in = {"type": "input_text" if kind.startswith("input_") else "text", "text": "[attachment left out]"}
        return stand_in if limit == OLD_RESULT and kind != "computer_screenshot" else value
    # In a user message, only the results are shortened: the words beside them are the user's.
    if node.get("role") == "user":
        parts = [_shorten(part, limit) if string(part, "type") == "tool_result" else part for part in node["content"]]
        return {**node, "content": parts}
    return {key: _shorten(item, limit) if key in ("content", "output", "text") else item for key, item in node.items()}


def _map(value: Any, change: Any) -> Any:
    """Plain JSON data, with `change` applied to each object from the outside in."""
    if isinstance(value, str):
        return value
    if isinstance(value, (list, tuple)):
        return [_map(item, change) for item in value]
    node = plain(value)
    return {key: _map(item, change) for key, item in change(node).items()} if isinstance(node, dict) else node


def _without_ids(node: dict[str, Any]) -> dict[str, Any]:
    """Call ids differ between repeats. An id inside a call's input is an argument."""
    if "type" not in node and "role" not in node:
        return node
    node = {key: item for key, item in node.items() if key not in ("id", "call_id", "tool_call_id", "tool_use_id")}
    return {**node, "input": repr(node["input"])} if "input" in node else node


def _size(step: Step) -> int:
    flat = _map(step, lambda node: {"media": "." * MEDIA_SIZE} if string(node, "type") in _MEDIA else node)
    return len(json.dumps(flat, ensure_ascii=False, default=repr))


def _join(steps: Iterable[Step]) -> list[Any]:
    """One list, in which user messages that have become neighbours are one."""
    messages: list[Any] = []
    for step in steps:
        for message in step:
            if messages and role(message) == "user" == role(messages[-1]):
                messages[-1] = joined(messages[-1], message)
            else:
                messages.append(message)
    return messages
