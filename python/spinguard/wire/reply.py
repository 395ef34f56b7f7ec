"""One reply of any protocol: its text by channel, its tool calls, how it ended, and its loops."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from typing import Final

from .. import faults
from .._core import Detection
from ..config import Config
from ..prompts import Prompt
from .calls import OpenCall, ToolCall
from .deltas import ANSWER, REASONING, Channel, Delta, End, Failure, ServerStop, Text, Usage
from .lanes import THOUGHT_CLOSES, Lane, split_thought
from .watcher import MAX_GUARDS, Loop, Watcher

CHARACTERS_PER_TOKEN: Final = 4
"""The usual figure for English, for estimates."""

_LONGEST_MEAN_TOKEN = 8  # Characters. Pieces that are longer on average are not single tokens.

CallCheck = Callable[[str, str], Detection | None]


class Reply:
    """Give it a stream's deltas, then `finish` it. Each call returns the loops that it found, and adds them to `loops`.

    A fault in a guard is logged and counted, and sets `faulted`. The rest of the reply is then kept but not judged.

    Args:
        prompt: The request, as `StreamGuard` takes it.
        echoed: Characters at the start of each answer that repeat the prompt.
        keep_text: Whether to keep the reasoning, the answer and finished calls.
        check_call: Is given the name and arguments of each call of the first choice, and says when they loop.
    """

    def __init__(
        self,
        config: Config | None = None,
        prompt: Prompt | None = None,
        *,
        echoed: int = 0,
        keep_text: bool = True,
        check_call: CallCheck | None = None,
    ) -> None:
        self.watcher = Watcher(config, prompt, echoed)
        self.lane: Lane | None = None
        """Of the latest text, which `extend` adds to."""
        self.characters = 0
        self.pieces = 0
        self.loops: list[Loop] = []
        self.ends: dict[int, End | None] = {}
        """Each choice that was seen, with its end once it has one."""
        self.usage = Usage()
        self.failure: Failure | None = None
        self.faulted = False
        self.server = ""
        """The server's kind, "llama-server" or "vllm", where the stream shows it."""
        self._keep_text = keep_text
        self._check_call = check_call
        self._write: Callable[[str], object] = len
        self._texts: dict[Channel, io.StringIO] = {}
        self._calls: list[OpenCall] = []
        self._open_calls: dict[Channel, OpenCall] = {}
        self._unchecked: tuple[Channel, OpenCall] | None = None
        self._server_stops: set[int] = set()

    def add(self, deltas: Iterable[Delta]) -> list[Loop]:
        """Take the deltas of one event."""
        known = len(self.loops)
        for delta in deltas:
            try:
                self._add(delta)
            except Exception:
                self.fault()
        return self.loops[known:]

    def extend(self, text: str) -> Loop | None:
        """More text on the channel of the latest. This is `add` for most events, at a fraction of its cost."""
        self.pieces += 1
        self.characters += len(text)
        self._write(text)
        lane = self.lane
        if lane is None:
            return None
        try:
            if lane.trigger in text:
                hit = lane.feed(text)
            else:
                lane.length += len(text)
                hit = lane.guard.feed(text)
        except Exception:
            self.fault()
            return None
        if hit is None or (loop := self.watcher.report(lane, hit)) is None:
            return None
        self.loops.append(loop)
        return loop

    def finish(self) -> list[Loop]:
        """The stream is over: judge what is pending in the choices that it left open."""
        return self.add([End(choice) for choice in self.open_choices()])

    def keep(self, reasoning: str, answer: str) -> None:
        """Before the first delta: this reply goes on from a prefill, which counts as its text but is not judged."""
        self._texts.setdefault(REASONING, io.StringIO()).write(reasoning)
        self._texts.setdefault(ANSWER, io.StringIO()).write(answer)

    def clear(self) -> None:
        """Forget the text so far, which was not the model's."""
        self.characters = self.pieces = 0
        self.lane = None
        for held in (self.loops, self.ends, self._texts, self.watcher.lanes):
            held.clear()

    def let_through(self) -> None:
        """Forget the loops, and judge afresh from here, so that they are found again if they go on."""
        self.loops.clear()
        for lane in self.watcher.lanes.values():
            if lane.reported:
                lane.restart()

    def fault(self) -> None:
        """Log the exception being handled, and stop judging."""
        if not self.faulted:
            faults.report("the reply goes on unguarded")
        self.faulted, self.lane = True, None
        self.watcher.lanes.clear()

    @property
    def loop(self) -> Loop | None:
        return self.loops[0] if self.loops else None

    @property
    def finish_reason(self) -> str:
        return next((end.reason for end in self.ends.values() if end), "")

    @property
    def has_ended(self) -> bool:
        return bool(self.ends) and None not in self.ends.values()

    def open_choices(self) -> list[int]:
        return [choice for choice, end in self.ends.items() if end is None]

    def has_open_call(self, choice: int = 0) -> bool:
        return any(channel.choice == choice for channel in self._open_calls)

    def text(self, channel: Channel = ANSWER) -> str:
        """A channel's text as it arrived, think tags and escapes included."""
        text = self._texts.get(channel)
        return "" if text is None else text.getvalue()

    def text_of(self, loop: Loop) -> str:
        """The text that holds the loop."""
        return self.text(Channel("answer", loop.channel.choice) if loop.inline else loop.channel)

    def thought(self, choice: int = 0) -> str:
        """The reasoning, whether it came on its own channel or between think tags."""
        return self.text(Channel("reasoning", choice)) + split_thought(self.text(Channel("answer", choice)))[0]

    def answer(self, choice: int = 0) -> str:
        """The answer, without reasoning between think tags."""
        return split_thought(self.text(Channel("answer", choice)))[1]

    def before_repeats(self, loop: Loop) -> str:
        """The answer of the loop's choice, up to where the repeats begin if they are in it."""
        content = self.text(Channel("answer", loop.channel.choice))
        is_in_answer = loop.channel.kind == "answer" and not loop.by_server
        return split_thought(content[: loop.detection.loop_start] if is_in_answer else content)[1]

    def has_left(self, loop: Loop) -> bool:
        """Whether the loop is in a thought that the model left by itself, to finish an answer or a call."""
        choice = loop.channel.choice
        is_finished = not ((end := self.ends.get(choice)) and end.cut) and not self.failure
        return loop.channel.kind == "reasoning" and is_finished and bool(self.answer(choice).strip() or self._calls)

    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(call.to_call() for call in self._calls)

    def output_tokens(self) -> int:
        """The server's count if it is up to date, else an estimate. Most servers send one token an event."""
        one_each = self.characters <= _LONGEST_MEAN_TOKEN * self.pieces
        estimate = self.pieces if one_each else self.characters // CHARACTERS_PER_TOKEN
        return self.usage.output if self.usage.output and not self.open_choices() else max(self.usage.output, estimate)

    def _add(self, delta: Delta) -> None:
        if isinstance(delta, Text):
            self._add_text(delta)
        elif isinstance(delta, End):
            self._end(delta)
        elif isinstance(delta, Usage):
            self.usage = Usage(delta.input or self.usage.input, delta.output or self.usage.output)
        elif isinstance(delta, ServerStop):
            self._server_stops.add(delta.choice)
        else:
            self.failure = delta

    def _add_text(self, delta: Text) -> None:
        channel = delta.channel
        if len(self.ends) < MAX_GUARDS:
            self.ends.setdefault(channel.choice, None)
        if channel.kind == "tool":
            self._write = self._call_of(delta).arguments.write
        elif not delta.text:
            return
        elif self._keep_text:
            self._write = self._texts.setdefault(channel, io.StringIO()).write
        else:
            self._write = len
        self.lane = None
        try:
            if not self.faulted:
                self.lane = self.watcher.lanes.get(channel) or self.watcher.open(channel, len(self.text(channel)))
        finally:
            # A piece shows one loop at most, and a thought and the answer after it may each have their own.
            thought, tag, answer = delta.text.partition(THOUGHT_CLOSES)
            for piece in filter(None, (thought, tag + answer)):
                self.extend(piece)

    def _call_of(self, delta: Text) -> OpenCall:
        channel = delta.channel
        call = self._open_calls.get(channel)
        if call is not None and call.is_followed_by(delta.call_id, delta.name, delta.text):
            self._end(End(channel.choice, channel.call))
            call = None
        if call is None:
            if self._unchecked and self._unchecked[1].is_complete():
                self._check_latest_call()
            if len(self._open_calls) >= MAX_GUARDS:
                del self._open_calls[next(iter(self._open_calls))]
            call = self._open_calls[channel] = OpenCall()
            self._unchecked = (channel, call) if channel.choice == 0 else None
            if self._keep_text:
                self._calls.append(call)
                self._texts[channel] = call.arguments
        call.id, call.name = call.id or delta.call_id, call.name or delta.name
        return call

    def _check_latest_call(self) -> None:
        unchecked, self._unchecked = self._unchecked, None
        if unchecked and self._check_call and not self.faulted:
            channel, call = unchecked
            if hit := self._check_call(call.name, call.arguments.getvalue()):
                self._check_call = None
                self.loops.append(Loop(channel, hit))

    def _end(self, end: End) -> None:
        if end.call is None and end.choice in self._server_stops:
            self._server_stops.remove(end.choice)
            self._note_server_stop(end.choice)
        else:
            self.loops += self.watcher.close(end)
        if self.lane is not None and self.lane.channel not in self.watcher.lanes:
            self.lane = None
        if end.call is None:
            self._open_calls = {held: call for held, call in self._open_calls.items() if held.choice != end.choice}
            if len(self.ends) < MAX_GUARDS or end.choice in self.ends:
                self.ends[end.choice] = self.ends.get(end.choice) or end
            if end.choice == 0:  # An agent's stream goes on with other replies, whose calls follow results.
                self._check_call = None
        elif self._open_calls.pop(Channel("tool", end.choice, end.call), None):
            self._check_latest_call()

    def _note_server_stop(self, choice: int) -> None:
        lanes = [lane for channel, lane in self.watcher.lanes.items() if channel.choice == choice]
        if not any(lane.reported for lane in lanes):
            lane = self.lane if self.lane in lanes else lanes[-1] if lanes else None
            detection = Detection("server", 0, lane.length if lane else 0)
            self.loops.append(Watcher.loop_in(lane, detection) if lane else Loop(Channel("answer", choice), detection))
        for lane in lanes:
            del self.watcher.lanes[lane.channel]
