"""Opening and closing the streams of SDKs, which differ in how."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any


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
