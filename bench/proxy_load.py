"""The proxy's CPU time an event, with and without --recover, beside nginx in the same run.

This process is both the upstream and the clients, on loopback. An upstream sends its next event when its client has
the last one, so the relay is kept busy, yet gets each event by itself, as it would from a model. The time includes
opening and closing the streams. The run fails if a byte is lost or changed, or a connection is left open.
"""

import argparse
import asyncio
import statistics
import time
from types import SimpleNamespace

import uvloop

import proxy_rig as rig
from proxy_rig import events

PATIENCE = 600  # Seconds for one run.


class Upstream(asyncio.Protocol):
    def __init__(self, load):
        self.load = load
        self.request = b""

    def connection_made(self, transport):
        self.transport = transport
        self.load.upstreams += 1

    def data_received(self, data):
        self.request += data
        if (number := rig.number_of(self.request)) is not None:
            client = self.load.clients[number]
            client.upstream, self.request = self.transport, b""
            self.load.waiting.append(client)
            if len(self.load.waiting) == len(self.load.clients):  # No stream starts until all are open.
                for each in self.load.waiting:
                    each.upstream.write(rig.HEAD)
                    each.advance()

    def connection_lost(self, error):
        self.load.upstreams -= 1


class Client(asyncio.Protocol):
    def __init__(self, request, frames, burst, hangs_up):
        self.request, self.frames, self.burst, self.hangs_up = request, frames, burst, hangs_up
        self.sent = self.seen = 0
        self.received = bytearray()
        self.done = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport
        transport.write(self.request)

    def advance(self):
        frames = self.frames[self.sent : self.sent + self.burst]
        self.sent += len(frames)
        if frames and not self.upstream.is_closing():
            self.upstream.write(rig.chunked(frames + [b""] * (self.sent == len(self.frames))))

    def data_received(self, data):
        self.received += data
        self.seen += self.received.count(b"\n\n", max(0, len(self.received) - len(data) - 1))
        if self.hangs_up and self.seen > len(self.frames) // 2:
            self.transport.abort()
        elif self.seen == self.sent:
            self.advance()

    def connection_lost(self, error):
        self.done.set_result(None)


async def measure(args, start_relay, healthy, looping=None):
    """CPU microseconds an event, and peak MB, of a new relay. With `looping`, one stream in ten loops or hangs up."""
    loop = asyncio.get_running_loop()
    load = SimpleNamespace(clients=[], waiting=[], upstreams=0)
    upstream = await loop.create_server(lambda: Upstream(load), "127.0.0.1", 0, backlog=args.streams)
    for number in range(args.streams):
        frames = looping if looping and number % 20 == 0 else healthy[number % len(healthy)]
        hangs_up = looping and number % 20 == 1
        load.clients.append(Client(rig.request_of(args.endpoint, number), frames, args.burst, hangs_up))
    with start_relay(f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}") as relay:
        await asyncio.sleep(0.2)
        files, start = relay.open_files(), relay.cpu_seconds()
        for client in load.clients:
            await loop.create_connection(lambda c=client: c, "127.0.0.1", relay.port)
        await asyncio.wait_for(asyncio.gather(*(client.done for client in load.clients)), PATIENCE)
        seconds, peak = relay.cpu_seconds() - start, relay.peak_megabytes()
        deadline = time.monotonic() + 10  # Idle connections to upstream are kept for a moment.
        while load.upstreams or relay.open_files() > files:
            assert time.monotonic() < deadline, "connections were left open"
            await asyncio.sleep(0.1)
    upstream.close()
    for client in load.clients:
        if client.frames is looping:
            assert b'"spinguard"' in rig.body_of(client.received), "a loop was not stopped"
        elif not client.hangs_up:
            assert rig.body_of(client.received) == b"".join(client.frames), "a healthy stream was changed"
    return seconds * 1e6 / sum(client.sent for client in load.clients), peak


async def main(args):
    healthy = rig.healthy_streams(args.endpoint, args.events, args.channel)
    relays = rig.relays()
    rounds = []
    for _ in range(args.rounds):
        results = {name: await measure(args, start_relay, healthy) for name, start_relay in relays.items()}
        print(", ".join(f"{name} {cost:.1f} µs ({peak:.0f} MB)" for name, (cost, peak) in results.items()))
        rounds.append({name: cost / results["nginx"][0] for name, (cost, _) in results.items()})
    for name in list(relays)[1:]:
        ratios = [each[name] for each in rounds]
        print(f"{name} / nginx: median {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")
    if not args.cost_only:
        await measure(args, rig.proxy, healthy, rig.frames_of(args.endpoint, events.LOOP))
        print("with loops and hang-ups: every loop stopped")
    print("no healthy byte lost or changed, no connection left open")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--events", type=int, default=300, help="in each stream")
    parser.add_argument("--burst", type=int, default=1, help="events that arrive together")
    parser.add_argument("--endpoint", choices=events.ENDPOINTS, default="chat/completions")
    parser.add_argument("--channel", choices=["answer", "reasoning"], default="answer")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cost-only", action="store_true", help="skip the round with loops and hang-ups")
    rig.allow_many_files()
    uvloop.run(main(parser.parse_args()))
