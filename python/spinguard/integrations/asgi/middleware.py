"""The middleware: which requests are guarded, and how a stream is stopped."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable

from ..._options import check_type
from ...config import Config
from ...settings import Settings
from ...wire import Loop, sse
from ...wire.endings import endpoint_of
from ...wire.filter import EventFilter
from . import http
from .http import App, Message, Receive, Scope, Send
from .reporting import Action, Reporter
from .retry import RetriedChat, can_retry


class GuardMiddleware:
    """Stops loops in streamed chat completions, completions, Responses and Messages. All else passes unchanged.

    Args:
        settings: The thresholds and, for `recover`, the policy.
        shadow: Only report loops, and change no response.
        recover: Retry a chat completion whose client has received no answer text or tool call yet.
        reporter: Is told of streams, loops and problems. The default logs them.
        max_request_bytes: A larger request to a guarded endpoint is refused with status 413.
        max_event_bytes: A larger event ends its stream with an error event.
    """

    def __init__(
        self,
        app: App,
        settings: Settings | Config | None = None,
        *,
        shadow: bool = False,
        recover: bool = False,
        reporter: Reporter | None = None,
        max_request_bytes: int = http.MAX_REQUEST_BYTES,
        max_event_bytes: int = sse.MAX_EVENT_BYTES,
    ) -> None:
        if not isinstance(settings, Settings):
            settings = Settings() if settings is None else Settings(config=settings)
        if shadow and recover:
            raise ValueError("shadow only reports, so it cannot be combined with recover")
        for name, limit in (("max_request_bytes", max_request_bytes), ("max_event_bytes", max_event_bytes)):
            check_type(name, limit, int)
            if limit < 1:
                raise ValueError(f"{name} must be 1 or more, not {limit}")
        self.app = app
        self.settings = settings
        self.shadow = shadow
        self.recover = recover
        self.reporter = reporter or Reporter()
        self.max_request_bytes = max_request_bytes
        self.max_event_bytes = max_event_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = endpoint_of(scope["path"]) if scope["type"] == "http" and scope["method"] == "POST" else None
        if endpoint is None or not self.settings.enabled:
            return await self.app(scope, receive, send)
        data = await http.read_body(scope, receive, send, self.max_request_bytes)
        if data is None:
            return None
        if endpoint == "completions" and (sse.parse(data) or {}).get("echo"):
            # The stream begins with the prompt, whose repeats are not the model's.
            return await self.app(scope, http.replay(data, receive), send)
        scope = http.with_headers(scope, {b"accept-encoding": b"identity"})
        if self.recover and endpoint == "chat/completions" and can_retry(request := sse.parse(data) or {}):
            chat = RetriedChat(self, scope, data, request, send)
            return await http.while_connected(chat.run(), receive)
        return await _Response(self, endpoint, send).run(scope, http.replay(data, receive))


class _Response:
    """One response on its way to the client. The app runs as a task, and a stop cancels it, which closes upstream."""

    __slots__ = ("_client", "_closing", "_ended", "_endpoint", "_filter", "_owner", "_sink", "_task")

    def __init__(self, owner: GuardMiddleware, endpoint: str, send: Send) -> None:
        self._owner = owner
        self._endpoint = endpoint
        self._client = send
        self._filter: EventFilter | None = None
        self._closing: bytes | None = None
        self._sink = http.Sink()
        self._ended = False

    async def run(self, scope: Scope, receive: Receive) -> None:
        self._task = asyncio.ensure_future(self._owner.app(scope, receive, self._send))
        try:
            await asyncio.wait([self._task])
            if self._closing is not None:
                await self._client(http.body(self._closing, more=False))
                return
            error = None if self._task.cancelled() else self._task.exception()
            if error and self._filter and not (self._ended or self._owner.shadow):
                await http.send_failure(self._client, error)
            self._task.result()
        finally:
            self._report_end()
            await http.cancel(self._task)

    def _send(self, message: Message) -> Awaitable[None]:
        events, chunk = self._filter, message.get("body")
        if events is not None and type(chunk) is bytes and message.get("more_body") and events.skim(chunk):
            return self._client(message)
        return self._send_filtered(message)

    async def _send_filtered(self, message: Message) -> None:
        if self._closing is not None:
            return await self._sink(message)
        events = self._filter
        if events is None or message["type"] != "http.response.body":
            return await self._client(self._start(message) if message["type"] == "http.response.start" else message)
        output = events.feed(bytes(message.get("body", b"")))
        if not message.get("more_body"):
            self._ended = True
            output += events.end()
        if self._owner.shadow:
            return await self._client(message)
        if events.stopped and not self._ended:
            # Upstream is closed first, so that a slow client cannot keep the model running.
            self._closing = output
            self._task.cancel()
        elif output or self._ended:
            await self._client({**message, "body": output})
        return None

    def _start(self, start: Message) -> Message:
        owner = self._owner
        start = http.with_headers(start, {})
        if not http.is_event_stream(start):
            return start
        if http.is_compressed(start):
            owner.reporter.problem("compressed", "the server compressed an event stream, which passes unguarded")
            return start
        self._filter = EventFilter(self._endpoint, owner.settings.config, self._report_loop, owner.max_event_bytes)
        owner.reporter.opened(self._endpoint)
        return start if owner.shadow else http.with_headers(start, {b"content-length": None})

    def _report_loop(self, loop: Loop) -> None:
        action: Action = "stopped_by_server" if loop.by_server else "shadowed" if self._owner.shadow else "stopped"
        self._owner.reporter.loop(self._endpoint, loop, action)

    def _report_end(self) -> None:
        events, self._filter, reporter = self._filter, None, self._owner.reporter
        if events is None:
            return
        reporter.closed(self._endpoint)
        if events.overflowed:
            reporter.problem("event_too_large", sse.too_large(self._owner.max_event_bytes))
