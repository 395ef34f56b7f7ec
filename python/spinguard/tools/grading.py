"""Grades a finished call by what it brought, from the native memory's measurements and the cues in its words."""

from __future__ import annotations

import re
import string
from enum import Enum
from typing import NamedTuple, TypeVar

from spinguard._core import CallMemory
from spinguard.tools.canonical import digest_of
from spinguard.tools.cues import MAX_COMMAND, MAX_MESSAGE, Outcome, Purpose, edit_in, is_brief, outcome_of, purpose_of
from spinguard.tools.numbers import Movement, Numbers
from spinguard.tools_config import ToolConfig

# The facts of a reading, as in cpp/tools/call_memory.hpp.
KNOWN_CALL = 1  # This call was made before...
HABITUAL_CALL = 2  # ...and at least twice.
NEW_WORDS = 4  # Its arguments hold a word that no call has held...
NEW_NUMBERS = 8  # ...or such a number.
KNOWN_PAIR = 16  # It has had this very result.
KNOWN_RESULT = 32  # Some call has had this very result...
KNOWN_GIST = 64  # ...or the same but for noise and for echoes of the arguments.
KNOWN_OUTLINE = 128  # This call has had the same result but for its numbers.
KNOWN_FORM = 256  # Some call has had the same short result but for its numbers.

MEMORY = 64  # Entries in each table: several rounds of the longest cycle worth the name.
FEW_LINES = 0.25  # A result with a smaller share of new lines may be a screen that only scrolled.
SOME_LINES = 0.6  # With a share below this, a failure is much like earlier ones.
AFTERMATH = 3  # Calls after a wait or a change that may be looking for its effect.
ONE_WORD = 12  # Characters of a result that may be a verdict or an acknowledgement, in any language.
ONE_LINE = 80  # Characters of a result that may be no more than an exit status, in a harness's wrapping.

# The dot in a name such as notes_12.md. A pattern that begins with a fixed character is searched far faster.
_AFTER_COUNTER = re.compile(r"\.(?<=\d\.)(?=[A-Za-z]\w{0,4}\b)")
_ID = re.compile(r"[0-9a-f]{8}(?<!\d{8})")
_TARGET = re.compile(r'[\d/]|\w\.\w|_\w+(?!\w|":)')
_CHANGES = (Purpose.WRITE, Purpose.CHANGE, Purpose.ACT)

V = TypeVar("V")


def remember(table: dict[int, V], key: int, value: V) -> None:
    """Store `value` as the newest entry, dropping the oldest when full."""
    table.pop(key, None)
    table[key] = value
    if len(table) > MEMORY:
        del table[next(iter(table))]


class Grade(Enum):
    """A way of bringing nothing new.

    `weight` is its evidence towards a note. A run of such calls is blocked after `times` the setting named by
    `allowance`, or never.
    """

    REPEAT = "repeat", 1.0, "noisy_allowance", 1  # The third or later run of a call.
    SECOND_LOOK = "second look", 1.0, "long_allowance", 2
    # A new call that fails in a known way or only rewords others, or an old one whose lines have only scrolled.
    VARIANT = "variant", 1.0, "noisy_allowance", 4
    SWEEP = "sweep", 0.375, "long_allowance", 2  # A new call with a known result.
    BATCH = "batch", 0.375, None, 0  # The same, where the result acknowledges a change.
    ACTION = "action", 1.0, "long_allowance", 1  # A repeat that may have an effect which its result does not show.
    BRIEF = "brief", 1.0, "noisy_allowance", 3  # A repeat that has the shape of a key press or a poll, but no cue.
    POLL = "poll", 1.0, "long_allowance", 1
    SLOW = "slow", 0.3125, "long_allowance", 1  # A long wait, or a number that rises.
    TRICKLE = "trickle", 1.0, None, 0  # A few new lines among old ones.
    PARTIAL = "partial", -1.0, None, 0  # More than a few, but too little to make up for a stall.
    AFTER_WAIT = "after a wait", 0.0, None, 0

    def __init__(self, _: str, weight: float, allowance: str | None, times: int) -> None:
        self.weight, self.allowance, self.times = weight, allowance, times

    def calls_allowed(self, config: ToolConfig) -> int:
        """How many such calls in a row lead to a block, or 0 if none do."""
        return int(getattr(config, self.allowance)) * self.times if self.allowance else 0


