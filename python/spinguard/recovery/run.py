"""All the decisions of one `recover` call. The drivers add only the I/O."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import Any

from spinguard._core import Detection
from spinguard._options import check_range, check_type
from spinguard.config import Config
from spinguard.errors import LoopError
from spinguard.policy import Action, Compact, GiveUp, Steer, Supervisor
from spinguard.recovery import history
from spinguard.recovery.compaction import SUMMARY_SHARE, compact, without_loops
from spinguard.recovery.events import Done, Retry
from spinguard.recovery.reply import Reply
from spinguard.wire import REASONING, Channel, Loop

UNLIMITED_POLICY_ATTEMPTS = 6

logger = logging.getLogger("spinguard")


class Run:
    """The history, the attempts so far, and the supervisor's latest action."""

    def __init__(
        self, messages: Iterable[Any], supervisor: Supervisor | None, config: Config | None, max_attempts: int | None
    ) -> None:
        check_type("messages", messages, list, tuple)
        self._supervisor = Supervisor() if supervisor is None else supervisor
        check_type("supervisor", self._supervisor, Supervisor)
        if config is not None:
            check_type("config", config, Config)
        if max_attempts is not None:
            check_range("max_attempts", max_attempts, 1, 1_000_000)
        self._config = config
        self._max_attempts = max_attempts or self._supervisor.policy.max_generations or UNLIMITED_POLICY_ATTEMPTS
        self._history = list(messages)  # What the next steer is added to.
        self._unsteered = self._history  # What a compaction starts from.
        self._loops: list[Loop] = []
        self._action: Action | None = None
        self._sampling_refused = False
        self.messages = self._history
        self.sampling: dict[str, Any] = {}

    @property
    def config(self) -> Config:
        return self._supervisor.settings.config if self._config is None else self._config

    def begin(self) -> Reply:
        """Start an attempt."""
        self._action = None
        self._reply = Reply(self.config)
        return self._reply

    def stops(self) -> bool:
        """Put the reply's loop, if any, to the supervisor, and say whether the attempt ends here."""
        loop = self._reply.loop
        if loop is not None and self._action is None:
            can_retry = len(self._loops) + 1 < self._max_attempts
            self._action = self._supervisor.on_detection(loop.detection, can_retry=can_retry)
            if self._action is None:
                self._reply.let_through()
            else:
                self._loops.append(loop)
        return self._action is not None

    def forgives(self, error: Exception) -> bool:
        """Say whether `error` may be a refusal of the changed sampling, and if so stop changing it.

        Not every `generate` takes keywords, and not every model takes a penalty or a temperature.
        """
        status = getattr(error, "status_code", None) or getattr(error, "status", None)
        if not self.sampling or self._reply.started or not (isinstance(error, TypeError) or status in (400, 422)):
            return False
        logger.info("%s was refused (%s); retrying without", ", ".join(self.sampling), type(error).__name__)
        self.sampling, self._sampling_refused = {}, True
        return True

    def settle(self) -> Retry | Done:
        """End the attempt. After a `Retry` whose action is `Compact`, call `compacted`."""
        reply = self._reply
        reply.finish()
        if not self.stops():
            reasoning, calls = reply.text(REASONING), reply.tool_calls()
            attempts = len(self._loops) + 1
            return Done(reply.text(), reasoning, calls, reply.finish_reason, self.messages, attempts, self._hits())
        action, loop = self._action, self._loops[-1]
        if isinstance(action, Steer):
            self._steer(action, loop.channel)
        elif not isinstance(action, Compact):
            raise self._error(action)
        return Retry(len(self._loops), loop.detection, loop.channel.kind, action, reply.characters())

    def to_summarize(self) -> list[Any]:
        return without_loops(self._unsteered, self.config, self._supervisor.sent)

    def has_enough(self, summary: Reply, item: object) -> bool:
        """Add `item` to a summary, and say whether to stop reading: it loops, or no more of it would be used."""
        summary.feed(item)
        return bool(summary.loop) or summary.length() > self._supervisor.policy.compact_chars // SUMMARY_SHARE

    def compacted(self, summary: Reply | None, failure: Exception | None = None) -> None:
        """Compact the history, with the summariser's reply if there is one, or give up."""
        supervisor = self._supervisor
        if failure is None:
            try:
                text, size = _checked(summary) if summary else "", supervisor.policy.compact_chars
                shorter = compact(self._unsteered, size, config=self.config, steers=supervisor.sent, summary=text)
                self._unsteered = shorter
            except Exception as error:
                failure = error
        action = supervisor.on_compacted(ok=failure is None)
        if not isinstance(action, Steer):
            raise self._error(action) from failure
        self._history = self._unsteered
        self._steer(action, None)
        self._history = self.messages

    def _steer(self, steer: Steer, looped: Channel | None) -> None:
        if looped and self._supervisor.policy.keep_loop:
            # Thinking and half a tool call cannot be sent back as such, so they go as text.
            text = self._reply.text() + (self._reply.text(looped) if looped.kind != "answer" else "")
            attempt = [{"role": "assistant", "content": text}] if text.strip() else []
            self.messages = history.with_user_text([*self.messages, *attempt], steer.message)
        else:
            self.messages = history.with_steer(self._history, steer.message)
        self.sampling = {} if self._sampling_refused else dict(steer.sampling)

    def _hits(self) -> tuple[Detection, ...]:
        return tuple(loop.detection for loop in self._loops)

    def _error(self, action: GiveUp | None) -> LoopError:
        loop = self._loops[-1]
        text = self._reply.text(Channel("answer", loop.channel.choice))
        if loop.channel.kind == "answer" and not loop.by_server:
            text = text[: loop.detection.loop_start]
        return LoopError(self._hits(), text, loop.channel.kind, action.reason if action else "a new turn began")


def _checked(summary: Reply) -> str:
    summary.finish()
    if summary.loop:
        raise LoopError([summary.loop.detection], channel=summary.loop.channel.kind)
    if not summary.text().strip():
        raise ValueError("the summariser returned no text")
    return summary.text()
