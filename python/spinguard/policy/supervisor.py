"""The state machine that answers each loop with an action."""

from __future__ import annotations

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from typing import cast

from spinguard import wording
from spinguard._core import Detection
from spinguard._options import check_type
from spinguard.policy import commands
from spinguard.policy.actions import Action, Compact, EventName, GiveUp, Resume, Steer, SupervisorEvent
from spinguard.policy_config import Policy
from spinguard.quoting import describe
from spinguard.settings import Settings

logger = logging.getLogger("spinguard")

# The first row that matches applies, and takes one from the budget that it names. A loop is "resumable" or
# "retryable" if the caller says so and the turn has a generation left.
# A user message leads from any state to "running", and refills every budget. "finish" refills "steers".
# fmt: off
TRANSITIONS = (
    # state        input        budget         action, or the reason to give up     next state
    ("running",    "resumable", "resumes",     "resume",                            "running"),
    ("running",    "retryable", "steers",      "steer",                             "running"),
    ("running",    "retryable", "compactions", "compact",                           "compacting"),
    ("running",    "loop",      None,          "the retry budget is spent",         "stopped"),
    ("compacting", "compacted", None,          "finish",                            "running"),
    ("compacting", "failed",    None,          "the compaction failed",             "stopped"),
    ("compacting", "loop",      None,          "it looped during the compaction",   "stopped"),
    ("stopped",    "loop",      None,          "this turn was already given up",    "stopped"),
)
# fmt: on


class Supervisor:
    """Decides what follows each loop in one conversation. It does no I/O.

    Args:
        policy: A `Policy`, or whole `Settings`.
        clock: Returns seconds, for the cooldown.
        on_event: Called with each `SupervisorEvent`. An exception in it is logged and changes nothing.
        on_change: Called with the new `Settings` when a command changes them, for instance to save them.
        log_text: Whether log lines quote a sample of the loop.
    """

    def __init__(
        self,
        policy: Policy | Settings | None = None,
        *,
        clock: Callable[[], float] = time.monotonic,
        on_event: Callable[[SupervisorEvent], object] | None = None,
        on_change: Callable[[Settings], object] | None = None,
        log_text: bool = False,
    ) -> None:
        policy = Policy() if policy is None else policy
        check_type("policy", policy, Policy, Settings)
        self.settings = policy if isinstance(policy, Settings) else Settings(policy=policy)
        self._clock, self._on_event, self._on_change, self._log_text = clock, on_event, on_change, log_text
        self._quiet_until = -math.inf
        self._detection: Detection | None = None
        self._structured = False
        self.sent: deque[str] = deque(maxlen=32)  # The latest steers, so that a compaction can tell them from the user.
        self.on_user_message()

    @property
    def policy(self) -> Policy:
        return self.settings.policy

    @property
    def enabled(self) -> bool:
        return self.settings.enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._change(self.settings.replace(enabled=value))

    @property
    def status(self) -> str:
        """`guard:on` or `guard:off`."""
        return commands.status(self.settings)

    def command(self, line: str) -> str:
        """Run a `/runaway` or `/nospin` command and return the status line. Pass only what the user typed.

        A bad command raises ValueError and changes nothing.
        """
        settings, status = commands.run(line, self.settings)
        self._change(settings)
        return status

    def on_user_message(self) -> None:
        """Start a new turn with a fresh budget. Call it for a real user's message, never for a steer."""
        self._state = "running"
        self._spent = {"resumes": 0, "steers": 0, "compactions": 0}
        self._failed_generations = 0

    def on_detection(
        self, detection: Detection, *, can_retry: bool = True, can_resume: bool = False, structured: bool = False
    ) -> Action | None:
        """Answer a loop. None means let it run: the supervisor is off, in shadow mode, or cooling down.

        Args:
            detection: The loop.
            can_retry: Whether the caller can start the reply afresh.
            can_resume: Whether it can have the server continue the reply from before the repeats.
            structured: Whether the reply is data, which may have to repeat itself, and not prose.
        """
        check_type("detection", detection, Detection)
        now = self._clock()
        if not self.enabled or now < self._quiet_until:
            return None
        if self.policy.cooldown:
            self._quiet_until = now + self.policy.cooldown
        self._detection, self._structured = detection, structured
        self._report("detection", f"loop detected: {describe(detection, sample=self._log_text)}", None)
        if self.settings.shadow:
            return None
        self._failed_generations += 1
        return self._after_failure(can_retry, can_resume)

    def on_resume_failed(self, *, generated: bool, can_retry: bool = True) -> Action | None:
        """Answer a resume that the server refused, or that it `generated` with nothing added."""
        self._failed_generations += generated
        return self._after_failure(can_retry, can_resume=False)

    def on_compacted(self, ok: bool = True) -> Steer | GiveUp | None:
        """Answer the end of a compaction. None if this turn is not waiting for one."""
        return cast("Steer | GiveUp | None", self._step("compacted" if ok else "failed"))

    def _after_failure(self, can_retry: bool, can_resume: bool) -> Action | None:
        cap = self.policy.max_generations
        if cap is not None and self._failed_generations >= cap:
            return self._step("loop")
        return self._step("loop", "retryable" if can_retry else "", "resumable" if can_resume else "")

    def _step(self, *inputs: str) -> Action | None:
        for state, trigger, budget, action, following in TRANSITIONS:
            if state == self._state and trigger in inputs and (budget is None or self._spend(budget)):
                self._state = following
                return self._act(action)
        return None

    def _spend(self, budget: str) -> bool:
        if self._spent[budget] == getattr(self.policy, budget):
            return False
        self._spent[budget] += 1
        return True

    def _act(self, name: str) -> Action:
        assert self._detection is not None
        policy = self.policy
        if name == "resume":
            self._report("resume", "resuming the reply from before its repeats", Resume())
            return Resume()
        if name == "compact":
            self._report("compaction", "compacting the history", Compact())
            return Compact()
        if name == "finish":
            self._spent["steers"] = 0
            keys, line = ["resume"], "retrying after the compaction"
        elif name == "steer":
            number, first = self._spent["steers"], wording.first_key(self._detection, self._structured, policy.wording)
            keys, line = [first, "firm"][:number], f"retrying with steer {number}"
        else:
            self._report("give_up", f"giving up: {name}", GiveUp(name))
            return GiveUp(name)
        sample = policy.quote or self._detection.kind == "tool"
        steer = Steer(wording.write(keys, self._detection, policy.wording, sample), dict(policy.sampling))
        self.sent.append(steer.message)
        self._report("steer", line, steer)
        return steer

    def _report(self, name: EventName, line: str, action: Action | None) -> None:
        logger.log(logging.WARNING if name in ("detection", "give_up") else logging.INFO, "%s", line)
        if self._on_event is not None and self._detection is not None:
            try:
                self._on_event(SupervisorEvent(name, line, self._detection, action))
            except Exception:
                logger.exception("the on_event callback failed")

    def _change(self, settings: Settings) -> None:
        if settings is not self.settings:
            if self._on_change is not None:
                self._on_change(settings)
            self.settings = settings
