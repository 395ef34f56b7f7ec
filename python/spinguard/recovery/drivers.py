"""The sync and the async loop around a `Run`."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Sequence
from typing import Any

from spinguard.config import Config
from spinguard.policy import Compact, Supervisor
from spinguard.recovery.events import Done, RecoveryEvent
from spinguard.recovery.reply import Reply
from spinguard.recovery.run import Run
from spinguard.streams import aopened, opened

Generate = Callable[..., Any]
Summarize = Callable[[list[Any]], Any]


def recover(
    generate: Generate,
    messages: Sequence[Any],
    *,
    supervisor: Supervisor | None = None,
    config: Config | None = None,
    max_attempts: int | None = None,
    summarize: Summarize | None = None,
) -> Generator[RecoveryEvent, None, None]:
    """Stream a reply, and after a loop try again as the supervisor says.

    Yields a `Chunk` for each upstream item, a `Retry` when the chunks so far are void, and at last a `Done`.
    Raises `LoopError` on giving up.

    Args:
        generate: Called as `generate(messages, **sampling)` for each attempt. Returns a stream of text, or of
            OpenAI or Anthropic events. If it refuses the `sampling` of a retry, it is called again without.
        messages: The conversation. Neither the list nor its messages are changed.
        supervisor: Holds the policy and the budget. By default a new one, for this call alone.
        config: The text guard's settings. By default the supervisor's.
        max_attempts: The most replies to generate. By default the policy's cap, or 6 if it has none.
        summarize: Called with the history at a compaction. Returns a summary, as text or as a stream.
    """
    _check_callables(generate, summarize)
    return _drive(Run(messages, supervisor, config, max_attempts), generate, summarize)


def arecover(
    generate: Generate,
    messages: Sequence[Any],
    *,
    supervisor: Supervisor | None = None,
    config: Config | None = None,
    max_attempts: int | None = None,
    summarize: Summarize | None = None,
) -> AsyncGenerator[RecoveryEvent, None]:
    """The async `recover`. `generate` and `summarize` return an async stream, or an awaitable of one."""
    _check_callables(generate, summarize)
    return _adrive(Run(messages, supervisor, config, max_attempts), generate, summarize)


def _drive(run: Run, generate: Generate, summarize: Summarize | None) -> Generator[RecoveryEvent, None, None]:
    while True:
        reply = run.begin()
        try:
            with opened(generate(list(run.messages), **run.sampling)) as stream:
                for item in _items(stream):
                    chunk = reply.feed(item)
                    if reply.loop and run.stops():
                        break
                    yield chunk
        except Exception as error:
            if run.forgives(error):
                continue
            raise
        yield (event := run.settle())
        if isinstance(event, Done):
            return
        if isinstance(event.action, Compact):
            run.compacted(*_summary(run, summarize))


async def _adrive(run: Run, generate: Generate, summarize: Summarize | None) -> AsyncGenerator[RecoveryEvent, None]:
    while True:
        reply = run.begin()
        try:
            async with aopened(generate(list(run.messages), **run.sampling)) as stream:
                async for item in _aitems(stream):
                    chunk = reply.feed(item)
                    if reply.loop and run.stops():
                        break
                    yield chunk
        except Exception as error:
            if run.forgives(error):
                continue
            raise
        yield (event := run.settle())
        if isinstance(event, Done):
            return
        if isinstance(event.action, Compact):
            run.compacted(*await _asummary(run, summarize))


def _summary(run: Run, summarize: Summarize | None) -> tuple[Reply | None, Exception | None]:
    if summarize is None:
        return None, None
    summary = Reply(run.config)
    try:
        with opened(summarize(run.to_summarize())) as stream:
            for item in _items(stream):
                if run.has_enough(summary, item):
                    break
    except Exception as error:
        return summary, error
    return summary, None


async def _asummary(run: Run, summarize: Summarize | None) -> tuple[Reply | None, Exception | None]:
    if summarize is None:
        return None, None
    summary = Reply(run.config)
    try:
        async with aopened(summarize(run.to_summarize())) as stream:
            async for item in _aitems(stream):
                if run.has_enough(summary, item):
                    break
    except Exception as error:
        return summary, error
    return summary, None


def _items(stream: Any) -> Iterable[Any]:
    if isinstance(stream, (str, bytes)):
        return [stream]
    if inspect.isawaitable(stream) or (isinstance(stream, AsyncIterable) and not isinstance(stream, Iterable)):
        raise TypeError(f"the reply is async ({type(stream).__name__}); use arecover")
    if not isinstance(stream, Iterable) or isinstance(stream, dict) or hasattr(stream, "model_dump"):
        raise TypeError(f"the reply must be text or a stream (stream=True), not {type(stream).__name__}")
    return stream


def _aitems(stream: Any) -> AsyncIterable[Any]:
    if isinstance(stream, AsyncIterable):
        return stream
    return _each(_items(stream))


async def _each(items: Iterable[Any]) -> AsyncGenerator[Any, None]:
    for item in items:
        yield item


def _check_callables(generate: object, summarize: object) -> None:
    if not callable(generate):
        raise TypeError(f"generate must be a function that starts a reply, not {type(generate).__name__}")
    if summarize is not None and not callable(summarize):
        raise TypeError(f"summarize must be a function or None, not {type(summarize).__name__}")
