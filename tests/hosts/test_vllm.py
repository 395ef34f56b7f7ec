"""GuardedScheduler in the real vLLM: as a server with async scheduling, and offline without."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import openai
import pytest

from hosts.rigs import vllm_replay
from hosts.rigs.vllm_replay import ENGINE, MODEL, SCHEDULER
from spinguard import Config, StreamGuard, Vocabulary
from spinguard.settings import Settings
from support.docs import examples

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Those of the hosts.

PORT = 18432
URL = f"http://127.0.0.1:{PORT}/v1"
LOOP = {"head": "Let me think.", "loop": " Something is missing, therefore I will check everything again."}


@pytest.fixture(scope="module", autouse=True)
def plugin(tmp_path_factory):
    vllm_replay.activate(tmp_path_factory.mktemp("plugin"))


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


@pytest.fixture(scope="module")
def server_log(tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    flags = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in ENGINE.items()]
    command = [Path(sys.executable).with_name("vllm"), "serve", MODEL, "--host=127.0.0.1", f"--port={PORT}", *flags]
    command += ["--async-scheduling", "--scheduler-cls", SCHEDULER]
    assert not is_listening(), f"port {PORT} is taken"
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        deadline = time.monotonic() + 300
        while not is_listening():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield log
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.fixture
def client(server_log):
    with openai.OpenAI(base_url=URL, api_key="none", max_retries=0) as client:
        yield client


def complete(client, options=None, max_tokens=4000, **body):
    extra = {"vllm_xargs": LOOP | (options or {}), **body}
    return client.completions.create(model=MODEL, prompt="Go.", max_tokens=max_tokens, extra_body=extra).choices[0]


def test_a_loop_ends_with_vllms_own_finish_reason(client, server_log):
    choice = complete(client)
    assert (choice.finish_reason, choice.stop_reason) == ("repetition", "repetition_detected")
    assert StreamGuard().feed(choice.text) is not None
    assert StreamGuard().feed(choice.text[:-30]) is None
    assert "spinguard stopped request" in server_log.read_text()
    assert "check everything" not in server_log.read_text()


def test_each_choice_of_a_streamed_chat_is_stopped(client):
    stream = client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": "Go."}], n=2, stream=True, extra_body={"vllm_xargs": LOOP}
    )
    reasons = {choice.index: choice.finish_reason for chunk in stream for choice in chunk.choices}
    assert reasons == {0: "repetition", 1: "repetition"}


def test_a_looping_prompt_is_not_held_against_the_answer(client):
    reply = client.completions.create(model=MODEL, prompt=LOOP["loop"] * 400, max_tokens=20)
    assert reply.choices[0].finish_reason == "length"


@pytest.mark.parametrize(
    "options",
    [
        {"spinguard": "off"},
        {"spinguard": False},
        {"spinguard_periodic": False, "spinguard_variation": "off", "spinguard_recycled": 0},
    ],
)
def test_a_request_can_switch_the_guard_off(client, options):
    assert complete(client, options).finish_reason == "length"


def test_a_request_can_bring_its_own_settings(client):
    text = complete(client, {"spinguard_preset": "pi-no-spin", "spinguard_min_repeats": 3}).text
    hit = StreamGuard(Config.preset("pi-no-spin", min_repeats=3)).feed(text)
    assert len(text) - 30 < hit.end <= len(text)


@pytest.mark.parametrize(
    "options",
    [
        {"spinguard": "maybe"},
        {"spinguard": ["off"]},
        {"spinguard_sensitivity": "\x1b[31m\nERROR forged"},
        {"spinguard_max_unit": 2**62},
        {"spinguard_max_unit": 1_000_000},
        {"spinguard_max_unit": 1.5},
        {"spinguard_preset": [1]},
        {"spinguard_periodic": 7},
        {"spinguard_\nERROR forged": 1},
        {"spinguard_self": 1},
    ],
    ids=ascii,
)
def test_a_bad_value_leaves_the_servers_settings_in_force(client, server_log, options):
    expected, logged = complete(client).text, len(server_log.read_text())
    choice = complete(client, options)
    assert (choice.text, choice.finish_reason) == (expected, "repetition")
    log = server_log.read_text()[logged:]
    assert "uses the server's settings" in log
    assert "\x1b[31m" not in log
    assert r"\nERROR forged" in log or "forged" not in log


def test_the_stop_waits_for_min_tokens(client):
    choice = complete(client, {"spinguard_preset": "pi-no-spin"}, min_tokens=900, return_token_ids=True)
    assert (choice.finish_reason, len(choice.token_ids)) == ("repetition", 900)


def test_of_1000_concurrent_requests_exactly_the_looping_half_is_stopped(server_log):
    async def reason(session, script, max_tokens):
        body = {"model": MODEL, "prompt": "Go.", "max_tokens": max_tokens, "vllm_xargs": script}
        async with session.post(f"{URL}/completions", json=body) as response:
            return (await response.json())["choices"][0]["finish_reason"]

    async def reasons():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(reason(session, *request) for request in vllm_replay.crowd(1000, 800)))

    assert asyncio.run(reasons()) == ["length", "repetition"] * 500


def test_the_docs_example(client):
    (example,) = [e for e in examples("docs/engines.md") if e.tested_in == "tests/hosts/test_vllm.py"]
    namespace = {}
    exec(example.code.replace("http://127.0.0.1:8000/v1", URL), namespace)
    assert namespace["reply"].choices[0].finish_reason == "repetition"


def engine(**options):
    from vllm import LLM

    return LLM(MODEL, scheduler_cls=SCHEDULER, async_scheduling=False, **ENGINE, **options)


def scheduler_of(llm):
    return llm.llm_engine.engine_core.engine_core.scheduler


def generate(llm, *scripts, **options):
    from vllm import SamplingParams

    params = [SamplingParams(max_tokens=4000, extra_args=LOOP | script, **options) for script in scripts]
    return [output.outputs[0] for output in llm.generate([{"prompt_token_ids": [9]}] * len(params), params)]


@pytest.fixture(scope="module")
def llm():
    return engine(additional_config={"spinguard": {"preset": "pi-no-spin"}})


def test_a_synchronous_engine_stays_synchronous_and_takes_the_servers_settings(llm):
    from vllm.v1.core.sched.async_scheduler import AsyncScheduler

    assert not isinstance(scheduler_of(llm), AsyncScheduler)
    (output,) = generate(llm, {})
    assert output.finish_reason == "repetition"
    assert len(output.text) - 30 < StreamGuard(Config.preset("pi-no-spin")).feed(output.text).end <= len(output.text)


def test_a_fault_in_opening_a_guard_is_counted_and_spares_the_engine(llm, monkeypatch):
    scheduler = scheduler_of(llm)
    sound, faults = scheduler._open_slot, scheduler.guard_faults
    monkeypatch.setattr(scheduler, "_open_slot", lambda r: 1 / 0 if "bad" in r.sampling_params.extra_args else sound(r))
    assert [output.finish_reason for output in generate(llm, {"bad": 1}, {})] == ["length", "repetition"]
    assert scheduler.guard_faults == faults + 1


def test_a_step_that_the_pool_refuses_costs_only_the_request_at_fault_its_guard(llm, monkeypatch):
    scheduler = scheduler_of(llm)
    sound, faults = scheduler._open_slot, scheduler.guard_faults

    def open_slot(request):
        slot = sound(request)
        if "bad" in request.sampling_params.extra_args:
            scheduler._pool.close(slot)
        return slot

    (expected,) = generate(llm, {})
    monkeypatch.setattr(scheduler, "_open_slot", open_slot)
    bad, good = generate(llm, {"bad": 1}, {})
    assert (bad.finish_reason, good.finish_reason, good.text) == ("length", "repetition", expected.text)
    assert scheduler.guard_faults == faults + 1


def test_a_request_frees_its_slot_however_it_ends(llm):
    from vllm import SamplingParams

    scheduler = scheduler_of(llm)
    llm.llm_engine.add_request("aborted", "Go.", SamplingParams(max_tokens=100))
    llm.llm_engine.step()
    assert len(scheduler._pool) == 1
    llm.llm_engine.abort_request(["aborted"])
    outputs = generate(llm, {}, {"head": "So.<|im_end|>"}, {"spinguard": "off"})
    assert [output.finish_reason for output in outputs] == ["repetition", "stop", "length"]
    assert (len(scheduler._pool), scheduler._slots, scheduler._looping) == (0, {}, set())


def test_a_settings_file_can_leave_the_guard_to_requests_that_ask(tmp_path):
    Settings(enabled=False).save(tmp_path / "settings.json")
    llm = engine(additional_config={"spinguard": str(tmp_path / "settings.json")})
    assert [output.finish_reason for output in generate(llm, {}, {"spinguard": "on"})] == ["length", "repetition"]


def test_without_a_tokenizer_raw_ids_are_guarded():
    (output,) = generate(engine(skip_tokenizer_init=True), {})
    assert output.finish_reason == "repetition"


def test_the_vllm_rule_stops_one_step_after_vllms_own():
    from vllm.sampling_params import RepetitionDetectionParams

    rule = {"max_pattern_size": 20, "min_count": 3}
    llm = engine(additional_config={"spinguard": Config.vllm(**rule).to_dict()})
    (ours,) = generate(llm, {})
    (theirs,) = generate(llm, {"spinguard": "off"}, repetition_detection=RepetitionDetectionParams(**rule))
    assert (ours.token_ids[:-1], ours.finish_reason, ours.stop_reason) == (
        theirs.token_ids,
        "repetition",
        theirs.stop_reason,
    )


@pytest.mark.parametrize(
    ("name", "replacement", "message"),
    [
        ("_update_request_with_output", None, "is gone"),
        ("_update_request_with_output", lambda self, request, tokens: None, r"is now \(self, request, tokens\)"),
        ("update_from_output", lambda self, scheduled, output: None, "no longer calls"),
    ],
)
def test_a_changed_hook_is_refused_at_start_up(monkeypatch, name, replacement, message):
    from vllm.v1.core.sched.scheduler import Scheduler

    if replacement:
        monkeypatch.setattr(Scheduler, name, replacement)
    else:
        monkeypatch.delattr(Scheduler, name)
    with pytest.raises(RuntimeError, match=f"cannot guard vLLM 0.36.0: .*{message}"):
        engine()


@pytest.mark.parametrize("file", ["tekken_240911.json", "mistral_instruct_tokenizer_241114.model.v7"])
def test_vllms_mistral_tokenizers_give_their_bytes(file):
    import mistral_common
    from transformers import MistralCommonBackend
    from vllm.tokenizers.mistral import MistralTokenizer

    tokenizer = MistralTokenizer(MistralCommonBackend(Path(mistral_common.__file__).parent / "data" / file))
    vocabulary, text = Vocabulary.from_tokenizer(tokenizer), "Two  words,\n\t鱻 and 🦜"
    ids = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
    assert b"".join(vocabulary[token] for token in ids).decode().lstrip() == text + "</s>"
