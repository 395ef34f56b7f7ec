"""One call of the app behind the middleware. To that app, a stop is a client that hangs up."""

from __future__ import annotations

import asyncio
import inspect
import traceback
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from .http import App, Message, Scope, Send

_TURNS_TO_NOTICE = 50
"""Of the event loop. Each layer of middleware takes a few to pass a disconnect on."""


class AppCall:
    """Runs the app as a task, with `data` as the request's body. The app is never cancelled for a loop."""

    __slots__ = ("_disconnected", "_request", "_was_refused", "is_over", "scope", "settled", "task")

    def __init__(self, app: App, scope: Scope, data: bytes, send: Send) -> None:
        self._was_refused = self.is_over = False
        """What the app still sends goes to `discard`."""
        self.settled = asyncio.Event()
        """Set once nothing more is wanted of the app, or it has returned. It may still be cleaning up."""
        self._disconnected = asyncio.Event()
        self._request: list[Message] = [{"type": "http.request", "body": data, "more_body": False}]
        self.scope = {**scope}
        self.task = asyncio.ensure_future(app(self.scope, self._receive, send))
        self.task.add_done_callback(lambda task: self.settled.set())

    def disconnect(self) -> None:
        """Tell the app that its client has left, unless `hang_up` is doing so."""
        if not self.is_over:
            self._disconnected.set()

    def complete(self, *, is_over: bool) -> None:
        """The app has sent the whole body, and a server then reports a disconnect. Trailers may follow."""
        self.disconnect()
        self.is_over = is_over
        self.settled.set()

    async def hang_up(self) -> None:
        """Await this within the app's `send`, in place of sending."""
        self.is_over = True
        self.settled.set()
        try:
            # On a disconnect Starlette would cancel each `await` of the generator's cleanup, so close that first.
            if generator := _generator_being_sent():
                with suppress(RuntimeError):  # It may try to yield a last event.
                    await generator.aclose()
        finally:
            self._disconnected.set()
        for _ in range(_TURNS_TO_NOTICE):
            await asyncio.sleep(0)

    async def discard(self, message: Message) -> None:
        """The app's `send` after a hang-up. An app that has not noticed by now gets the error that ASGI has for it."""
        if message.get("more_body"):
            self._was_refused = True
            raise ConnectionResetError("the client has left: spinguard stopped this reply")

    @property
    def error(self) -> BaseException | None:
        """What the app has raised so far, unless that was its answer to that error."""
        error = self.task.exception() if self.task.done() and not self.task.cancelled() else None
        return None if self._was_refused else error

    async def _receive(self) -> Message:
        if self._request:
            return self._request.pop()
        await self._disconnected.wait()
        return {"type": "http.disconnect"}


def _generator_being_sent() -> AsyncGenerator[Any, Any] | None:
    """The `body_iterator` of the streaming response, of Starlette or one like it, that has called `send`."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if inspect.isasyncgen(generator := getattr(frame.f_locals.get("self"), "body_iterator", None)):
            return generator
    return None
