"""What the name of a field or a column says about it, by the habits of data sets and logs."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

Meaning = Literal[
    "output", "likely output", "text", "maybe output", "pair", "reasoning", "chat", "prompt", "bounds", ""
]

_OUTPUT_WORDS = {"response", "output", "completion", "generation", "reply", "prediction"}
_REFERENCE_WORDS = {"expected", "reference", "ref", "gold", "target", "correct", "ground", "true", "ideal"}
_PROMPT_WORDS = {"prompt", "instruction", "input", "question", "query", "request", "context", "problem"}
# Words that leave the meaning of a name as it is: `model_output`, `response_text`.
_PLAIN_PREFIXES = {"model", "llm", "assistant", "ai"}
_PLAIN_SUFFIXES = {"text", "content", "body"}

_BY_NAME: dict[str, Meaning] = {
    "text": "text",
    **dict.fromkeys(("generated", "assistant"), "output"),
    # Data sets also use these for the right answer, or for what people wrote.
    **dict.fromkeys(("answer", "solution", "content", "message", "result", "value"), "maybe output"),
    **dict.fromkeys(("transcript", "transcription"), "maybe output"),
    **dict.fromkeys(("chosen", "rejected"), "pair"),
    **dict.fromkeys(("reasoning", "thinking"), "reasoning"),
    **dict.fromkeys(("messages", "conversation", "conversations", "contents", "chat", "history"), "chat"),
    **dict.fromkeys(("system", "user", "params", "body"), "prompt"),
    **dict.fromkeys(("schema", "json schema", "grammar", "regex"), "bounds"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning:
    """Case and the way that words are joined do not matter: "Model Output", "modelOutput" and "model_output"."""
    words = [word.lower() for word in _WORD.findall(name)]
    if len(words) > 1 and words[-1] in _PLAIN_SUFFIXES:
        words.pop()
    by_model = len(words) > 1 and words[0] in _PLAIN_PREFIXES
    words = words[by_model:]
    if not words or not _REFERENCE_WORDS.isdisjoint(words):
        return ""
    if meaning := _BY_NAME.get(" ".join(words)):
        return "output" if by_model and meaning in ("text", "maybe output") else meaning
    numbered = len(words) > 1 and (words[-1].isdecimal() or len(words[-1]) == 1)  # As in `response_a`.
    noun = words[-2 if numbered else -1].removesuffix("s")
    if noun in _OUTPUT_WORDS:
        return "output" if len(words) == 1 else "likely output"
    return "prompt" if noun in _PROMPT_WORDS else ""
