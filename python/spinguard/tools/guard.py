"""Warn an agent whose calls bring nothing new, and block the call that would go on with them."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from spinguard._core import Detection
from spinguard._options import check_range, check_type
from spinguard.tools import notes
from spinguard.tools.batch import SAMPLE, copies_allowed
from spinguard.tools.canonical import call_text, digest_of, result_text
from spinguard.tools.evidence import LAST_NOTE, Cycle, Doubt, Loop, Stall
from spinguard.tools.grading import WAITS, Grade, Graded, Grader
from spinguard.tools_config import ToolConfig

FAILURE_NOTE = 8  # Times that calls have failed in one way, when a note is first due. Honest debugging takes a few.
ANSWER_NOTE = 12  # The same for an answer that may or may not be a failure.
SECOND_CHANCE = 8  # Other calls after which one that kept failing may run again. Only a run can show that it is mended.

_DEFAULT = ToolConfig()


class ToolGuard:
    """Finds tool-call loops in one agent's conversation. It keeps digests, never arguments or results.

    Call `check` before a tool runs, `record` after it, and `reset` at each user message.
    """

    def __init__(self, config: ToolConfig | None = None) -> None:
        self.config = _DEFAULT if config is None else config
        check_type("config", self.config, ToolConfig)
        self.reset()

    @classmethod
    def from_messages(cls, messages: Iterable[Any], config: ToolConfig | None = None) -> ToolGuard:
        """The guard that a history leaves, in any protocol: that of the calls which ran since the user last spoke."""
        # The protocols take long to import, and a guard that is fed by hand needs none.
        from spinguard.protocols import for_history
        from spinguard.tools.lookback import HORIZON, look_back

        if isinstance(messages, (str, bytes, Mapping)) or not isinstance(messages, Iterable):
            check_type("messages", messages, list, tuple)
        messages = list(messages)
        return look_back(cls(config), for_history(messages[-HORIZON:]), messages).guard

    @property
    def is_stalled(self) -> bool:
        """Whether the last call brought nothing new."""
        return self._stall is not None

    def reset(self) -> None:
        """Forget every call."""
        self._position = 0
        self._grader = Grader()
        self._doubt = Doubt()
        self._cycle: Cycle | None = None
        self._stall: Stall | None = None
        self._hopeless: dict[int, int] = {}  # A call that has failed alike too often, and how often...
        self._hopeless_until = 0  # ...and the position at which it gets another chance.
        # The latest calls, newest first; None for one that was judged by its result.
        self._window: deque[int | None] = deque(maxlen=max(map(self._span, ["", *self.config.limits])))

    def check(self, name: str, arguments: object) -> Detection | None:
        """Return a detection if this call should not run. Changes no state."""
        if not isinstance(name, str):
            check_type("name", name, str)
        if not (self._stall or self._window or self._hopeless) or not self._guards(name):
            return None
        text = call_text(name, arguments)
        return self._detect(self._judge(name, text, digest_of(text)), text, 0)

    def check_all(self, calls: Iterable[tuple[str, object]]) -> list[Detection | None]:
        """`check` the calls of one reply, given as (name, arguments), and block its surplus duplicates too.

        Changes no state. However many are blocked, the reply is one loop: hand only the first to a supervisor.
        """
        calls = list(calls)
        if len(calls) == 1:
            name, arguments = calls[0]
            return [self.check(name, arguments)]
        hits: list[Detection | None] = []
        copies: Counter[int] = Counter()
        for index, (name, arguments) in enumerate(calls):
            check_type("name", name, str)
            if not self._guards(name):
                hits.append(None)
                continue
            text = call_text(name, arguments)
            call = digest_of(text)
            earlier = copies[call]
            copies[call] += 1
            loop = self._judge(name, text, call, earlier)
            if loop is None and earlier and earlier >= copies_allowed(name, text, self.config):
                loop = Loop(earlier, 1, earlier + 1)
            hits.append(self._detect(loop, text, index))
        return hits

    def record(self, name: str, arguments: object, result: object = None, seconds: float | None = None) -> str | None:
        """Count a call that ran, and return a note to show the model with its result, or None.

        `result` is what the tool returned, or None if that is unknown. `seconds` is how long it took.
        Record parallel calls in the order in which the model issued them.
        """
        if not isinstance(name, str):
            check_type("name", name, str)
        config = self.config
        slow = False
        if seconds is not None:
            if type(seconds) is not float or not seconds >= 0:
                check_range("seconds", seconds, 0.0, float("inf"))
            slow = seconds >= config.wait_seconds
        text = call_text(name, arguments)
        self._position += 1
        if not config.use_results or (result is None and not slow):
            self._cycle = self._stall = None
            self._window.appendleft(digest_of(text))
            return None
        if self._window:
            self._window.appendleft(None)
        content = result if type(result) is str else result_text(result)
        graded = None if content is None else self._grader.grade(self._position, name, text, content, slow)
        if graded is None:
            self._cycle = self._stall = None
            if self._hopeless:
                self._hopeless.pop(digest_of(text), None)
            if self._doubt.weight:
                self._doubt.relieve(config.note_after)
            return None
        return self._count(name, text, graded) if self._guards(name) else None

    def _guards(self, name: str) -> bool:
        return self.config.enabled and name not in self.config.exempt

    def _count(self, name: str, text: str, graded: Graded) -> str | None:
        """Add a call that brought nothing new to the counts, and return the most urgent note that is due."""
        config = self.config
        grade, call = graded.grade, graded.call
        limit = config.limits.get(name, 0)
        own = limit or config.allowance
        note = None

        if self._doubt.add(grade.weight * min(1, config.allowance / own), config.note_after):
            note = notes.WAIT if grade in WAITS else notes.STALL
        if graded.failures >= FAILURE_NOTE:
            note = notes.FAILURE if _is_doubling(graded.failures, max(limit, FAILURE_NOTE)) else note
        elif _is_doubling(graded.answers, max(limit, ANSWER_NOTE)):
            note = note or notes.UNCHANGED
        if graded.failures >= max(limit, Grade.VARIANT.calls_allowed(config)):
            self._hopeless = {call: graded.failures}
            self._hopeless_until = self._position + SECOND_CHANCE

        if grade in (Grade.TRICKLE, Grade.PARTIAL):  # Something was new, so nothing is blocked.
            self._cycle = self._stall = None
            return note
        self._stall = self._stall or Stall()
        cost = 1 / max(own, grade.calls_allowed(config)) if grade.allowance else 0
        if self._stall.add(name, text, call, cost) or (note and self._stall.spent >= LAST_NOTE):
            note = notes.LAST

        # A tool's own limit counts its identical calls, whatever they seem to be for.
        if not graded.exact or (grade in WAITS and (not limit or grade is Grade.SLOW)):
            self._cycle = None
        elif limit or grade not in (Grade.ACTION, Grade.BRIEF):
            self._cycle = self._cycle or Cycle()
            was_spent = self._cycle.is_spent(own)
            self._cycle.add(call)
            if not was_spent and self._cycle.is_spent(own):
                note = notes.REPEAT
        return note

    def _judge(self, name: str, text: str, call: int, copies: int = 0) -> Loop | None:
        """The loop that this call would go on with. `copies` of it stand before it in the same reply."""
        limits = self.config.limits
        if self._cycle and (loop := self._cycle.judge(call, limits.get(name, self.config.allowance))):
            return loop
        if self._stall and (loop := self._stall.judge(name, text, call)):
            return loop
        if call in self._hopeless and self._position < self._hopeless_until:
            return Loop(self._hopeless[call])
        ages = [age for age, other in enumerate(islice(self._window, self._span(name)), 1) if other == call]
        if ages and len(ages) + copies >= limits.get(name, self.config.count - 1):
            return Loop(ages[-1] + copies, 1, len(ages) + copies + 1)
        return None

    def _detect(self, loop: Loop | None, text: str, index: int) -> Detection | None:
        if loop is None:
            return None
        position = self._position + index
        return Detection("tool", max(0, position - loop.length), position + 1, loop.period, loop.repeats, text[:SAMPLE])

    def _span(self, name: str) -> int:
        """How many earlier calls are counted. The window is wide enough for twice a tool's own limit."""
        return max(self.config.window - 1, 2 * self.config.limits.get(name, 0))


def _is_doubling(count: int, first: int) -> bool:
    """Whether `count` is `first`, or twice that, or four times, and so on."""
    rounds, rest = divmod(count, first)
    return rest == 0 and rounds.bit_count() == 1
