"""LiteLLM's real gateway with the entry of docs/frameworks.md, and its SDK. Run with .ci/hosts/litellm.sh."""

import asyncio
import json
import re
import threading
import time
from types import SimpleNamespace

import litellm
import openai
import pytest
import yaml

from hosts.rigs.gateway import KEY, bills, gateway
from hosts.rigs.scripted_model import CHAT, MESSAGES, RESPONSES, ModelServer, loops, says
from spinguard import LoopError, guarded, protocols
from spinguard.wire import Reply
from support import events
from support.docs import ROOT
from support.servers import request, wait_until

QUESTION = [{"role": "user", "content": "Write the notes."}]
HEADERS = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
ANSWER = says(("answer", events.PROSE))
routes = pytest.mark.parametrize("endpoint", [CHAT, RESPONSES, MESSAGES])
providers = pytest.mark.parametrize("model", ["m", "claude"])


@pytest.fixture(scope="module")
def upstream():
    with ModelServer() as server:
        yield server


def started(upstream, folder, example):
    """The gateway with the docs' config: the entry alone, and then also its options."""
    config = {}
    for block in re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/frameworks.md").read_text(), re.DOTALL)[: example + 1]:
        config |= yaml.safe_load(block)
    with gateway(upstream.url, folder, config) as url:
        yield SimpleNamespace(url=url, folder=folder)


@pytest.fixture(scope="class")
def stopping(upstream, tmp_path_factory):
    yield from started(upstream, tmp_path_factory.mktemp("gateway"), 0)


@pytest.fixture(scope="class")
def recovering(upstream, tmp_path_factory):
    yield from started(upstream, tmp_path_factory.mktemp("gateway"), 1)


def ask(gate, endpoint, model="m", stream=True, headers=None, messages=QUESTION):
    """The reply as spinguard reads it, and its bytes."""
    body = {"input": messages} if endpoint == RESPONSES else {"messages": messages, "max_tokens": 9999}
    headers = HEADERS | (headers or {})
    with request(gate.url, f"/v1/{endpoint}", {**body, "model": model, "stream": stream}, headers) as response:
        data = response.read()
    protocol, reply = protocols.named(endpoint), Reply()
    for deltas in map(protocol.read, events.parse(data)) if stream else [protocol.read_whole(json.loads(data))]:
        reply.add(deltas)
    return reply, data


class TestTheEntryAlone:
    @routes
    @providers
    def test_a_healthy_stream_passes(self, upstream, stopping, endpoint, model):
        upstream.play(says(("answer", events.PROSE), ("tool", events.ARGUMENTS)))
        reply, data = ask(stopping, endpoint, model)
        assert (reply.text(), reply.tool_calls()[0].arguments) == (events.PROSE, events.ARGUMENTS)
        assert b"spinguard" not in data

    @routes
    @providers
    def test_a_loop_is_cut_short_closed_and_billed(self, upstream, stopping, endpoint, model):
        upstream.play(loops())
        billed = len(bills(stopping.folder))
        reply, data = ask(stopping, endpoint, model)
        assert reply.ends[0].cut
        assert b'"spinguard"' in data
        assert len(reply.text()) < 3000
        upstream.wait_for_hang_up()
        wait_until(lambda: len(bills(stopping.folder)) > billed)
        assert bills(stopping.folder)[-1] > 50

    @routes
    @providers
    def test_a_cut_call_is_an_error(self, upstream, stopping, endpoint, model):
        upstream.play(loops("tool"))
        reply, _ = ask(stopping, endpoint, model)
        assert reply.failure
        upstream.wait_for_hang_up()

    def test_a_client_that_leaves_is_still_billed_for_the_whole_response(self, upstream, stopping):
        """LiteLLM reads on to the provider's usage then. Only a stop must cut that short."""
        stream, has_left = events.stream(RESPONSES, [("answer", events.PROSE)]), threading.Event()
        stream[-1]["response"]["usage"] = {"input_tokens": 5, "output_tokens": 7777, "total_tokens": 7782}

        def script(exchange):
            exchange.start()
            exchange.write(*events.frames(stream[:20]))
            has_left.wait()
            time.sleep(1)
            exchange.write(*events.frames(stream[20:]), b"")

        upstream.play(script)
        with request(stopping.url, "/v1/responses", {"model": "m", "input": "Hi", "stream": True}, HEADERS) as response:
            response.readline()
        has_left.set()
        wait_until(lambda: 7777 in bills(stopping.folder))

    def test_a_request_may_ask_to_be_left_alone(self, upstream, stopping):
        upstream.play(says(("answer", events.LOOP[:3000])))
        assert ask(stopping, CHAT, headers={"x-spinguard": "off"})[0].text() == events.LOOP[:3000]

    def test_a_request_without_a_key_is_still_refused(self, upstream, stopping):
        upstream.play(ANSWER)
        with pytest.raises(openai.APIStatusError):
            openai.OpenAI(base_url=stopping.url, api_key="wrong", max_retries=0).chat.completions.create(
                model="m", messages=QUESTION, stream=True
            )
        assert upstream.requests == []

    def test_a_loop_shows_in_the_gateways_log(self, upstream, stopping):
        upstream.play(loops())
        ask(stopping, CHAT)
        wait_until(lambda: "loop on chat/completions" in (stopping.folder / "log").read_text())
        wait_until(lambda: "spinguard_record" in (stopping.folder / "log").read_text())


