"""The relay's side of HTTP: the forms that an upstream's response can take, and its connections."""

import asyncio
import hashlib
import http.client
import socket
import ssl
import threading

import pytest
import trustme

from spinguard.integrations.proxy import Relay
from support.servers import PATIENCE, Upstream, answers, fetch, request, serving, wait_until

OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture(scope="module", params=[False, True], ids=["in a task", "direct"])
def relay(upstream, request):
    app = Relay(upstream.url)
    app.direct = request.param
    with serving(app) as url:
        yield url


def writes(response, keep_alive=False):
    def script(exchange):
        exchange.wfile.write(response)
        exchange.close_connection = not keep_alive

    return script


@pytest.mark.parametrize(
    ("response", "status", "body"),
    [
        (OK + b"\r\nuntil the end", 200, b"until the end"),
        (b"HTTP/1.0 200 OK\r\ncontent-length: 3\r\n\r\nold", 200, b"old"),
        (b"HTTP/1.1 103 Early Hints\r\nx-late: 1\r\n\r\n" + OK + b"content-length: 2\r\n\r\nhi", 200, b"hi"),
        (OK + b"transfer-encoding: chunked\r\n\r\n2;ext=1\r\nhi\r\n0\r\nx-late: 1\r\n\r\n", 200, b"hi"),
        (b"HTTP/1.1 204 No Content\r\n\r\n", 204, b""),
        (b"HTTP/1.1 304 Not Modified\r\ncontent-length: 9\r\n\r\n", 304, b""),
        (OK + b"content-length: 2\r\n\r\nhi" + OK + b"content-length: 4\r\n\r\nmore", 200, b"hi"),
    ],
    ids=["no framing", "HTTP 1.0", "hints", "trailers", "204", "304", "a second response"],
)
def test_every_form_of_response_is_relayed(upstream, relay, response, status, body, caplog):
    upstream.play(writes(response))
    with request(relay) as received:
        assert (received.status, received.read(), received.getheader("x-late")) == (status, body, None)
    assert "ERROR" not in caplog.text


def test_a_response_to_head_has_its_length_and_no_body(upstream, relay):
    upstream.play(writes(OK + b"content-length: 9\r\n\r\n", keep_alive=True), answers(b"next"))
    with request(relay, "/", None, method="HEAD") as response:
        assert (response.getheader("content-length"), response.read()) == ("9", b"")
    assert fetch(relay) == b"next"


@pytest.mark.parametrize("size", [9_000, 60_000])
def test_a_long_header_passes_both_ways(upstream, relay, size):
    upstream.play(answers(b"{}", headers=[("x-trace", "t" * size)]))
    with request(relay, headers={"x-token": "k" * size}) as response:
        assert (response.status, response.getheader("x-trace")) == (200, "t" * size)
    assert upstream.requests[0].headers["x-token"] == "k" * size


def test_a_header_that_is_not_utf_8_passes_byte_for_byte(upstream, relay):
    upstream.play(answers(b"{}"))
    fetch(relay, headers={"x-name": b"Andr\xe9"})
    assert upstream.requests[0].headers["x-name"] == "Andr\xe9"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (b"", "broke off"),
        (OK + b"content-le", "broke off"),
        (b"SSH-2.0-hunter2\r\n", "not valid HTTP"),
        (b"HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n", "not valid HTTP"),
        (OK + b"x-endless: " + b"x" * 1_000_000, "headers are over"),
    ],
    ids=["nothing", "half a head", "another protocol", "an upgrade", "an endless header"],
)
def test_a_bad_head_is_a_502_that_names_the_cause(upstream, relay, response, cause):
    upstream.play(writes(response))
    with request(relay) as received:
        text = received.read().decode()
    assert (received.status, cause in text, "hunter2" in text) == (502, True, False)


def test_a_body_shorter_than_its_length_breaks_the_clients_connection(upstream, relay):
    upstream.play(writes(OK + b"content-length: 9\r\n\r\nhalf"))
    with pytest.raises(http.client.IncompleteRead):
        fetch(relay)


