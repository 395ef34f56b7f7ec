"""A guard between a server and its client, on parsed events: what passes, and how a loop's stream ends."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any, Final, Literal

from ..protocols import MARKER, Ask, Protocol, Stop
from ..quoting import describe
from ..settings import StopAs
from ..wire import Delta, End, Loop, Reply, Text, Usage
from ..wire.deltas import choices_of
from ..wire.fields import Json
from ..wire.framing import dump_body, parse
from ..wire.lanes import THOUGHT_CLOSES, THOUGHT_OPENS

Verdict = Literal["pass", "stop", "retry"]
OnLoop = Callable[[Loop], Verdict]

STOP_STATUS: Final = 422
"""Of a stop that is an error. The SDKs would ask again after 408, 409, 429 and any status from 500."""

# Agents ask again after an error that looks transient. So these hold no number and no model text, and the type is
# that of a refused request.
_ERROR_TYPE = "invalid_request_error"
_CUT_CALL = "spinguard stopped a loop in the model's reply, so its tool call is incomplete and must not be run"
_CUT_TEXT = "spinguard stopped a loop in the model's reply"


def marker(loop: Loop) -> Json:
    """What repeated, and where."""
    return {
        "message": f"stopped a loop: {describe(loop.detection, sample=True)}",
        "channel": loop.channel.kind,
        "choice": loop.channel.choice,
        **loop.detection.to_dict(),
    }


class EventFilter:
    """Give each event to `take`. Once `over` is set, close upstream, and then `restart` or send what `close` gives.

    A stop reads as a reply that was cut short, never as success. If it cuts a tool call it is an error, since clients
    repair the arguments and run them. Other choices run to their end first.

    Args:
        on_loop: Decides on each loop.
        keep: Put the whole reply together, in `transcript`.
    """

    def __init__(
        self,
        protocol: Protocol,
        ask: Ask,
        reply: Reply,
        on_loop: OnLoop = lambda loop: "stop",
        *,
        stop_as: StopAs = "length",
        keep: bool = False,
    ) -> None:
        self.protocol = protocol
        self.reply = reply
        self.transcript = protocol.transcript(ask, keep)
        self.notes: Json = {}
        """How the reply came about. It goes into every marker, and with the finish reason."""
        self.over = False
        self.stops: dict[int, Loop] = {}
        """The loop of each choice that was stopped."""
        self.deltas: list[Delta] = []
        """Of the latest event."""
        self.failure: Json | None = None
        """The server's error event."""
        self._on_loop = on_loop
        self._stop_as = stop_as
        self._unended: dict[int, bool] = {}  # Stopped choices that the client has no end of, and whether a call is cut.
        self._muted: set[int] = set()
        self._seam: _Seam | None = None
        self._followed: tuple[Loop, OnLoop] | None = None
        self._is_first = True

    def take(self, event: Json, found: Loop | None = None) -> list[Json] | None:
        """The events to send in place of `event`, or None to send it as it came.

        With `found`, its text has already gone to `reply.extend`, which returned that loop.
        """
        if self._is_first:
            self.reply.server = self.reply.server or self.protocol.server(event)
        deltas = self.deltas = self.protocol.read(event)
        loops = [found] if found else self.reply.add(deltas)
        sent = self._record(self.transcript.interrupt()) if self._is_first and self._seam else []
        self._is_first = False
        passed = self._fit(event, deltas)
        endings: list[Json] = []
        if self.reply.failure and self.failure is None:
            self.failure = event
        for loop, verdict in self._verdicts(loops):
            passed = self._halt(loop, verdict, passed, deltas)
            endings += self._end_at_once(loop.channel.choice)
        sent += self._record([] if passed is None else [passed]) + endings
        self.over |= bool(self._muted) and not self._has_healthy_choice()
        return None if len(sent) == 1 and sent[0] is event else sent

    def finish(self) -> None:
        """Upstream has ended the stream."""
        for loop, _ in self._verdicts(self.reply.finish()):
            self.stop(loop)
        self.over |= bool(self._muted)

    def stop(self, loop: Loop) -> None:
        """Send no more of the loop's choice."""
        choice = loop.channel.choice
        self.stops[choice] = loop
        self._unended[choice] = loop.channel.kind == "tool" or self.reply.has_open_call(choice)
        self._muted.add(choice)
        self.over |= not self._has_healthy_choice()

    def follow(self, loop: Loop, on_end: OnLoop) -> None:
        """This reply is a retry of `loop`. `on_end` decides on that loop if it ends, or fails before any text."""
        self._followed = loop, on_end

    def restart(self, reply: Reply, seam: str | None = None) -> None:
        """Go on in the same stream with another attempt. `seam` goes before the answer of one that resumes."""
        in_thought = any(loop.inline for loop in self.stops.values())
        self._seam = _Seam(seam or "", in_thought and seam is None)
        self.reply, self.over, self._is_first = reply, False, True
        self.stops, self._unended, self._muted = {}, {}, set()

    def usage(self, estimate: Usage) -> Usage:
        """The usage of a stopped reply. `estimate` has the request's tokens, and the output of earlier attempts."""
        known = self.reply.usage
        is_exact = bool(known.input and known.output) and not (self.reply.open_choices() or estimate.output)
        return Usage(known.input or estimate.input, self.reply.output_tokens() + estimate.output, not is_exact)

    @property
    def fails(self) -> bool:
        """The stream ends with an error."""
        return any(self._unended.values()) or (self._stop_as == "error" and bool(self.stops))

    def close(self, usage: Usage) -> list[Json]:
        """The events that end the stream."""
        stops = [self._stop_of(choice, usage) for choice in sorted(self._unended, key=lambda c: not self._unended[c])]
        if self.fails:
            message = _CUT_CALL if self._unended[stops[0].choice] else _CUT_TEXT
            return self.transcript.error_events(_error(self.protocol, message, stops[0]), stops[0])
        endings = [event for stop in stops for event in self.transcript.end_choice(stop)]
        return endings + self.transcript.usage_events(self._stop_of(next(iter(self.stops)), usage))

    def whole_stops(self, usage: Usage | None) -> list[Stop]:
        """What `mark_whole` takes, for a client that gets the reply whole."""
        return [self._stop_of(choice, usage) for choice in self.stops]

    def _verdicts(self, loops: list[Loop]) -> Iterator[tuple[Loop, Verdict]]:
        """Each loop that is not let through. The caller stops its choice before it asks for the next."""
        cases = [(loop, self._on_loop) for loop in loops]
        reply = self.reply
        if self._followed and (not reply.characters if reply.failure else reply.has_ended):
            cases.append(self._followed)
            self._followed = None
        for loop, decide in cases:
            if loop.channel.choice not in self.stops and (verdict := decide(loop)) != "pass":
                yield loop, verdict

    def _fit(self, event: Json, deltas: list[Delta]) -> Json | None:
        """The event as it fits what the client has received."""
        if self._muted and not self._muted.isdisjoint(choices_of(deltas)):
            return self.protocol.without_choices(event, self._muted)
        is_ending = any(isinstance(each, End) and each.reason for each in deltas)
        if seam := self._seam:
            for delta in deltas:
                if isinstance(delta, Text) and delta.channel.kind == "answer" and delta.text and seam.is_open:
                    event = _replaced(event, delta.text, seam.join(delta.text), self.transcript.PIECEWISE)
            if (spliced := self.transcript.splice(event)) is None:
                return None
            event = spliced
            # The usage is that of the last attempt alone, so the account of the others goes with it too.
            is_ending |= self.reply.has_ended and any(isinstance(each, Usage) for each in deltas)
        return {**event, MARKER: self.notes} if is_ending and self.notes else event

    def _halt(self, loop: Loop, verdict: Verdict, event: Json | None, deltas: list[Delta]) -> Json | None:
        """Stop the loop's choice, and return what may still be sent of the event that showed the loop."""
        choice = loop.channel.choice
        ends = (each for each in deltas if isinstance(each, End) and each.call is None and each.choice == choice)
        end = next(ends, None)
        is_error = loop.channel.kind == "tool" or self.reply.has_open_call(choice) or self._stop_as == "error"
        if event is not None and end and end.reason and verdict == "stop" and not is_error:
            # The server has ended this choice itself, so its usage and the rest of its stream can follow.
            self.stops[choice] = loop
            is_stated = loop.by_server and end.cut and not self.notes
            return event if is_stated else self.protocol.cut(event, self._stop_of(choice, None))
        self.stop(loop)
        if event is None or self.reply.failure:
            return None
        is_prose = all(
            isinstance(each, Usage) or (isinstance(each, Text) and each.channel.kind != "tool") for each in deltas
        )
        return event if is_prose else self.protocol.unfinished(event, choice)

    def _end_at_once(self, choice: int) -> list[Json]:
        """A client need not wait for the siblings to learn of a stop, unless it is an error."""
        if self.over or choice not in self._unended or self._unended[choice] or self._stop_as == "error":
            return []
        del self._unended[choice]
        return self.transcript.end_choice(self._stop_of(choice, None))

    def _has_healthy_choice(self) -> bool:
        ends = self.reply.ends
        settled = self._muted.union(choice for choice, end in ends.items() if end)
        return len(settled) < max(self.transcript.ask.choices, len(ends))

    def _record(self, events: list[Json]) -> list[Json]:
        for event in events:
            self.transcript.add(event)
        return events

    def _stop_of(self, choice: int, usage: Usage | None) -> Stop:
        estimate = {"usage_estimated": True} if usage and usage.estimated else {}
        return Stop(choice, self._stop_as, {**marker(self.stops[choice]), **self.notes, **estimate}, usage)