class TestWithOptions:
    @routes
    @providers
    def test_a_whole_reply_is_recovered(self, upstream, recovering, endpoint, model):
        upstream.play(loops(), ANSWER)
        assert ask(recovering, endpoint, model, stream=False)[0].text() == events.PROSE
        wait_until(lambda: upstream.requests[0].hung_up)

    @routes
    def test_a_looping_thought_is_recovered_in_its_stream(self, upstream, recovering, endpoint):
        upstream.play(loops("reasoning"), ANSWER)
        assert ask(recovering, endpoint, "claude" if endpoint == MESSAGES else "m")[0].text() == events.PROSE

    def test_loops_are_recorded_and_counted(self, upstream, recovering):
        upstream.play(loops(), ANSWER)
        ask(recovering, CHAT, stream=False)
        record = json.loads((recovering.folder / "loops.jsonl").read_text().splitlines()[-1])
        assert (record["model"], record["action"]) == ("m", "retried")
        with request(recovering.url, "/metrics/", None, HEADERS, "GET") as response:
            assert b"spinguard_loops_total{" in response.read()


def sdk_options(upstream, model):
    base = upstream.url if model.startswith("anthropic") else f"{upstream.url}/v1"
    return {"model": model, "api_base": base, "api_key": "none", "messages": QUESTION, "stream": True}


@pytest.mark.parametrize("model", ["openai/m", "anthropic/claude"])
class TestGuardedOnTheSdk:
    def test_a_healthy_stream_passes(self, upstream, model):
        upstream.play(ANSWER)
        chunks = guarded(litellm.completion(**sdk_options(upstream, model)))
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == events.PROSE

    @pytest.mark.parametrize("channel", ["answer", "reasoning", "tool"])
    def test_a_sync_loop_is_closed(self, upstream, model, channel):
        upstream.play(loops(channel))
        with pytest.raises(LoopError) as raised:
            list(guarded(litellm.completion(**sdk_options(upstream, model))))
        assert raised.value.channel == channel
        upstream.wait_for_hang_up()

    def test_an_async_loop_is_closed(self, upstream, model):
        async def read():
            with pytest.raises(LoopError):
                async for _ in guarded(await litellm.acompletion(**sdk_options(upstream, model))):
                    pass
            await asyncio.to_thread(upstream.wait_for_hang_up)

        upstream.play(loops())
        asyncio.run(read())
