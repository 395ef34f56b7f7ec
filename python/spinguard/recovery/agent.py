"""The guard around each model call of an agent, without I/O. The adapters for frameworks add that.

Tool loops are judged here too, from the history and before any call of a reply runs. A blocked call makes its reply a
loop like any other, which is dropped and asked for again. So no tool needs a hook, and no state follows a conversation.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from spinguard import faults
from spinguard._core import Detection
from spinguard._options import check_type
from spinguard.errors import LoopError
from spinguard.policy import Supervisor, SupervisorEvent
from spinguard.prompts import prompt_of
from spinguard.protocols.conversation import Part
from spinguard.protocols.history import History
from spinguard.recovery.revision import with_advice
from spinguard.recovery.run import Run, is_refusal
from spinguard.settings import Settings
from spinguard.streams import Reader
from spinguard.tools import CallStream, ToolGuard
from spinguard.tools.replay import advise, replay
from spinguard.wire import ANSWER, REASONING, Channel, Loop, Reply, Text
from spinguard.wire.fields import json_text

OnEvent = Callable[[SupervisorEvent], object]

MAX_TIMED_CALLS = 4096
"""Calls whose times are kept, over all conversations. One that is forgotten counts as quick."""

_BLOCKED = Channel("tool")
_CANNOT_STREAM = (NotImplementedError, AssertionError)
_BROKEN_STREAM = ("ConnectionError", "TransportError", "APIError")  # How the SDKs' names for such errors end.
_WRITTEN = ("reasoning", "text", "refusal", "call")


class AgentGuard:
    """What one adapter's calls share: the settings, and how long tools took, which a history does not show."""

    def __init__(self, settings: Settings | None = None, on_event: OnEvent | None = None) -> None:
        self.settings = Settings() if settings is None else settings
        check_type("settings", self.settings, Settings)
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function or None, not {type(on_event).__name__}")
        self.on_event = on_event
        self.seconds: dict[str, float] = {}
        """By a call's id: from its reply to the request that held its result. Only for calls that took long."""
        self._issued: dict[str, float] = {}

    def issued(self, call_ids: Iterable[str]) -> None:
        for call_id in call_ids:
            keep_latest(self._issued, call_id, time.monotonic(), MAX_TIMED_CALLS)

    def answered(self, call_ids: Iterable[str], least_seconds: float) -> None:
        now = time.monotonic()
        for call_id in call_ids:
            if (seconds := now - self._issued.pop(call_id, now)) >= least_seconds:
                keep_latest(self.seconds, call_id, seconds, MAX_TIMED_CALLS)


