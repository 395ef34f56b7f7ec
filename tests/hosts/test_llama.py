"""A real model on llama-server. Run with .ci/hosts/llama.sh."""

import json

import pytest

from spinguard import LoopError, Policy, Settings, guarded
from support.clients import call, client, text_of
from support.docs import examples
from support.events import ENDPOINTS, asking
from support.llama import THINKING, llama_server, seconds_until_idle
from support.servers import fetch, proxy_process

CHAT = "chat/completions"
LOOPS = dict.fromkeys(ENDPOINTS, "Write a long poem about the sea.") | {"completions": "The cat sat on the mat."}


@pytest.fixture(scope="module")
def llama():
    with llama_server() as url:
        yield url


@pytest.fixture(scope="module")
def proxy(llama):
    with proxy_process(llama) as url:
        yield url


@pytest.fixture
def recover(tmp_path):
    """The flags for one retry."""
    Settings(policy=Policy(resumes=0, steers=1, compactions=0)).save(tmp_path / "settings.json")
    return "--recover", "--settings", tmp_path / "settings.json"


def assert_slot_is_freed(llama):
    seconds = seconds_until_idle(llama)
    print(f"slot free after {seconds:.3f} s")
    assert seconds < 0.5


@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_guarded_stops_a_loop(llama, endpoint):
    stream = call(client(llama, endpoint), endpoint, LOOPS[endpoint])
    with pytest.raises(LoopError):
        list(guarded(stream))
    assert_slot_is_freed(llama)


@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_the_proxy_stops_a_loop(llama, proxy, endpoint):
    received = list(call(client(proxy, endpoint), endpoint, LOOPS[endpoint]))
    assert_slot_is_freed(llama)
    [mark] = [event.spinguard for event in received if hasattr(event, "spinguard")]
    assert mark["unit"] in text_of(received)


@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_a_good_answer_is_the_same_through_the_proxy(llama, proxy, endpoint):
    direct, proxied = (
        text_of(guarded(call(client(url, endpoint), endpoint, "The capital of France is", max_tokens=20)))
        for url in (llama, proxy)
    )
    assert direct == proxied != ""


def steady(value):
    """A reply with its ids and clocks reduced to their types."""
    if isinstance(value, dict):
        varies = {"created", "created_at", "completed_at", "timings"} | ({"id"} if "logprob" not in value else set())
        return {key: type(item) if key in varies else steady(item) for key, item in value.items()}
    return [steady(item) for item in value] if isinstance(value, list) else value


def whole_requests():
    question = "What is the capital of France?"
    for endpoint in ENDPOINTS:
        path, body = asking(endpoint, question, stream=False)
        body["max_output_tokens" if endpoint == "responses" else "max_tokens"] = 12
        yield path, body
        if "messages" in body:
            yield path, {**body, "messages": [*body["messages"], {"role": "assistant", "content": "It is"}]}
        if endpoint == CHAT:
            yield path, {**body, "logprobs": True, "top_logprobs": 2}
            yield path, {**body, "stop": ["is"]}
            yield path, {**body, "response_format": {"type": "json_object"}}
        if endpoint == "completions":
            yield path, {**body, "logprobs": 2}


@pytest.mark.parametrize("flags", [[], THINKING], ids=["plain", "thinking"])
def test_a_healthy_whole_reply_under_recovery_equals_the_servers_own(flags):
    with llama_server(*flags) as llama, proxy_process(llama, "--recover") as url:
        direct, proxied = ([steady(json.loads(fetch(at, *each))) for each in whole_requests()] for at in (llama, url))
    assert proxied == direct


def test_a_whole_reply_that_loops_is_retried(llama, recover):
    messages = [{"role": "user", "content": LOOPS[CHAT]}]
    with proxy_process(llama, *recover) as url:
        reply = client(url, CHAT).chat.completions.create(model="smol", messages=messages, max_tokens=600)
    assert reply.spinguard["aborted_attempts"][0]["characters"] > 0
    assert_slot_is_freed(llama)


def test_a_loop_in_reasoning_is_retried(recover):
    with llama_server(*THINKING) as llama, proxy_process(llama, *recover) as url:
        received = list(call(client(url, CHAT), CHAT, LOOPS[CHAT], max_tokens=600))
    assert received[-1].spinguard["aborted_attempts"][0]["channel"] == "reasoning"


def test_the_examples_in_the_docs(llama, proxy, monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{llama}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", llama)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
    pages = examples("docs/integrations.md") + examples("docs/proxy.md")
    ours = [example.code for example in pages if example.tested_in == "tests/hosts/test_llama.py"]
    assert len(ours) == 3
    for code in ours:
        exec(code.replace("http://127.0.0.1:8787", proxy), {})
        assert "loop" in capsys.readouterr().out.splitlines()[-1]
