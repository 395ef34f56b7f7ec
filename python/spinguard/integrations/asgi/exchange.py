"""One request on its way through the middleware: the calls of the app, and what is sent to the client."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...protocols import Protocol
from ...records import Ending, Recorder
from ...streams import EventFilter, Verdict
from ...wire import Loop, Reply
from ...wire.framing import dump_body
from . import http, planning
from .attempts import Attempts
from .calls import AppCall
from .http import App, Message, Receive, Scope, Send, UpstreamError
from .planning import Plan
from .reporting import Cause, Reporter
from .responses import Assembled, Dropped, Judged, Relayed, Response, Shadowed, Whole

Offload = Callable[..., Awaitable[Any]]
"""Is called with a function, a request's body and further arguments, and gives what that function returns for them."""

_REFUSALS = (400, 422)  # Statuses that may be due to what we changed in a request.


@dataclass(frozen=True)
class Services:
    """What all requests of one middleware share."""

    app: App
    reporter: Reporter
    recorder: Recorder
    max_event_bytes: int
    offload: Offload | None

    async def compute(self, function: Callable[..., Any], data: bytes, *arguments: object) -> Any:
        if self.offload and len(data) > planning.LARGE_BYTES:
            return await self.offload(function, data, *arguments)
        return function(data, *arguments)


