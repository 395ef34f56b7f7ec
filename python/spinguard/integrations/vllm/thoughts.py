"""What vLLM knows of a model's thoughts, and how to make it end one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.core.sched.output import GrammarOutput

from spinguard.engine import ChatFormat

_BITS = 32  # A row of a mask has a bit for each token id, in words of this size.


def chat_format_of(vllm_config: Any, parser_class: Any) -> ChatFormat | None:
    """The model's format as the server's reasoning parser sees it, or None where vLLM has loaded no tokenizer."""
    tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
    if tokenizer is None:
        return None
    config, thought = vllm_config.reasoning_config, None
    if config is not None and config.enabled:
        marks = config.reasoning_start_token_ids, config.natural_reasoning_end_token_ids
        thought = tuple(tokenizer.decode(ids, skip_special_tokens=False) for ids in marks)
    if parser_class is None:
        return ChatFormat(tokenizer, thought)
    parser = parser_class(tokenizer)
    calls_end_thoughts = bool(parser.implicit_reasoning_end_token_ids)
    return ChatFormat(tokenizer, thought, always_thinks=_always_thinks(parser), calls_end_thoughts=calls_end_thoughts)


def _always_thinks(parser: Any) -> bool:
    """Whether clients are shown text without any mark as reasoning."""
    try:
        reasoning, _ = parser.extract_reasoning("Well", ChatCompletionRequest(messages=[]))
    except NotImplementedError:  # The parser of a format that is read elsewhere, as gpt-oss's is.
        return False
    return bool(reasoning)


class ThoughtEnder:
    """Forces tokens through the masks of structured output, which every worker applies just before it samples."""

    def __init__(self, vllm_config: Any) -> None:
        config = vllm_config.reasoning_config
        self.end: Sequence[int] = config.reasoning_end_token_ids if config is not None and config.enabled else ()
        self._grammars_bind_thoughts = vllm_config.structured_outputs_config.enable_in_reasoning
        self._rows_each = 1 + vllm_config.num_spec_tokens_for_verification  # One for each draft, and one more.
        self._words = -(-vllm_config.model_config.get_vocab_size() // _BITS)

    def end_for(self, request: Any) -> Sequence[int]:
        """The ids that end `request`'s thought, or none if it forbids one of them: no token would be left to sample."""
        params, structured = request.sampling_params, request.structured_output_request
        if structured is not None and (self._grammars_bind_thoughts or structured.reasoning_ended is not False):
            return ()
        if params.allowed_token_ids and not set(self.end).issubset(params.allowed_token_ids):
            return ()
        return () if any(word[-1] in self.end for word in params.bad_words_token_ids or ()) else self.end

    def force(self, masks: GrammarOutput | None, forced: Mapping[str, Sequence[int]]) -> GrammarOutput:
        """`masks`, changed so that each request in `forced` can only go on with its tokens there.

        Rows past those tokens stay as they were, so a request's own grammar holds for a draft of the answer.
        """
        ids = list(masks.structured_output_request_ids) if masks else []
        ids += forced.keys() - set(ids)
        rows = np.full((len(ids) * self._rows_each, self._words), -1, np.int32)
        if masks:
            rows[: len(masks.grammar_bitmask)] = masks.grammar_bitmask
        for request_id, tokens in forced.items():
            first = ids.index(request_id) * self._rows_each
            for row, token in zip(rows[first : first + self._rows_each].view(np.uint32), tokens, strict=False):
                row[:] = 0
                row[token // _BITS] = 1 << token % _BITS
        return GrammarOutput(ids, rows)
