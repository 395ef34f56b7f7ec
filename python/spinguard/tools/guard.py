"""Block the call that would go on with a run of calls that bring nothing new."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from itertools import islice

from spinguard._core import Detection
from spinguard._options import check_range, check_type
from spinguard.tools.canonical import arguments_text, digest, text_of
from spinguard.tools.config import ToolConfig
from spinguard.tools.novelty import NEW, SAME, UNSURE, Novelty, gist, remember

SAMPLE = 200  # Characters of the call in a detection's `unit`.


@dataclass(slots=True)
class _Run:
    """The latest calls in a row whose novelty did not pass one grade."""

    length: int = 0
    counts: dict[bytes, int] = field(default_factory=dict)
    rewordings: dict[bytes, int] = field(default_factory=dict)


class ToolGuard:
    """Finds tool-call loops in one agent's turn. It keeps digests, never arguments or results.

    Call `check` before a tool runs, `record` after it, and `reset` at each user message.
    """

    def __init__(self, config: ToolConfig | None = None) -> None:
        self.config = ToolConfig() if config is None else config
        check_type("config", self.config, ToolConfig)
        self.reset()

    def reset(self) -> None:
        """Forget every call."""
        self._position = 0
        self._novelty = Novelty()
        self._runs: dict[int, _Run] = {}  # By grade.
        # The latest calls, newest first; None for one that was judged by its result.
        self._window: deque[bytes | None] = deque(maxlen=max(map(self._span, ["", *self.config.limits])))

    def check(self, name: str, arguments: object) -> Detection | None:
        """Return a detection if this call should not run. Changes no state."""
        if not isinstance(name, str):
            check_type("name", name, str)
        config = self.config
        if not (self._runs or self._window) or name in config.exempt or not config.enabled:
            return None
        text = arguments_text(arguments)
        call = digest(name, text)
        found = self._judge_runs(name, text, call) or self._judge_window(name, call)
        if found is None:
            return None
        length, period, repeats = found
        unit = f"{name[:SAMPLE]}({text[:SAMPLE]})"[:SAMPLE]
        return Detection("tool", max(0, self._position - length), self._position + 1, period, repeats, unit)

    def record(self, name: str, arguments: object, result: object = None, seconds: float | None = None) -> None:
        """Count a call that ran. Record parallel calls in the order in which the model issued them.

        `result` is what the tool returned, or None if that is unknown. `seconds` is how long it took.
        """
        if not isinstance(name, str):
            check_type("name", name, str)
        config = self.config
        if seconds is not None:
            check_range("seconds", seconds, 0.0, float("inf"))
        waited = seconds is not None and seconds >= config.wait_seconds
        text = arguments_text(arguments)
        call = digest(name, text)
        if config.use_results and (result is not None or waited):
            grade, reworded = self._novelty.grade(name, text, call, text_of(result))
            self._extend_runs(max(grade, UNSURE) if waited else grade, call, reworded)
            if self._window:
                self._window.appendleft(None)
        else:
            self._runs.clear()
            self._window.appendleft(call)
        self._position += 1

    def _extend_runs(self, grade: int, call: bytes, reworded: bytes | None) -> None:
        """End the runs that allow less novelty than `grade`, and add the call to the others."""
        if grade == NEW:
            self._runs.clear()
            return
        self._runs = {level: self._runs.get(level) or _Run() for level in range(grade, NEW)}
        for run in self._runs.values():
            run.length += 1
            remember(run.counts, call, run.counts.get(call, 0) + 1)
            if reworded:
                remember(run.rewordings, reworded, run.rewordings.get(reworded, 0) + 1)

    def _judge_runs(self, name: str, text: str, call: bytes) -> tuple[int, int | None, int | None] | None:
        """The loop's length in calls so far, its period and its repeats, if a run has spent its allowance."""
        config = self.config
        own = config.limits.get(name, config.allowance)
        for grade, run in self._runs.items():
            repeats = run.counts.get(call, 0)
            if grade == SAME:
                # A second look at several old things is no loop: a third round must have begun.
                period = len(run.counts)
                if repeats and run.length >= own - 1 and (run.length > period or period == 1):
                    return run.length + period, period, repeats + 2
                continue
            allowance = max(own, config.long_allowance if grade == UNSURE else config.noisy_allowance)
            if repeats >= allowance:
                return run.length, None, None
            if max(run.rewordings.values(), default=0) >= allowance:
                key, _ = gist(name, text)
                if key and run.rewordings.get(key, 0) >= allowance:
                    return run.length, None, None
        return None

    def _judge_window(self, name: str, call: bytes) -> tuple[int, int | None, int] | None:
        """The same, by counting identical calls."""
        ages = [age for age, other in enumerate(islice(self._window, self._span(name)), 1) if other == call]
        if len(ages) < self.config.limits.get(name, self.config.count - 1):
            return None
        return ages[-1], 1, len(ages) + 1

    def _span(self, name: str) -> int:
        """How many earlier calls are counted. The window is wide enough for twice a tool's own limit."""
        return max(self.config.window - 1, 2 * self.config.limits.get(name, 0))
