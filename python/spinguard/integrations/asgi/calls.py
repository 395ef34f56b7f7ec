"""One call of the app behind the middleware. To that app, a stop is a client that hangs up."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable

from .http import App, Message, Scope, Send

_TURNS_TO_NOTICE = 50
"""Of the event loop. Each layer of middleware takes a few to pass a disconnect on."""


class AppCall:
    """Runs the app as a task, with `data` as the request's body. The app is never cancelled for a loop."""

    __slots__ = ("_disconnected", "_request", "_was_refused", "is_hung_up", "settled", "task")

    def __init__(self, app: App, scope: Scope, data: bytes, send: Send) -> None:
        self.is_hung_up = self._was_refused = False
        self.settled = asyncio.Event()
        """Set once nothing more is wanted of the app, or it has returned. It may still be cleaning up."""
        self._disconnected = asyncio.Event()
        self._request: list[Message] = [{"type": "http.request", "body": data, "more_body": False}]
        # Told of a later version, Starlette would not listen for a disconnect, and would skip its background tasks.
        scope = {**scope, "asgi": {**scope.get("asgi", {}), "spec_version": "2.3"}}
        self.task = asyncio.ensure_future(app(scope, self._receive, send))
        self.task.add_done_callback(lambda task: self.settled.set())

    def disconnect(self) -> None:
        """Tell the app that its client has left."""
        self._disconnected.set()

    def complete(self) -> None:
        """The app has sent the whole response. A server then reports a disconnect too."""
        self.disconnect()
        self.settled.set()

    async def hang_up(self) -> None:
        """Await this within the app's `send`, in place of sending.

        An app that answers a disconnect by cancelling its stream is kept here until it has. Its generator is then
        closed from outside the cancelled scope, where the `await` in a `finally` can run to its end.
        """
        self.is_hung_up = True
        self.complete()
        for _ in range(_TURNS_TO_NOTICE):
            await asyncio.sleep(0)

    def refuse(self) -> Awaitable[None]:
        """What `send` does after a hang-up, for an app that does not listen."""
        self._was_refused = True
        raise ConnectionResetError("the client has left: spinguard stopped this reply")

    @property
    def error(self) -> BaseException | None:
        """What the app has raised so far, unless that was its answer to `refuse`."""
        error = self.task.exception() if self.task.done() and not self.task.cancelled() else None
        return None if self._was_refused else error

    async def _receive(self) -> Message:
        if self._request:
            return self._request.pop()
        await self._disconnected.wait()
        return {"type": "http.disconnect"}
