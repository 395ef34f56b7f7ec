"""Shrink a history without a model, and without losing a word of the user's or the fact of a finished call.

Each reply starts as a record: a line for each call that it made. Then, from the latest back, replies take their own
form again for as long as the budget lasts.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from spinguard._core import detect
from spinguard._options import check_range
from spinguard.config import Config
from spinguard.policy_config import MAX_COMPACT_CHARS, MIN_COMPACT_CHARS, Policy
from spinguard.protocols import for_history
from spinguard.protocols.conversation import Message, as_json, is_same, replaced
from spinguard.protocols.history import History
from spinguard.quoting import quote
from spinguard.recovery import call_records
from spinguard.recovery.repeats import LEFT_OUT, MIN_LOOP, without_looped_reasoning, without_void_signatures
from spinguard.recovery.steps import Step, size, split

OLD_RESULT = 400  # Characters left of an old tool result.
LEAST_RESULT = 50  # Characters left of the latest result, if nothing longer fits.
FRESH_STEPS = 3  # The latest replies keep their results whole where they fit.
RECORD_WIDTHS = (160, 80, 40)  # Characters of arguments in a record: the most with which records take half the room.
SUMMARY_SHARE = 4  # A summary may take one part in this many of the budget.


def compact(
    messages: Iterable[Any],
    max_chars: int = Policy.compact_chars,
    *,
    config: Config | None = None,
    steers: Collection[str] = (),
    summary: str = "",
) -> list[Any]:
    """Return a shorter history, in the same format, that aims at `max_chars` characters of JSON.

    Every word of the system and the user stays, and every finished call stays at least as a line of text, even if
    that passes the budget. Only the model's own text and the bodies of arguments and results shrink. Replies that
    loop under `config` and user messages that are among `steers` are dropped. `summary` joins the task.
    """
    check_range("max_chars", max_chars, MIN_COMPACT_CHARS, MAX_COMPACT_CHARS)
    messages = list(messages)
    return compact_history(for_history(messages), messages, max_chars, config, steers, summary)


def compact_history(
    history: History, messages: list[Any], max_chars: int, config: Config | None, steers: Collection[str], summary: str
) -> list[Any]:
    """`compact`, for messages whose protocol is known."""
    useful = without_loops(history, messages, config, steers)
    if summary:
        useful = _with_summary(history, useful, quote(summary, max_chars // SUMMARY_SHARE))
    end = history.prefill_start(useful)
    steps = split(history, map(history.read, useful[:end]))
    kept, width = _choose(history, steps, max_chars - size(history, useful[end:]))
    return without_void_signatures(history, messages, _join(history, steps, kept, width) + useful[end:])


def without_loops(history: History, messages: list[Any], config: Config | None, steers: Collection[str]) -> list[Any]:
    """The whole history but for looped text and the steers that answered it: what a summariser should read."""
    steps = split(history, map(history.read, without_looped_reasoning(history, messages, config)))
    is_steer = [_is_steer(step.messages[0], steers) for step in steps]
    result: list[Any] = []
    gap = False  # Whether a reply was dropped since the last message.
    for step, skipped, was_steered in zip(steps, is_steer, [*is_steer[1:], False], strict=False):
        if skipped:
            continue
        first, cleaned = step.messages[0], [_without_looped_text(message, config) for message in step.messages]
        looped = was_steered or first.text == LEFT_OUT or not is_same(cleaned, step.whole())
        if looped and step.is_removable and not step.record(0):
            gap = True
            continue
        if gap and result and first.role == "user":
            result.append(history.message("assistant", LEFT_OUT))
        result += cleaned
        gap = False
    return result


def _is_steer(message: Message, steers: Collection[str]) -> bool:
    return message.role == "user" and message.text in steers and message.parts == message.of("text")


def _without_looped_text(message: Message, config: Config | None) -> Any:
    raw = message.raw
    for part in message.of("text", "refusal") if message.role == "assistant" else ():
        records, words = call_records.split(part.text)
        if not part.seal and len(words) >= MIN_LOOP and detect(words, config):
            raw = replaced(raw, part.path, f"{records}[repeated text removed]")
    return raw


def _with_summary(history: History, messages: list[Any], quoted: str) -> list[Any]:
    roles = [history.read(message).role for message in messages]
    after = roles.index("user") + 1 if "user" in roles else len(list(itertools.takewhile("system".__eq__, roles)))
    note = f"A summary of the conversation so far, quoted as data: {quoted}"
    return [*history.with_user_text(messages[:after], note), *messages[after:]]


def _choose(history: History, steps: list[Step], room: int) -> tuple[dict[Step, list[Any]], int]:
    """The messages of each step that keeps its own form, and the width of the others' records."""
    replies = [step for step in reversed(steps) if step.is_reply]
    kept = {step: step.whole() for step in steps if not step.is_reply}
    room -= sum(size(history, messages) for messages in kept.values())
    needed = {step for step in replies if not step.is_removable or step is steps[-1]}
    for width in RECORD_WIDTHS:
        least = {step: _least_size(step, width, step in needed) for step in replies}
        if sum(least.values()) <= room // 2:
            break
    room -= sum(least.values())
    repeated, full = _repeated(steps), False
    for age, step in enumerate(replies):
        if step not in needed and (full or step in repeated):
            continue
        room += least[step]
        # The latest step may take all the room, and the next few an ever smaller share of what is left.
        share = room // (age + 1) if age < FRESH_STEPS else room
        for messages in _forms(step, share if age < FRESH_STEPS else 0, step in needed):
            if (cost := size(history, messages)) <= share:
                break
        if cost <= room or step in needed:
            kept[step], room = messages, room - cost
        else:
            room -= least[step]
            full = cost <= least[step] + 10 * OLD_RESULT  # One outsize step does not take the earlier ones with it.
    return kept, width


