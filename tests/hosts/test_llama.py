"""A real model on llama-server. Run with .ci/hosts/llama.sh."""

import pytest

from spinguard import LoopError, Policy, Settings, guarded
from support.clients import call, client, text_of
from support.docs import examples
from support.events import ENDPOINTS
from support.llama import THINKING, llama_server, seconds_until_idle
from support.servers import proxy_process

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
    Settings(policy=Policy(steers=1, compactions=0)).save(tmp_path / "settings.json")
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


def test_recovery_returns_a_whole_completion_like_the_servers_own(llama, recover):
    def ask(url, prompt):
        messages = [{"role": "user", "content": prompt}]
        return client(url, CHAT).chat.completions.create(model="smol", messages=messages, max_tokens=600)

    with proxy_process(llama, *recover) as url:
        direct, proxied = (ask(each, "What is the capital of France?") for each in (llama, url))
        assert (proxied.choices, proxied.usage) == (direct.choices, direct.usage)
        assert ask(url, LOOPS[CHAT]).spinguard["aborted_attempts"][0]["characters"] > 0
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
