"""Time `guarded` against the SDK stream that it wraps, and the proxy's event filter at the limits of its input."""

import sys
import time
import tracemalloc
from collections import deque
from pathlib import Path

import anthropic
import httpx2
import openai

from spinguard import guarded, protocols
from spinguard.streams import EventFilter, FrameFilter
from spinguard.wire import Reply
from spinguard.wire.framing import MAX_EVENT_BYTES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import clients, events
from support.shapes import Writer

TEXTS = {
    "English": lambda size: Writer().prose(size),
    "Japanese": lambda size: Writer("kana").prose(size),
    "code": lambda size: Path(tracemalloc.__file__).read_text()[:size],
}


def best(run, rounds=5):
    def once():
        start = time.process_time()
        run()
        return time.process_time() - start

    return min(once() for _ in range(rounds))


def sdk_for(endpoint, frames):
    """An SDK client whose server is in memory, so that only the SDK's own work is timed."""
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, content=iter(frames)))
    kind = anthropic.Anthropic if endpoint == "messages" else openai.OpenAI
    return kind(api_key="none", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport))


def run_filter(endpoint, chunks):
    stream = FrameFilter(EventFilter(protocols.named(endpoint), protocols.Ask(), Reply(keep_text=False)))
    for chunk in chunks:
        if not (stream.feed_fast(chunk) or stream.overflowed):
            stream.feed(chunk)


def time_streams(endpoint, text):
    frames = events.frames(events.stream(endpoint, [("answer", text)], size=4))
    sdk = sdk_for(endpoint, frames)
    objects = list(clients.call(sdk, endpoint))
    runs = [
        lambda: deque(clients.call(sdk, endpoint), 0),
        lambda: deque(guarded(objects), 0),
        lambda: run_filter(endpoint, frames),
    ]
    return [best(run) / len(frames) * 1e6 for run in runs]


def time_limit(chunks):
    def run():
        run_filter("chat/completions", chunks)

    seconds = best(run, 1)
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def main():
    print("microseconds per event of 4 characters")
    print(f"{'':17}{'text':9}{'events':>7}{'SDK':>8}{'guarded':>9}{'share':>7}{'filter':>8}")
    for endpoint in events.ENDPOINTS:
        for name, make in TEXTS.items():
            for size in (200, 12_000):
                sdk, guard, filtering = time_streams(endpoint, make(size))
                print(f"{endpoint:17}{name:9}{size // 4:7}{sdk:8.1f}{guard:9.2f}{guard / sdk:7.0%}{filtering:8.2f}")
    for name, make in TEXTS.items():
        pieces = events.pieces(make(400_000), 4)
        seconds = best(lambda pieces=pieces: deque(guarded(pieces), 0))
        print(f"{'str':17}{name:9}{len(pieces):7}{'':8}{seconds / len(pieces) * 1e6:9.2f}")

    print("\nthe filter at its limits: CPU-seconds and peak MB of Python objects")
    for size in (MAX_EVENT_BYTES // 10, MAX_EVENT_BYTES - 1000):
        event = events.frames([events.chunk({"content": Writer().prose(size)})])[0]
        shapes = {
            "one event, in 1 KB chunks": events.pieces(event, 1000),
            "an event that never ends": [b"data: x\r\n" * 100] * (size // 90),
            "nesting": [b"data: " + b"[" * size + b"\n\n"],
            "a tool call an event": events.frames(
                [events.chunk(events.call(n, "{}", "id")) for n in range(size // 250)]
            ),
        }
        for name, chunks in shapes.items():
            seconds, peak = time_limit(chunks)
            print(f"{name:28}{sum(map(len, chunks)) / 1e6:7.1f} MB in{seconds:7.2f} s{peak:7.1f} MB")


if __name__ == "__main__":
    main()
