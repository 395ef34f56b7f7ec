"""Loopback servers: a scripted upstream, and any ASGI app, each on a thread."""

import contextlib
import http.client
import json
import select
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvicorn

PATIENCE = 20  # Seconds after which a test that waits for something has failed.


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


class Exchange(BaseHTTPRequestHandler):
    """One request to the upstream, and the means to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.close_connection = True
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.target = self.requestline.split()[1]
        self.hung_up = False
        upstream = self.server.upstream
        script = upstream.scripts[min(len(upstream.requests), len(upstream.scripts) - 1)]
        upstream.requests.append(self)
        try:
            script(self)
        except ConnectionError:
            self.hung_up = True

    do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

    def log_message(self, *arguments):
        pass

    def json(self):
        return json.loads(self.body)

    def start(self, status=200, headers=(("content-type", "text/event-stream"), ("transfer-encoding", "chunked"))):
        self.send_response_only(status)
        for header in (*headers, ("connection", "close")):
            self.send_header(*header)
        self.end_headers()

    def write(self, *chunks):
        """An empty chunk ends the body."""
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks))

    def stall(self):
        self.hung_up = bool(select.select([self.connection], [], [], PATIENCE)[0])


def streams(chunks, then="end", headers=()):
    """A script that sends `chunks`, and then does one of "end", "die" and "stall"."""

    def script(exchange):
        kind = "application/x-ndjson" if exchange.target.startswith("/api/") else "text/event-stream"
        exchange.start(200, [("content-type", kind), ("transfer-encoding", "chunked"), *headers])
        exchange.write(*chunks, *([b""] if then == "end" else []))
        if then == "stall":
            exchange.stall()

    return script


def answers(body, status=200, headers=(("content-type", "application/json"),)):
    def script(exchange):
        exchange.start(status, (*headers, ("content-length", len(body))))
        exchange.wfile.write(body)

    return script


class Upstream:
    """Answers each request with the next of its scripts, and then with the last one."""

    def __init__(self):
        self.play(answers(b"{}"))
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Exchange)
        self._server.socket.listen(100)
        self._server.upstream = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def play(self, *scripts):
        self.scripts, self.requests = scripts, []

    def wait_for_hang_up(self):
        wait_until(lambda: self.requests and self.requests[-1].hung_up)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


@contextlib.contextmanager
def serving(app):
    """The URL of `app`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, date_header=False)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


def request(url, path="/v1/chat/completions", body=b'{"stream": true}', headers=None, method="POST"):
    """The response, unread, to a request that is sent exactly as given. Closing it hangs up."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE)
    with contextlib.closing(connection):
        connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body, headers or {})
        response = http.client.HTTPResponse(connection.sock, method=method)
        response.begin()
    return response


def fetch(*arguments, **options):
    with request(*arguments, **options) as response:
        return response.read()


@contextlib.contextmanager
def process(command, **options):
    """A child process, which is ended on leaving."""
    with subprocess.Popen(command, **options) as child:
        try:
            yield child
        finally:
            child.terminate()


@contextlib.contextmanager
def proxy_process(upstream, *flags, log=None):
    """The URL of `spinguard serve`. The lines that it logs are added to `log` at the end."""
    command = [sys.executable, "-m", "spinguard", "serve", "--upstream", upstream, "--port", "0", *flags]
    with process(command, stderr=subprocess.PIPE, text=True) as child:
        line = child.stderr.readline()
        assert line.startswith("listening on "), line
        yield line.split()[-1]
        if log is not None:
            child.terminate()
            log += child.stderr
