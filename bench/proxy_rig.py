"""What the proxy's benchmarks share: event streams, the servers under test, and their CPU time. Needs Linux."""

import contextlib
import http.client
import io
import json
import os
import resource
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import events, servers
from support.shapes import SCRIPTS, Writer

TEXTS = 40
CHARACTERS_PER_EVENT = 4
EVENTS_PER_SECOND = 30  # How often a chunk's `created` changes, as it does in llama-server.
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
NGINX_CONFIG = """
{user} daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 16384; }}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    location / {{ proxy_pass {upstream}; proxy_http_version 1.1; proxy_buffering off; proxy_read_timeout 600; }}
  }}
}}
"""


def allow_many_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def frames_of(endpoint, text, channel="answer"):
    stream = events.stream(endpoint, [(channel, text)], CHARACTERS_PER_EVENT)
    if "choices" in stream[0]:
        names = {"id": "chatcmpl-" + "x" * 32, "system_fingerprint": "b1-3c585b3"}
        stream = [{**e, **names, "created": 1798896582 + n // EVENTS_PER_SECOND} for n, e in enumerate(stream)]
    return events.frames(stream)


def healthy_streams(endpoint, length, channel="answer"):
    """TEXTS streams of about `length` events, in several scripts."""
    writers = [Writer(list(SCRIPTS)[seed % len(SCRIPTS)], seed) for seed in range(TEXTS)]
    return [frames_of(endpoint, writer.prose(CHARACTERS_PER_EVENT * length), channel) for writer in writers]


def request_of(endpoint, number):
    """A request that ends with its number, for `number_of`."""
    asks = {"completions": {"prompt": "Go on."}, "responses": {"input": "Go on."}}
    fields = {"model": "m", "stream": True, **asks.get(endpoint, {"messages": [{"role": "user", "content": "Go on."}]})}
    body = json.dumps(fields).encode()[:-1] + b', "seed":%8d}' % number
    head = f"POST /v1/{endpoint} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n"
    return head.encode() + body


def number_of(request):
    """None until the request is whole."""
    return int(request[-9:-1]) if request.endswith(b"}") and request[-16:-9] == b'"seed":' else None


def chunked(frames):
    return b"".join([b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames])


def body_of(response):
    reader = http.client.HTTPResponse(SimpleNamespace(makefile=lambda mode: io.BytesIO(response)))
    reader.begin()
    return reader.read()


class Server:
    """A running relay, with the processes that it has started."""

    def __init__(self, pid, port):
        self.pid, self.port, self.url = pid, port, f"http://127.0.0.1:{port}"

    def pids(self):
        found = [self.pid]
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                found += map(int, children.read_text().split())
        return found

    def cpu_seconds(self, pids=None):
        """User and system time. The kernel keeps it in nanoseconds here, and only in ticks in /proc/PID/stat."""
        threads = [path for pid in pids or self.pids() for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    def open_files(self):
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in self.pids())

    def peak_megabytes(self):
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in self.pids()]
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def nginx(upstream):
    program = os.environ.get("SPINGUARD_NGINX") or shutil.which("nginx")
    if not program:
        sys.exit("nginx is not on the PATH; set SPINGUARD_NGINX, or run .ci/hosts/proxy-load.sh, which installs it")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        user = "user root;" if os.geteuid() == 0 else ""  # Root must name one: the default may not exist.
        Path(home, "nginx.conf").write_text(NGINX_CONFIG.format(user=user, port=port, upstream=upstream))
        with servers.process([program, "-e", "stderr", "-p", home, "-c", "nginx.conf"]) as child:
            servers.wait_until(lambda: _answers(port))
            yield Server(child.pid, port)


@contextlib.contextmanager
def proxy(upstream, *flags):
    """`spinguard serve`, which must log no error."""
    command = [sys.executable, "-m", "spinguard", "serve", "--port", "0", "--upstream", upstream, *flags]
    with tempfile.NamedTemporaryFile("w") as file:
        log = Path(file.name)
        with servers.process(command, stderr=file) as child:
            servers.wait_until(lambda: "\n" in log.read_text(), 60)
            assert log.read_text().startswith("listening on"), log.read_text()
            server = Server(child.pid, int(log.read_text().split()[2].rpartition(":")[2]))
            servers.fetch(server.url, "/spinguard/health", None, method="GET")
            yield server
        assert "ERROR" not in log.read_text(), log.read_text()


def relays(*flags):
    """What the benchmarks compare, by name. Each takes the upstream's URL."""
    return {
        "nginx": nginx,
        "proxy": lambda upstream: proxy(upstream, *flags),
        "--recover": lambda upstream: proxy(upstream, "--recover", *flags),
    }