WAITS = (Grade.POLL, Grade.SLOW, Grade.AFTER_WAIT)


class Graded(NamedTuple):
    """A call that brought nothing new."""

    grade: Grade
    call: int  # Its digest.
    exact: bool  # It has had this very result before.
    failures: int = 0  # How often calls have now failed in this same way, whatever came in between...
    answers: int = 0  # ...or this call has had one answer that shows no success, its line numbers and the like aside.


class Grader:
    """A bounded memory of calls and results, which grades each new pair."""

    def __init__(self) -> None:
        self._memory = CallMemory()
        self._numbers: dict[int, Numbers] = {}  # By a result's outline.
        self._tallies: dict[int, int] = {}  # Of failures, of answers and of numbered files, by a digest of each.
        self._outcomes: dict[int, Outcome | None] = {}  # By a result's digest. Searching for the cues is slow.
        self._waited_at = self._changed_at = -AFTERMATH - 1
        self._last_call = 0
        self._live_call = 0  # The latest call whose result changed with no other call in between, as a log's does.

    def grade(self, position: int, name: str, text: str, result: str, slow: bool) -> Graded | None:
        """Grade the call `text` to the tool `name`. None means that it brought something new."""
        facts, new_share, call, gist, outline = self._memory.read(
            text.encode(errors="surrogatepass"), result.encode(errors="surrogatepass")
        )
        only_numbers_differ = facts & KNOWN_OUTLINE and not facts & KNOWN_GIST
        movement = self._follow_numbers(outline, result) if only_numbers_differ else None
        if call == self._last_call and (movement is Movement.PROGRESS if movement else new_share):
            self._live_call = call
        self._last_call = call
        resent = facts & KNOWN_CALL and len(text) > MAX_COMMAND
        if movement is Movement.PROGRESS or (movement is None and new_share >= SOME_LINES and not resent):
            if movement:
                self._tallies.pop(outline, None)
            # A new receipt is no news if the message that earned it only rewords earlier ones.
            is_chatter = facts & (KNOWN_FORM | NEW_WORDS | NEW_NUMBERS) == KNOWN_FORM and _is_prose(text)
            if is_chatter and purpose_of(name, text) is Purpose.WRITE:
                return Graded(Grade.TRICKLE, call, False)
            return None

        purpose, outcome = purpose_of(name, text), self._outcome_of(result)
        if purpose is None and len(result) <= ONE_LINE:
            purpose = edit_in(text)
        waits = slow or purpose is Purpose.WAIT or outcome is Outcome.PENDING
        grade: Grade | None
        if new_share and movement is None:
            if waits or purpose is Purpose.ACT:
                return None
            # In a short result, the old lines are the wrapping that the harness puts around every one.
            doubtful = (new_share < FEW_LINES and len(result) > MAX_MESSAGE) or resent or outcome is Outcome.FAILED
            return Graded(Grade.TRICKLE if doubtful else Grade.PARTIAL, call, False)
        if not facts & KNOWN_CALL:
            grade = self._grade_new_call(position, facts, text, result, purpose, outcome)
        elif waits:
            self._waited_at = position
            grade = Grade.SLOW if slow or movement is Movement.RISE else Grade.POLL
        elif position - self._waited_at <= AFTERMATH:
            grade = Grade.AFTER_WAIT
        elif movement is Movement.RISE:
            grade = Grade.SLOW
        else:
            grade = self._grade_known_call(position, facts, result, purpose, outcome)
            may_be_work = grade in (Grade.SECOND_LOOK, Grade.REPEAT) and outcome is not Outcome.FAILED
            is_exact = bool(facts & KNOWN_PAIR)
            if may_be_work and (call == self._live_call or is_brief(name, text, result, purpose, is_exact)):
                grade = Grade.BRIEF
        if grade is None:
            return None
        failures = answers = 0
        if not waits and grade is not Grade.AFTER_WAIT:
            # Different calls that fail without a word, such as searches with no match, have no cause in common.
            if outcome is Outcome.FAILED and facts & KNOWN_GIST and (facts & KNOWN_CALL or len(result) > ONE_LINE):
                failures = 1 + self._tally(gist)
            if facts & KNOWN_CALL and (outcome is Outcome.FAILED or not (outcome or purpose or movement)):
                answers = 1 + self._tally(outline or call ^ gist)
        return Graded(grade, call, bool(facts & KNOWN_PAIR), failures, answers)

    def _follow_numbers(self, outline: int, result: str) -> Movement:
        numbers = self._numbers.get(outline) or Numbers()
        remember(self._numbers, outline, numbers)
        return numbers.follow(result)

    def _tally(self, key: int) -> int:
        """Count one more of `key`, and return how many that makes."""
        count = self._tallies.get(key, 0) + 1
        remember(self._tallies, key, count)
        return count

    def _outcome_of(self, result: str) -> Outcome | None:
        key = digest_of(result)
        if key not in self._outcomes:
            remember(self._outcomes, key, outcome_of(result))
        return self._outcomes[key]

    def _grade_known_call(
        self, position: int, facts: int, result: str, purpose: Purpose | None, outcome: Outcome | None
    ) -> Grade | None:
        if outcome is not Outcome.FAILED:
            if purpose in _CHANGES and not facts & (KNOWN_GIST | (KNOWN_OUTLINE if purpose is Purpose.WRITE else 0)):
                return None  # Old lines in a new order are a new state: a piece or a cursor has moved.
            has_id = purpose is None and facts & KNOWN_GIST and len(result) <= MAX_MESSAGE and _ID.search(result)
            made_something = not facts & KNOWN_RESULT and (purpose in _CHANGES or outcome is Outcome.DONE or has_id)
            if purpose is Purpose.ACT or made_something:
                return Grade.ACTION
        if not facts & HABITUAL_CALL or position - self._changed_at <= AFTERMATH:
            return Grade.SECOND_LOOK
        return Grade.REPEAT if facts & (KNOWN_GIST | KNOWN_OUTLINE) else Grade.VARIANT

    def _grade_new_call(
        self, position: int, facts: int, text: str, result: str, purpose: Purpose | None, outcome: Outcome | None
    ) -> Grade | None:
        if outcome is Outcome.FAILED:
            return Grade.VARIANT
        if purpose is Purpose.IDLE:
            return Grade.SWEEP if facts & NEW_WORDS else Grade.VARIANT
        if purpose is Purpose.WRITE and self._is_renumbered(text):
            return Grade.SWEEP
        if facts & NEW_WORDS and purpose in _CHANGES:
            return None
        is_reworded = not facts & (NEW_WORDS | NEW_NUMBERS)
        if is_reworded and facts & KNOWN_RESULT and _is_prose(text):
            return Grade.VARIANT
        if purpose in _CHANGES or (outcome is Outcome.DONE and purpose is not Purpose.READ):
            self._changed_at = position
            # An edit that puts old words in a new order is new work. Clicks on known places are not.
            return Grade.PARTIAL if is_reworded and purpose is not Purpose.ACT else Grade.BATCH
        is_verdict = 0 < len(result) <= ONE_WORD
        is_echo = facts & (NEW_WORDS | KNOWN_GIST | KNOWN_RESULT) == NEW_WORDS | KNOWN_GIST  # As in "Stored NAME".
        return Grade.BATCH if is_verdict or (is_echo and purpose is not Purpose.READ) else Grade.SWEEP

    def _is_renumbered(self, text: str) -> bool:
        """Whether the same content was written before, under a name with another number."""
        pieces = [piece.rstrip(string.digits) for piece in _AFTER_COUNTER.split(text)]
        return len(pieces) > 1 and self._tally(digest_of(".".join(pieces))) > 1


def _is_prose(call: str) -> bool:
    """Whether a call says something in a sentence, and names no path, number or identifier to act on."""
    return len(call) <= MAX_COMMAND and " " in call and not _TARGET.search(call, call.index("("))
