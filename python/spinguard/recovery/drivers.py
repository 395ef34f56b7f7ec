"""The sync and the async loop around a `Run`."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterable, Sequence
from typing import Any

from spinguard._options import check_type
from spinguard.config import Config
from spinguard.errors import LoopError
from spinguard.policy import Compact, Supervisor
from spinguard.policy_config import DEFAULT_SAMPLING
from spinguard.protocols import for_history
from spinguard.recovery.attempt import Attempt
from spinguard.recovery.compaction import SUMMARY_SHARE
from spinguard.recovery.events import Chunk, Done, RecoveryEvent, Retry
from spinguard.recovery.run import Run
from spinguard.streams import Reader, aopened, opened
from spinguard.wire import Reply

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
        generate: Called as `generate(messages, **sampling)` for each attempt. Returns a stream of text, or of the
            events of a known protocol. If it refuses the `sampling` of a retry, it is called again without.
        messages: The conversation. Neither the list nor its messages are changed.
        supervisor: Holds the policy and the budget. By default a new one, for this call alone.
        config: The text guard's settings. By default the supervisor's.
        max_attempts: The most replies to generate. By default the policy's cap, or 6 if it has none.
        summarize: Called with the history at a compaction. Returns a summary, as text or as a stream.
    """
    return _drive(_Driver(generate, messages, supervisor, config, max_attempts, summarize))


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
    return _adrive(_Driver(generate, messages, supervisor, config, max_attempts, summarize))


class _Driver:
    """All that the two loops have in common, which is everything but the waiting."""

    def __init__(
        self,
        generate: Generate,
        messages: Sequence[Any],
        supervisor: Supervisor | None,
        config: Config | None,
        max_attempts: int | None,
        summarize: Summarize | None,
    ) -> None:
        if not callable(generate):
            raise TypeError(f"generate must be a function, not {type(generate).__name__}")
        if summarize is not None and not callable(summarize):
            raise TypeError(f"summarize must be a function or None, not {type(summarize).__name__}")
        check_type("messages", messages, list, tuple)
        self._generate, self.summarize, self._messages = generate, summarize, list(messages)
        history, summarizes = for_history(messages), summarize is not None
        self.run = Run(history, messages, supervisor, config=config, max_attempts=max_attempts, summarizes=summarizes)
        self._looped = self._attempt = Attempt(Reply())
        self._retry: Retry | None = None

    def begin(self) -> Attempt:
        self._attempt, self._retry = Attempt(self.run.begin(), self.run.kept), None
        return self._attempt

    def generate(self) -> Any:
        sampling = self.run.sampling
        # An SDK takes a server's own parameters only in `extra_body`. Who parses JSON writes the body too.
        if sampling and self.run.kept and not isinstance(self._looped.first_item, (dict, bytes, str)):
            keywords = {*DEFAULT_SAMPLING, *self.run.supervisor.policy.sampling}
            extra = {name: value for name, value in sampling.items() if name not in keywords}
            sampling = {name: value for name, value in sampling.items() if name not in extra}
            sampling |= {"extra_body": extra} if extra else {}
        return self._generate(self.run.messages, **sampling)

    def kept_chunks(self) -> list[Chunk]:
        """What a resume goes on from. It is yielded once the server has accepted the request."""
        return self._looped.replay(*self.run.kept) if self.run.kept else []

    def stops(self) -> bool:
        """Put the reply's loop to the run, and say whether the attempt ends here."""
        attempt, run = self._attempt, self.run
        if attempt.reply.loop and not self._retry:
            if protocol := attempt.reader.protocol:  # Plain messages fit several protocols, and the reply tells which.
                run.history = for_history(self._messages, protocol.history)
            is_alike = protocol is None or run.history is protocol.history  # A prefill joins the reply that it began.
            self._retry = run.on_loop(attempt.reply, attempt.reply.loop, can_resume=is_alike)
        return self._retry is not None

    def forgives(self, error: Exception) -> bool:
        """Say whether `error` is the refusal of a retry, after which the run has a plainer one to offer."""
        return self._attempt.first_item is None and self.run.on_error(error)

    def settle(self) -> Retry | Done:
        attempt = self._attempt
        if retry := self._retry if self.stops() else self.run.on_end(attempt.reply):
            self._looped = attempt
            return retry
        return self.run.done(attempt.reply, attempt.message(self.run.history))


class _Summary:
    """Reads a summariser's reply, under a guard and only as far as it would be used."""

    def __init__(self, run: Run) -> None:
        self._run, self._reader = run, Reader(Reply(run.config))

    def has_enough(self, item: object) -> bool:
        self._reader.feed(item)
        reply, limit = self._reader.reply, self._run.supervisor.policy.compact_chars // SUMMARY_SHARE
        return bool(reply.loops) or (reply.characters > limit and len(reply.answer()) > limit)

    def text(self) -> str:
        self._reader.finish()
        reply = self._reader.reply
        if reply.loop:
            raise LoopError([reply.loop.detection], channel=reply.loop.channel.kind)
        if not reply.answer().strip():
            raise ValueError("the summariser returned no text")
        return reply.answer()


def _drive(driver: _Driver) -> Generator[RecoveryEvent, None, None]:
    while True:
        attempt, kept = driver.begin(), driver.kept_chunks()
        feed, loops = attempt.feed, attempt.reply.loops
        try:
            with opened(driver.generate()) as stream:
                for item in _items(stream):
                    chunk = feed(item)
                    if loops and driver.stops():
                        break
                    while kept:
                        yield kept.pop(0)
                    yield chunk
                else:
                    yield from attempt.finish()
        except Exception as error:
            if driver.forgives(error):
                continue
            raise
        yield (event := driver.settle())
        if isinstance(event, Done):
            return
        if isinstance(event.action, Compact) and driver.summarize:
            driver.run.on_summary(*_summary(driver.run, driver.summarize))


async def _adrive(driver: _Driver) -> AsyncGenerator[RecoveryEvent, None]:
    while True:
        attempt, kept = driver.begin(), driver.kept_chunks()
        feed, loops = attempt.feed, attempt.reply.loops
        try:
            async with aopened(driver.generate()) as stream:
                async for item in _aitems(stream):
                    chunk = feed(item)
                    if loops and driver.stops():
                        break
                    while kept:
                        yield kept.pop(0)
                    yield chunk
                else:
                    for chunk in attempt.finish():
                        yield chunk
        except Exception as error:
            if driver.forgives(error):
                continue
            raise
        yield (event := driver.settle())
        if isinstance(event, Done):
            return
        if isinstance(event.action, Compact) and driver.summarize:
            driver.run.on_summary(*await _asummary(driver.run, driver.summarize))


def _summary(run: Run, summarize: Summarize) -> tuple[str, Exception | None]:
    summary = _Summary(run)
    try:
        with opened(summarize(run.to_summarize())) as stream:
            for item in _items(stream):
                if summary.has_enough(item):
                    break
        return summary.text(), None
    except Exception as error:
        return "", error


async def _asummary(run: Run, summarize: Summarize) -> tuple[str, Exception | None]:
    summary = _Summary(run)
    try:
        async with aopened(summarize(run.to_summarize())) as stream:
            async for item in _aitems(stream):
                if summary.has_enough(item):
                    break
        return summary.text(), None
    except Exception as error:
        return "", error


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
