"""Many streams open at once, at a model's pace, through the proxy's workers. Fails if a byte is lost or changed.

The upstream is a process of its own, so that each end of a stream counts against its own limit of files. It
starts when every stream is open, and sends each one an event on a clock, whether or not the relay keeps up.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import socket
import time

import uvloop

import proxy_rig as rig

TICKS_PER_SECOND = 1000
CONNECTING = 200  # Clients that connect at a time.


async def upstream(listener, streams, args):
    transports = {}
    all_open = asyncio.Event()

    async def accept(reader, writer):
        request = b""
        while (number := rig.number_of(request)) is None:
            request += await reader.read(4096)
        writer.write(rig.HEAD)
        transports[number] = writer
        if len(transports) == args.streams:
            all_open.set()

    await asyncio.start_server(accept, sock=listener, backlog=args.streams)
    await all_open.wait()
    pieces = [[rig.chunked([frame]) for frame in [*frames, b""]] for frames in streams]
    start = time.monotonic()
    for position in range(max(map(len, pieces))):
        for number in range(args.streams):
            if (early := start + (position + number / args.streams) / args.rate - time.monotonic()) > 0:
                await asyncio.sleep(max(early, 1 / TICKS_PER_SECOND))
            transports[number].writelines(pieces[number % len(pieces)][position : position + 1])
        await asyncio.sleep(0)
    await asyncio.Future()


def run_upstream(*arguments):
    uvloop.run(upstream(*arguments))


class Client(asyncio.Protocol):
    def __init__(self):
        self.received = bytearray()
        self.data_received = self.received.extend
        self.done = asyncio.get_running_loop().create_future()

    def connection_lost(self, error):
        self.done.set_result(None)


async def clients(relay, streams, args):
    gate = asyncio.Semaphore(CONNECTING)

    async def read(number):
        async with gate:
            transport, client = await asyncio.get_running_loop().create_connection(Client, "127.0.0.1", relay.port)
            transport.write(rig.request_of(args.endpoint, number))
            while not (client.received or client.done.done()):
                await asyncio.sleep(0.02)
        assert client.received.startswith(b"HTTP/1.1 200"), client.received
        await client.done
        return client.received

    return await asyncio.gather(*map(read, range(args.streams)))


@contextlib.contextmanager
def upstream_process(streams, args):
    with socket.create_server(("127.0.0.1", 0), backlog=args.streams) as listener:
        child = multiprocessing.Process(target=run_upstream, args=(listener, streams, args))
        child.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            child.terminate()


def measure(name, start_relay, streams, args):
    with upstream_process(streams, args) as url, start_relay(url) as relay:
        start = relay.cpu_seconds()
        responses = uvloop.run(clients(relay, streams, args))
        seconds, peak = relay.cpu_seconds() - start, relay.peak_megabytes()
        if name != "nginx":
            page = rig.servers.fetch(relay.url, "/spinguard/metrics", None, method="GET").decode()
            assert f'streams_total{{endpoint="{args.endpoint}"}} {args.streams}.0' in page, "not all were counted"
    sent = [streams[number % len(streams)] for number in range(args.streams)]
    assert all(rig.body_of(response) == b"".join(frames) for response, frames in zip(responses, sent, strict=True))
    cost = seconds * 1e6 / sum(map(len, sent))
    print(f"{name}: {args.streams:,} streams at once, no byte lost, {cost:.1f} µs an event, peak {peak:.0f} MB")
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--events", type=int, default=50, help="in each stream")
    parser.add_argument("--rate", type=float, default=2, help="events a second in each stream")
    parser.add_argument("--workers", default="2")
    parser.add_argument("--endpoint", choices=rig.events.ENDPOINTS, default="chat/completions")
    parser.add_argument("--compare", action="store_true", help="also run nginx and --recover, and give the ratios")
    args = parser.parse_args()
    rig.allow_many_files()
    streams = rig.healthy_streams(args.endpoint, args.events)
    relays = rig.relays("--workers", args.workers)
    costs = {name: measure(name, relays[name], streams, args) for name in (relays if args.compare else ["proxy"])}
    if nginx := costs.pop("nginx", None):
        print(", ".join(f"{name} / nginx: {cost / nginx:.2f}" for name, cost in costs.items()))


if __name__ == "__main__":
    main()
