"""`guarded`: one line around an SDK stream or any iterator of text, sync or async."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeVar, overload

from .._options import check_type
from ..config import Config
from ..errors import LoopError
from ..prompts import Prompt
from ..protocols import for_history
from ..tools.batch import CallStream
from ..wire import Delta, Reply, Text
from ..wire.deltas import choices_of
from .reader import Reader
from .sources import aclose_stream, aopened, close_stream, opened

T = TypeVar("T")
Messages = Sequence[Any] | str | None


@overload
def guarded(
    stream: Iterable[T] | AbstractContextManager[Iterable[T]], config: Config | None = None, messages: Messages = None
) -> GuardedStream[T]: ...
@overload
def guarded(
    stream: AsyncIterable[T] | AbstractAsyncContextManager[AsyncIterable[T]],
    config: Config | None = None,
    messages: Messages = None,
) -> AsyncGuardedStream[T]: ...
def guarded(
    stream: Any, config: Config | None = None, messages: Messages = None
) -> GuardedStream[Any] | AsyncGuardedStream[Any]:
    """Yield the items of `stream` unchanged. On a loop, close it and raise `LoopError`.

    The item that completes a loop is not yielded: it could end a tool call, or report success. Repetition that
    `messages`, the request's history or its prompt, shows or asks for is let through.
    """
    if inspect.iscoroutine(stream):
        raise TypeError("stream is a coroutine: await it first, as in guarded(await client.create(stream=True))")
    if isinstance(stream, (str, bytes, dict)) or hasattr(stream, "model_dump"):
        raise TypeError(f"stream must yield a reply in pieces (stream=True), but is a whole {type(stream).__name__}")
    gate = _Gate(config, messages)
    if isinstance(stream, AsyncIterable):
        return (_EitherGuardedStream if isinstance(stream, Iterable) else AsyncGuardedStream)(stream, gate)
    if isinstance(stream, (Iterable, AbstractContextManager)):
        return GuardedStream(stream, gate)
    if isinstance(stream, AbstractAsyncContextManager):
        return AsyncGuardedStream(stream, gate)
    raise TypeError(f"stream must be an iterable or an async iterable, not {type(stream).__name__}")


class GuardedStream(Iterator[T]):
    """What `guarded` makes of a sync stream. Closing it, or leaving its `with` block, closes upstream."""

    def __init__(self, stream: Any, gate: _Gate) -> None:
        self.stream = stream
        self._items: Generator[T, None, None] = _guard(stream, gate)

    def __iter__(self) -> Iterator[T]:
        return self._items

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

    def __init__(self, stream: Any, gate: _Gate) -> None:
        self.stream = stream
        self._async_items: AsyncGenerator[T, None] = _aguard(stream, gate)

    def __aiter__(self) -> AsyncIterator[T]:
        return self._async_items

    async def __anext__(self) -> T:
        return await anext(self._async_items)

    async def aclose(self) -> None:
        await self._async_items.aclose()
        await aclose_stream(self.stream)

    close = aclose  # The SDKs' name for it.

    async def __aenter__(self) -> AsyncGuardedStream[T]:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class _EitherGuardedStream(GuardedStream[T], AsyncGuardedStream[T]):  # type: ignore[misc]
    """LiteLLM's stream can be iterated both ways, and only its caller knows which is right."""

    def __init__(self, stream: Any, gate: _Gate) -> None:
        GuardedStream.__init__(self, stream, gate)
        AsyncGuardedStream.__init__(self, stream, gate)


def _guard(source: object, gate: _Gate) -> Generator[Any, None, None]:
    feed_fast, loops = gate.reader.feed_fast, gate.reader.reply.loops
    with opened(source) as stream:
        for item in stream:
            if ((is_taken := feed_fast(item) is not None) and not loops) or gate.passes(item, is_taken):
                yield item
            if loops:
                gate.check()
    gate.finish()


async def _aguard(source: object, gate: _Gate) -> AsyncGenerator[Any, None]:
    feed_fast, loops = gate.reader.feed_fast, gate.reader.reply.loops
    async with aopened(source) as stream:
        async for item in stream:
            if ((is_taken := feed_fast(item) is not None) and not loops) or gate.passes(item, is_taken):
                yield item
            if loops:
                gate.check(stream)
    gate.finish()


class _Gate:
    """Holds back the items of a choice that loops, and raises once no other choice is left to finish."""

    def __init__(self, config: Config | None, messages: Messages) -> None:
        self.reader = Reader(Reply(config, _prompt_of(messages), check_call=CallStream().add))

    def passes(self, item: object, is_taken: bool) -> bool:
        reader = self.reader
        deltas: list[Delta] = [Text(reader.channel, "")] if is_taken else reader.feed(item)
        return not reader.reply.loops or bool(choices_of(deltas) - self._looping())

    def check(self, stream: object = None) -> None:
        if self._looping().issuperset(self.reader.reply.open_choices()):
            if self.reader.format:
                self.reader.format.abort(stream)
            self._raise()

    def finish(self) -> None:
        self.reader.finish()
        self._raise()

    def _looping(self) -> set[int]:
        return {loop.channel.choice for loop in self.reader.reply.loops}

    def _raise(self) -> None:
        reply = self.reader.reply
        if loop := reply.loop:
            reason = "stopped by the server" if loop.by_server else ""
            raise LoopError([loop.detection], reply.before_repeats(loop), loop.channel.kind, reason)


def _prompt_of(messages: Messages) -> Prompt | None:
    """The history is read only if a guard is about to fire. It is copied now, since callers append to theirs."""
    if messages is None or isinstance(messages, str):
        return messages
    check_type("messages", messages, list, tuple, str)
    given = list(messages)

    def read() -> str:
        history = for_history(given)
        return history.prompt(history.with_messages({}, given))

    return read
