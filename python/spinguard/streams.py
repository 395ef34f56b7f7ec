"""`guarded`: one line around an SDK stream or any iterator of text, sync or async."""

from __future__ import annotations

import codecs
import inspect
import io
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any, TypeVar, overload

from .config import Config
from .errors import LoopError
from .wire import ANSWER, Loop, Text, Watcher, read
from .wire.watcher import logger

T = TypeVar("T")


@overload
def guarded(
    stream: Iterable[T] | AbstractContextManager[Iterable[T]], config: Config | None = None
) -> GuardedStream[T]: ...
@overload
def guarded(
    stream: AsyncIterable[T] | AbstractAsyncContextManager[AsyncIterable[T]], config: Config | None = None
) -> AsyncGuardedStream[T]: ...
def guarded(stream: Any, config: Config | None = None) -> GuardedStream[Any] | AsyncGuardedStream[Any]:
    """Yield the items of `stream` unchanged. On a loop, close it and raise `LoopError`.

    The item that completes a loop is not yielded: it could end a tool call, or report success.
    """
    if inspect.iscoroutine(stream):
        raise TypeError("stream is a coroutine: await it first, as in guarded(await client.create(stream=True))")
    if isinstance(stream, (str, bytes, dict)) or hasattr(stream, "model_dump"):
        raise TypeError(f"stream must yield a reply in pieces (stream=True), but is a whole {type(stream).__name__}")
    if isinstance(stream, AsyncIterable):
        return AsyncGuardedStream(stream, config)
    if isinstance(stream, (Iterable, AbstractContextManager)):
        return GuardedStream(stream, config)
    if isinstance(stream, AbstractAsyncContextManager):
        return AsyncGuardedStream(stream, config)
    raise TypeError(f"stream must be an iterable or an async iterable, not {type(stream).__name__}")


class GuardedStream(Iterator[T]):
    """What `guarded` makes of a sync stream. Closing it, or leaving its `with` block, closes upstream."""

    def __init__(self, stream: Any, config: Config | None) -> None:
        self.stream = stream
        self._items: Generator[T, None, None] = _guard(stream, _Reply(config))

    def __next__(self) -> T:
        return next(self._items)

    def close(self) -> None:
        self._items.close()
        close_stream(self.stream)

    def __enter__(self) -> GuardedStream[T]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncGuardedStream(AsyncIterator[T]):
    """What `guarded` makes of an async stream. Closing it, or leaving its `async with` block, closes upstream."""

    def __init__(self, stream: Any, config: Config | None) -> None:
        self.stream = stream
        self._items: AsyncGenerator[T, None] = _aguard(stream, _Reply(config))

    async def __anext__(self) -> T:
        return await anext(self._items)

    async def aclose(self) -> None:
        await self._items.aclose()
        await aclose_stream(self.stream)

    close = aclose  # The SDKs' name for it.

    async def __aenter__(self) -> AsyncGuardedStream[T]:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def close_stream(stream: object) -> None:
    if close := getattr(stream, "close", None):
        close()


async def aclose_stream(stream: object) -> None:
    close = getattr(stream, "aclose", None) or getattr(stream, "close", None)
    if close and inspect.isawaitable(closing := close()):
        await closing


@contextmanager
def opened(source: Any) -> Iterator[Iterable[Any]]:
    """The items of a stream, or of the manager that an SDK's `.stream()` returns. Upstream is closed on leaving."""
    if not isinstance(source, Iterable) and isinstance(source, AbstractContextManager):
        with source as stream:
            yield stream
        return
    try:
        yield source
    finally:
        close_stream(source)


@asynccontextmanager
async def aopened(source: Any) -> AsyncIterator[AsyncIterable[Any]]:
    """The async form of `opened`, which also takes an awaitable of a stream."""
    if inspect.isawaitable(source):
        source = await source
    if not isinstance(source, AsyncIterable) and isinstance(source, AbstractAsyncContextManager):
        async with source as stream:
            yield stream
        return
    try:
        yield source
    finally:
        await aclose_stream(source)


def _guard(source: object, reply: _Reply) -> Generator[Any, None, None]:
    with opened(source) as stream:
        for item in stream:
            reply.check(item)
            yield item
    reply.finish()


async def _aguard(source: object, reply: _Reply) -> AsyncGenerator[Any, None]:
    async with aopened(source) as stream:
        async for item in stream:
            reply.check(item)
            yield item
    reply.finish()


class _Reply:
    """Turns a watcher's loops into errors, for which it keeps each choice's answer."""

    def __init__(self, config: Config | None) -> None:
        self._watcher = Watcher(config)
        self._answers: defaultdict[int, io.StringIO] = defaultdict(io.StringIO)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._unknown: type | None = None
        self._known = False

    def check(self, item: object) -> None:
        if isinstance(item, str):
            self._answers[0].write(item)
            loop = self._watcher.feed_text(ANSWER, item)
        elif isinstance(item, bytes):
            return self.check(self._utf8.decode(item))
        else:
            loop = self._check_event(item)
        if loop:
            raise self._error(loop)
        return None

    def finish(self) -> None:
        if loop := self._watcher.finish():
            raise self._error(loop)
        if self._unknown and not self._known and not self._answers:
            logger.warning("guarded() found no text in a stream of %s, and guarded nothing", self._unknown.__name__)

    def _check_event(self, event: object) -> Loop | None:
        try:
            deltas = read(event)
        except Exception:  # The event is the caller's object, and reading its fields runs its code.
            self._watcher.fault()
            return None
        if not deltas:
            self._unknown = type(event)
        for delta in deltas:
            self._known = True
            if isinstance(delta, Text) and delta.channel.kind == "answer":
                self._answers[delta.channel.choice].write(delta.text)
        return self._watcher.feed(deltas)

    def _error(self, loop: Loop) -> LoopError:
        text = self._answers[loop.channel.choice].getvalue()
        if loop.channel.kind == "answer" and not loop.by_server:
            text = text[: loop.detection.loop_start]
        return LoopError([loop.detection], text, loop.channel.kind, "stopped by the server" if loop.by_server else "")
