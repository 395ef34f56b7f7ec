"""The attempts at one reply, without I/O. The drivers, the middleware and the framework adapters add that."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from spinguard._core import Detection
from spinguard._options import check_range, check_type
from spinguard.config import Config
from spinguard.errors import LoopError
from spinguard.policy import Action, Compact, GiveUp, Resume, Steer, Supervisor
from spinguard.policy_config import DEFAULT_SAMPLING
from spinguard.protocols.conversation import is_same
from spinguard.protocols.history import History, Request
from spinguard.protocols.messages import blames_thinking
from spinguard.recovery import resume
from spinguard.recovery.compaction import without_loops
from spinguard.recovery.events import Done, Retry
from spinguard.recovery.resume import Kept
from spinguard.recovery.revision import Correction, Revision
from spinguard.tools import CallStream
from spinguard.wire import Loop, Reply

UNLIMITED_POLICY_ATTEMPTS = 6
REFUSALS = (400, 413, 422)  # The HTTP statuses that blame the request.

logger = logging.getLogger("spinguard")


class Run:
    """Says what to send, and is told how that went: by `on_loop`, `on_end` or `on_refusal`.

    Each of the three prepares the next attempt if there is to be one, and raises `LoopError` on giving up. They take
    `can_restart=False` once the client has text that a fresh reply would contradict, which leaves only a resume.

    Args:
        history: Of the request's protocol.
        request: Its body, or only its messages. Decisions read no message but the last, so a caller that applies
            `revision` itself may leave out the others.
        supervisor: Holds the settings and the budget. By default a new one.
        config: The text guard's settings. By default the supervisor's.
        max_attempts: The most replies to generate. By default the policy's cap.
        system: Text that the model was given outside `request`.
        summarizes: Whether the caller, after a `Retry` whose action is `Compact`, calls `on_summary`.

    Attributes:
        revision: How the present attempt differs from `request`.
        kept: What the present attempt goes on from, or None if it starts afresh.
        seam: Text to send before its continuation, to a client that has seen the repeats.
    """

    def __init__(
        self,
        history: History,
        request: Request | Sequence[Any],
        supervisor: Supervisor | None = None,
        *,
        config: Config | None = None,
        max_attempts: int | None = None,
        system: str = "",
        summarizes: bool = False,
    ) -> None:
        self.supervisor = Supervisor() if supervisor is None else supervisor
        check_type("supervisor", self.supervisor, Supervisor)
        if config is not None:
            check_type("config", config, Config)
        if max_attempts is not None:
            check_range("max_attempts", max_attempts, 1, 1_000_000)
        settings, policy = self.supervisor.settings, self.supervisor.policy
        self.history = history
        self._given = list(request) if isinstance(request, Sequence) else request
        self._config, self._system, self._summarizes = config, system, summarizes
        self._max_attempts = max_attempts or policy.max_generations or UNLIMITED_POLICY_ATTEMPTS
        cut_loops = settings.enabled and not settings.shadow and not policy.keep_loop
        self.revision = Revision(self.config, cut_loops, compact_chars=policy.compact_chars)
        self.kept: Kept | None = None
        self.seam = ""
        self.attempt = 1
        self._loops: list[Loop] = []
        self._looped = Reply()  # The latest reply that looped.
        self._standing: tuple[Correction, ...] = ()  # Those that later steers follow, rather than replace.
        self._sampling_refused = self._thinking_refused = False
        self._lasting: list[Any] | None = None

    @property
    def config(self) -> Config:
        return self.supervisor.settings.config if self._config is None else self._config

    @property
    def request(self) -> Request:
        """The body of the present attempt. It is the caller's own object while nothing is changed."""
        return self.revision.apply(self.history, self._body)

    @property
    def messages(self) -> list[Any]:
        """The messages of the present attempt, for a caller that sends `sampling` beside them."""
        return list(self.revision.for_attempt(self.history, self.lasting_messages))

    @property
    def sampling(self) -> dict[str, Any]:
        """The request parameters that the present attempt changes, a prefill's own among them."""
        prefill = self.revision.prefill
        return {**self.revision.sampling, **(prefill.parameters if prefill else {})}

    @property
    def lasting_messages(self) -> list[Any]:
        """The history that later turns should go on from."""
        if self._lasting is None:
            self._lasting = self.revision.lasting(self.history, self.history.messages(self._body))
        return self._lasting

    def prompt(self) -> str:
        """The request, for the guards. Pass this method as their prompt, so that it runs only before one fires."""
        return "\n".join(filter(None, [self._system, self.history.prompt(self._body)]))

    def begin(self) -> Reply:
        """A `Reply` for the present attempt."""
        reply = Reply(self.config, self.prompt, check_call=CallStream(self.supervisor.settings.tools).add)
        if self.kept:
            reply.keep(*self.kept)
        return reply

    def on_loop(self, reply: Reply, loop: Loop, *, can_restart: bool = True, can_resume: bool = True) -> Retry | None:
        """The reply loops. None means let it run: the supervisor is off or cooling down."""
        policy, has_attempts = self.supervisor.policy, self.attempt < self._max_attempts
        server = reply.server if policy.server == "auto" else policy.server
        can_resume = can_resume and server in resume.PENALTIES and policy.resumes > 0
        kept = resume.keep(reply, loop, self.config) if can_resume else None
        prefill = kept and self._may_continue(reply, loop) and self.history.prefill(self._body, *kept, server)
        structured = loop.channel.kind == "tool" or self._is_structured() or resume.is_data(reply.answer())
        action = self.supervisor.on_detection(
            loop.detection,
            can_retry=has_attempts and can_restart,
            can_resume=has_attempts and bool(prefill),
            structured=structured,
        )
        if action is None:
            reply.let_through()
            return None
        self._looped = reply
        self._loops.append(loop)
        if not (isinstance(action, Resume) and kept and prefill):
            return self._retry(self._restart(action), reply)
        self.kept, self.seam = kept, resume.seam(reply, loop, kept)
        self._revise(prefill=prefill, sampling=self._resume_sampling(reply, loop, server))
        return self._retry(action, reply)

    def on_end(self, reply: Reply, *, can_restart: bool = True) -> Retry | None:
        """The reply ended without a loop. None means that it stands, and a resume that added nothing does not."""
        if self.kept is None or reply.tool_calls() or reply.text()[len(self.kept.answer) :].strip():
            return None
        can_retry = can_restart and self.attempt < self._max_attempts
        return self._retry(self._restart(self.supervisor.on_resume_failed(generated=True, can_retry=can_retry)), reply)

    def on_refusal(self, *, can_restart: bool = True) -> None:
        """The server refused a revised request before it wrote anything. The next request asks less of it."""
        if self.attempt == 1:
            self._revise(cut_loops=False, drop_thinking=False)
            self._lasting = None
        elif self.kept:
            self._restart(self.supervisor.on_resume_failed(generated=False, can_retry=can_restart), may_wait=False)
        elif self.revision.sampling:
            logger.info("a retry with %s changed was refused; retrying without", ", ".join(self.revision.sampling))
            self._sampling_refused = True
            self._revise(sampling={})
        elif not self.revision.as_note and self._last_role() == "tool":
            self._revise(as_note=True)
        else:
            raise self.error("the server refused the retry")

    def on_thinking_refused(self, problem: str) -> bool:
        """If a refusal's text blames the history's thinking, leave that out of the next request and return True.

        A thought that was stopped has no signature, and one that followed a steer or a note was signed with it.
        """
        if self.attempt > 1 or self._thinking_refused or not blames_thinking(problem):
            return False
        self._thinking_refused, self._lasting = True, None
        self._revise(drop_thinking=True)
        return True

    def on_error(self, error: Exception) -> bool:
        """An SDK raised before the reply's first item. If a change may be why, do as `on_refusal` and return True."""
        settings = self.supervisor.settings
        if is_refusal(error) and settings.enabled and not settings.shadow and self.on_thinking_refused(str(error)):
            return True
        is_revised = self.attempt > 1 or self._is_shortened()
        if not is_revised or not (is_refusal(error) or (isinstance(error, TypeError) and self.sampling)):
            return False
        try:
            self.on_refusal()
        except LoopError as given_up:
            raise given_up from error
        return True

    def to_summarize(self) -> list[Any]:
        """The history, without its loops."""
        return without_loops(self.history, self.lasting_messages, self.config, self.supervisor.sent)

    def on_summary(self, summary: str, failure: Exception | None = None) -> None:
        """Compact the history with `summary`, or give up because the summariser ended in `failure`."""
        if failure is None:
            self._revise(summaries=(*self.revision.summaries, summary), old_steers=tuple(self.supervisor.sent))
            try:
                self._lasting = self.revision.lasting(self.history, self.history.messages(self._body))
            except Exception as error:
                failure = error
        action = self.supervisor.on_compacted(ok=failure is None)
        if not isinstance(action, Steer):
            raise self.error(_reason(action)) from failure
        self._standing = (Correction(action.message),)
        self._steer(action, self._standing)

    def changes(self) -> dict[str, Any]:
        """How the present attempt departs from the request, as JSON. Empty if it does not."""
        shortened = bool(self.revision.summaries) or self._is_shortened()
        changes = {"resumed": bool(self.kept), "sampling": dict(self.revision.sampling), "shortened": shortened}
        return {name: value for name, value in changes.items() if value}

    def done(self, reply: Reply, message: Any = None) -> Done:
        """The outcome, for a reply that stands and its form as a `message`."""
        ending = reply.tool_calls(), reply.finish_reason, list(self.lasting_messages), self.attempt, self._detections()
        return Done(reply.text(), reply.thought(), *ending, message, **self.changes())

    @property
    def _body(self) -> Request:
        return self.history.with_messages({}, self._given) if isinstance(self._given, list) else self._given

    def _is_shortened(self) -> bool:
        return not is_same(self.lasting_messages, self.history.messages(self._body))

    def _is_structured(self) -> bool:
        return bool(self.history.output_format(self._body))

    def _last_role(self) -> str:
        messages = self.history.messages(self._body)
        return self.history.read(messages[-1]).role if messages else ""

    def _may_continue(self, reply: Reply, loop: Loop) -> bool:
        """A server would start a grammar anew in the middle of the answer, and takes one prefill for all choices.

        Bare messages do not show whether there is a grammar, so an answer that looks like data is taken to have one.
        """
        is_new_answer = loop.channel.kind == "reasoning" and not loop.inline
        has_grammar = resume.is_data(reply.answer()) if isinstance(self._given, list) else self._is_structured()
        return (is_new_answer or not has_grammar) and self._last_role() != "assistant" and len(reply.ends) <= 1

    def _has_tools(self) -> bool:
        """Bare messages show it only by an earlier call."""
        if isinstance(self._given, list):
            return any(message.of("call") for message in map(self.history.read, self._given))
        return bool(self.history.tools(self._body))

    def _resume_sampling(self, reply: Reply, loop: Loop, server: str) -> dict[str, Any]:
        sampling = self.supervisor.policy.sampling
        if sampling != DEFAULT_SAMPLING:
            return dict(sampling)
        if loop.channel.kind == "reasoning":  # The answer is a fresh start, and must be free to copy from the thought.
            return {}
        is_prose = resume.bears_penalty(reply.answer()) and not self._has_tools()
        return dict(resume.PENALTIES[server] if is_prose else sampling)

    def _restart(self, action: Action | None, may_wait: bool = True) -> Steer | Compact:
        self.kept, self.seam = None, ""
        if isinstance(action, Steer):
            correction = Correction(action.message, self._looped_text())
            corrections = self.revision.corrections if correction.reply else self._standing
            self._steer(action, (*corrections, correction))
        elif not isinstance(action, Compact):
            raise self.error(_reason(action))
        elif not (self._summarizes and may_wait):
            self.on_summary("")
        return action

    def _looped_text(self) -> str:
        """What stays of the looped reply. Thinking and half a tool call cannot be sent back as such, but as text."""
        reply, loop = self._looped, self._loops[-1]
        if not self.supervisor.policy.keep_loop or loop.detection.kind == "tool":
            return ""
        return reply.text() + ("" if loop.inline or loop.channel.kind == "answer" else reply.text_of(loop))

    def _steer(self, steer: Steer, corrections: tuple[Correction, ...]) -> None:
        sampling = {} if self._sampling_refused else dict(steer.sampling)
        self._revise(corrections=corrections, prefill=None, sampling=sampling)

    def _revise(self, **changes: Any) -> None:
        self.revision = dataclasses.replace(self.revision, **changes)

    def _retry(self, action: Resume | Steer | Compact, reply: Reply) -> Retry:
        loop = self._loops[-1]
        self.attempt += 1
        return Retry(self.attempt - 1, loop.detection, loop.channel.kind, action, reply.characters)

    def _detections(self) -> tuple[Detection, ...]:
        return tuple(loop.detection for loop in self._loops)

    def error(self, reason: str) -> LoopError:
        """The error for giving up after the loops so far."""
        loop = self._loops[-1]
        return LoopError(self._detections(), self._looped.before_repeats(loop), loop.channel.kind, reason)


def is_refusal(error: Exception) -> bool:
    """Say whether an SDK's error blames the request. SDKs keep the status under different names."""
    return next(filter(None, (getattr(error, name, None) for name in ("status_code", "code", "status"))), 0) in REFUSALS


def _reason(action: Action | None) -> str:
    return action.reason if isinstance(action, GiveUp) else "a new turn began"