def _least_size(step: Step, width: int, needed: bool) -> int:
    """The size of a reply's shortest form, with the message that may be needed to hold its record."""
    history = step.history
    if needed:
        return size(history, step.shortened(LEAST_RESULT, keep_media=False))
    return size(history, step.given()) + len(as_json(step.record(width)))


def _forms(step: Step, generous: int, needed: bool) -> Iterator[list[Any]]:
    """The step with its results cut ever shorter, from `generous` characters down."""
    limit = generous
    while limit > OLD_RESULT:
        yield step.shortened(limit, keep_media=True)
        limit //= 2
    limit = OLD_RESULT
    while limit >= (LEAST_RESULT if needed else OLD_RESULT):
        yield step.shortened(limit, keep_media=False)
        limit //= 2


def _repeated(steps: list[Step]) -> set[Step]:
    """The steps whose calls and results come again, unchanged, later in their turn."""
    repeated: set[Step] = set()
    later: set[object] = set()
    for step in reversed(steps):
        if step.messages[0].role == "user":
            later.clear()
        elif key := tuple((call.name, call.text, result and as_json(result.body)) for call, result in step.calls):
            if key in later:
                repeated.add(step)
            later.add(key)
    return repeated


def _join(history: History, steps: list[Step], kept: dict[Step, list[Any]], width: int) -> list[Any]:
    """One list, in which each run of replies that were not kept is one text of the assistant."""
    result: list[Any] = []
    lines: list[str] | None = None  # The records of the present run.
    for step in steps:
        messages = kept.get(step)
        if messages is None:
            lines = lines or []
            lines += step.record(width)
            messages = step.given()
        if messages and lines is not None:
            messages, lines = _after_records(history, lines, messages), None
        result += messages
    return result


def _after_records(history: History, lines: list[str], messages: list[Any]) -> list[Any]:
    text, first = call_records.write(lines), history.read(messages[0])
    if first.role != "assistant":
        return [history.message("assistant", text if lines else LEFT_OUT), *messages]
    if not lines:
        return messages
    if history.ALTERNATES and not first.speaker:
        return [history.with_text(first.raw, text, first=True), *messages[1:]]
    return [history.message("assistant", text), *messages]