def mark_whole(data: bytes, protocol: Protocol, stops: list[Stop], notes: Json) -> tuple[int, bytes]:
    """The status and the body of a whole reply with its marker. A stopped one holds no call, so it needs no error."""
    if (reply := parse(data)) is None:
        return 200, data
    reply[MARKER] = notes
    for stop in stops:
        if stop.stop_as == "error":
            return STOP_STATUS, dump_body(_error(protocol, _CUT_TEXT, stop))
        reply = protocol.cut(reply, stop)
    return 200, dump_body(reply)


def _error(protocol: Protocol, message: str, stop: Stop) -> Json:
    return {**protocol.error(_ERROR_TYPE, message, STOP_STATUS), MARKER: stop.marker}


class _Seam:
    """Rewrites the first answer text of a later attempt, so that it follows on from what the client has.

    A client that is `in_thought` has an opening think tag. It needs no second one, but it does need a closing one.
    """

    def __init__(self, before: str, in_thought: bool) -> None:
        self._before = before
        self._in_thought = in_thought
        self._held = ""
        self.is_open = bool(before) or in_thought

    def join(self, text: str) -> str:
        if not self._in_thought:
            self.is_open = False
            return self._before + text
        head = self._held = (self._held + text).lstrip()
        if THOUGHT_OPENS.startswith(head):
            return ""
        self.is_open = False
        if head.startswith(THOUGHT_OPENS):
            return "\n" + head.removeprefix(THOUGHT_OPENS)
        return f"\n{THOUGHT_CLOSES}\n\n{head}"


def _replaced(node: Any, old: str, new: str, keys: Collection[str]) -> Any:
    """A copy of parsed JSON, with `new` where the string `old` itself stands under one of `keys`."""
    if isinstance(node, dict):
        return {
            key: new if item is old and key in keys else _replaced(item, old, new, keys) for key, item in node.items()
        }
    return [_replaced(item, old, new, keys) for item in node] if isinstance(node, list) else node
