"""Loops across turns: the same message turn after turn, or two agents trading acknowledgements."""

from __future__ import annotations

import re

from spinguard._core import Detection
from spinguard._options import check_type
from spinguard.tools import notes
from spinguard.tools.batch import SAMPLE
from spinguard.tools.canonical import digest_of
from spinguard.tools.grading import remember
from spinguard.tools_config import ToolConfig

MAX_COURTESY = 200  # Characters of a message that can be mere courtesy.
COURTESY_SHARE = 0.8  # Of its words, so that a name or an unlisted word may be among them.
LEAST_SENTENCE = 8  # Words. A shorter reply may be a verdict or a throw of dice, which is free to come again.
LEAST_UNSPACED = 16  # The same in characters, for a script that is written without spaces.
STOCK_TURNS = 6  # Turns in a row that both sides fill with phrases they have used, before a note.

_WORD = re.compile(r"[^\W_]+")
_COURTESY = frozenset(
    """a acknowledged again agreed ahead all alright am an and any anything anytime appreciate appreciated are as
    awaiting back be bye by care carry certainly cheers confirmed continue copy course day do done else excellent
    fine for from further glad go going good goodbye got great happy have hear help here hold i if in indeed is it
    keep kind know let ll likewise m me more much my need needed next no noted nothing now of ok okay on perfect
    please pleasure problem proceed re ready received review roger s same see set so soon sounds stand standing sure
    take talk thank thanks that the then to too touch try understood very waiting we welcome well when will with
    wonderful you your""".split()  # noqa: SIM905 - As a list it would take a line for each word.
)
_ANSWERS = ("no", "a", "i", "s", "m")  # Alone, these answer a question.


def _is_courtesy(text: str) -> bool:
    if len(text) > MAX_COURTESY or "?" in text:
        return False
    words = _WORD.findall(text.lower())
    if any(map(str.isdigit, words)) or " ".join(words) in _ANSWERS:
        return False
    if not words:
        return not text.isascii() or not text.strip()  # An emoji, or nothing.
    return sum(word in _COURTESY for word in words) >= COURTESY_SHARE * len(words)


def _is_sentence(reply: str) -> bool:
    words = reply.split(None, LEAST_SENTENCE)
    is_unspaced = len(words) == 1 and not reply.isascii() and len(reply) > LEAST_UNSPACED
    return (len(words) > LEAST_SENTENCE or is_unspaced) and words[0][0] not in "{[`<"


def _digest(text: str) -> int:
    """Times and ids count: a new one in each message is what the message is about."""
    return digest_of(text.strip())


class TurnGuard:
    """Finds a conversation in which neither side says anything new. It keeps digests, never text.

    Call `check` with each message that comes in, and `record` once the agent has answered it.
    """

    def __init__(self, config: ToolConfig | None = None) -> None:
        self.config = ToolConfig() if config is None else config
        check_type("config", self.config, ToolConfig)
        self._said: dict[int, bool] = {}
        self._last_message = self._last_reply = 0
        self._position = 0
        self._empty = 0  # The latest turns in a row in which neither side brought anything...
        self._alike = 0  # ...in which the agent said the same sentence as before, whatever it was told...
        self._stock = 0  # ...and in which both used old phrases, not counting a question that was only asked again.

    def check(self, message: str) -> Detection | None:
        """Return a detection if answering `message` would go on with a loop. Its offsets count turns."""
        check_type("message", message, str)
        if self.surplus(message) < 0:
            return None
        return Detection(
            "recycled", max(0, self._position - self._empty - 1), self._position + 1, unit=message[:SAMPLE]
        )

    def surplus(self, message: str) -> int:
        """How many turns the loop has run past its allowance. Negative if `message` does not go on with one."""
        surplus = self._empty - self.config.allowance
        return surplus if surplus < 0 or (self._is_on() and self._is_empty(message)) else -1

    def is_doubtful(self, message: str) -> bool:
        """Whether the last note still holds, now that `message` has come."""
        return self._alike > 0 or self._is_empty(message)

    def record(self, message: str, reply: str, work: str = "") -> str | None:
        """Count a turn, and return a note to show the model with the next message, or None.

        `work` is whatever else the turn held, such as its tool calls and their results. New work makes a turn new.
        """
        for name, text in ("message", message), ("reply", reply), ("work", work):
            check_type(name, text, str)
        asked, said = _digest(message), _digest(reply)
        is_sentence = _is_sentence(reply)
        is_same = said == self._last_reply
        done = digest_of(work)
        no_work = not work or done in self._said
        says_nothing = is_same or (is_sentence and said in self._said) or _is_courtesy(reply)
        self._empty = self._empty + 1 if no_work and says_nothing and self._is_empty(message) else 0
        self._alike = self._alike + 1 if no_work and is_same and is_sentence else 0
        is_stock = no_work and asked in self._said and said in self._said
        self._stock = self._stock + (asked != self._last_message) if is_stock else 0
        for digest in asked, said, done:
            remember(self._said, digest, True)
        self._last_message, self._last_reply = asked, said
        self._position += 1
        is_due = max(self._empty, self._alike) >= self.config.allowance - 1 or self._stock >= STOCK_TURNS
        return notes.TURNS if is_due and self._is_on() else None

    def _is_on(self) -> bool:
        return self.config.enabled and self.config.use_results

    def _is_empty(self, message: str) -> bool:
        return _digest(message) in self._said or _is_courtesy(message)