def test_a_connection_is_used_again_until_the_server_closes_it(upstream, relay):
    response = OK + b"content-length: 2\r\n\r\nhi"
    upstream.play(writes(response, keep_alive=True), writes(response))
    assert [fetch(relay), fetch(relay)] == [b"hi", b"hi"]
    first, second = upstream.requests
    assert first is second  # One handler serves one connection.
    wait_until(lambda: first.connection.fileno() < 0)
    assert fetch(relay) == b"hi"


def test_a_request_that_meets_a_connection_being_closed_is_sent_on_a_new_one(upstream, relay):
    response = OK + b"content-length: 2\r\n\r\nok"
    upstream.play(writes(response, keep_alive=True), writes(b""), writes(response))
    assert [fetch(relay), fetch(relay)] == [b"ok", b"ok"]
    first, lost, again = (seen.client_address for seen in upstream.requests)
    assert first == lost != again


def test_large_bodies_pass_whole_both_ways(upstream, relay):
    body = hashlib.shake_128().digest(8_000_000)
    upstream.play(answers(body[::-1]))
    assert fetch(relay, "/v1/files", body) == body[::-1]
    assert upstream.requests[0].body == body


def test_a_refusal_before_the_body_has_been_read_is_relayed():
    listener = socket.create_server(("127.0.0.1", 0))
    with listener, serving(Relay(f"http://127.0.0.1:{listener.getsockname()[1]}")) as url:
        client = http.client.HTTPConnection(url.removeprefix("http://"), timeout=20)
        client.request("POST", "/v1/files", bytes(30_000_000))
        with listener.accept()[0] as server:
            server.recv(1)
            server.sendall(b"HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\n\r\nno")
            response = client.getresponse()
            assert (response.status, response.read()) == (413, b"no")
        client.close()


@pytest.mark.parametrize(
    ("name", "trusted", "status"), [("127.0.0.1", 1, 200), ("127.0.0.1", 0, 502), ("a.test", 1, 502)]
)
def test_an_https_upstream_must_prove_its_name(name, trusted, status, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    (authority if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    upstream = Upstream()
    upstream._server.socket = context.wrap_socket(upstream._server.socket, server_side=True)
    relay = Relay(upstream.url.replace("http", "https"))
    with upstream, serving(relay) as url, request(url, body=bytes(2_000_000)) as response:
        assert response.status == status
    assert [len(seen.body) for seen in upstream.requests] == [2_000_000] * (status == 200)


def test_a_line_break_in_a_header_never_reaches_upstream(upstream):
    async def receive():
        return {"type": "http.request"}

    async def send(message):
        sent.append(message)

    sent = []
    upstream.play(answers(b"{}"))
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": [(b"a", b"1\r\nb: 2")]}
    asyncio.run(Relay(upstream.url)(scope, receive, send))
    assert (sent[0]["status"], upstream.requests) == (400, [])


def relayed_directly(upstream, take):
    """The body that a direct relay sends, when upstream writes each of ten digits once `take` has the one before."""
    taken, body = threading.Semaphore(0), bytearray()

    def script(exchange):
        exchange.start()
        for digit in [*b"0123456789"]:
            taken.acquire(timeout=PATIENCE)
            exchange.write(bytes([digit]))
        exchange.write(b"")

    async def send(message):
        taken.release()
        await take(message.get("body"))
        body.extend(message.get("body", b""))

    async def main():
        receive = asyncio.Queue()
        receive.put_nowait({"type": "http.request"})
        await relay(
            {"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}, receive.get, send
        )

    upstream.play(script)
    relay = Relay(upstream.url)
    relay.direct = True
    asyncio.run(main())
    return body


@pytest.mark.parametrize("seconds", [0, 0.01])
def test_a_direct_send_that_has_to_wait_keeps_its_place(upstream, seconds):
    tasks = []

    async def take(piece):
        tasks.append(asyncio.current_task())
        if piece in (b"0", b"3", b"7"):
            await asyncio.sleep(seconds)

    assert relayed_directly(upstream, take) == b"0123456789"
    assert None in tasks


@pytest.mark.parametrize("waits", [False, True])
def test_the_failure_of_a_direct_send_reaches_the_relays_caller(upstream, waits):
    async def take(piece):
        if piece and b"8" in piece:
            await (asyncio.to_thread(int, "no number") if waits else int("no number"))

    with pytest.raises(ValueError, match="no number"):
        relayed_directly(upstream, take)
