"""One HTTP/1.1 connection to the upstream server, with httptools as its parser.

A general client library spends more on each piece of a body than nginx spends on relaying it, in its buffers, timers
and layers of coroutines. Here a piece costs one call of the parser, and need not wake a task.
"""

from __future__ import annotations

import asyncio
import types
from collections.abc import Awaitable, Generator
from contextlib import closing, suppress
from typing import Any, Final, cast

from ..._extras import require
from ..asgi.http import Send, UpstreamError

require("httptools", "serve")
import httptools  # noqa: E402

MAX_HEAD_BYTES: Final = 256 << 10
"""Of a response's status line and headers. Gateways put long cookies and traces there."""

_WRITE_BYTES = 256 << 10  # A large body goes out in pieces, so that encrypting it does not hold up other streams.


class StaleConnection(UpstreamError):
    """A connection that was used before closed without a byte of response. The server had already given it up."""


class Connection(asyncio.Protocol):
    """Carries one exchange at a time: `request`, then `pieces` and `progress` until the response is `complete`.

    Attributes:
        pieces: Body that has arrived. The reader empties this list.
        error: Why the response will never be complete.
    """

    def __init__(self, idle_timeout: float | None) -> None:
        self.pieces: list[bytes] = []
        self.on_body = self.pieces.append  # The parser calls it without a Python frame.
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self.complete = True
        self.error: Exception | None = None
        self._keep_alive = self._sent_whole = self._is_reused = False
        self._loop = asyncio.get_running_loop()
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._idle_timeout = idle_timeout
        self._timer: asyncio.TimerHandle | None = None
        self._waiter: asyncio.Future[Awaitable[None] | None] | None = None
        self._direct: Send | None = None
        self._waiting_since = 0.0
        self._head_bytes = 0
        self._expects_body = True
        self._reading = self._writable = True

    @property
    def reusable(self) -> bool:
        """Whether another exchange may follow."""
        return self._keep_alive and self._sent_whole and not self.pieces and not self._transport.is_closing()

    async def request(self, head: bytes, body: bytes, *, expects_body: bool) -> None:
        """Send a request, and wait for the response's `status` and `headers`. Raises `error` if none come."""
        self._is_reused = self._keep_alive
        if self._transport.is_closing():
            raise UpstreamError("the upstream server closed the connection")
        self.status, self._head_bytes, self._expects_body = 0, 0, expects_body
        self.complete = self._keep_alive = self._sent_whole = False
        if self._idle_timeout is not None:
            self._timer = self._loop.call_later(self._idle_timeout, self._check_silence, self._idle_timeout)
        unsent = memoryview(body)[_WRITE_BYTES:]
        self._transport.write(head + body[:_WRITE_BYTES])
        while not self.status:  # A server may refuse a request before it has read it all.
            if self.error:
                raise self.error
            if unsent and self._writable and not self._transport.is_closing():
                self._transport.write(unsent[:_WRITE_BYTES])
                unsent = unsent[_WRITE_BYTES:]
                await asyncio.sleep(0)
            else:
                await self.progress()
        self._sent_whole = not unsent

    def progress(self, direct: Send | None = None) -> asyncio.Future[Awaitable[None] | None]:
        """A future that is done when there is news: more `pieces`, the response's end or an `error`.

        With `direct`, pieces are no news: they go to it as they arrive, from outside any task. If one of those calls
        has to wait, the future gives the rest of that call, which must be awaited before anything else is sent.
        """
        self._direct = direct
        if not self._reading:
            self._resume_reading()
        self._waiting_since = self._loop.time()
        waiter = self._waiter = self._loop.create_future()
        return waiter

    def finish(self) -> None:
        """End the exchange, and close the connection unless it is `reusable`."""
        if self._timer:
            self._timer.cancel()
        if not self.reusable:
            self.close()
        elif not self._reading:
            self._resume_reading()  # An idle connection must notice when the server closes it.
        self.complete, self.error, self._direct = True, None, None  # They would keep the request in memory.

    def close(self, error: Exception | None = None) -> None:
        """Hang up at once, which stops the server's generation. An unfinished response fails with `error`."""
        if not self.complete:
            self.error = self.error or error
        self._transport.abort()
        self._wake()

    def _pause_reading(self) -> None:
        if self._reading and not self._transport.is_closing():
            self._reading = False
            self._transport.pause_reading()

    def _resume_reading(self) -> None:
        self._reading = True
        if not self._transport.is_closing():
            self._transport.resume_reading()

    def _wake(self, unfinished: Awaitable[None] | None = None) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(unfinished)

    def _check_silence(self, timeout: float) -> None:
        """One timer serves a whole response. Time spent on a slow client is not the server's silence."""
        left = self._waiting_since + timeout - self._loop.time() if self._waiter else timeout
        if left > 0:
            self._timer = self._loop.call_later(left, self._check_silence, timeout)
        else:
            self.close(UpstreamError(f"the upstream server sent nothing for {timeout:g} s", 504))

    # Called by the transport.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.complete or self._parser is None:  # Nothing was asked.
            return self.close()
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            # The parser's own message can quote what the server sent.
            return self.close(UpstreamError("the upstream server's response is not valid HTTP"))
        if not self.status:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.close(UpstreamError(f"the upstream server's headers are over {MAX_HEAD_BYTES} bytes"))
        waiter, send, pieces = self._waiter, self._direct, self.pieces
        if waiter is None:  # The reader is busy, so the server must wait.
            return self._pause_reading()
        if send is None or self.complete or not pieces or waiter.done():
            return self._wake()
        self._waiting_since = self._loop.time()
        message = {"type": "http.response.body", "body": b"".join(pieces), "more_body": True}
        pieces.clear()
        try:
            for awaited in (steps := send(message).__await__()):
                return self._wake(_rest_of(steps, awaited))
        except Exception as error:
            self.close(error)
        return None

    def connection_lost(self, exc: Exception | None) -> None:
        if self.status and not exc and not self.error and not self._has_framing():
            self.complete = True
        is_stale = self._is_reused and not (self.status or self._head_bytes)
        self.close((StaleConnection if is_stale else UpstreamError)("the upstream server broke off its response"))
        self._parser = None  # It refers back to this object.

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._wake()

    # Called by the parser.

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second response to one request")
        self.headers = []

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Later ones are trailers.
            self.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        if (status := self._parser.get_status_code()) >= 200:  # The others are hints, and the response follows.
            self.status = status
            self.complete = not self._expects_body  # The parser cannot know of HEAD, so this connection is spent.

    def on_message_complete(self) -> None:
        assert self._parser is not None
        if self.status and not self.complete:
            self.complete = True
            self._keep_alive = self._parser.should_keep_alive()

    def _has_framing(self) -> bool:
        """Without it, a body ends where the connection does."""
        return any(name in (b"content-length", b"transfer-encoding") for name, _ in self.headers)


@types.coroutine
def _rest_of(steps: Generator[Any, Any, None], awaited: object) -> Generator[Any, Any, None]:
    """Go on, in a task, with a coroutine that was begun outside one and stands at the future `awaited`."""
    with closing(steps):
        with suppress(Exception):  # The coroutine gets it from the future as it resumes.
            yield awaited
        yield from steps
