"""Chat completions through the recovery driver, for as long as the client has nothing that a retry would contradict."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, cast

from ...errors import LoopError
from ...policy import Supervisor
from ...recovery import Chunk, Retry, arecover
from ...wire import Channel, Loop, sse
from ...wire.endings import marker
from . import http
from .http import Message, Scope, Send, UpstreamError
from .replies import Answered, Event, StreamedReply, WholeReply

if TYPE_CHECKING:
    from .middleware import GuardMiddleware

_ENDPOINT = "chat/completions"


def can_retry(request: dict[str, Any]) -> bool:
    messages = request.get("messages")
    return (
        request.get("n") in (None, 1)
        and request.get("stream") in (None, False, True)
        and "audio" not in request  # Its chunks cannot be joined into the format that was asked for.
        and isinstance(messages, list)
        and bool(messages)
        and all(isinstance(message, dict) and isinstance(message.get("role"), str) for message in messages)
    )


class RetriedChat:
    """One request. Each attempt calls the app again, always for a stream."""

    def __init__(self, owner: GuardMiddleware, scope: Scope, data: bytes, request: dict[str, Any], send: Send) -> None:
        self._owner = owner
        self._scope = scope
        self._data = data
        self._request = request
        self._reply = StreamedReply(send) if request.get("stream") else WholeReply(send)
        self._latest: dict[str, Any] = {}

    async def run(self) -> None:
        self._owner.reporter.opened(_ENDPOINT)
        try:
            await self._recover()
        except Answered:
            pass
        except Exception as error:
            await self._reply.fail(error)
            raise
        finally:
            self._owner.reporter.closed(_ENDPOINT)

    async def _recover(self) -> None:
        reply, settings, reporter = self._reply, self._owner.settings, self._owner.reporter
        driver = arecover(self._attempt, self._request["messages"], supervisor=Supervisor(settings))
        try:
            async with aclosing(driver):
                async for step in driver:
                    if isinstance(step, Chunk):
                        await reply.add(step.raw)
                    elif isinstance(step, Retry):
                        loop = _loop(step)
                        if reply.committed:
                            break
                        reporter.loop(_ENDPOINT, loop, "retried")
                        reply.restart({"characters": step.characters, **marker(loop)})
                else:
                    return await reply.finish()
        except LoopError as error:
            loop = _loop(error)
        reporter.loop(_ENDPOINT, loop, "stopped")
        return await reply.stop(loop, self._latest)

    async def _attempt(self, messages: list[Any], **sampling: Any) -> AsyncGenerator[Event, None]:
        async with self._ask(self._body(messages, sampling)) as response:
            start = http.with_headers(await anext(response), {})
            refused = start["status"] in (400, 422)
            if refused and sampling:  # The driver tries again without it.
                raise UpstreamError("the server refused the sampling of a retry", start["status"])
            if refused and not self._reply.aborted and not self._request.get("stream"):
                # Some models and options cannot be streamed, and the client's own request may be good.
                async with self._ask(self._data) as original:
                    await self._reply.pass_on(await anext(original), original)
            if not http.is_event_stream(start) or http.is_compressed(start):
                await self._reply.pass_on(start, response)
            await self._reply.start(start)
            splitter = sse.Splitter(self._owner.max_event_bytes)
            async for message in response:
                pieces = splitter.feed(bytes(message.get("body", b"")))
                if not message.get("more_body") and not splitter.overflowed:
                    pieces.append(splitter.flush())
                for piece in filter(None, pieces):
                    self._latest = event = Event(piece)
                    yield event
                if splitter.overflowed:
                    raise UpstreamError(sse.too_large(splitter.limit))
            self._latest = {}

    def _ask(self, data: bytes) -> aclosing[AsyncGenerator[Message, None]]:
        scope = http.with_headers(self._scope, {b"content-length": b"%d" % len(data), b"transfer-encoding": None})
        return aclosing(_call(self._owner.app, scope, data))

    def _body(self, messages: list[Any], sampling: dict[str, Any]) -> bytes:
        request = {**self._request, **sampling, "messages": messages}
        if not request.get("stream"):
            return sse.dump({**request, "stream": True, "stream_options": {"include_usage": True}})
        return sse.dump(request) if self._reply.aborted or sampling else self._data


def _loop(found: Retry | LoopError) -> Loop:
    return Loop(Channel(cast(Any, found.channel)), found.detection)


async def _call(app: http.App, scope: Scope, data: bytes) -> AsyncGenerator[Message, None]:
    """The messages of the app's response. The app waits while they are unread, and closing this cancels it."""
    queue: asyncio.Queue[Message | Exception] = asyncio.Queue(1)
    put: Callable[[Any], Awaitable[None]] = queue.put
    complete = asyncio.Event()

    async def disconnect() -> Message:
        await complete.wait()
        return {"type": "http.disconnect"}

    async def run() -> None:
        try:
            await app(scope, http.replay(data, disconnect), lambda message: put(message))
        except Exception as error:
            await put(error)
        else:
            await put(UpstreamError("the server's response ended early"))

    task = asyncio.ensure_future(run())
    try:
        while True:
            message = await queue.get()
            if isinstance(message, Exception):
                raise message
            yield message
            if message["type"] == "http.response.body" and not message.get("more_body"):
                complete.set()
                await queue.get()  # Let the app clean up in its own way.
                return
    finally:
        put = http.Sink()
        try:
            if queue.full():  # Let the app out of `send` before cancelling it.
                queue.get_nowait()
                await asyncio.sleep(0)
        finally:
            await http.cancel(task)
