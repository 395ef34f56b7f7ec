"""The attempts at one reply, without I/O: the verdict on each loop, and the account of it for client and operator."""

from __future__ import annotations

from functools import cache

from ...errors import LoopError
from ...policy import Supervisor
from ...protocols import Protocol
from ...records import ActionTaken, Ending, Finding, Outcome
from ...recovery.resume import Kept
from ...recovery.run import Run
from ...streams import Verdict, marker
from ...tools.batch import CallStream
from ...wire import Loop, Reply, Usage
from ...wire.fields import Json
from ...wire.framing import parse
from . import planning
from .planning import Plan
from .reporting import Cause, Reporter


class Attempts:
    """Call `begin` when the app accepts a request. After the verdict "retry", `run.revision` says what to send."""

    def __init__(self, protocol: Protocol, plan: Plan, data: bytes, path: str, reporter: Reporter) -> None:
        self.protocol = protocol
        self.plan = plan
        self.is_changed = plan.first is not None
        """The first attempt is not the client's own request."""
        self.run: Run | None = None
        """Made at the first loop or refusal, since most requests have neither."""
        self.retried: Loop | None = None
        """The loop whose retry has not been accepted yet. If it never is, that loop ends the reply."""
        self.notes: Json = {"shortened": True} if plan.shortened else {}
        """For the client: how this reply came about, if not by its request alone."""
        self._digest = digest = cache(lambda: plan.digest or planning.digest(data, path))
        self._prompt = lambda: digest().prompt
        self._reporter = reporter
        self._findings: list[Finding] = []
        self._replies: list[Reply] = []
        self._is_relayed = self._is_whole = self._has_answered = False
        self._report_tool_loop()

    @property
    def reply(self) -> Reply | None:
        """Of the latest attempt that the app accepted."""
        return self._replies[-1] if self._replies else None

    @property
    def kept(self) -> Kept | None:
        """What the next attempt goes on from."""
        return self.run.kept if self.run else None

    def begin(self, *, is_relayed: bool = False, is_whole: bool = False) -> Reply:
        """The next attempt's reply. It `is_relayed` to the client as it comes, or `is_whole`, or neither."""
        if self.reply and self.retried and self.run:
            self._note_retry(self.reply, self.retried, self.run)
        plan = self.plan
        self._is_relayed, self._is_whole = is_relayed, is_whole
        reply = Reply(
            plan.settings.config,
            self._prompt,
            echoed=plan.ask.echoed or 0,
            keep_text=plan.retries or is_whole,
            check_call=CallStream(plan.settings.tools).add,
        )
        self._replies.append(reply)
        if self.kept:
            reply.keep(*self.kept)
        return reply

    def on_loop(self, loop: Loop, can_splice: bool = True) -> Verdict:
        if self.plan.settings.shadow:
            self.report(loop, "shadowed")
            return "pass"
        if self.plan.retries and can_splice and self.reply:
            try:
                # Servers differ in whether a whole reply repeats its prefill.
                run, can_restart = self._started_run(), self._can_restart()
                if run.on_loop(self.reply, loop, can_restart=can_restart, can_resume=not self._is_whole) is None:
                    return "pass"
            except LoopError:
                pass
            else:
                self.retried = loop
                return "retry"
        self.report(loop, "stopped")
        return "stop"

    def on_end(self, loop: Loop) -> Verdict:
        """The retry of `loop` has ended without one of its own. It may have added nothing, or been refused."""
        if (reply := self._replies[-1]).failure:
            self.report(loop, "stopped")
            return "stop"
        try:
            if not self._started_run().on_end(reply, can_restart=self._can_restart()):
                return "pass"
        except LoopError:
            self.report(loop, "stopped")
            return "stop"
        self.retried = loop
        return "retry"

    def on_refusal(self) -> bool:
        """The server refused a retry as it was written. Say whether there is another to try."""
        try:
            self._started_run().on_refusal(can_restart=self._can_restart())
        except LoopError:
            return False
        return True

    def may_drop_thinking(self, status: int) -> bool:
        """Whether `drop_thinking` may be the answer to this status. A stop, too, leaves a thought unsigned."""
        settings = self.plan.settings
        may_be_ours = self.plan.follows_advice or self.protocol.history.SIGNS_REASONING
        return status == 400 and self.run is None and may_be_ours and settings.enabled and not settings.shadow

    def drop_thinking(self, problem: str) -> bool:
        """Say whether the server's `problem` is with the history's thinking, which `run.revision` then leaves out."""
        if not self._started_run().on_thinking_refused(problem):
            return False
        self.is_changed, self.plan, self.notes = True, self.plan._replace(shortened=True), {"shortened": True}
        return True

    def start_over(self) -> None:
        """Send the request as it came. Some models cannot stream, and some servers refuse a steer."""
        self._started_run().on_refusal()
        self.is_changed, self.plan, self.notes = False, self.plan._replace(advice=None, shortened=False), {}

    def give_up(self, loop: Loop | None) -> None:
        """The retry of `loop` has come to nothing."""
        if loop and not any(each.action.startswith("stopped") for each in self._findings):
            self.report(loop, "stopped")
        self.retried = None

    def report(self, loop: Loop, action: ActionTaken) -> None:
        action = "stopped_by_server" if loop.by_server and action != "retried" else action
        at = self._length()
        if self._is_whole and self.reply:  # As a stream, it would have shown the loop before the rest of that text.
            at -= max(0, len(self.reply.text_of(loop)) - loop.detection.end)
        self._findings.append(Finding(loop.channel.kind, loop.detection, action, at, loop.channel.choice))
        self._reporter.loop(self.protocol.name, loop, action)

    def estimate(self, reply: Reply) -> Usage:
        """The tokens of the request, and those that the attempts other than `reply` wrote."""
        others = sum(each.output_tokens() for each in self._replies if each is not reply)
        return Usage(reply.usage.input or self._digest().input_tokens, others, True)

    def unguarded(self) -> Cause | None:
        """Why a part of the latest attempt was not judged."""
        if self.reply is None:
            return None
        return "fault" if self.reply.faulted else "too_many_channels" if self.reply.watcher.crowded else None

    def outcome(self, ending: Ending, request_id: str) -> Outcome:
        if ending in ("finished", "length") and any(each.action.startswith("stopped") for each in self._findings):
            ending = "stopped"
        return Outcome(
            endpoint=self.protocol.name,
            ending=ending,
            length=self._length(),
            findings=self._findings,
            request_id=request_id or None,
            model=self.plan.ask.model or None,
            streamed=self.plan.ask.stream,
        )

    def _length(self) -> int:
        return sum(reply.characters for reply in self._replies)

    def _started_run(self) -> Run:
        if self.run is None:
            request = parse(self._digest().outline) or {}
            self.run = Run(self.protocol.history, request, Supervisor(self.plan.settings))
        return self.run

    def _can_restart(self) -> bool:
        """A fresh reply would contradict an answer or a call that the client already has."""
        if self._is_relayed and self.reply:
            self._has_answered |= bool(self.reply.answer().strip() or self.reply.tool_calls())
        return not self._has_answered

    def _note_retry(self, reply: Reply, loop: Loop, run: Run) -> None:
        self.report(loop, "retried")
        usage = {"input_tokens": self.estimate(reply).input, "output_tokens": reply.output_tokens(), "estimated": True}
        aborted = [
            *self.notes.get("aborted_attempts", ()),
            {"characters": reply.characters, **marker(loop), "usage": usage},
        ]
        self.notes = {
            **({"shortened": True} if self.plan.shortened else {}),
            **run.changes(),
            "aborted_attempts": aborted,
        }
        self.retried = None

    def _report_tool_loop(self) -> None:
        advice = self.plan.advice
        if advice and advice.detection:
            acted: ActionTaken = "blocked" if advice.action == "end" else "warned"
            action = acted if self.plan.follows_advice else "passed"
            self._findings.append(Finding("tool", advice.detection, action, 0))
            self._reporter.tool_loop(self.protocol.name, advice.detection, action)
