"""One request on its way through the middleware: each call of the app, and what the client gets of it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ... import faults
from ...protocols import Protocol
from ...records import Ending, Recorder
from ...streams import mark_whole
from . import http, planning, responses
from .attempts import Attempts
from .calls import AppCall
from .client import Client
from .http import App, Message, Receive, Scope, Send, UpstreamError
from .planning import Plan
from .reporting import Reporter
from .responses import Assembled, Judged, Relayed, Response, Unwanted

Offload = Callable[..., Awaitable[Any]]
"""Is called with a function, a body and further arguments, and gives what that function returns for them."""

_MANY_EVENTS = 500


@dataclass(frozen=True)
class Services:
    """What all requests of one middleware share."""

    app: App
    reporter: Reporter
    recorder: Recorder
    max_event_bytes: int
    offload: Offload | None

    async def compute(self, function: Callable[..., Any], data: bytes, *arguments: object) -> Any:
        """What `function` returns for a body. A large one is offloaded, if that works."""
        if self.offload and len(data) > planning.LARGE_BYTES:
            try:
                return await self.offload(function, data, *arguments)
            except Exception:
                faults.report("a large body is read on the event loop")
        return function(data, *arguments)


class Exchange:
    """The one pipeline. Shadow mode, a stop and a retry differ only in the verdict that `Attempts` gives on a loop."""

    def __init__(
        self, services: Services, protocol: Protocol, plan: Plan, scope: Scope, data: bytes, send: Send
    ) -> None:
        self._services = services
        self._scope = http.with_headers(scope, {b"accept-encoding": b"identity"} if plan.settings.enabled else {})
        self._outer_scope = scope
        self._data = data
        self._client = Client(protocol, send)
        self._attempts = Attempts(protocol, plan, data, scope["path"], services.reporter)
        self._calls: list[AppCall] = []
        self._response = Response({})  # Of the latest call.
        self._looped: Response | None = None  # The latest that was to be retried. It stands if the retry fails.
        self._unsent = b""  # The last of a stream that was cut.
        self._is_open = self._is_reported = False

    async def run(self, receive: Receive) -> None:
        listener = asyncio.ensure_future(self._listen(receive))
        try:
            await self._serve()
            self._report("error")
            for call in self._calls:  # Their background tasks run within this request, as without the middleware.
                await asyncio.wait([call.task])
            if error := next(filter(None, (call.error for call in self._calls)), None):
                raise error
        finally:
            self._report("aborted")
            self._share_scope()
            running = [task for task in (listener, *(call.task for call in self._calls)) if task.cancel()]
            await asyncio.gather(*running, return_exceptions=True)

    async def _listen(self, receive: Receive) -> None:
        if (await receive())["type"] == "http.disconnect":
            self._client.has_left = True
            for call in self._calls:
                call.disconnect()

    async def _serve(self) -> None:
        plan = self._attempts.plan
        if (advice := plan.advice) and advice.action == "end" and plan.follows_advice:
            self._report("stopped")
            marker = {"tool_loop": advice.detection and advice.detection.to_dict()}
            return await self._client.say(advice.message, plan.ask, marker)
        data: bytes | None = plan.first or self._data
        while data is not None:
            await self._call(data).settled.wait()
            if self._unsent:
                unsent, self._unsent = self._unsent, b""
                await self._client.send(http.body(unsent))
            data = await self._next_request()
        return await self._conclude()

    def _call(self, data: bytes) -> AppCall:
        self._response = Unwanted({})  # Until the app starts one.
        scope = self._scope if data is self._data else http.with_headers(self._scope, http.sized(data))
        forward, has_fast_path = self._client.send, not self._attempts.plan.has_long_prompt

        def send(message: Message) -> Awaitable[None]:
            """This runs once for each event, and most take the fast path."""
            if call.is_over:
                return call.discard(message)
            chunk, response = message.get("body"), self._response
            if has_fast_path and type(chunk) is bytes and message.get("more_body") and response.feed_fast(chunk):
                return _nothing() if response.is_held else forward(message)
            return self._take(message, call)

        call = AppCall(self._services.app, scope, data, send)
        self._calls.append(call)
        return call

    async def _take(self, message: Message, call: AppCall) -> None:
        response, client = self._response, self._client
        if message["type"] == "http.response.start":
            return await self._begin(http.with_headers(message, {}))
        if message["type"] != "http.response.body":  # Such as trailers.
            return None if response.is_held else await client.send(message)
        chunk, is_last = bytes(message.get("body", b"")), not message.get("more_body")
        if self._attempts.plan.has_long_prompt:  # Any chunk may set a guard reading it, which frees the GIL.
            output = await asyncio.to_thread(response.take, chunk, is_last)
        else:
            output = response.take(chunk, is_last)
        if is_last and isinstance(response, Judged) and not response.unguarded:
            await self._judge(response)
        if response.is_cut or (client.has_left and response.is_held and not is_last):
            self._unsent = b"" if response.is_held else output
            return await call.hang_up()
        if not response.is_held and (output or is_last):
            await client.start(response.start)
            if is_last:
                self._report(response.ending())
            await client.send({**message, "body": output})
        if is_last:
            response.is_complete = True
            call.complete(is_over=response.is_held)
        return None

    async def _judge(self, response: Judged) -> None:
        _, data = response.whole()
        try:
            read = await self._services.compute(planning.read_reply, data, self._scope["path"])
            if len(data) > planning.LARGE_BYTES or self._attempts.plan.has_long_prompt:
                await asyncio.to_thread(response.judge, read)
            else:
                response.judge(read)
        except Exception:
            response.events.reply.fault()

    async def _begin(self, start: Message) -> None:
        self._share_scope()
        reporter = self._services.reporter
        self._response = response = responses.to(start, self._attempts, self._looped, self._services.max_event_bytes)
        if response.unguarded == "compressed" and self._attempts.plan.ask.stream:
            reporter.problem("compressed", "the server compressed an event stream, which passes unguarded")
        if isinstance(response, Relayed) and not self._is_open:
            self._is_open = True
            reporter.opened(self._attempts.protocol.name)
        if not response.is_held:
            await self._client.start(response.start)

    async def _next_request(self) -> bytes | None:
        """The body of another call of the app, if the latest calls for one."""
        attempts, response = self._attempts, self._response
        if attempts.retried and not isinstance(response, Unwanted):
            self._looped = response
        if self._client.has_left:
            return None
        if attempts.retried:
            is_over = isinstance(response, Unwanted) and not (response.is_refusal and attempts.on_refusal())
            return None if is_over else await self._revised()
        if self._looped or not response.is_unusable:
            return None
        if isinstance(response, Unwanted) and attempts.drop_thinking(response.data.decode(errors="replace")):
            return await self._revised() or self._data
        if attempts.is_changed:
            attempts.start_over()
            return self._data
        return None

    async def _revised(self) -> bytes | None:
        """The request as the run has revised it, or None after a fault."""
        attempts, plan = self._attempts, self._attempts.plan
        assert attempts.run is not None
        advice = plan.advice if plan.follows_advice else None
        arguments = self._scope["path"], advice, attempts.run.revision, plan.assembles and attempts.is_changed
        try:
            return bytes(await self._services.compute(planning.revise, self._data, *arguments))
        except Exception:
            faults.report("a request is not revised")
            return None

    async def _conclude(self) -> None:
        """Send what is still to be sent, now that there will be no other attempt."""
        attempts, response = self._attempts, self._response
        if self._looped and (attempts.retried or (response.is_held and response.has_failed)):
            attempts.give_up(self._looped.loop)
            self._response = response = self._looped
        if not (response.is_complete or response.is_cut):
            if (error := self._calls[-1].error) or (response.is_held and not self._client.has_left):
                self._report("error")
                await self._client.fail(
                    error or UpstreamError("the server's response ended early"), response.is_between_events
                )
        elif response.is_held:
            await self._send_whole(response)
        elif isinstance(response, Relayed) and response.is_cut:
            await self._close_stream(response)

    async def _send_whole(self, response: Response) -> None:
        try:
            # With log probabilities, joining the events of a long reply can take a second.
            is_long = isinstance(response, Assembled) and response.events.reply.pieces > _MANY_EVENTS
            status, data = await asyncio.to_thread(response.whole) if is_long else response.whole()
        except UpstreamError as error:
            self._report("error")
            self._services.reporter.problem("upstream_error", str(error))
            return await self._client.fail(error, is_between_events=False)
        if status == 200 and isinstance(response, (Assembled, Judged)):
            events = response.events
            if events.stops or events.notes:
                usage = events.usage(self._attempts.estimate(events.reply))
                stops = events.whole_stops(usage if usage.estimated else None)
                status, data = await self._services.compute(mark_whole, data, events.protocol, stops, events.notes)
        self._report(response.ending())
        return await self._client.respond(status, data, response.start["headers"])

    async def _close_stream(self, response: Relayed) -> None:
        if response.events.over:
            closing = response.frames.close(response.events.usage(self._attempts.estimate(response.events.reply)))
        else:
            problem = f"the server sent an event over the limit of {self._services.max_event_bytes} bytes"
            self._services.reporter.problem("event_too_large", problem)
            closing = self._client.error_event("event_too_large", problem, 502)
        self._report(response.ending())
        await self._client.finish(closing)

    def _share_scope(self) -> None:
        """Each call has a copy of the scope, and outer middleware reads what a router adds, such as the route."""
        for call in self._calls[-1:]:
            self._outer_scope.update({**call.scope, **self._outer_scope})

    def _report(self, ending: Ending) -> None:
        """Tell the operator how the reply ended: once, and before the client can know."""
        if self._is_reported:
            return
        self._is_reported = True
        services, attempts = self._services, self._attempts
        if self._is_open:
            services.reporter.closed(attempts.protocol.name)
        if cause := self._response.unguarded or attempts.unguarded():
            services.reporter.unguarded(cause)
        request_id = http.header(self._scope["headers"], b"x-request-id").decode(errors="replace") or self._response.id
        outcome = attempts.outcome("aborted" if self._client.has_left and ending == "error" else ending, request_id)
        if attempts.reply or outcome.findings:
            services.recorder.write(outcome)
            services.reporter.replied(outcome)


async def _nothing() -> None:
    pass
