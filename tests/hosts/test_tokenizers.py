"""Vocabulary.from_tokenizer on published tokenizers, through both libraries."""

from functools import cache

import pytest
import tokenizers
import transformers
from huggingface_hub import hf_hub_download
from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

from spinguard import StreamGuard, Vocabulary
from spinguard.tokenizers import pieces_of

SMOL, GPT2, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google-t5/t5-small"
TEXT = "Naïve  café, don't!\n\tdef f(x): return x . y\r\n用中文介绍一下北京。 🦜 \ufffd\x00"

load = cache(transformers.AutoTokenizer.from_pretrained)


def joined(pieces, ids):
    return b"".join(pieces[token] for token in ids).decode(errors="replace")


@pytest.mark.parametrize("name", [SMOL, GPT2])
def test_byte_level_pieces_join_to_the_text(name):
    tokenizer = load(name)
    text = TEXT + tokenizer.eos_token
    assert joined(pieces_of(tokenizer), tokenizer.encode(text)) == text


@pytest.mark.parametrize("name", [SMOL, GPT2])
def test_every_byte_level_piece_decodes_as_the_tokenizer_does(name):
    tokenizer = load(name)
    pieces, ids = pieces_of(tokenizer), list(range(len(tokenizer)))
    assert joined(pieces, ids) == tokenizer.backend_tokenizer.decode(ids, skip_special_tokens=False)


@pytest.mark.parametrize("kind", [transformers.ByT5Tokenizer, transformers.PerceiverTokenizer])
def test_a_byte_tokenizer_gives_its_bytes(kind):
    tokenizer = kind()
    pieces = pieces_of(tokenizer)
    assert [pieces[tokenizer.convert_tokens_to_ids(chr(byte))] for byte in range(256)] == [
        bytes([byte]) for byte in range(256)
    ]
    text = TEXT + "北京是中国的首都。" * 1000 + tokenizer.eos_token
    ids = tokenizer.encode(text, add_special_tokens=False)
    assert joined(pieces, ids) == text
    assert StreamGuard(vocabulary=Vocabulary(pieces)).feed_tokens(ids).unit == StreamGuard().feed(text).unit


def test_sentencepiece_marks_become_spaces():
    tokenizer = load(T5)
    assert (
        joined(pieces_of(tokenizer), tokenizer.encode("A café, <extra_id_0> done.")) == " A café,<extra_id_0> done.</s>"
    )


def test_a_sentencepiece_backend_gives_the_same_pieces():
    pieces = pieces_of(SentencePieceBackend(vocab_file=hf_hub_download(T5, "spiece.model"), unk_token="<unk>"))
    assert pieces == pieces_of(load(T5))[: len(pieces)]


@pytest.mark.parametrize("name", [SMOL, GPT2, T5])
def test_both_libraries_give_the_same_pieces(name):
    assert pieces_of(tokenizers.Tokenizer.from_pretrained(name)) == pieces_of(load(name))


@pytest.mark.parametrize("name", [SMOL, GPT2, T5])
@pytest.mark.parametrize("unit", [" The sea is wide, and I cannot cross it.", "北京是中国的首都，🦜 and so on. "])
def test_ids_give_the_verdict_of_their_text(name, unit):
    tokenizer = load(name)
    ids = tokenizer.encode(TEXT + unit * 1500)
    hit = StreamGuard(vocabulary=Vocabulary.from_tokenizer(tokenizer)).feed_tokens(ids)
    assert hit is not None
    assert hit == StreamGuard().feed(joined(pieces_of(tokenizer), ids))


@pytest.mark.parametrize(("name", "token"), [(SMOL, "<|im_end|>"), (GPT2, "<|endoftext|>"), (T5, "<pad>")])
def test_a_flood_of_special_tokens_is_seen(name, token):
    tokenizer = load(name)
    guard = StreamGuard(vocabulary=Vocabulary.from_tokenizer(tokenizer))
    hit = guard.feed_tokens([tokenizer.convert_tokens_to_ids(token)] * 5000)
    assert hit is not None
    assert hit == StreamGuard().feed(token * 5000)


def test_ids_that_the_model_has_beyond_its_tokenizer_are_opaque():
    vocabulary = Vocabulary.from_tokenizer(load(T5))
    assert len(vocabulary) == 32_100 < transformers.AutoConfig.from_pretrained(T5).vocab_size
    assert StreamGuard(vocabulary=vocabulary).feed_tokens([32_100, 32_127] * 15_000).period == 2
