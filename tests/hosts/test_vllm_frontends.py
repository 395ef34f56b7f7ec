"""GuardedScheduler behind vLLM's other front ends: several API servers, and the one written in Rust."""

import json
import re
import urllib.request

import openai
import pytest

from hosts.rigs import vllm_replay
from hosts.rigs.serving import server

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Those of the hosts.

UNIT = " Something is missing, therefore I will check everything again."
TOOL = {"type": "function", "function": {"name": "write", "parameters": {"type": "object"}}}


def chat(url, script, **options):
    sdk = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)  # A new connection each time.
    extra = {"vllm_xargs": {"loop": UNIT, **script}}
    return sdk.chat.completions.create(
        model="smol", messages=[{"role": "user", "content": "Go."}], max_tokens=4000, extra_body=extra, **options
    )


def test_several_api_servers_each_add_the_marker_and_share_their_metrics(tmp_path):
    records = tmp_path / "records"
    options = {"api_server_count": 2, "additional_config": json.dumps({"spinguard": {"records": str(records)}})}
    with server(vllm_replay.thinker(tmp_path, scheduler_cls=vllm_replay.SCHEDULER, **options), tmp_path / "log") as url:
        records.unlink()
        records.mkdir()  # So that each record is a fault in the engine's process.
        assert [chat(url, {"head": "<think></think>"}).spinguard["kind"] for _ in range(12)] == ["periodic"] * 12
        with urllib.request.urlopen(f"{url}/metrics") as page:
            counts = re.findall(r"^spinguard_(loops|guard_faults)_total\S* (\S+)", page.read().decode(), re.MULTILINE)
    assert sorted(counts) == [("guard_faults", "12.0"), ("loops", "12.0")]


def test_behind_the_rust_front_end_the_scheduler_words_its_stops_itself(tmp_path):
    command = vllm_replay.thinker(tmp_path, scheduler_cls=vllm_replay.SCHEDULER)
    with server(command, tmp_path / "log", VLLM_USE_RUST_FRONTEND="1") as url:
        (stopped,) = chat(url, {"head": "<think>Hm.</think>"}).choices
        assert (stopped.finish_reason, len(stopped.message.content) < 2000) == ("length", True)
        (answered,) = chat(url, {"head": "<think>", "answer": "It is 42."}).choices
        assert (answered.finish_reason, answered.message.content) == ("stop", "It is 42.")
        call = {"head": '<think>Hm.</think><tool_call>\n{"name": "write", "arguments": {"text": "'}
        with pytest.raises(openai.APIError):
            list(chat(url, call, tools=[TOOL], stream=True))
