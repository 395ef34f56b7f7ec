import json

import pytest
import tiktoken
import tokenizers

from spinguard import StreamGuard, Vocabulary
from spinguard.tokenizers import pieces_of

TEXT = "the cat, 北京 🦜\n\x00\xa0\xad"


def build(model, decoder, special=()):
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    added = [{"id": model["vocab"][name], "content": name, **flags} for name in special]
    spec = {"version": "1.0", "added_tokens": added, "model": model, "decoder": decoder}
    return tokenizers.Tokenizer.from_str(json.dumps(spec))


def numbered(*names):
    return {name: token for token, name in enumerate(names)}


def byte_fallback():
    """As Llama 2 and Gemma have it."""
    vocab = numbered("<unk>", "<pad>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁acehté\ufffd", "▁t")
    steps = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    model = {"type": "BPE", "vocab": vocab, "merges": [["▁", "t"]], "byte_fallback": True, "unk_token": "<unk>"}
    return build(model, {"type": "Sequence", "decoders": steps}, ["<unk>", "<pad>"])


def tiktoken_encoding():
    ranks = numbered(*(bytes([byte]) for byte in range(256)), b"th", b"the", b"\xe5\x8c")
    return tiktoken.Encoding("test", pat_str=r"\s|\S+", mergeable_ranks=ranks, special_tokens={"<|end|>": 261})


def test_byte_fallback_gives_bytes_spaces_and_special_names():
    every_byte = [bytes([byte]) for byte in range(256)]
    words = [piece.encode() for piece in (*" acehté\ufffd", " t")]
    assert pieces_of(byte_fallback()) == [b"<unk>", b"<pad>", *every_byte, *words]


def test_byte_level_names_are_read_back_to_bytes():
    names = [chr(code) for code in (*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x144))]
    model = {"type": "BPE", "vocab": numbered(*names, "Ġå", "<|é nd|>"), "merges": [["Ġ", "å"]]}
    decoder = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    pieces = pieces_of(build(model, decoder, ["<|é nd|>"]))
    assert sorted(pieces[:256]) == [bytes([byte]) for byte in range(256)]
    assert [pieces[names.index(name)] for name in "ĊġłŃÿ"] == [b"\n", b"\x7f", b"\xa0", b"\xad", b"\xff"]
    assert pieces[256:] == [b" \xe5", "<|é nd|>".encode()]


def test_word_pieces_carry_the_space_before_a_word():
    model = {"type": "WordPiece", "vocab": numbered("[UNK]", "cat", "##s"), "unk_token": "[UNK]"}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = build(model, {"type": "WordPiece", "prefix": "##", "cleanup": False}, ["[UNK]"])
    assert pieces_of(tokenizer) == [b"[UNK]", b" cat", b"s"]


def test_tiktoken_has_gaps_and_special_tokens():
    assert pieces_of(tiktoken_encoding())[256:] == [b"th", b"the", b"\xe5\x8c", None, None, b"<|end|>"]


def test_tiktoken_ids_give_the_verdict_of_their_text():
    encoding, text = tiktoken_encoding(), "First. " + (TEXT + "<|end|>") * 2000
    guard = StreamGuard(vocabulary=Vocabulary.from_tokenizer(encoding))
    hit = guard.feed_tokens(encoding.encode(text, allowed_special="all"))
    assert hit is not None
    assert hit == StreamGuard().feed(text)


@pytest.mark.parametrize(("ids", "unit"), [([2 + byte for byte in TEXT.encode()], TEXT), ([1], "<pad>")])
def test_byte_fallback_ids_give_the_verdict_of_their_text(ids, unit):
    hit = StreamGuard(vocabulary=Vocabulary.from_tokenizer(byte_fallback())).feed_tokens(ids * 5000)
    assert hit is not None
    assert hit == StreamGuard().feed(unit * 5000)


def test_anything_else_is_refused():
    with pytest.raises(TypeError, match="tokenizers, transformers or tiktoken tokenizer, not str"):
        Vocabulary.from_tokenizer("gpt2")
