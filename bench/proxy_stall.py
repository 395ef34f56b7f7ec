"""How long one large request holds up the proxy's other streams, from its first byte to the end of its reply.

A second stream gets an event a millisecond after the one before has arrived. The figures are the longest that one of
those took, and the most CPU time that the proxy spent meanwhile, which depends less on what else the machine is doing.
The large request loops until `--recover` has compacted its history.
"""

import argparse
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import proxy_rig as rig
from proxy_rig import Writer, events, servers

EVENT = events.frames([events.chunk({"content": "%d "})])[0]
LOOPING = events.frames(events.looping("chat/completions", "reasoning", size=100))
HEALTHY = events.frames(events.healthy("chat/completions"))
LOOPS = 3  # The policy compacts after the third.


def paragraphs(script, size):
    """Prose of `size` bytes in all."""
    writer, total = Writer(script), 0
    made = [writer.prose(2000) for _ in range(200)]
    for number, paragraph in enumerate(itertools.cycle(made)):
        if (total := total + len(paragraph.encode())) > size:
            return
        yield f"{number}. {paragraph}"


def agent_history(size):
    messages = [{"role": "user", "content": "Find the cause of the failure."}]
    for number, text in enumerate(paragraphs(next(iter(rig.SCRIPTS)), size * 0.9)):
        function = {"name": "read", "arguments": json.dumps({"path": f"notes/{number}.txt"})}
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": text})
    return messages


def document(size):
    return [{"role": "user", "content": "\n".join(paragraphs(list(rig.SCRIPTS)[1], size))}]


def system_prompt(size):
    return [{**document(size)[0], "role": "system"}, {"role": "user", "content": "Sum it up."}]


def image(size):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * (size // 4)}}
    return [{"role": "user", "content": [picture, {"type": "text", "text": "What is this?"}]}]


def measure(body, flags):
    """The longest wait and the most CPU time, in seconds, and the size of each attempt that upstream saw."""
    is_over = threading.Event()
    with servers.Upstream() as upstream, rig.proxy(upstream.url, *flags) as proxy, ThreadPoolExecutor(1) as pool:
        loops = [servers.streams(LOOPING, then="stall")] * LOOPS
        upstream.play(lambda exchange: (exchange.start(), is_over.wait()), *loops, servers.streams(HEALTHY))
        wait = cpu = 0
        try:
            with servers.request(
                proxy.url, headers={"x-spinguard": "shadow"}
            ) as other:  # Its numbers may look like a loop.
                large = pool.submit(servers.fetch, proxy.url, body=body)
                for number in itertools.takewhile(lambda _: not large.done(), itertools.count()):
                    start, cpu_start = time.perf_counter(), proxy.cpu_seconds([proxy.pid])
                    upstream.requests[0].write(event := EVENT % (number * 7919 % 10007))
                    assert other.read(len(event)) == event
                    wait = max(wait, time.perf_counter() - start)
                    cpu = max(cpu, proxy.cpu_seconds([proxy.pid]) - cpu_start)
                    time.sleep(0.001)
        finally:
            is_over.set()
        assert b'"spinguard"' in large.result()
        return wait, cpu, [len(seen.body) for seen in upstream.requests[1:]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=30)
    args = parser.parse_args()
    servers.PATIENCE = 600
    for shape in agent_history, document, system_prompt, image:
        request = {"model": "m", "stream": True, "messages": shape(int(args.megabytes * 1e6))}
        body = json.dumps(request, ensure_ascii=False).encode()
        for flags in [], ["--recover"]:
            start = time.monotonic()
            wait, cpu, sizes = measure(body, flags)
            print(
                f"{shape.__name__}, {len(body) / 1e6:.1f} MB, {' '.join(flags) or 'stop'}:"
                f" others wait {wait * 1e3:.0f} ms ({cpu * 1e3:.0f} ms of CPU);"
                f" {len(sizes)} attempts in {time.monotonic() - start:.1f} s, the last of {sizes[-1] / 1e6:.1f} MB"
            )


if __name__ == "__main__":
    main()
