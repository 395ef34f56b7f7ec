"""The messages of a chat request, with the fields that other servers add to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Final

from ...wire.fields import Fields, array, field, fields, string
from ..conversation import Message, Part, Path, Role
from ..history import ROLES, History, Prefill, Request, texts_in

REASONING_KEYS: Final = ("reasoning_content", "reasoning")
SIGNED_KEYS: Final = ("reasoning_details", "thinking_blocks")
"""OpenRouter's and LiteLLM's lists of reasoning."""

CHAT_ROLES: dict[str, Role] = {**ROLES, "tool": "tool", "function": "tool"}

# How llama-server, SGLang and older versions of vLLM take a schema, a grammar or a pattern.
_CONSTRAINTS = ["json_schema", "grammar", "regex", "ebnf"]
_CONSTRAINTS += ["guided_json", "guided_regex", "guided_grammar", "guided_choice"]


class ChatHistory(History):
    SYSTEM_KEYS: ClassVar[tuple[str, ...]] = ("documents",)

    def recognizes(self, message: Any) -> bool:
        get = fields(message)
        tools = (field(call, "function") for call in array(message, "tool_calls"))
        has_call = any(isinstance(field(tool, "arguments"), str) for tool in tools)
        return has_call or any(get(key) for key in ("reasoning_content", *SIGNED_KEYS))

    def output_format(self, request: Request) -> list[object]:
        response_format, structured = request.get("response_format"), request.get("structured_outputs")
        formats = [response_format] if field(response_format, "type") != "text" else []
        formats += [field(structured, "json"), structured, *map(request.get, _CONSTRAINTS)]
        return list(filter(None, formats))

    def tools(self, request: Request) -> Sequence[Any]:
        return array(request, "tools") or array(request, "functions")

    def prefill(self, request: Request, reasoning: str, answer: str, server: str) -> Prefill | None:
        message = {"role": "assistant", "content": answer, **({"reasoning_content": reasoning} if reasoning else {})}
        if server == "vllm":
            return Prefill([message], {"continue_final_message": True, "add_generation_prompt": False})
        return Prefill([message]) if server == "llama-server" else None

    def _read(self, message: Any, get: Fields) -> Message:
        role, name = CHAT_ROLES.get(string(message, "role"), "user"), string(message, "name")
        if role == "tool":
            return Message(role, self._result(get("content"), ("content",), get("tool_call_id"), name), message)
        parts = self._content(get("content"))
        if role == "assistant":
            parts = [*self._reasoning(message), *parts, *self._calls(message)]
            parts += [Part("refusal", text, ("refusal",))] if (text := string(message, "refusal")) else []
            parts += [Part("media", audio, ("audio",), seal="fixed")] if (audio := get("audio")) else []
        return Message(role, parts, message, name)

    def _reasoning(self, message: Any) -> Iterator[Part]:
        for key in REASONING_KEYS:
            if text := string(message, key):
                yield Part("reasoning", text, (key,))
        for key in SIGNED_KEYS:
            for index, block in enumerate(array(message, key)):
                yield _thought(block, (key, index))

    def _calls(self, message: Any) -> Iterator[Part]:
        for index, call in enumerate(array(message, "tool_calls")):
            kind, key = ("custom", "input") if field(call, "custom") else ("function", "arguments")
            is_flat = field(call, kind) is None  # Data sets and chat templates often leave that level out.
            tool = call if is_flat else field(call, kind)
            path = ("tool_calls", index, key) if is_flat else ("tool_calls", index, kind, key)
            is_signed = field(call, "extra_content")  # Where Gemini's endpoint for OpenAI's clients puts a signature.
            names = string(call, "id"), string(tool, "name")
            yield Part("call", field(tool, key), path, *names, seal="fixed" if is_signed else "")
        if tool := field(message, "function_call"):
            yield Part("call", field(tool, "arguments"), ("function_call", "arguments"), name=string(tool, "name"))

    def _block(self, block: Any, get: Fields, path: Path) -> list[Part]:
        if get("type") != "thinking":
            return super()._block(block, get, path)
        chunks = enumerate(array(block, "thinking"))  # Mistral's thinking is a list of text chunks.
        return [_thought(chunk, (*path, "thinking", index)) for index, chunk in chunks] or [_thought(block, path)]

    def _given_texts(self, request: Request) -> Iterator[str]:
        yield from super()._given_texts(request)
        yield from texts_in(field(request.get("prediction"), "content"))


def _thought(block: Any, path: Path) -> Part:
    """A block of reasoning as a gateway passes it on. It may be signed, or hold nothing but encrypted data."""
    key = next((key for key in ("thinking", "text", "summary") if string(block, key)), "text")
    part = Part("reasoning", string(block, key), (*path, key))
    if field(block, "signature") or not part.body:
        is_anthropics = string(block, "type").endswith("thinking") or string(block, "format").startswith("anthropic")
        part.seal = "bound" if is_anthropics else "fixed"
    return part
