"""OpenAI's legacy completions. They differ from chat only in where a choice holds its text."""

from __future__ import annotations

from typing import Any

from ..wire.fields import Json, array, field, integer, mapping, objects, string, without
from .base import Ask, is_plain
from .chat import Chat, ChatHistory, ChatTranscript, server_of
from .history import Prefill, Request

_WHOLE_ONLY = (
    "logprobs",
    "echo",
    "best_of",
    "use_beam_search",
    "prompt_logprobs",
    "return_token_ids",
    "stream_options",
)


class CompletionsTranscript(ChatTranscript):
    def whole(self) -> Json:
        whole = super().whole()
        choices = [without(choice, "message") for choice in whole["choices"]]
        if server_of(whole) == "vllm":  # Its empty fields stand elsewhere than in a chat.
            choices = [{"prompt_logprobs": None, **choice} for choice in choices]
            usage = whole.get("usage") and {"completion_tokens_details": None, **mapping(whole, "usage")}
            whole = {**without(whole, "prompt_logprobs"), "usage": usage}
        return {**whole, "object": "text_completion", "choices": choices}

    def _no_text(self) -> Json:
        return {"text": "", "logprobs": None}

    def _usage_with_reason(self) -> bool:
        return super()._usage_with_reason() or server_of(self.envelope) == "llama-server"


class CompletionsHistory(ChatHistory):
    """A request has a prompt and no messages, so it is not retried. A program that renders messages itself can be."""

    SYSTEM_KEYS = ("prompt", "suffix")

    def recognizes(self, message: Any) -> bool:
        return False

    def prefill(self, request: Request, reasoning: str, answer: str, server: str) -> Prefill | None:
        return None


class Completions(Chat):
    name = "completions"
    routes = ("/completions",)
    transcript = CompletionsTranscript
    history = CompletionsHistory()

    def claims(self, event: object) -> bool:
        # A multiple-choice question of a data set can have choices with a text too.
        return any(
            isinstance(field(each, "text"), str) and field(each, "index") is not None
            for each in array(event, "choices")
        )

    def claims_whole(self, reply: object) -> bool:
        return self.claims(reply) and all(field(choice, "finish_reason") for choice in array(reply, "choices"))

    def ask(self, path: str, request: Json) -> Ask:
        prompt = request.get("prompt")
        is_batch = isinstance(prompt, list) and bool(prompt) and not isinstance(prompt[0], int)
        prompts = list(array(request, "prompt")) if is_batch else [prompt]
        choices = max(integer(request, "n"), 1) * len(prompts)
        echoed: int | None = 0
        if request.get("echo"):
            texts = [each for each in prompts if isinstance(each, str)]
            echoed = max(map(len, texts)) if len(texts) == len(prompts) else None
        assembles = choices == 1 and is_plain(request, "stream", *_WHOLE_ONLY)
        return super().ask(path, request)._replace(choices=choices, echoed=echoed, assembles=assembles)

    def message(self, reply: Json) -> list[Any]:
        return [
            {"role": "assistant", "content": "".join(string(each, "text") for each in objects(reply, "choices")[:1])}
        ]
