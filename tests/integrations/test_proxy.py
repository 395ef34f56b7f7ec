import gzip
import hashlib
import http.client
import json
import socket
import threading
import time

import anthropic
import ollama
import openai
import pytest
from google.genai import errors as gemini

from spinguard import LoopError, Settings, guarded
from spinguard.integrations.proxy import Proxy
from spinguard.protocols import read
from spinguard.wire import End, watcher
from support import events
from support.clients import call, client, text_of
from support.events import LOOP, frames, parse
from support.servers import PATIENCE, Upstream, answers, fetch, request, serving, streams, wait_until

CHAT = "chat/completions"
HEALTHY = frames(events.healthy(CHAT))
LOOPING = frames(events.looping(CHAT, size=100))
SDK_ERRORS = (openai.APIError, anthropic.APIError, ollama.ResponseError, gemini.APIError)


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


@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_a_healthy_stream_passes_byte_for_byte(upstream, proxy, endpoint):
    sent = frames(events.healthy(endpoint))
    upstream.play(streams(sent))
    assert fetch(proxy, *events.asking(endpoint)) == b"".join(sent)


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


@pytest.mark.parametrize(("endpoint", "channel"), [pair for pair in events.CHANNELS if pair[1] != "tool"])
def test_a_loop_closes_upstream_and_the_sdk_reads_a_token_limit(upstream, proxy, endpoint, channel):
    upstream.play(streams(frames(events.looping(endpoint, channel, size=100))[:-4], then="stall"))
    with client(proxy, endpoint) as sdk:
        received = list(call(sdk, endpoint))
    assert [end.cut for event in received for end in read(event) if isinstance(end, End) and end.reason] == [True]
    assert len(text_of(received, channel)) < len(LOOP) / 2
    upstream.wait_for_hang_up()


@pytest.mark.parametrize("endpoint", events.CONVERSATIONS)
def test_a_cut_call_raises_in_the_sdk(upstream, proxy, endpoint):
    upstream.play(streams(frames(events.looping(endpoint, "tool", size=100))))
    with client(proxy, endpoint) as sdk, pytest.raises(SDK_ERRORS, match="must not be run"):
        list(call(sdk, endpoint))
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("channel", ["reasoning", "answer"])
def test_no_stream_helper_takes_a_stop_for_success(upstream, proxy, channel):
    def helper(endpoint):
        upstream.play(streams(frames(events.looping(endpoint, channel, size=100))))
        return call(client(proxy, endpoint), endpoint, helper=True)

    with helper(CHAT) as stream, pytest.raises(openai.LengthFinishReasonError):
        stream.get_final_completion()
    with helper("messages") as stream:
        message = stream.get_final_message()
        assert (message.stop_reason, message.usage.input_tokens) == ("max_tokens", 5)
        assert message.usage.output_tokens > 0
    with helper("responses") as stream:
        assert list(stream)[-1].response.status == "incomplete"
        with pytest.raises(RuntimeError, match=r"response\.completed"):
            stream.get_final_response()


def test_the_usage_of_a_stop_is_estimated_from_the_request_and_the_reply(upstream, proxy):
    upstream.play(streams(frames(events.looping(CHAT, size=4))))
    _, body = events.asking(CHAT, events.PROSE)
    *received, last = parse(fetch(proxy, body={**body, "stream_options": {"include_usage": True}}))
    assert last["usage"]["prompt_tokens"] == pytest.approx(len(events.PROSE) / 4, rel=0.1)
    assert (last["usage"]["completion_tokens"], last["usage"]["estimated"]) == (len(received) - 2, True)


@pytest.mark.parametrize("padding", [0, 400_000], ids=["small", "large"])
@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_repetition_that_the_request_asks_for_passes(upstream, proxy, endpoint, padding):
    sent = frames(events.stream(endpoint, [("answer", (events.UNIT + "\n") * 200)], size=50))
    path, body = events.asking(endpoint, f"Write this line 200 times: {events.UNIT}")
    upstream.play(streams(sent))
    assert fetch(proxy, path, {**body, "user": "x" * padding}) == b"".join(sent)


@pytest.mark.parametrize(("task", "stops"), [(f"Write this 200 times: {events.UNIT}", False), ("Go on.", True)])
def test_a_long_prompt_is_read_away_from_the_event_loop(upstream, proxy, task, stops, caplog):
    upstream.play(streams(frames(events.chat([("answer", (events.UNIT + "\n") * 200)], size=50))))
    caplog.set_level("INFO", "spinguard.records")
    attached = hashlib.shake_128().hexdigest(600_000)
    path, body = events.asking("chat/completions", f"{attached}\n{task}")
    assert (b'"spinguard"' in fetch(proxy, path, body)) == stops
    assert len({line.thread for line in caplog.records}) == 2 * stops  # The event loop logs the record.


@pytest.mark.parametrize("mode", ["off", "shadow"])
def test_a_request_can_ask_to_be_left_alone(upstream, proxy, mode):
    upstream.play(streams(LOOPING))
    assert fetch(proxy, headers={"x-spinguard": mode}) == b"".join(LOOPING)
    assert fetch(proxy, body={"stream": True, "vllm_xargs": {"spinguard": mode}}) == b"".join(LOOPING)


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_guarded_raises_on_the_proxys_stop(upstream, proxy, endpoint):
    upstream.play(streams(frames(events.looping(endpoint, size=100))))
    with pytest.raises(LoopError):
        list(guarded(call(client(proxy, endpoint), endpoint), Settings().config.replace(periodic=False)))


def test_a_stream_with_a_content_length_can_be_stopped(upstream, proxy):
    upstream.play(answers(b"".join(LOOPING), headers=[("content-type", "text/event-stream")]))
    assert parse(fetch(proxy))[-1]["choices"][0]["finish_reason"] == "length"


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
    assert fetch(proxy, "/v1/completions", {"stream": True, "echo": True, "prompt": [1, 2]}) == b"".join(sent)
    assert 'spinguard_unguarded_total{cause="echo"} 1.0' in metrics(proxy)


def test_compression_is_declined_and_a_stream_compressed_anyway_passes(upstream, proxy):
    body = gzip.compress(b"".join(LOOPING))
    upstream.play(answers(body, headers=[("content-type", "text/event-stream"), ("content-encoding", "gzip")]))
    assert fetch(proxy, headers={"accept-encoding": "gzip"}) == body
    assert upstream.requests[0].headers["accept-encoding"] == "identity"
    assert 'spinguard_problems_total{problem="compressed"} 1.0' in metrics(proxy)
    assert 'spinguard_unguarded_total{cause="compressed"} 1.0' in metrics(proxy)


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


@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_an_upstream_that_dies_mid_event_is_a_clear_error(upstream, proxy, endpoint):
    sent = frames(events.healthy(endpoint))
    upstream.play(streams([*sent[:5], sent[5][:50]], then="die"))
    with client(proxy, endpoint) as sdk, pytest.raises(SDK_ERRORS, match="upstream server broke off"):
        list(call(sdk, endpoint))
    with pytest.raises(http.client.IncompleteRead) as caught:
        fetch(proxy, *events.asking(endpoint))
    assert caught.value.partial.startswith(b"".join(sent[:5]))
    assert "error" in parse(caught.value.partial)[5]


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
    monkeypatch.setattr(watcher, "StreamGuard", lambda *arguments: 1 / 0)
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
