"""How a model's token ids divide into turns, thought, answer and tool calls."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from spinguard._core import Vocabulary
from spinguard.engine.turns import Turns
from spinguard.tokenizers import pieces_of

Mark = Literal["thought_end", "call_start"]

# The first entry of each table counts for every model. Another counts only if its first tag is one of the model's
# tokens, so that no other model's text is mistaken for it.
_THOUGHTS = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
)
_CALL_STARTS = (
    "<tool_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call>",
    "<|tool_call_begin|>",
    "<|tool_call_start|>",
    "<｜tool▁call▁begin｜>",
    "<｜tool_call_begin｜>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
)
_FIRST_TAG = re.compile(r".*?[>\]]")

_EDGE = 64
"""Tokens. A template's opening of a turn, or a reply's opening of a thought, fits in this many."""


class ChatFormat:
    """A tokenizer's vocabulary, chat template and marks. It decodes every id, so build one for each model.

    Marks are matched as text, because one that is no token of its own is cut differently in different places.

    Args:
        tokenizer: As for `Vocabulary.from_tokenizer`.
        thought: The texts that open and close a thought, where the engine knows them. Common ones are known anyway.
        always_thinks: Whether an assistant's turn begins inside a thought even if nothing opens one.
        calls_end_thoughts: Whether a tool call ends an open thought, and is not just a draft inside it.
    """

    def __init__(
        self,
        tokenizer: Any,
        thought: tuple[str, str] | None = None,
        *,
        always_thinks: bool = False,
        calls_end_thoughts: bool = False,
    ) -> None:
        pieces = pieces_of(tokenizer)
        self.vocabulary = Vocabulary(pieces)
        self.calls_end_thoughts = calls_end_thoughts
        self._always_thinks = always_thinks
        self._pieces = {token: piece for token, piece in enumerate(pieces) if piece}

        known = set(self._pieces.values())
        thoughts = [_THOUGHTS[0], *(pair for pair in _THOUGHTS[1:] if _first_tag(pair[0]) in known)]
        thoughts += [thought] if thought else []
        calls = [_CALL_STARTS[0], *(start for start in _CALL_STARTS[1:] if _first_tag(start) in known)]
        self._thought_starts = tuple(start.strip() for start, _ in thoughts)
        self._thought_ends = tuple(end.strip() for _, end in thoughts)
        self._turns = Turns.of(tokenizer, self._thought_starts + self._thought_ends)

        self._marks_by_last_token: dict[int, dict[bytes, Mark]] = {}
        self._add_marks("thought_end", self._thought_ends)
        self._add_marks("call_start", calls)
        self.mark_tokens = frozenset(self._marks_by_last_token)
        """The ids that can complete a mark. `mark_at` finds nothing at any other."""

    def text(self, ids: Iterable[int]) -> str:
        """The text of `ids`, with special tokens under their names."""
        return self.bytes_of(ids).decode(errors="replace")

    def bytes_of(self, ids: Iterable[int]) -> bytes:
        """The bytes of `ids`. An id outside the vocabulary adds nothing."""
        return b"".join(filter(None, map(self._pieces.get, ids)))

    def said(self, prompt: Iterable[int]) -> list[str]:
        """What the system, the user and tools said in `prompt`. The model's own turns are left out."""
        text = self.text(prompt)
        return self._turns.said(text) if self._turns else [text]

    def mark_at(self, output: Sequence[int], index: int) -> Mark | None:
        """The mark that the token at `index` completes, if any."""
        token = int(output[index])
        for text, mark in self._marks_by_last_token.get(token, {}).items():
            before = self.bytes_of(output[max(0, index - len(text)) : index])
            if text in before[max(0, len(before) - len(text) + 1) :] + self._pieces[token]:
                return mark
        return None

    def begins_in_thought(self, prompt: Sequence[int], output: Sequence[int]) -> bool:
        """Whether the reply `output` begins with a thought, which it or `prompt` may have opened."""
        tail = self.text(prompt[-_EDGE:])
        if tail.rstrip().endswith(self._thought_starts):
            return True
        if self.text(output[:_EDGE]).lstrip().startswith(self._thought_starts):
            return True
        if self._turns is None:
            return False
        if (turn := self._turns.open_turn(tail)) is None:
            turn = self._turns.open_turn(self.text(prompt))
        if turn is None or any(end in turn for end in self._thought_ends):
            return False
        return self._always_thinks or turn.lstrip().startswith(self._thought_starts)

    def _add_marks(self, mark: Mark, texts: Iterable[str]) -> None:
        for text in {text.encode() for text in texts}:
            last_byte, endings = text[-1], tuple(text[start:] for start in range(len(text)))
            candidates = {token: piece for token, piece in self._pieces.items() if last_byte in piece}
            own = [token for token, piece in candidates.items() if piece == text]
            for token in own or (t for t, piece in candidates.items() if text in piece or piece.startswith(endings)):
                self._marks_by_last_token.setdefault(token, {})[text] = mark


def _first_tag(mark: str) -> bytes:
    return _FIRST_TAG.findall(mark)[0].encode()  # type: ignore[no-any-return]
