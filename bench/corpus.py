"""Reads a folder of model outputs: xz-compressed JSON Lines, one file for each label. Tokens are SmolLM2's."""

import codecs
import json
import lzma
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from tokenizers import CompiledTokenizer, Tokenizer

from spinguard import Vocabulary

Row = dict[str, Any]


def rows(folder: Path, label: str) -> list[Row]:
    with lzma.open(folder / f"{label}.jsonl.xz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


@cache
def _tokenizer() -> CompiledTokenizer:
    return Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile()


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary.from_tokenizer(_tokenizer())


def token_ids(text: str) -> list[int]:
    return list(_tokenizer().encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids)


def chunks(ids: Iterable[int]) -> list[str]:
    """The text that each token completes."""
    pieces = vocabulary()
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    return [decode(pieces[token] or b"") for token in ids]
