"""Stands in for a model. A request's options say what it would write:

head      written once
loop      written after it, without end
answer    if given, what follows "</think>", wherever that comes. It is the `head` of the answer, and `answer_loop`
          its `loop`. Without one, the answer ends the reply.
resumed   what it writes instead, and then ends, if the prompt has begun the reply
healthy   the choices that write `healthy_text` instead, and then end
"""

from collections import deque
from itertools import chain, cycle

THOUGHT_END = "</think>"


class Script:
    def __init__(self, tokenizer, options, choice=0, prompt=()):
        self.tokenizer, self.options = tokenizer, options
        self.is_thinking = "answer" in options
        self.recent = deque(maxlen=len(THOUGHT_END))
        if "resumed" in options and not tokenizer.decode(prompt).endswith("assistant\n"):
            self.finish_with(options["resumed"])
        elif choice in options.get("healthy", ()):
            self.finish_with(options["healthy_text"])
        else:
            self.begin(options.get("head", ""), options.get("loop", " I will check again."))

    def begin(self, head, loop):
        head, loop = (self.tokenizer.encode(text, add_special_tokens=False) for text in (head, loop))
        self.tokens, self.ahead = chain(head, cycle(loop)), deque()

    def finish_with(self, text):
        self.is_thinking = False
        self.begin(text, self.tokenizer.eos_token)

    def answer(self):
        self.is_thinking = False
        self.begin(self.options["answer"], self.options.get("answer_loop", self.tokenizer.eos_token))

    def peek(self, count):
        """The tokens that it would write next."""
        while len(self.ahead) < count:
            self.ahead.append(next(self.tokens))
        return list(self.ahead)[:count]

    def write(self, allowed=None):
        """Write the next token. If a mask forbids it, write the first that is `allowed`."""
        token = self.ahead.popleft() if self.ahead else next(self.tokens)
        if allowed is not None and not allowed[token]:
            token = int(allowed.nonzero()[0])
        if self.is_thinking:
            self.note(token)
        return token

    def rewrite(self, token):
        """Take up a token that it wrote before a preemption."""
        self.peek(1)
        self.ahead[0] = token
        self.write()

    def note(self, token):
        self.recent.append(token)
        if THOUGHT_END in self.tokenizer.decode(list(self.recent)):
            self.answer()
