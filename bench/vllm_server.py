"""CPU time of vLLM's whole server, engine and API process together, with and without the guard.

Run it with the Python that .ci/hosts/vllm.sh sets up. Two servers take the same requests at the same time, half of them
looping, and write the same tokens. The model is a replay that costs next to nothing. An argument gives another
even number of requests.
"""

import asyncio
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import aiohttp
import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests/hosts/rigs"))
import vllm_replay
from serving import server

REQUESTS = int(sys.argv[1]) if sys.argv[1:] else 200
HEALTHY_TOKENS, ROUNDS = 800, 5


def cpu_seconds(url):
    flag = f"--port={url.rpartition(':')[2]}"
    (api,) = [child for child in psutil.Process().children() if flag in child.cmdline()]
    return sum(sum(process.cpu_times()[:2]) for process in (api, *api.children(recursive=True)))


async def ask(batches, stream):
    """Send each server its requests, in turn. Returns the whole replies."""

    async def post(session, url, script, max_tokens):
        body = {"model": "smol", "prompt": "Go.", "max_tokens": max_tokens, "vllm_xargs": script, "stream": stream}
        async with session.post(f"{url}/v1/completions", json=body, raise_for_status=True) as reply:
            return await (reply.read() if stream else reply.json())

    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        posts = [post(session, url, *requests[index]) for index in range(REQUESTS) for url, requests in batches.items()]
        return await asyncio.gather(*posts)


def compare(guarded, plain):
    crowd = vllm_replay.crowd(REQUESTS, HEALTHY_TOKENS)
    replies = asyncio.run(ask({guarded: crowd}, stream=False))
    assert ["spinguard" in reply for reply in replies] == [False, True] * (REQUESTS // 2)
    lengths = [reply["usage"]["completion_tokens"] for reply in replies]
    batches = {guarded: crowd, plain: [(script, length) for (script, _), length in zip(crowd, lengths, strict=True)]}
    for stream in (False, True):
        asyncio.run(ask(batches, stream))  # To warm both up.
        ratios = []
        for _ in range(ROUNDS):
            before = [cpu_seconds(url) for url in batches]
            asyncio.run(ask(batches, stream))
            on, off = (cpu_seconds(url) - seconds for url, seconds in zip(batches, before, strict=True))
            ratios.append(off / on)
        print(
            f"{'streamed' if stream else 'whole'}: {median(ratios):.1%} of the throughput with no guard"
            f" ({min(ratios):.1%} to {max(ratios):.1%}), at {off / sum(lengths) * 1e6:.0f} µs a token"
        )


if __name__ == "__main__":
    with ExitStack() as stack:
        urls = []
        for options in ({"scheduler_cls": vllm_replay.SCHEDULER}, {}):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            urls.append(stack.enter_context(server(vllm_replay.thinker(folder, **options), folder / "log")))
        compare(*urls)