class Exchange:
    """The one pipeline. Shadow mode, a stop and a retry differ only in the verdict that `Attempts` gives on a loop."""

    def __init__(
        self, services: Services, protocol: Protocol, plan: Plan, scope: Scope, data: bytes, send: Send
    ) -> None:
        self._services = services
        self._protocol = protocol
        self._plan = plan
        self._scope = http.with_headers(scope, {b"accept-encoding": b"identity"}) if plan.settings.enabled else scope
        self._data = data
        self._client = send
        self._attempts = Attempts(protocol, plan, data, scope["path"], services.reporter)
        self._calls: list[AppCall] = []
        self._response = Response()
        """The latest that was not dropped."""
        self._current = self._response
        self._start: Message = {}
        """Of `_response`."""
        self._status = 0  # Of the latest call, once it has one.
        self._unsent = b""
        self._is_complete = False  # The latest call has sent all of its response.
        self._is_changed = plan.first is not None
        self._is_started = self._is_open = self._is_reported = self._has_left = False

    async def run(self, receive: Receive) -> None:
        listener = asyncio.ensure_future(self._listen(receive))
        try:
            try:
                await self._serve()
            except UpstreamError as error:
                await self._fail(error)
                raise
            self._report("aborted" if self._has_left else "error")
            for call in self._calls:  # Their background tasks run within this request, as without the middleware.
                await asyncio.wait([call.task])
            if raised := next(filter(None, (call.error for call in self._calls)), None):
                raise raised
        finally:
            self._report("aborted")
            running = [task for task in (listener, *(call.task for call in self._calls)) if task.cancel()]
            await asyncio.gather(*running, return_exceptions=True)

    async def _listen(self, receive: Receive) -> None:
        if (await receive())["type"] == "http.disconnect":
            self._has_left = True
            for call in self._calls:
                call.disconnect()

    async def _serve(self) -> None:
        advice = self._plan.advice
        if advice and advice.action == "end" and self._plan.follows_advice:
            return await self._say(advice.message, {"tool_loop": advice.detection and advice.detection.to_dict()})
        data: bytes | None = self._plan.first or self._data
        while data is not None:
            call = self._call(data)
            await call.settled.wait()
            if self._unsent:
                unsent, self._unsent = self._unsent, b""
                await self._client(http.body(unsent))
            data = None if self._has_left else await self._next_request()
        if not self._has_left:
            await self._conclude(call)
        return None

    def _call(self, data: bytes) -> AppCall:
        self._status, self._is_complete, self._current = 0, False, Dropped()
        scope = self._scope if data is self._data else http.with_headers(self._scope, http.sized(data))

        def send(message: Message) -> Awaitable[None]:
            # This runs once for each event, and most go no further than the first branch.
            chunk, response = message.get("body"), self._current
            if call.is_hung_up:
                return call.discard(message)
            if type(chunk) is bytes and message.get("more_body") and response.skim(chunk):
                return _nothing() if response.is_held else self._client(message)
            return self._take(message, call)

        call = AppCall(self._services.app, scope, data, send)
        self._calls.append(call)
        return call

    async def _take(self, message: Message, call: AppCall) -> None:
        response = self._current
        if message["type"] == "http.response.start":
            await self._begin(http.with_headers(message, {}))
        elif message["type"] != "http.response.body" or call is not self._calls[-1]:
            if not response.is_held and call is self._calls[-1]:
                await self._client(message)
        else:
            is_last = not message.get("more_body")
            output = response.take(bytes(message.get("body", b"")), is_last)
            if response.is_cut or (self._has_left and response.is_held):
                self._unsent = b"" if response.is_held else output
                return await call.hang_up()
            if not response.is_held and (output or is_last):
                await self._send_start()
                if is_last:
                    self._report(response.ending())
                await self._client({**message, "body": output})
            if is_last:
                self._is_complete = True
                call.complete()
        return None

    async def _begin(self, start: Message) -> None:
        self._status = start["status"]
        self._current = response = self._response_to(start)
        if isinstance(response, Dropped):
            return
        self._response = response
        can_change = isinstance(response, Relayed) and not isinstance(response, Shadowed)
        self._start = http.with_headers(start, {b"content-length": None}) if can_change else start
        if isinstance(response, Relayed) and not self._is_open:
            self._is_open = True
            self._services.reporter.opened(self._protocol.name)
        if not response.is_held:
            await self._send_start()

    def _response_to(self, start: Message) -> Response:
        plan, attempts, limit = self._plan, self._attempts, self._services.max_event_bytes
        is_stream = http.has_type(start, self._protocol.framing.content_type)
        cause = self._cause_to_pass(start, is_stream)
        is_usable = self._status == 200 and cause is None
        if attempts.retried and not (is_usable and (is_stream or not self._is_started)):
            return Dropped()
        if self._is_changed and (self._status in _REFUSALS or (plan.assembles and is_stream and cause)):
            return Dropped()
        if not is_usable:
            if cause == "compressed" and is_stream:
                self._services.reporter.problem(cause, "the server compressed an event stream, which passes unguarded")
            is_readable = is_stream and self._status == 200 and not http.is_compressed(start)
            response = Response(self._protocol.framing if is_readable else None)
            response.unguarded = cause if self._status == 200 else None
            return response
        reply = attempts.begin(is_relayed=is_stream and not plan.assembles, is_whole=not is_stream)
        reply.server = "llama-server" if http.header(start["headers"], b"server") == b"llama.cpp" else ""
        events = self._filter_of(reply, keep=is_stream and plan.assembles)
        if not is_stream:
            return Judged(events, limit, attempts, is_held=plan.retries and not plan.ask.stream)
        if plan.assembles:
            return Assembled(events, limit, attempts)
        return Shadowed(events, limit) if plan.settings.shadow else Relayed(events, limit)

    def _cause_to_pass(self, start: Message, is_stream: bool) -> Cause | None:
        if not self._plan.settings.enabled:
            return "off"
        if http.is_compressed(start):
            return "compressed"
        if self._plan.ask.echoed is None:
            return "echo"
        return None if is_stream or http.has_type(start, http.JSON) else "unreadable"

    def _filter_of(self, reply: Reply, keep: bool) -> EventFilter:
        attempts, before = self._attempts, self._response

        def on_loop(loop: Loop) -> Verdict:
            return attempts.on_loop(loop, can_splice=keep or events.transcript.can_splice)

        retried = next(iter(before.events.stops.values()), None) if isinstance(before, Relayed) else None
        if isinstance(before, Relayed) and not before.is_held:
            events = before.events
            events.restart(reply, attempts.run.seam if attempts.run and attempts.run.kept else None)
        else:
            stop_as = self._plan.settings.stop_as
            events = EventFilter(self._protocol, self._plan.ask, reply, on_loop, stop_as=stop_as, keep=keep)
        if retried:
            events.follow(retried, attempts.on_end)
        events.notes = attempts.notes
        return events

    async def _next_request(self) -> bytes | None:
        """The body of another call of the app, if the latest calls for one."""
        attempts, plan, response = self._attempts, self._plan, self._current
        is_dropped = isinstance(response, Dropped)
        if attempts.retried and attempts.run:
            if is_dropped and not (self._status in _REFUSALS and attempts.on_refusal()):
                return None
            advice = plan.advice if self._is_changed else None
            arguments = self._scope["path"], advice, attempts.run.revision, plan.assembles
            return bytes(await self._services.compute(planning.revise, self._data, *arguments))
        if (is_dropped and self._status) or (isinstance(response, Assembled) and response.frames.overflowed):
            # Some models cannot stream, and some servers refuse a steer. The client's own request may be good.
            self._is_changed, attempts.notes = False, {}
            self._plan = attempts.plan = plan._replace(assembles=False, shortened=False)
            return self._data
        return None

    async def _conclude(self, call: AppCall) -> None:
        """Send what is still to be sent, now that there will be no other attempt."""
        response, is_given_up = self._response, self._attempts.retried is not None
        self._attempts.give_up()
        if not (is_given_up or self._is_complete or response.is_cut):
            if call.error or response.is_held:
                await self._fail(call.error or UpstreamError("the server's response ended early"))
        elif response.is_held:
            whole = response.whole()
            self._report(response.ending())
            await self._respond(whole, self._start["headers"])
        elif isinstance(response, Relayed) and response.is_cut:
            if response.events.over:
                closing = response.frames.close(response.events.usage(self._attempts.estimate()))
            else:
                limit = self._services.max_event_bytes
                problem = f"the server sent an event over the limit of {limit} bytes"
                self._services.reporter.problem("event_too_large", problem)
                closing = self._error_event("event_too_large", problem, 502)
            self._report(response.ending())
            await self._client(http.body(closing, more=False))

    async def _fail(self, error: BaseException) -> None:
        """Tell the client why there is no more, where it can still be told. It may be the one who broke off."""
        self._report("aborted" if self._has_left else "error")
        is_known = isinstance(error, UpstreamError)
        status = error.status if isinstance(error, UpstreamError) else 500
        message = str(error) if is_known else "the server failed before the reply was complete"
        with suppress(OSError):
            if not self._is_started and is_known:
                await self._respond(Whole(status, dump_body(self._protocol.error("upstream_error", message, status))))
            elif self._is_started and self._response.is_between_events:
                await self._client(http.body(self._error_event("upstream_error", message, status)))

    def _error_event(self, kind: str, message: str, status: int) -> bytes:
        return self._protocol.encode([self._protocol.error(kind, message, status)])

    async def _say(self, text: str, marker: dict[str, Any]) -> None:
        protocol, ask = self._protocol, self._plan.ask
        events = protocol.say(text, ask, marker)
        self._report("stopped")
        if ask.stream:
            done = protocol.framing.frame(protocol.done) if protocol.done else b""
            return await http.respond(self._client, 200, protocol.encode(events) + done, protocol.framing.content_type)
        transcript = protocol.transcript(ask, keep=True)
        for event in events:
            transcript.add(event)
        return await self._respond(Whole(200, dump_body(transcript.whole())))

    async def _respond(self, whole: Whole, headers: http.Headers = ()) -> None:
        self._is_started = True
        content_type = http.header(headers, b"content-type") if isinstance(self._response, Judged) else b""
        await http.respond(self._client, whole.status, whole.data, content_type or http.JSON, headers)

    async def _send_start(self) -> None:
        if not self._is_started:
            self._is_started = True
            await self._client(self._start)

    def _report(self, ending: Ending) -> None:
        """Tell the operator how the reply ended, once, and before the client can know."""
        if self._is_reported:
            return
        self._is_reported = True
        services, reply = self._services, self._attempts.reply
        if self._is_open:
            services.reporter.closed(self._protocol.name)
        if cause := self._response.unguarded or (reply and _cause_in(reply)):
            services.reporter.unguarded(cause)
        request_id = http.header(self._scope["headers"], b"x-request-id").decode(errors="replace")
        outcome = self._attempts.outcome(ending, request_id or self._response.id)
        if reply or outcome.findings:
            services.recorder.write(outcome)
            services.reporter.replied(outcome)


def _cause_in(reply: Reply) -> Cause | None:
    return "fault" if reply.faulted else "too_many_channels" if reply.watcher.crowded else None


async def _nothing() -> None:
    pass
