import gzip
import http.client
import json
import socket
import threading
import time

import anthropic
import openai
import pytest

from spinguard import LoopError, Settings, guarded
from spinguard.integrations.proxy import Proxy
from spinguard.wire import watcher
from support import events
from support.clients import call, client, text_of
from support.events import LOOP, frames, parse
from support.servers import PATIENCE, Upstream, answers, fetch, request, serving, streams, wait_until

CHAT = "chat/completions"
HEALTHY = frames(events.healthy(CHAT))
LOOPING = frames(events.looping(CHAT, size=100))
SDK_ERRORS = (openai.APIError, anthropic.APIError)


@pytest.fixture(scope="module")
def proxy(upstream):
    with serving(Proxy(upstream.url)) as url:
        yield url


@pytest.fixture(scope="module")
def strict_proxy(upstream):
    with serving(Proxy(upstream.url, idle_timeout=0.5, max_request_bytes=1000, max_event_bytes=1000)) as url:
        yield url


def metrics(url):
    return fetch(url, "/spinguard/metrics", None, method="GET").decode()


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_a_healthy_stream_passes_byte_for_byte(upstream, proxy, endpoint):
    sent = frames(events.healthy(endpoint))
    upstream.play(streams(sent))
    assert fetch(proxy, f"/v1/{endpoint}") == b"".join(sent)


def test_each_event_arrives_before_the_next_is_sent(upstream, proxy):
    received, sent = threading.Semaphore(0), [b": waiting\n", *HEALTHY[:5]]

    def script(exchange):
        exchange.start()
        for frame in sent:
            exchange.write(frame)
            received.acquire(timeout=2 * PATIENCE)
        exchange.write(b"")

    upstream.play(script)
    with request(proxy) as response:
        for frame in sent:
            assert response.read(len(frame)) == frame
            received.release()


@pytest.mark.parametrize(("endpoint", "channel"), events.CHANNELS)
def test_a_loop_closes_upstream_and_the_sdk_reads_the_stop(upstream, proxy, endpoint, channel):
    upstream.play(streams(frames(events.looping(endpoint, channel, size=100))[:-4], then="stall"))
    received = list(call(client(proxy, endpoint), endpoint))
    [mark] = [event.spinguard for event in received if hasattr(event, "spinguard")]
    assert (mark["channel"], mark["period"]) == (channel, len(events.UNIT))
    assert len(text_of(received, channel)) < len(LOOP) / 2
    upstream.wait_for_hang_up()


@pytest.mark.parametrize("channel", ["reasoning", "answer", "tool"])
def test_no_stream_helper_takes_a_stop_for_success(upstream, proxy, channel):
    def helper(endpoint):
        upstream.play(streams(frames(events.looping(endpoint, channel, size=100))))
        return call(client(proxy, endpoint), endpoint, helper=True)

    with helper(CHAT) as stream:
        [choice] = stream.get_final_completion().choices
    assert choice.finish_reason == "repetition"
    if channel == "tool":
        with pytest.raises(json.JSONDecodeError):
            json.loads(choice.message.tool_calls[0].function.arguments)
    with helper("messages") as stream:
        assert ("content_block_stop" in [event.type for event in stream]) == (channel != "tool")
        assert stream.get_final_message().stop_reason == "max_tokens"
    with helper("responses") as stream:
        assert list(stream)[-1].response.status == "incomplete"
        with pytest.raises(RuntimeError, match=r"response\.completed"):
            stream.get_final_response()


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_guarded_raises_on_the_proxys_stop(upstream, proxy, endpoint):
    upstream.play(streams(frames(events.looping(endpoint, size=100))))
    with pytest.raises(LoopError):
        list(guarded(call(client(proxy, endpoint), endpoint), Settings().config.replace(periodic=False)))


def test_a_stream_with_a_content_length_can_be_stopped(upstream, proxy):
    upstream.play(answers(b"".join(LOOPING), headers=[("content-type", "text/event-stream")]))
    assert parse(fetch(proxy))[-1]["choices"][0]["finish_reason"] == "repetition"


