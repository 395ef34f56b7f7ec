"""The bytes that each token id of a tokenizer stands for. No tokenizer library is imported."""

from __future__ import annotations

import re
from typing import Any

_BYTE_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")

# Byte-level BPE spells the visible bytes as themselves, and the others as U+0100 and up, in order.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_INVISIBLE = sorted(set(range(256)).difference(_VISIBLE))
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {chr(0x100 + i): byte for i, byte in enumerate(_INVISIBLE)}


def pieces_of(tokenizer: Any) -> list[bytes | None]:
    """Return what each id adds to the text in mid-message, or None for an id that is not in use.

    `tokenizer` comes from `tokenizers`, transformers or tiktoken. A special token stands for its own name.
    """
    if hasattr(tokenizer, "decode_single_token_bytes"):
        return [_tiktoken_piece(tokenizer, token) for token in range(tokenizer.n_vocab)]
    if tekken := _tekken_inside(tokenizer):
        return [tekken.id_to_byte_piece(token, "keep") for token in range(tekken.n_words)]
    tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(tokenizer, "compile") and hasattr(tokenizer, "to_str"):  # From tokenizers 1.0, only this can decode.
        tokenizer = tokenizer.compile()
    if not (hasattr(tokenizer, "get_vocab") and hasattr(tokenizer, "decode")):
        raise TypeError(
            f"tokenizer must be a tokenizers, transformers or tiktoken tokenizer, not {type(tokenizer).__name__}"
        )
    return _decoded_pieces(tokenizer)


def _tiktoken_piece(encoding: Any, token: int) -> bytes | None:
    try:
        piece: bytes = encoding.decode_single_token_bytes(token)
    except KeyError:
        return None
    return piece


def _tekken_inside(tokenizer: Any) -> Any:
    """Find Mistral's tokenizer under the wrappers of transformers and vLLM, whose vocabularies lose partial bytes."""
    for layer in ("tokenizer", "instruct_tokenizer", "tokenizer"):
        tokenizer = getattr(tokenizer, layer, tokenizer)
    return tokenizer if hasattr(tokenizer, "id_to_byte_piece") else None


def _decoded_pieces(tokenizer: Any) -> list[bytes | None]:
    """Let the tokenizer's own decoder say what each token means, whatever its scheme.

    Decoders treat the first and the last token specially, so each is decoded between two plain ones.
    """
    ids: dict[str, int] = tokenizer.get_vocab()
    if not ids:
        raise ValueError("tokenizer has an empty vocabulary: train or load it first")
    plain = ids[min(ids, key=lambda name: (not (name.isascii() and name.isalpha()), len(name), name))]

    def decode(*tokens: int) -> str:
        text: str = tokenizer.decode(list(tokens), skip_special_tokens=True)
        return text

    before = decode(plain)
    after = decode(plain, plain).removeprefix(before)
    pieces: list[bytes | None] = [None] * (max(ids.values()) + 1)
    for name, token in ids.items():
        text = decode(plain, token, plain).removeprefix(before).removesuffix(after)
        pieces[token] = _partial_character(name, text) if "\ufffd" in text else (text or name).encode()
    # ByT5 and Perceiver name each byte by the character of the same number, and cannot decode one alone.
    high_bytes = {byte: ids[chr(byte)] for byte in range(0x80, 0x100) if chr(byte) in ids}
    if len(high_bytes) == 0x80 and decode(high_bytes[0xC3], high_bytes[0x80]) == b"\xc3\x80".decode():
        for byte, token in high_bytes.items():
            pieces[token] = bytes([byte])
    return pieces


def _partial_character(name: str, text: str) -> bytes:
    """Read from a token's name the bytes that its decoder could only replace."""
    if byte := _BYTE_FALLBACK.fullmatch(name):
        return bytes.fromhex(byte[1])
    if all(character in _BYTE_OF for character in name):
        return bytes(_BYTE_OF[character] for character in name)
    return text.encode()
