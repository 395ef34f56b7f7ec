"""Load the proxy with concurrent streams on loopback, and compare its cost with that of the same relay unguarded.

This process is both the upstream and the clients. An upstream sends its next events when its client has the last ones,
so the proxy is kept busy, yet reads a stream `--burst` events at a time, as it would from a model. Needs Linux.
"""

import argparse
import asyncio
import http.client
import io
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import uvloop

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import events, servers
from support.shapes import SCRIPTS, Writer

TEXTS = 40
EVENTS_PER_SECOND = 30  # How often a chunk's `created` changes, as it does in llama-server.
RELAY = """
import sys
from spinguard.cli.serve import serve
from spinguard.integrations.proxy import Relay
serve(Relay(sys.argv[1], idle_timeout=600), "127.0.0.1", 0)
"""
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def frames_of(endpoint, text, size):
    stream = events.stream(endpoint, [("answer", text)], size)
    if "choices" in stream[0]:
        names = {"id": "chatcmpl-" + "x" * 32, "system_fingerprint": "b1-3c585b3"}
        stream = [{**e, **names, "created": 1798896582 + n // EVENTS_PER_SECOND} for n, e in enumerate(stream)]
    return events.frames(stream)


class Upstream(asyncio.Protocol):
    def __init__(self, load):
        self.load = load
        self.request = b""

    def connection_made(self, transport):
        self.transport = transport
        self.load.upstreams += 1

    def data_received(self, data):
        self.request += data
        if self.request.endswith(b"}"):
            client = self.load.clients[int(self.request[-9:-1])]
            client.upstream, self.request = self.transport, b""
            self.load.waiting.append(client)
            if len(self.load.waiting) == len(self.load.clients):  # No stream starts until all are open.
                for each in self.load.waiting:
                    each.upstream.write(HEAD)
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
            ending = [b""] * (self.sent == len(self.frames))
            self.upstream.write(b"".join([b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames + ending]))

    def data_received(self, data):
        self.received += data
        self.seen += self.received.count(b"\n\n", max(0, len(self.received) - len(data) - 1))
        if self.hangs_up and self.seen > len(self.frames) // 2:
            self.transport.abort()
        elif self.seen == self.sent:
            self.advance()

    def connection_lost(self, error):
        self.done.set_result(None)

    def body(self):
        response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda mode: io.BytesIO(self.received)))
        response.begin()
        return response.read()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def measure(args, guard, healthy, looping=None):
    """Events per CPU-second, and peak MB, of one new process. With `looping`, one stream in ten loops or hangs up."""
    loop = asyncio.get_running_loop()
    load = SimpleNamespace(clients=[], waiting=[], upstreams=0)
    upstream = await loop.create_server(lambda: Upstream(load), "127.0.0.1", 0, backlog=args.streams)
    url = f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}"
    command = ["-m", "spinguard", "serve", "--port", "0", "--upstream", url] if guard else ["-c", RELAY, url]
    command += ["--recover"] * (guard and args.recover)
    for number in range(args.streams):
        body = b'{"stream":true,"messages":[{"role":"user","content":"Go on."}],"seed":%8d}' % number
        head = f"POST /v1/{args.endpoint} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: {len(body)}"
        frames = looping if looping and number % 20 == 0 else healthy[number % TEXTS]
        load.clients.append(
            Client(head.encode() + b"\r\n\r\n" + body, frames, args.burst, looping and number % 20 == 1)
        )
    with servers.process([sys.executable, *command], stderr=subprocess.PIPE, text=True) as child:
        listening = child.stderr.readline().split()[-1]
        log = loop.run_in_executor(None, child.stderr.read)
        servers.fetch(listening, "*", None, method="OPTIONS")  # Answered once the server is up.
        await asyncio.sleep(0.2)
        files, start = len(os.listdir(f"/proc/{child.pid}/fd")), cpu_seconds(child.pid)
        for client in load.clients:
            await loop.create_connection(lambda c=client: c, "127.0.0.1", int(listening.rpartition(":")[2]))
        await asyncio.wait_for(asyncio.gather(*(client.done for client in load.clients)), 600)
        seconds = cpu_seconds(child.pid) - start
        deadline = time.monotonic() + 10  # Idle connections to upstream are kept for a moment.
        while load.upstreams or len(os.listdir(f"/proc/{child.pid}/fd")) > files:
            assert time.monotonic() < deadline, "connections were left open"
            await asyncio.sleep(0.1)
        peak = int(Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        child.terminate()
        assert "ERROR" not in await log, log.result()
    upstream.close()
    for client in load.clients:
        if client.frames is looping:
            assert b'"spinguard"' in client.body(), "a loop was not stopped"
        elif not client.hangs_up:
            assert client.body() == b"".join(client.frames), "a healthy stream was changed"
    return sum(client.sent for client in load.clients) / seconds, peak


async def main(args):
    writers = [Writer(list(SCRIPTS)[seed % len(SCRIPTS)], seed) for seed in range(TEXTS)]
    healthy = [frames_of(args.endpoint, writer.prose(4 * args.events), 4) for writer in writers]
    ratios = []
    for _ in range(args.rounds):
        # Side by side, so that whatever else the machine is doing slows both alike.
        both = await asyncio.gather(measure(args, False, healthy), measure(args, True, healthy))
        (relay, relay_peak), (proxy, proxy_peak) = both
        ratios.append(proxy / relay)
        print(
            f"events per CPU-second: relay {relay:,.0f} ({relay_peak:.0f} MB), proxy {proxy:,.0f} ({proxy_peak:.0f} MB)"
        )
    print(f"proxy / relay: median {statistics.median(ratios):.0%}, from {min(ratios):.0%} to {max(ratios):.0%}")
    if not args.cost_only:
        await measure(args, True, healthy, frames_of(args.endpoint, events.LOOP, 4))
        print("with loops and hang-ups: every loop stopped")
    print("no healthy byte lost or changed, no connection left open")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--events", type=int, default=200, help="in each stream")
    parser.add_argument("--burst", type=int, default=1, help="events that arrive together")
    parser.add_argument("--endpoint", choices=events.ENDPOINTS, default="chat/completions")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--recover", action="store_true", help="run the proxy with --recover")
    parser.add_argument("--cost-only", action="store_true", help="skip the round with loops and hang-ups")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(main(parser.parse_args()))