@pytest.mark.parametrize(
    ("method", "path", "status", "content_type"),
    [
        ("POST", "/v1/chat/completions", 200, "application/json"),
        ("POST", "/v1/chat/completions", 429, "text/event-stream"),
        ("POST", "/v1/other", 200, "text/event-stream"),
        ("GET", "/metrics", 200, "text/plain"),
        ("DELETE", "//a/../b%2Fc%20d?x=%2f&y=+&z", 404, "text/plain"),
    ],
)
def test_everything_else_passes_unchanged(upstream, proxy, method, path, status, content_type):
    body, headers = b"".join(LOOPING), [("content-type", content_type), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
    upstream.play(answers(body, status, headers))
    sent = {"authorization": "Bearer key", "x-api-key": "key", "connection": "x-hop", "x-hop": "1"}
    with request(proxy, path, b"\xff{", sent, method) as response:
        assert (response.status, response.read()) == (status, body)
        assert response.getheaders() == [*headers, ("content-length", str(len(body)))]
    [seen] = upstream.requests
    assert (seen.command, seen.target, seen.body) == (method, path, b"\xff{")
    assert (seen.headers["authorization"], seen.headers["x-api-key"]) == ("Bearer key", "key")
    assert {name.lower() for name in seen.headers} == {
        *("host", "authorization", "x-api-key", "accept-encoding", "content-length")
    }


def test_an_echoed_prompt_is_not_taken_for_a_loop(upstream, proxy):
    sent = frames(events.looping("completions", size=100))
    upstream.play(streams(sent))
    assert fetch(proxy, "/v1/completions", {"stream": True, "echo": True, "prompt": LOOP}) == b"".join(sent)


def test_compression_is_declined_and_a_stream_compressed_anyway_passes(upstream, proxy):
    body = gzip.compress(b"".join(LOOPING))
    upstream.play(answers(body, headers=[("content-type", "text/event-stream"), ("content-encoding", "gzip")]))
    assert fetch(proxy, headers={"accept-encoding": "gzip"}) == body
    assert upstream.requests[0].headers["accept-encoding"] == "identity"
    assert 'spinguard_problems_total{problem="compressed"} 1.0' in metrics(proxy)


def test_only_the_one_upstream_is_reached(upstream, proxy):
    with Upstream() as decoy:
        host = decoy.url.removeprefix("http://")
        upstream.play(answers(b"", 307, [("location", decoy.url)]))
        headers = {"host": host, "x-forwarded-host": host, "forwarded": f"host={host}"}
        for target in (f"{decoy.url}/v1/models", f"//{host}/v1/models", f"@{host}/", f"/@{host}", f"/\\{host}", "/"):
            with request(proxy, target, None, headers, "GET") as response:
                assert response.status in (307, 400)
        assert decoy.requests == []
    assert {seen.headers["host"] for seen in upstream.requests} == {upstream.url.removeprefix("http://")}


@pytest.mark.parametrize("before_headers", [False, True])
def test_a_client_that_hangs_up_closes_a_silent_upstream(upstream, proxy, before_headers):
    upstream.play((lambda exchange: exchange.stall()) if before_headers else streams(HEALTHY[:2], then="stall"))
    with socket.create_connection(("127.0.0.1", int(proxy.rpartition(":")[2]))) as connection:
        connection.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\n\r\n")
        wait_until(lambda: upstream.requests and (before_headers or connection.recv(1)))
    upstream.wait_for_hang_up()
    wait_until(lambda: "spinguard_open_streams 0.0" in metrics(proxy))


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_an_upstream_that_dies_mid_event_is_a_clear_error(upstream, proxy, endpoint):
    sent = frames(events.healthy(endpoint))
    upstream.play(streams([*sent[:5], sent[5][:50]], then="die"))
    with pytest.raises(SDK_ERRORS, match="upstream server broke off"):
        list(call(client(proxy, endpoint), endpoint))
    with pytest.raises(http.client.IncompleteRead) as caught:
        fetch(proxy, f"/v1/{endpoint}")
    assert caught.value.partial.startswith(b"".join(sent[:5]) + b"event: error")


def test_an_upstream_that_stalls_is_a_clear_error(upstream, strict_proxy):
    upstream.play(streams(HEALTHY[:2], then="stall"), lambda exchange: exchange.stall())
    for _ in range(2):
        with pytest.raises(openai.APIError, match=r"sent nothing for 0\.5 s"):
            list(call(client(strict_proxy, CHAT), CHAT))
        upstream.wait_for_hang_up()


def test_odd_framing_one_byte_at_a_time_passes_unchanged(upstream, proxy):
    data = (b": hello\n\ndata: {broken\n\n" + b"".join(HEALTHY[:9]) + b"data: [DONE]").replace(b"\n", b"\r\n")

    def script(exchange):
        exchange.start()
        for byte in [*events.pieces(data, 1), b""]:
            exchange.write(byte)

    upstream.play(script)
    assert fetch(proxy) == data


def test_a_slow_client_holds_back_its_own_upstream_alone(upstream, proxy):
    written = []

    def flood(exchange):
        exchange.start()
        while len(written) < 4000:
            exchange.write(b": " + b"x" * 65536 + b"\n\n")
            written.append(time.monotonic())

    upstream.play(flood, streams(HEALTHY))
    with request(proxy):
        wait_until(lambda: written and time.monotonic() - written[-1] > 0.3)
        assert fetch(proxy) == b"".join(HEALTHY)
        assert len(written) < 1000
    wait_until(lambda: upstream.requests[0].hung_up)


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/files"])
@pytest.mark.parametrize("declared", [True, False])
def test_a_request_over_the_limit_is_refused(upstream, strict_proxy, path, declared):
    upstream.play(answers(b"{}"))
    assert fetch(strict_proxy, path, b"x" * 1000) == b"{}"
    with request(strict_proxy, path, b"x" * 1001 if declared else iter([b"x" * 1001])) as response:
        assert response.status == 413
        assert "limit of 1000 bytes" in json.load(response)["error"]["message"]
    assert len(upstream.requests) == 1


def test_an_event_over_the_limit_is_a_clear_error(upstream, strict_proxy):
    upstream.play(streams([HEALTHY[0], b"data: " + b"x" * 2000], then="stall"))
    with pytest.raises(openai.APIError, match="limit of 1000 bytes"):
        list(call(client(strict_proxy, CHAT), CHAT))
    upstream.wait_for_hang_up()


def test_shadow_mode_only_reports(upstream, caplog):
    upstream.play(streams(LOOPING))
    with serving(Proxy(upstream.url, shadow=True)) as url:
        assert fetch(url) == b"".join(LOOPING)
        labels = 'action="shadowed",channel="answer",endpoint="chat/completions",kind="periodic"'
        assert f"spinguard_loops_total{{{labels}}} 1.0" in metrics(url)
    assert "loop on chat/completions (answer), shadowed" in caplog.text


def test_a_fault_in_the_guard_is_counted_and_the_stream_goes_on(upstream, proxy, monkeypatch):
    monkeypatch.setattr(watcher, "StreamGuard", lambda config: 1 / 0)
    before = watcher.Watcher.faults
    upstream.play(streams(LOOPING))
    assert fetch(proxy) == b"".join(LOOPING)
    assert f"spinguard_guard_faults_total {before + 1}.0" in metrics(proxy)


def test_an_upstream_that_is_down_is_a_502_and_the_proxy_stays_healthy():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with serving(Proxy(f"http://127.0.0.1:{bound.getsockname()[1]}")) as url:
            with pytest.raises(openai.InternalServerError, match=r"502.*cannot connect"):
                call(client(url, CHAT), CHAT)
            assert json.loads(fetch(url, "/spinguard/health", None, method="GET")) == {"status": "ok"}


@pytest.mark.parametrize(
    "url",
    ["127.0.0.1:80", "ftp://127.0.0.1", "http://", "http://127.0.0.1/v1", "http://u:hunter2@127.0.0.1", "http://["],
)
def test_an_upstream_that_is_not_an_origin_is_refused(url):
    with pytest.raises(ValueError, match="upstream must be") as caught:
        Proxy(url)
    assert "hunter2" not in str(caught.value)