class ModelCall:
    """The attempts at one reply. An adapter drives it so:

        while call.is_open:
            with call:
                for item in send(call.messages, call.sampling):
                    if call.stops(item):
                        break
                call.judge(the_whole_reply)

    Leaving the `with` block raises `LoopError` on giving up, and forgives a refusal that a plainer request may avoid.

    Args:
        model: Its name, for the settings.
        system: Text that the model is given outside `messages`.
        schemas: Returns the JSON schemas of the tools and of the output. It runs only before a guard fires.
        earlier: Messages that come before `messages`, and that the server keeps.
        can_retry: False if the request must not be sent twice.

    Attributes:
        prefers_stream: Whether to stream a reply that the caller wants whole, so that a loop can be stopped early.
    """

    def __init__(
        self,
        guard: AgentGuard,
        history: History,
        messages: Sequence[Any],
        *,
        model: object = None,
        system: str = "",
        schemas: Callable[[], Iterable[object]] = tuple,
        earlier: Sequence[Any] = (),
        can_retry: bool = True,
    ) -> None:
        settings = guard.settings.for_model(model if isinstance(model, str) else None)
        self._guard, self._history, self._settings = guard, history, settings
        self._schemas, self._can_retry = schemas, can_retry
        self._acts = settings.enabled and not settings.shadow
        supervisor = Supervisor(settings, on_event=guard.on_event)
        self._tools = ToolGuard(settings.tools)
        self._run = Run(history, self._advised(list(messages), earlier), supervisor, system=system)
        self.is_open = True
        self.prefers_stream = self._acts and can_retry
        self.is_stopped = False
        self._given_up: LoopError | None = None
        self.restart()

    @property
    def messages(self) -> list[Any]:
        return self._run.messages

    @property
    def sampling(self) -> dict[str, Any]:
        """The parameters to change, by their names in chat completions."""
        return self._run.sampling

    def restart(self) -> None:
        """Another stream begins, as when the framework falls back to another model."""
        self._reply = Reply(self._run.config, self._prompt, check_call=CallStream(self._settings.tools).add)
        self._reader = Reader(self._reply)
        self._has_items = False

    def stops(self, item: object) -> bool:
        """Take an item of the stream, and say whether to close it."""
        self._has_items = True
        reply = self._reply
        if self._settings.enabled and not (self.is_stopped or reply.faulted):
            try:
                if self._reader.feed_fast(item) is None:
                    self._reader.feed(item)
                if reply.loops:
                    self._on_loop(reply.loops[0])
            except Exception:
                reply.fault()
        return self.is_stopped

    def judge(self, reply: Sequence[Any]) -> None:
        """Take the finished reply, as the messages that it would add to the history."""
        if self._settings.enabled and not self.is_stopped:
            try:
                said = (message for message in map(self._history.read, reply) if message.role == "assistant")
                self._judge([part for message in said for part in message.parts])
            except Exception:
                self._reply.fault()

    def error(self, reason: str) -> LoopError:
        """For an adapter that cannot use the retry of a loop."""
        return self._run.error(reason)

    def __enter__(self) -> None:
        self.is_stopped = False
        self.restart()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is not None and not isinstance(error, Exception):
            return False
        if self._given_up:
            raise self._given_up from None
        if self.is_stopped:
            return True
        if error is not None:
            return self._forgives(error)
        self.is_open = False
        return False

    def _forgives(self, error: Exception) -> bool:
        """An error that may be due to our asking for a stream is answered by asking as the caller did."""
        if self._has_items:  # The SDKs would have sent a whole request again.
            is_ours = any(kind.__name__.endswith(_BROKEN_STREAM) for kind in type(error).__mro__)
        else:
            is_ours = self._run.attempt == 1 and (is_refusal(error) or isinstance(error, _CANNOT_STREAM))
        if is_ours and self.prefers_stream:
            self.prefers_stream = False
            return True
        return not self._has_items and self._run.on_error(error)

    def _judge(self, parts: list[Part]) -> None:
        reply = self._reply
        is_whole = not reply.characters
        if is_whole:
            reply.add(_as_text(part, index) for index, part in enumerate(parts) if part.kind in _WRITTEN)
        reply.finish()
        calls = [part for part in parts if part.kind == "call" and not part.hosted]
        if loop := next((each for each in reply.loops if not (is_whole and reply.has_left(each))), None):
            self._on_loop(loop)
        elif hit := next(filter(None, self._tools.check_all((call.name, call.body) for call in calls)), None):
            self._on_loop(Loop(_BLOCKED, hit))
        if not self.is_stopped:
            self._guard.issued(call.id for call in calls)

    def _on_loop(self, loop: Loop) -> None:
        try:
            # A framework builds its reply from one response, so it cannot take the continuation of another.
            retry = self._run.on_loop(self._reply, loop, can_restart=self._can_retry, can_resume=False)
            self.is_stopped = retry is not None
        except LoopError as error:  # It waits for the `with` block's end, since a framework may swallow it before.
            self.is_stopped, self._given_up = True, error

    def _prompt(self) -> str:
        return prompt_of(self._run.prompt(), self._schemas())

    def _advised(self, messages: list[Any], earlier: Sequence[Any]) -> list[Any]:
        """The messages with the notes that their calls and turns have earned."""
        history, settings = self._history, self._settings
        if not (messages and settings.enabled and settings.tools.enabled):
            return messages
        try:
            if history.read(messages[-1]).role == "user":
                advice = advise(history, [*earlier, *messages], settings)
            else:
                self._guard.answered(_latest_results(history, messages), settings.tools.wait_seconds)
                state = replay(history, [*earlier, *messages], settings.tools, self._guard.seconds)
                self._tools, advice = state.guard, state.note
            if self._acts:
                messages = with_advice(history, messages, advice)
        except Exception:
            faults.report("the agent's calls go unjudged")
            return messages
        if advice and advice.detection:
            self._report_turns(advice.detection, advice.action == "end")
        return messages

    def _report_turns(self, detection: Detection, is_over: bool) -> None:
        Supervisor(self._settings.replace(shadow=True), on_event=self._guard.on_event).on_detection(detection)
        if is_over and self._acts:
            raise LoopError([detection], channel="turns", reason="the conversation only repeats itself")


def streams_alike(model: object, whole: str, stream: str) -> bool:
    """Whether the method `stream` can stand in for `whole`. It cannot once a subclass has changed only `whole`."""
    owners = (names for names in map(vars, (model, *type(model).__mro__)) if whole in names or stream in names)
    return stream in next(owners, ())


def keep_latest(table: dict[str, Any], key: str, value: object, limit: int) -> None:
    """Store `value`, and drop the older half of a table that is full. Threads may share the table."""
    table[key] = value
    if len(table) > limit:
        for old in list(table)[: limit // 2]:
            table.pop(old, None)


def _as_text(part: Part, index: int) -> Text:
    if part.kind == "call":
        return Text(Channel("tool", 0, index), json_text(part.body), part.id, part.name)
    return Text(REASONING if part.kind == "reasoning" else ANSWER, part.text)


def _latest_results(history: History, messages: list[Any]) -> Iterable[str]:
    for message in map(history.read, reversed(messages)):
        if message.role == "assistant":
            return
        yield from (part.id for part in message.of("result"))
