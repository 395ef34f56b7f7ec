"""A small tokenizer with a chat template, for tests of what engines share."""

import re

CHATML = {
    "system": "<|im_start|>system\n{}<|im_end|>\n",
    "user": "<|im_start|>user\n{}<|im_end|>\n",
    "assistant": "<|im_start|>assistant\n{}<|im_end|>\n",
    "tool": "<|im_start|>tool\n{}<|im_end|>\n",
    "prompt": "<|im_start|>assistant\n",
}


class Tokenizer:
    """Every byte is a token, and so is each of `words`. `template` has a format for each role, and for the prompt."""

    def __init__(self, words=(), template=CHATML):
        self.pieces = [bytes([byte]) for byte in range(256)] + [word.encode() for word in words]
        self.n_vocab = len(self.pieces)
        self.template = template
        self._ids = {piece: token for token, piece in enumerate(self.pieces)}
        self._piece = re.compile(b"|".join([*map(re.escape, sorted(self.pieces[256:], key=len)[::-1]), b"(?s:.)"]))

    def decode_single_token_bytes(self, token):
        return self.pieces[token]

    def encode(self, text):
        return [self._ids[piece] for piece in self._piece.findall(text.encode())]

    def apply_chat_template(self, messages, tokenize=False, add_generation_prompt=True):
        turns = "".join(self.template[message["role"]].format(message["content"]) for message in messages)
        return turns + self.template["prompt"] * add_generation_prompt

    def chat(self, *turns, prefill=""):
        """The ids of a prompt. Each turn is a role and a text."""
        return self.encode(self.apply_chat_template([{"role": r, "content": text} for r, text in turns]) + prefill)
