"""A conversation in no protocol's terms: who said what, the calls with their results, and copies with a part changed.

A part remembers where it stands in its message, so that one function can edit the messages of every protocol.
"""

from __future__ import annotations

import dataclasses
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..quoting import quote
from ..wire.fields import field, fields

Role = Literal["system", "user", "assistant", "tool"]
Seal = Literal["", "fixed", "bound"]
Path = tuple[str | int, ...]


@dataclass(slots=True, eq=False)
class Part:
    """One piece of a message.

    Attributes:
        kind: "other" is whatever a server needs back unread, such as the block that stands for a compacted context.
        body: The very object that the message holds: a text, a call's arguments, a result's content or an attachment.
        path: The keys and indexes that lead from the message to `body`.
        id: Of a call, or of the call that a result answers.
        name: Of the tool, where the protocol gives it.
        seal: A "fixed" body is signed or has a set form, and cannot be edited. A "bound" one is fixed, and is valid
            only while all that comes before it is unchanged as well.
        hosted: Whether the server ran this tool itself.
        failed: Whether a result is marked as an error.
    """

    kind: Literal["text", "reasoning", "refusal", "call", "result", "media", "other"]
    body: Any
    path: Path
    id: str = ""
    name: str = ""
    seal: Seal = ""
    hosted: bool = False
    failed: bool = False

    @property
    def text(self) -> str:
        """The body as text: of a list of content blocks their texts, and of other data its JSON."""
        body = self.body
        if isinstance(body, str) or body is None:
            return body or ""
        if self.kind == "result" and isinstance(body, (list, tuple)):
            return "\n".join(map(_block_text, body))
        return _block_text(body) if self.kind == "result" and is_media(body) else as_json(body)

    def record(self, result: Part, width: int) -> str:
        """A call as one line, which quotes `width` characters of its arguments and as many of its `result`."""
        outcome = quote(result.text, width) + (" (the call failed)" if result.failed else "")
        return f"Called {quote(self.name, 200)} with {quote(self.text, width)}; got {outcome}"


@dataclass(slots=True, eq=False)
class Message:
    """What `raw` says. A "tool" message carries results, and any text part beside them is the user's."""

    role: Role
    parts: list[Part]
    raw: Any
    speaker: str = ""

    def of(self, *kinds: str) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]

    @property
    def text(self) -> str:
        """Its words, without reasoning, calls and results."""
        return "".join(part.text for part in self.of("text"))


def exchanges(conversation: Iterable[Message]) -> list[tuple[Part, Part | None]]:
    """Each call in order, with its result if it has one.

    A result answers the oldest open call of its id; without an id, of its name; without either, the oldest of all.
    A reply closes the calls that earlier replies left without a result, since servers reuse ids.
    """
    results: dict[Part, Part | None] = {}
    by_id: dict[str, Part] = {}
    waiting: defaultdict[str, deque[Part]] = defaultdict(deque)  # Calls without an id of their own, by name.
    previous = ""
    for message in conversation:
        if message.role == "assistant" != previous:
            by_id.clear()
            waiting.clear()
        previous = message.role
        for part in message.parts:
            if part.kind == "call":
                results[part] = None
                if not part.id or by_id.setdefault(part.id, part) is not part:
                    waiting[part.name].append(part)
            elif part.kind == "result" and (call := by_id.pop(part.id, None) or _oldest(waiting, part.name)):
                results[call] = part
    return list(results.items())


def is_same(first: list[Any], second: list[Any]) -> bool:
    """Whether two lists hold the very same messages."""
    return len(first) == len(second) and all(one is other for one, other in zip(first, second, strict=True))


def as_json(value: Any) -> str:
    """JSON of data that may hold SDK objects."""
    return json.dumps(value, ensure_ascii=False, default=_jsonable)


def as_dict(node: Any) -> dict[str, Any]:
    """The fields that an SDK object was given, or those of a mapping. Their values are not copied."""
    if isinstance(node, Mapping):
        return dict(node)
    given = getattr(node, "model_fields_set", None)
    values = {**vars(node), **(getattr(node, "model_extra", None) or {})}
    return values if given is None else {key: value for key, value in values.items() if key in given}


def updated(node: Any, changes: Mapping[str, Any]) -> Any:
    """A copy of a mapping, a pydantic model or a dataclass, with some fields changed."""
    if hasattr(node, "model_copy"):
        return node.model_copy(update=changes)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return dataclasses.replace(node, **changes)
    return {**as_dict(node), **changes}


def replaced(node: Any, path: Path, value: Any) -> Any:
    """A copy of `node` with `value` at `path`. All that is not on the way is shared."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        return [*node[:key], replaced(node[key], rest, value), *node[key + 1 :]]
    return updated(node, {key: replaced(field(node, key), rest, value)})


def removed(node: Any, parts: Sequence[Part]) -> Any:
    """A copy of a message without `parts`: without the item of a list, or else the field, that holds each."""
    gone: defaultdict[str, set[int | None]] = defaultdict(set)
    for part in parts:
        index = part.path[1] if len(part.path) > 1 else None
        gone[str(part.path[0])].add(index if isinstance(index, int) else None)
    changes = {
        key: None if None in indexes else [item for i, item in enumerate(field(node, key)) if i not in indexes]
        for key, indexes in gone.items()
    }
    if isinstance(node, Mapping):
        return {key: value for key, value in {**node, **changes}.items() if value or key not in changes}
    return updated(node, changes)


def _oldest(waiting: dict[str, deque[Part]], name: str) -> Part | None:
    calls = waiting.get(name) or next(filter(None, waiting.values()), None)
    return calls.popleft() if calls else None


def _block_text(block: Any) -> str:
    if isinstance(block, str):
        return block
    text = fields(block)("text")
    return text if isinstance(text, str) else "[attachment]" if is_media(block) else as_json(block)


_MEDIA = frozenset(
    {"image", "image_url", "input_image", "audio", "audio_url", "input_audio", "video", "video_url", "input_video"}
    | {"file", "input_file", "document", "computer_screenshot"}
)


def is_media(block: Any) -> bool:
    """Whether a content block is an attachment. The protocols that have such blocks share the names of their types."""
    kind = field(block, "type")
    return isinstance(kind, str) and kind in _MEDIA


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping) or hasattr(value, "model_fields_set") or dataclasses.is_dataclass(value):
        return as_dict(value)
    return repr(value)
