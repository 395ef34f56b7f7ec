"""A stopping criterion for transformers' `generate`."""

from __future__ import annotations

import logging
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from spinguard import Config, Detection, faults
from spinguard._extras import require
from spinguard.analysis import shifted
from spinguard.engine import ChatFormat, Guards, Job
from spinguard.integrations._generate_calls import Step, Window, current_step
from spinguard.settings import Settings

if TYPE_CHECKING:
    import torch
    import transformers
else:
    torch = require("torch", "transformers")
    transformers = require("transformers", "transformers")

logger = logging.getLogger(__name__)

WHISPER_MAX_SPAN = 192
"""Tokens of exact repetition that stop one of Whisper's windows: about as much as anyone says in its 30 seconds.

The usual thresholds count characters, and most lie beyond the 448 tokens that a window may have.
"""

_EXACT_ONLY = dict.fromkeys(("variation", "recycled", "counting", "salad"), False)
_TAIL = 16  # Columns compared to see that the rows are still those of the last step.


class LoopCriteria(transformers.StoppingCriteria):  # type: ignore[misc]
    """Stops each row of a `generate` call when it loops. Afterwards `detections` maps those rows to their Detections.

    Only generated tokens are judged. The prompt, which is found by itself, can excuse repetition that it asks for.

    Args:
        tokenizer: The model's tokenizer, or its processor.
        prompt_length: The columns that the first generation leaves unjudged. By default they are its prompt.

    Attributes:
        faults: How often the guard itself failed, and let a generation go on unguarded.
    """

    def __init__(self, tokenizer: Any, prompt_length: int | None = None, config: Config | None = None) -> None:
        if not isinstance(prompt_length, int | None):
            raise TypeError(f"prompt_length must be an int, as input_ids.shape[1], not {type(prompt_length).__name__}")
        if prompt_length is not None and prompt_length < 0:
            raise ValueError(f"prompt_length must be 0 or more, not {prompt_length}")
        inner = tokenizer.tokenizer if isinstance(tokenizer, transformers.ProcessorMixin) else tokenizer
        if not isinstance(inner, transformers.PreTrainedTokenizerBase):
            raise TypeError(f"tokenizer must be a transformers tokenizer, not {type(inner).__name__}")
        self.detections: dict[int, Detection] = {}
        self.faults = 0
        self._tokens = _read_tokenizer(inner, len(inner))
        config = Config() if config is None else config
        if self._tokens.is_whisper and config.min_span is None and config.max_span is None:
            config = config.replace(raw_ids=True, max_span=WHISPER_MAX_SPAN, **_EXACT_ONLY)
        self._config = config
        self._before_window: dict[int, Detection] = {}
        self._prompt_length = prompt_length
        self._generation: _Generation | None = None
        self._width = 0
        self._tail: torch.Tensor = torch.empty(0, 0)

    def __call__(self, input_ids: torch.Tensor, scores: object = None, **kwargs: object) -> torch.Tensor:
        rows, width = input_ids.shape
        grew = self._grew(input_ids)
        step = None if grew and width == self._width + 1 else current_step(width)
        if step and not (grew and step.width_before in (None, self._width)):
            self._begin(input_ids, step)
        stopped = self._generation.stopped if self._generation else [False] * rows
        if self._generation:
            faults_before = faults.count()
            try:
                self.detections.update(self._generation.feed(input_ids[:, self._width :].tolist()))
                self.faults += faults.count() - faults_before
            except Exception:
                self._give_up()
        self._width, self._tail = width, input_ids[:, -_TAIL:].clone()
        return torch.tensor(stopped, dtype=torch.bool, device=input_ids.device)

    def _grew(self, input_ids: torch.Tensor) -> bool:
        """Say whether the rows are those of the last step, with more columns."""
        old = input_ids[:, self._width - self._tail.shape[1] : self._width]
        return 0 < self._width < input_ids.shape[1] and torch.equal(old, self._tail.to(old.device))

    def _begin(self, input_ids: torch.Tensor, step: Step) -> None:
        """Begin a generation: a call of `generate`, or one of Whisper's windows at one temperature."""
        if step.is_beam_search:
            raise ValueError("LoopCriteria does not support beam search, whose rows do not just grow: pass num_beams=1")
        width, given = input_ids.shape[1], self._prompt_length
        if given is not None and given >= width and step.window is None:
            raise ValueError(
                f"prompt_length is {given}, but the prompt and its first new tokens are {width} wide. Leave it out,"
                " or give input_ids.shape[1], or 1 for an encoder-decoder model, or 0 with inputs_embeds"
            )
        found = width - 1 if step.width_before is None else step.width_before
        self._width, self._prompt_length = found if given is None or step.window else given, None
        self._forget(step.window)
        try:
            prompts = input_ids[:, : self._width] if step.encoder_ids is None else step.encoder_ids
            prompts = prompts.repeat_interleave(len(input_ids) // len(prompts), dim=0)  # For num_return_sequences.
            self._generation = _Generation(self._config, self._tokens, prompts.tolist(), step.window)
        except Exception:
            self._give_up()

    def _forget(self, window: Window | None) -> None:
        """Drop the detections of an earlier call, and those in output that a fallback replaces."""
        if window is None or window.is_first:
            self.detections = {}
        if window and window.is_fallback:
            kept = {audio: hit for audio, hit in self.detections.items() if audio not in window.audios}
            self.detections = self._before_window | kept
        else:
            self._before_window = dict(self.detections)

    def _give_up(self) -> None:
        faults.report("this generation goes on unguarded", logger)
        self.faults += 1
        self._generation = None


class _Tokens(NamedTuple):
    chat_format: ChatFormat
    special: frozenset[int]
    first_timestamp: int | None
    """Whisper's ids from this one on are times. They are not text, and would hide an exact repeat."""

    @property
    def is_whisper(self) -> bool:
        return self.first_timestamp is not None


@lru_cache(maxsize=4)
def _read_tokenizer(tokenizer: Any, _size: int) -> _Tokens:
    """The size is in the cache's key because tokens can be added."""
    added = getattr(tokenizer, "added_tokens_decoder", None)
    special = [token for token, entry in added.items() if entry.special] if isinstance(added, dict) else []
    is_whisper = isinstance(tokenizer, transformers.WhisperTokenizer)
    first_timestamp = tokenizer.convert_tokens_to_ids("<|notimestamps|>") + 1 if is_whisper else None
    return _Tokens(ChatFormat(tokenizer), frozenset([*special, *tokenizer.all_special_ids]), first_timestamp)


class _Generation:
    """The guards of one run of the decoding loop."""

    def __init__(self, config: Config, tokens: _Tokens, prompts: list[list[int]], window: Window | None) -> None:
        self._tokens, self._prompts = tokens, prompts
        self._counts_tokens = config.raw_ids
        # A row's key in `detections`. One that only fills a static batch has none.
        self._names = dict(enumerate(window.audios if window else range(len(prompts))))
        self._outputs: list[list[int]] = [[] for _ in prompts]
        settings = Settings(config=config)
        self._guards = Guards(settings, tokens.chat_format, self._job, endpoint="transformers", logger=logger)
        self.stopped = [False] * len(prompts)

    def feed(self, new_ids: list[list[int]]) -> dict[int, Detection]:
        """Judge each row's new tokens. Returns the loops to report."""
        if (first_timestamp := self._tokens.first_timestamp) is not None:
            new_ids = [[token for token in ids if token < first_timestamp] for ids in new_ids]
        for output, ids in zip(self._outputs, new_ids, strict=True):
            output += ids
        found = {}
        for row in self._guards.feed(range(len(new_ids))):
            self.stopped[row] = True
            if row in self._names and not self._is_padded(self._outputs[row]):
                found[self._names[row]] = self._detection(row)
        return found

    def _job(self, row: int) -> Job:
        # Whisper's prompt is its own earlier transcript. A run of one special token is padding or an image.
        runs = groupby(() if self._tokens.is_whisper else self._prompts[row])
        prompt = [each for token, run in runs for each in ([token] if token in self._tokens.special else run)]
        return Job(f"row {row}", prompt, self._outputs[row])

    def _detection(self, row: int) -> Detection:
        """Return a row's loop, with offsets that count from the start of its output, thought included."""
        loop = self._guards.loop(row)
        assert loop is not None
        hit, output, chat_format = loop.detection, self._outputs[row], self._tokens.chat_format
        if hit.kind == "tool":  # Its offsets count calls.
            return hit
        start = _part_start(loop.channel, output, chat_format)
        hit = shifted(hit, start if self._counts_tokens else len(chat_format.text(output[:start])))
        return _in_characters(hit, output, chat_format) if self._counts_tokens and self._tokens.is_whisper else hit

    def _is_padded(self, ids: list[int]) -> bool:
        """Say whether a row of a batch ends in a run of one token that is special, or that follows a special one.

        A finished row is padded until its batch ends, and `generate` does not say which rows those are. Stopping such
        a row again does no harm, so even a model's own flood of pad tokens is stopped. But it is not reported.
        """
        special = self._tokens.special
        before = next((token for token in reversed(ids) if token != ids[-1]), None)
        return len(self._outputs) > 1 and (ids[-1] in special or (before in special and ids[-2] == ids[-1]))


def _part_start(channel: str, ids: list[int], chat_format: ChatFormat) -> int:
    """Return where the last thought, answer or tool call among `ids` begins."""
    marks = {index + 1: chat_format.mark_at(ids, index) for index in range(len(ids))}
    if channel == "tool":
        return max(start for start, mark in marks.items() if mark == "call_start")
    return min((start for start, mark in marks.items() if mark == "thought_end"), default=0)


def _in_characters(hit: Detection, ids: list[int], chat_format: ChatFormat) -> Detection:
    """Restate an exact repeat among `ids`, so that it counts the characters of their text."""

    def offset(count: int) -> int:
        return len(chat_format.text(ids[:count]))  # A character that a token ends inside counts as whole.

    start, unit_end = offset(hit.start), offset(hit.start + (hit.period or 1))
    period = max(unit_end - start, 1)
    return Detection(hit.kind, start, offset(hit.end), period, hit.repeats, chat_format.text(ids)[start:unit_end])
