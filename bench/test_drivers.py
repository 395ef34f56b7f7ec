"""The cost of `recover` and `arecover` for each chunk, beside parsing its JSON, and the cost of a compaction.

pytest bench/test_drivers.py --benchmark-only --benchmark-columns=min
"""

import asyncio
import json
import random

import pytest

from spinguard import arecover, recover
from spinguard.recovery import compact

CHUNKS = 10_000
QUESTION = [{"role": "user", "content": "Go on."}]


def words(count, seed=0):
    rng = random.Random(seed)
    return [" " + "".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 5))) for _ in range(count)]


TEXT = words(CHUNKS)
EVENTS = [
    {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [{"index": 0, "delta": {"content": word}}]}
    for word in TEXT
]


def drive(items):
    for event in recover(lambda messages: items, QUESTION):  # noqa: B007
        pass
    assert event.attempts == 1


def adrive(items):
    async def generate(messages):
        for item in items:
            yield item

    async def consume():
        async for event in arecover(generate, QUESTION):  # noqa: B007
            pass
        assert event.attempts == 1

    asyncio.run(consume())


@pytest.mark.benchmark(group=f"{CHUNKS} chunks")
@pytest.mark.parametrize("items", [TEXT, EVENTS], ids=["text", "events"])
@pytest.mark.parametrize("driver", [drive, adrive])
def test_driver(benchmark, driver, items):
    benchmark.pedantic(driver, [items], rounds=15)


@pytest.mark.benchmark(group=f"{CHUNKS} chunks")
def test_only_parsing(benchmark):
    lines = list(map(json.dumps, EVENTS))
    benchmark.pedantic(lambda: [json.loads(line) and None for line in lines], rounds=15)


@pytest.mark.parametrize("job", [compact, json.dumps])
@pytest.mark.parametrize("tokens", [300_000, 3_000_000])
def test_compaction(benchmark, job, tokens):
    history, result = list(QUESTION), "".join(words(1000))
    for i in range(tokens // 1000):
        call = {"id": str(i), "type": "function", "function": {"name": "read", "arguments": f'{{"page": {i}}}'}}
        history.append({"role": "assistant", "content": "Next page.", "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": str(i), "content": result})
    benchmark.group = f"a history of {tokens} tokens"
    benchmark.pedantic(job, [history], rounds=5)
