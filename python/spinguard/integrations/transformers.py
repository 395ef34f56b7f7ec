"""A stopping criterion for transformers' `generate`."""

from __future__ import annotations

import logging
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from spinguard import Config, Detection, GuardPool, Vocabulary
from spinguard._extras import require

if TYPE_CHECKING:
    import torch
    import transformers
else:
    torch = require("torch", "transformers")
    transformers = require("transformers", "transformers")

logger = logging.getLogger(__name__)


class LoopCriteria(transformers.StoppingCriteria):  # type: ignore[misc]
    """Stops each row of one `generate` call when it loops.

    `prompt_length` is the width of the padded prompt, `input_ids.shape[1]`: 1 for an encoder-decoder model, and 0 with
    `inputs_embeds`. Only what follows it is judged. Afterwards `detections` maps each stopped row to its Detection.
    """

    def __init__(self, tokenizer: Any, prompt_length: int, config: Config | None = None) -> None:
        if not isinstance(prompt_length, int):
            raise TypeError(f"prompt_length must be an int, as input_ids.shape[1], not {type(prompt_length).__name__}")
        if prompt_length < 0:
            raise ValueError(f"prompt_length must be 0 or more, not {prompt_length}")
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            raise TypeError(f"tokenizer must be a transformers tokenizer, not {type(tokenizer).__name__}")
        self.detections: dict[int, Detection] = {}
        self.faults = 0
        vocabulary, self._special_ids = _read_tokenizer(tokenizer, len(tokenizer))
        self._pool = GuardPool(config, vocabulary)
        self._prompt_length = self._seen = prompt_length
        self._slots = self._last = np.empty(0, dtype=np.int64)
        self._stopped = np.empty(0, dtype=bool)

    def __call__(self, input_ids: torch.Tensor, scores: object = None, **kwargs: object) -> torch.Tensor:
        new_ids = self._new_ids(input_ids)
        if not self.faults:
            try:
                self._feed(new_ids, input_ids)
            except Exception:
                self.faults += 1
                logger.exception("The loop guard failed, and this generation goes on unguarded")
        return torch.tensor(self._stopped, device=input_ids.device)

    def _new_ids(self, input_ids: torch.Tensor) -> NDArray[np.int64]:
        """Return the columns added since the last call. Refuses rows that did anything but grow."""
        rows, width = input_ids.shape
        ids: NDArray[np.int64]
        if self._seen == self._prompt_length:
            if width <= self._seen:
                raise ValueError(
                    f"prompt_length is {self._seen}, but the prompt and its first new tokens are {width} wide."
                    " It is input_ids.shape[1], or 1 for an encoder-decoder model, or 0 with inputs_embeds"
                )
            ids = input_ids[:, self._seen :].cpu().numpy()
            self._stopped = np.zeros(rows, dtype=bool)
        elif width <= self._seen or rows != len(self._last):
            raise ValueError("a LoopCriteria serves one call of generate: make a new one for each")
        else:
            ids = input_ids[:, self._seen - 1 :].cpu().numpy()
            if not np.array_equal(ids[:, 0], self._last):
                raise ValueError(
                    "LoopCriteria needs rows that only grow, and these changed."
                    " It does not support beam search (num_beams > 1), or a second call of generate"
                )
            ids = ids[:, 1:]
        self._seen, self._last = width, ids[:, -1].copy()
        return ids

    def _feed(self, new_ids: NDArray[np.int64], input_ids: torch.Tensor) -> None:
        rows, columns = new_ids.shape
        if not len(self._slots):
            self._slots = np.array([self._pool.open() for _ in range(rows)], dtype=np.int64)
        for slot in self._pool.feed_tokens(self._slots.repeat(columns), new_ids.ravel()).tolist():
            row = self._slots.tolist().index(slot)
            self._stopped[row] = True
            hit = self._pool.detection(slot)
            if hit and not (rows > 1 and self._is_padded(input_ids[row, self._prompt_length :].tolist())):
                self.detections[row] = hit

    def _is_padded(self, ids: list[int]) -> bool:
        """Say whether a row ends in a run of one token that is special, or that follows a special one.

        A finished row is padded until its batch ends, and `generate` does not say which rows those are. Stopping such
        a row again does no harm, so even a model's own flood of pad tokens is stopped. But it is not reported.
        """
        before = next((token for token in reversed(ids) if token != ids[-1]), None)
        return ids[-1] in self._special_ids or (before in self._special_ids and ids[-2] == ids[-1])


@lru_cache(maxsize=4)
def _read_tokenizer(tokenizer: Any, _size: int) -> tuple[Vocabulary, frozenset[int]]:
    """Return the vocabulary and the special ids. The size is in the cache's key because tokens can be added."""
    added = getattr(tokenizer, "added_tokens_decoder", None)
    special = [token for token, entry in added.items() if entry.special] if isinstance(added, dict) else []
    return Vocabulary.from_tokenizer(tokenizer), frozenset([*special, *tokenizer.all_special_ids])
