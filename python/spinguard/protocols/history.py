"""The request side of a protocol: reading its messages, and writing a retry. Nothing given is ever changed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..prompts import prompt_of
from ..wire.fields import Fields, array, field, fields
from .conversation import Message, Part, Path, Role, is_media, removed, replaced, updated

Request = Mapping[str, Any]

ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
"""The names that protocols share. Any other speaker is the user, unless a protocol adds it."""
_PAIR_ROLES: dict[str, Role] = {**ROLES, "ai": "assistant"}


class Prefill(NamedTuple):
    """The `messages` that begin a reply, and the request `parameters` that make the server continue them."""

    messages: list[Any]
    parameters: Mapping[str, Any] = {}


class History(ABC):
    """What is common to the protocols. Each reads its own messages, and overrides where else it differs."""

    KEY: ClassVar[str] = "messages"
    """Where a request keeps its messages."""
    SYSTEM_KEYS: ClassVar[tuple[str, ...]] = ()
    """Where it keeps text that comes before them."""
    ALTERNATES: ClassVar[bool] = True
    """Whether a server may refuse two messages of the assistant in a row."""
    SIGNS_REASONING: ClassVar[bool] = False
    """Whether a server may refuse reasoning that has no signature."""

    @abstractmethod
    def recognizes(self, message: Any) -> bool:
        """Whether `message` has a feature that only this protocol has."""

    @abstractmethod
    def _read(self, message: Any, get: Fields) -> Message:
        """A dict or an SDK object in neutral terms. `get` looks up its fields."""

    def message(self, role: Role, text: str) -> Any:
        """A new message of the user or the assistant."""
        return {"role": role, "content": text}

    def _with_text(self, message: Any, text: str, first: bool) -> Any:
        return updated(message, {"content": self._joined(field(message, "content"), text, first)})

    def text_block(self, text: str) -> Any:
        return {"type": "text", "text": text}

    def output_format(self, request: Request) -> list[object]:
        """The schemas, grammars and patterns that the answer must follow. Empty if it is free text."""
        return []

    def can_resend(self, request: Request) -> bool:
        """Whether sending the request again does no harm."""
        return True

    def prefill(self, request: Request, reasoning: str, answer: str, server: str) -> Prefill | None:
        """A closed thought and the start of an answer, or None if `server` cannot continue one in this protocol."""
        return None

    def with_sampling(self, request: Request, sampling: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `request` with parameters changed. They go by their names in chat completions."""
        return {**request, **sampling}

    def read(self, message: Any) -> Message:
        """One message in neutral terms. Clients also take a bare text for the user's, and a pair of role and text."""
        if isinstance(message, str):
            return Message("user", [Part("text", message, ())], message)
        if is_pair(message):
            return Message(_PAIR_ROLES.get(message[0], "user"), [Part("text", message[1], (1,))], message)
        return self._read(message, fields(message))

    def with_text(self, message: Any, text: str, *, first: bool = False) -> Any:
        """A copy of `message` that also says `text`, after all else or else `first`."""
        if isinstance(message, str) or is_pair(message):
            (part,) = self.read(message).parts
            return replaced(message, part.path, self._joined(part.body, text, first))
        return self._with_text(message, text, first)

    def messages(self, request: Request) -> list[Any]:
        """A request's messages. A bare text is the user's."""
        messages = request.get(self.KEY)
        if isinstance(messages, (list, tuple)):
            return list(messages)
        if isinstance(messages, str):
            return [self.message("user", messages)]
        return [] if messages is None else [messages]

    def without(self, message: Message, parts: Sequence[Part]) -> Any | None:
        """The message less `parts`, or None if nothing of it is left."""
        rest = set(message.parts).difference(parts)
        if not any(part.body or part.kind != "text" for part in rest):
            return None
        return removed(message.raw, parts) if parts else message.raw

    def detached(self, message: Any) -> Any:
        """A message of the assistant in a form that is valid without the reasoning that came before it."""
        return message

    def conversation(self, messages: Iterable[Any]) -> list[Message]:
        return list(map(self.read, messages))

    def with_messages(self, request: Request, messages: list[Any]) -> dict[str, Any]:
        return {**request, self.KEY: messages}

    def retryable(self, request: Request) -> bool:
        """Whether a retry can be written for this request."""
        return bool(self.messages(request)) and self.can_resend(request)

    def tools(self, request: Request) -> Sequence[Any]:
        """The definitions of the tools that the model may call."""
        return array(request, "tools")

    def prompt(self, request: Request) -> str:
        """What a guard should know of a request: all that the model did not write, and the bounds in its schemas."""
        return prompt_of(self._given_texts(request), [*self.output_format(request), *self.tools(request)])

    def with_user_text(self, messages: Sequence[Any], text: str) -> list[Any]:
        """The messages, and then `text` from the user.

        It joins a final message of the user, since many chat templates refuse two in a row.
        """
        if messages and self._takes_user_text(self.read(messages[-1])):
            return [*messages[:-1], self.with_text(messages[-1], text)]
        return [*messages, self.message("user", text)]

    def with_steer(self, messages: Sequence[Any], text: str) -> list[Any]:
        """Like `with_user_text`, but the caller's own prefill stays last."""
        end = self.prefill_start(messages)
        return [*self.with_user_text(messages[:end], text), *messages[end:]]

    def with_note(self, messages: Sequence[Any], text: str, call_id: str | None = None) -> list[Any]:
        """The messages with `text` added to the last result, or to that of `call_id`. Without one, it is a steer."""
        for index in reversed(range(len(messages))):
            results = self.read(messages[index]).of("result")
            if result := next((part for part in reversed(results) if call_id in (None, part.id)), None):
                if result.seal:
                    break
                if isinstance(body := result.body, Mapping):
                    body = {**body, "spinguard_note" if "note" in body else "note": text}
                else:
                    body = self._joined(body, text, False)
                return [*messages[:index], replaced(messages[index], result.path, body), *messages[index + 1 :]]
        return self.with_steer(messages, text)

    def prefill_start(self, messages: Sequence[Any]) -> int:
        """The index of the reply that the caller has begun for the model, or the length if there is none."""
        start = len(messages)
        while start and (message := self.read(messages[start - 1])).role == "assistant":
            if message.of("call", "other"):
                return len(messages)
            start -= 1
        return start

    def _takes_user_text(self, message: Message) -> bool:
        return message.role == "user" and bool(message.parts)

    def _joined(self, content: Any, text: str, first: bool) -> Any:
        if isinstance(content, (list, tuple)):
            return [self.text_block(text), *content] if first else [*content, self.text_block(text)]
        return "\n\n".join(filter(None, [text, content] if first else [content, text]))

    def _given_texts(self, request: Request) -> Iterator[str]:
        for key in self.SYSTEM_KEYS:
            yield from texts_in(request.get(key))
        for message in map(self.read, self.messages(request)):
            for part in message.parts:
                if part.kind == "result" or (part.kind == "text" and message.role != "assistant"):
                    yield part.text
                elif part.kind == "media" and message.role != "assistant":
                    yield from self._document_texts(part.body)

    def _document_texts(self, attachment: Any) -> Iterable[str]:
        """The text of an attachment that is plain text."""
        return ()

    def _content(self, content: Any, key: str = "content") -> list[Part]:
        """The parts of a field that holds a text or a list of typed blocks."""
        if isinstance(content, str):
            return [Part("text", content, (key,))]
        parts: list[Part] = []
        for index, block in enumerate(content if isinstance(content, (list, tuple)) else ()):
            if isinstance(block, str):
                parts.append(Part("text", block, (key, index)))
            else:
                parts += self._block(block, fields(block), (key, index))
        return parts

    def _block(self, block: Any, get: Fields, path: Path) -> list[Part]:
        if isinstance(text := get("text"), str):
            return [Part("text", text, (*path, "text"))]
        if isinstance(text := get("refusal"), str):
            return [Part("refusal", text, (*path, "refusal"))]
        return [Part("media" if is_media(block) else "other", block, path, seal="fixed")]

    def _result(self, body: Any, path: Path, call_id: Any, name: str = "") -> list[Part]:
        """A result, and then each attachment in it."""
        parts = [Part("result", body, path, call_id if isinstance(call_id, str) else "", name)]
        if is_media(body):
            parts.append(Part("media", body, path, seal="fixed"))
        elif isinstance(body, (list, tuple)):
            parts += [Part("media", block, (*path, i), seal="fixed") for i, block in enumerate(body) if is_media(block)]
        return parts


def is_pair(message: Any) -> bool:
    return isinstance(message, (list, tuple)) and len(message) == 2 and all(isinstance(each, str) for each in message)


def texts_in(value: Any) -> Iterator[str]:
    """The texts in a str, a text block, or a list of either."""
    for item in value if isinstance(value, (list, tuple)) else [value]:
        text = item if isinstance(item, str) else field(item, "text")
        if isinstance(text, str):
            yield text
