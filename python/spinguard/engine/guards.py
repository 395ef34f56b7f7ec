"""A guard for each request of an engine, and the decision of what to do about a loop."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from typing import Generic, Literal, TypeVar

from spinguard import faults, overrides
from spinguard._core import Detection, GuardPool, StreamGuard
from spinguard.engine.calls import Calls
from spinguard.engine.chat_format import ChatFormat
from spinguard.engine.job import Job
from spinguard.prompts import prompt_of
from spinguard.quoting import describe, quote
from spinguard.records import ActionTaken, Ending, Finding, Outcome, Recorder
from spinguard.settings import Settings, StopAs

Key = TypeVar("Key", bound=Hashable)

MAX_TOKENS_IN_FLIGHT = 64
"""Tokens that an engine may still deliver after being told to end a thought: a few steps, each with its drafts.
If the thought is open after these and the forced ones, the engine did not obey, and the request is stopped."""

_logger = logging.getLogger("spinguard")


@dataclasses.dataclass(slots=True)
class _Reply:
    job: Job
    settings: Settings
    fed: int = 0
    slot: int | None = None
    section: Literal["first", "answer", "tool"] = "first"
    """The first section is a thought or an answer. Finding out takes the prompt, so it waits until it matters."""
    calls: Calls | None = None
    """Judges the tool section, in place of a slot."""
    findings: list[Finding] = dataclasses.field(default_factory=list)
    thought_end: Sequence[int] = ()


class Guards(Generic[Key]):
    """Judges an engine's replies as they grow. A fault is logged and counted, and costs one request its guard.

    A reply's thought, its answer and each of its tool calls get a fresh guard, so a detection's offsets count from
    the start of that part. Lengths in records count tokens.

    Args:
        chat_format: The model's. With None, raw ids are judged, and a reply is one section.
        find: Describes the request with this key, when it is first fed. It may return None for one to skip.
        endpoint: The engine's name in records.
    """

    def __init__(
        self,
        settings: Settings,
        chat_format: ChatFormat | None,
        find: Callable[[Key], Job | None],
        *,
        endpoint: str = "engine",
        logger: logging.Logger = _logger,
    ) -> None:
        self._settings = settings
        self._format = chat_format
        self._find = find
        self._endpoint = endpoint
        self._logger = logger
        self._recorder = Recorder.from_settings(settings, logger=logger)
        self._pool = GuardPool(settings.config, chat_format.vocabulary if chat_format else None)
        self._mark_tokens = chat_format.mark_tokens if chat_format else frozenset()
        self._replies: dict[Key, _Reply] = {}
        self._ignored: set[Key] = set()  # Requests that are switched off, stopped, or given up on.
        self._owners: dict[int, Key] = {}
        self.ending_thoughts: set[Key] = set()
        """The requests for which the engine must force the tokens of `forced`. Feed them after every step."""

    def __len__(self) -> int:
        """How many requests have been fed and not closed."""
        return len(self._ignored | self._replies.keys())

    def feed(self, keys: Iterable[Key]) -> list[Key]:
        """Judge what these requests have written since they were last fed. Returns those to stop, each only once."""
        slots: list[int] = []
        ids: list[int] = []
        to_stop: list[Key] = []
        reply_of, has_no_mark = self._replies.get, self._mark_tokens.isdisjoint
        for key in keys:  # This loop is the guard's cost to the engine. The pool then takes all in one call.
            if key in self._ignored or (reply := reply_of(key) or self._open(key)) is None:
                continue
            tokens = reply.job.output[reply.fed :]
            reply.fed += len(tokens)
            if reply.slot is None or not has_no_mark(tokens):
                tokens = self._read(key, reply, tokens, to_stop)
            if reply.slot is not None:
                slots += [reply.slot] * len(tokens)
                ids += tokens
        for slot in self._feed_pool(slots, ids):
            key = self._owners[slot]
            try:
                self._decide(key, self._pool.detection(slot), to_stop)
            except Exception:
                self.give_up(key)
        return to_stop

    def forced(self, key: Key) -> Sequence[int]:
        """The ids that must come next, in order, for a request in `ending_thoughts`."""
        reply = self._replies[key]
        end, since_loop = list(reply.thought_end), list(reply.job.output[reply.findings[-1].at :])
        done = max(count for count in range(len(end) + 1) if count == 0 or since_loop[-count:] == end[:count])
        return end[done:]

    def loop(self, key: Key) -> Finding | None:
        """The last loop of a request that is not closed yet."""
        reply = self._replies.get(key)
        return reply.findings[-1] if reply and reply.findings else None

    def settings_of(self, key: Key) -> Settings:
        """The settings in force for a request that is not closed yet."""
        reply = self._replies.get(key)
        return reply.settings if reply else self._settings

    def stop_as(self, key: Key) -> StopAs:
        """How a request's stop must read, where the engine cannot see what its client has received.

        Some clients repair and run a streamed tool call that a token limit has cut. None runs one that an error has.
        """
        reply = self._replies[key]
        return "error" if reply.section == "tool" and reply.job.streamed else reply.settings.stop_as

    def close(self, key: Key, ending: Ending) -> Outcome | None:
        """Forget a request that is over, and write its records. Returns how it went, if it was guarded."""
        self._ignored.discard(key)
        reply = self._replies.pop(key, None)
        if reply is None:
            return None
        self._release(key, reply)
        job, findings = reply.job, reply.findings
        if findings and findings[-1].action == "stopped" and ending != "stopped":  # It ended before the stop came.
            findings[-1] = dataclasses.replace(findings[-1], action="passed")
        outcome = Outcome(
            endpoint=self._endpoint,
            ending=ending,
            length=len(job.output),
            findings=findings,
            request_id=job.id,
            model=job.model,
            unit="tokens",
            streamed=job.streamed,
        )
        self._recorder.write(outcome)
        return outcome

    def give_up(self, key: Key) -> None:
        """Report the exception being handled, and leave this request alone from now on."""
        faults.report(f"request {quote(str(key))} goes on unguarded", self._logger)
        self._ignored.add(key)
        if reply := self._replies.get(key):
            self._release(key, reply)

    def _open(self, key: Key) -> _Reply | None:
        try:
            job = self._find(key)
            if job is None:
                return None
            settings = overrides.resolve(self._settings, job.model, job.options, request_id=job.id, logger=self._logger)
            if settings.enabled:
                reply = self._replies[key] = _Reply(job, settings)
                self._begin_section(key, reply)
                return reply
            self._ignored.add(key)
        except Exception:
            self.give_up(key)
        return None

    def _read(self, key: Key, reply: _Reply, tokens: Sequence[int], to_stop: list[Key]) -> Sequence[int]:
        """Look at a request's new tokens one by one. Returns those for the slot that it is left with."""
        try:
            tokens = self._past_marks(key, reply, tokens)
            if reply.calls:
                self._decide(key, self._judge_calls(reply.calls, reply.job.output, tokens), to_stop)
            if key in self.ending_thoughts and self._is_overdue(reply):
                self._act(key, reply, dataclasses.replace(reply.findings.pop(), action="stopped"), to_stop)
        except Exception:
            self.give_up(key)
        return tokens

    def _begin_section(self, key: Key, reply: _Reply) -> None:
        self._release(key, reply)
        config, prompt = reply.settings.config, partial(self._prompt, reply.job)
        if reply.section == "tool":
            reply.calls = Calls(partial(StreamGuard, config, None, cache(prompt)), reply.settings.tools)
        else:
            reply.slot = self._pool.open(None if config is self._settings.config else config, prompt)
            self._owners[reply.slot] = key

    def _prompt(self, job: Job) -> str | list[int]:
        return prompt_of(self._format.said(job.prompt), job.constraints) if self._format else list(job.prompt)

    def _past_marks(self, key: Key, reply: _Reply, tokens: Sequence[int]) -> Sequence[int]:
        """Begin a new section at each mark that opens one. Returns the tokens that belong to the last section."""
        if self._format is None or self._mark_tokens.isdisjoint(tokens):
            return tokens
        output, start = reply.job.output, 0
        for index in range(len(tokens)):
            mark = self._format.mark_at(output, len(output) - len(tokens) + index)
            if mark == "thought_end" and reply.section == "first":
                reply.section = "answer"
            elif mark == "call_start" and reply.section != "tool":
                if not self._format.calls_end_thoughts and self._channel(reply) == "reasoning":
                    continue
                reply.section = "tool"
            else:
                continue
            self._begin_section(key, reply)
            start = index + 1
        return tokens[start:]

    def _judge_calls(self, calls: Calls, output: Sequence[int], tokens: Sequence[int]) -> Detection | None:
        assert self._format is not None
        for index, token in enumerate(tokens, len(output) - len(tokens)):
            detection = calls.feed(self._format.bytes_of((token,)))
            if not detection and token in self._mark_tokens and self._format.mark_at(output, index) == "call_start":
                detection = calls.next_call()
            if detection:
                return detection
        return None

    def _channel(self, reply: _Reply) -> str:
        if reply.section == "tool":
            return "tool"
        job, chat = reply.job, self._format
        is_thought = reply.section == "first" and chat and chat.begins_in_thought(job.prompt, job.output)
        return "reasoning" if is_thought else "answer"

    def _feed_pool(self, slots: list[int], ids: list[int]) -> list[int]:
        try:
            fired: list[int] = self._pool.feed_tokens(slots, ids).tolist()
        except Exception:
            fired = []  # The pool refused the step whole. Find the requests at fault, so that the others stay guarded.
            for slot, token in zip(slots, ids, strict=True):
                try:
                    fired += self._pool.feed_tokens([slot], [token]).tolist() if slot in self._owners else []
                except Exception:
                    self.give_up(self._owners[slot])
        return [slot for slot in fired if slot in self._owners]

    def _decide(self, key: Key, detection: Detection | None, to_stop: list[Key]) -> None:
        if detection is None:
            return
        reply = self._replies[key]
        channel = self._channel(reply)
        action: ActionTaken = "stopped"
        if reply.settings.shadow:
            action = "shadowed"
        elif channel == "reasoning" and reply.settings.end_thought:
            reply.thought_end = reply.job.thought_end()
            action = "ended_thought" if reply.thought_end else "stopped"
        self._act(key, reply, Finding(channel, detection, action, len(reply.job.output), reply.job.choice), to_stop)

    def _act(self, key: Key, reply: _Reply, finding: Finding, to_stop: list[Key]) -> None:
        reply.findings.append(finding)
        verb = {"stopped": "stopped", "ended_thought": "ends the thought of", "shadowed": "would stop"}[finding.action]
        self._logger.info("spinguard %s request %s: %s", verb, quote(reply.job.id), describe(finding.detection))
        if finding.action == "shadowed":
            reply.calls = None  # A slot fires only once, and so must they.
            return
        self._release(key, reply)
        if finding.action == "stopped":
            self._ignored.add(key)
            to_stop.append(key)
        else:
            self.ending_thoughts.add(key)

    @staticmethod
    def _is_overdue(reply: _Reply) -> bool:
        return len(reply.job.output) - reply.findings[-1].at > len(reply.thought_end) + MAX_TOKENS_IN_FLIGHT

    def _release(self, key: Key, reply: _Reply) -> None:
        """End the section that `reply` is in."""
        self.ending_thoughts.discard(key)
        slot, reply.slot, reply.calls = reply.slot, None, None
        if slot is not None:
            del self._owners[slot]
            self._pool.close(slot)
