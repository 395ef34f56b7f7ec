"""SGLang's real server and scheduler, with a tiny model on the CPU. Run with .ci/hosts/sglang.sh."""

import json
import re
import sys
import urllib.request
from pathlib import Path

import anthropic
import openai
import pytest

from hosts.rigs.serving import server
from spinguard import Config, StreamGuard
from spinguard.settings import Settings
from support.servers import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = Config.preset("pi-no-spin", min_unit=8, min_repeats=4)  # So that loops are short.
UNIT = "I will check the file again. "
CHAT = [{"role": "user", "content": "Go."}]
TOOL = {"type": "function", "function": {"name": "write", "parameters": {"type": "object"}}}


def save_parrot(path):
    """SmolLM2's tokenizer on one small layer, whose weights make it say " again" whatever it reads."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = AutoConfig.from_pretrained(MODEL, num_hidden_layers=1, hidden_size=64, intermediate_size=64, **heads)
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        embeddings = model.get_input_embeddings().weight  # The output layer shares them.
        embeddings.fill_(1)
        embeddings[tokenizer.encode(" again")] = 2
    tokenizer.save_pretrained(path)
    model.save_pretrained(path)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sglang")


@pytest.fixture(scope="module")
def url(folder):
    model = save_parrot(folder / "model")
    Settings(CONFIG, records=folder / "records").save(folder / "settings.json")
    command = [sys.executable, Path(__file__).parent / "rigs/sglang_cpu/launch.py", "--model-path", model]
    command += ["--served-model-name=smol", "--device=cpu", "--dtype=float32", "--attention-backend=torch_native"]
    command += ["--max-total-tokens=8192", "--tool-call-parser=qwen"]
    environment = {"SPINGUARD_SGLANG": str(folder / "settings.json"), "SGLANG_USE_CPU_ENGINE": "1"}
    with server(command, folder / "log", **environment, HF_HUB_OFFLINE="1", GLOO_SOCKET_IFNAME="lo") as url:
        yield url
    assert "spinguard failed" not in (folder / "log").read_text()


@pytest.fixture
def sdk(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as sdk:
        yield sdk


def say(sdk, text, options=None, **fields):
    """Have the model write `text`, by a regex that allows nothing else."""
    body = {"regex": re.sub(r"([.{}\[\]])", r"\\\1", text), "custom_params": options}
    return sdk.chat.completions.create(model="smol", messages=CHAT, max_tokens=200, extra_body=body, **fields)


def records(folder, request_id):
    lines = map(json.loads, (folder / "records").read_text().splitlines())
    return [record for record in lines if record["request_id"] == request_id]


def test_the_models_own_loop_is_stopped_at_the_verdict_on_its_text(sdk, folder):
    reply = sdk.chat.completions.create(model="smol", messages=CHAT, temperature=0, max_tokens=1500)
    (choice,) = reply.choices
    assert (choice.finish_reason, choice.stop_reason) == ("length", "repetition_detected")
    hit = StreamGuard(CONFIG).feed(choice.message.content)
    assert len(choice.message.content) - 30 < hit.end == reply.spinguard["end"]
    wait_until(lambda: records(folder, reply.id))
    (record,) = records(folder, reply.id)
    assert [record[key] for key in ("model", "action", "ending")] == ["smol", "stopped", "stopped"]
    assert record["length"] == reply.usage.completion_tokens


def test_a_healthy_reply_passes(sdk):
    reply = say(sdk, "It is 42.")
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("It is 42.", "stop")
    assert not hasattr(reply, "spinguard")


def test_each_choice_of_a_stream_is_stopped_and_the_usage_follows(sdk):
    events = list(say(sdk, UNIT * 12, n=2, stream=True, stream_options={"include_usage": True}))
    marked = [(e.spinguard["choice"], e.choices[0].finish_reason) for e in events if hasattr(e, "spinguard")]
    assert sorted(marked) == [(0, "length"), (1, "length")]
    assert events[-1].usage.completion_tokens > 40


def test_a_cut_call_ends_its_stream_with_an_error(sdk):
    call = '<tool_call>\n{"name": "write", "arguments": {"text": "' + UNIT * 12
    with pytest.raises(openai.APIError, match="must not be run"):
        list(say(sdk, call, tools=[TOOL], stream=True))
    (choice,) = say(sdk, call, tools=[TOOL]).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("length", None)


def test_thought_and_answer_get_a_guard_each(sdk):
    assert say(sdk, f"<think>{UNIT * 3}</think>{UNIT * 3}").choices[0].finish_reason == "stop"


def test_a_request_can_ask_for_off_in_a_header_and_for_shadow_in_its_body(sdk, folder):
    off = say(sdk, UNIT * 5, extra_headers={"X-Spinguard": "off"})
    shadowed = say(sdk, UNIT * 5, {"spinguard": "shadow"})
    assert [reply.choices[0].message.content for reply in (off, shadowed)] == [UNIT * 5] * 2
    wait_until(lambda: records(folder, shadowed.id))
    assert [(record["action"], record["ending"]) for record in records(folder, shadowed.id)] == [
        ("shadowed", "finished")
    ]
    assert records(folder, off.id) == []


def test_responses_and_messages_read_as_cut_short(sdk, url):
    request = {"model": "smol", "stream": True, "extra_body": {"temperature": 0}}
    *_, last = sdk.responses.create(input=CHAT, max_output_tokens=1500, **request)
    assert (last.type, last.spinguard["kind"]) == ("response.incomplete", "periodic")
    messages = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0).messages
    *_, delta, _ = messages.create(messages=CHAT, max_tokens=1500, **request)
    assert (delta.delta.stop_reason, delta.spinguard["kind"]) == ("max_tokens", "periodic")


def test_the_native_api_has_the_marker_in_its_finish_reason(url):
    body = json.dumps({"text": "Go.", "sampling_params": {"regex": "Check again, " * 12, "max_new_tokens": 200}})
    request = urllib.request.Request(f"{url}/generate", body.encode(), {"content-type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        reason = json.load(reply)["meta_info"]["finish_reason"]
    assert (reason["type"], reason["matched"], reason["spinguard"]["period"]) == ("length", "repetition_detected", 13)
