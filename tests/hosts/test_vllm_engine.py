"""GuardedScheduler in vLLM's real engine, offline: the scheduler alone, without the API server's part."""

import json

import pytest

from hosts.rigs import vllm_replay
from hosts.rigs.vllm_replay import ENGINE, MODEL, SCHEDULER
from spinguard import Config, StreamGuard, Vocabulary
from spinguard.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Those of the hosts.

LOOP = {"head": "Let me think.", "loop": " Something is missing, therefore I will check everything again."}
THOUGHT = LOOP | {"head": "<think>Let me think.", "answer": "The answer is 42."}
STOPPED = ("length", "repetition_detected")
FORCED = "\nI must answer now.</think>"  # Several tokens, and in this vocabulary so is the mark itself.


@pytest.fixture(scope="module", autouse=True)
def plugin(tmp_path_factory):
    vllm_replay.activate(tmp_path_factory.mktemp("plugin"))


def engine(model=MODEL, **options):
    from vllm import LLM

    return LLM(model, **ENGINE | {"scheduler_cls": SCHEDULER, "async_scheduling": False} | options)


def scheduler_of(llm):
    return llm.llm_engine.engine_core.engine_core.scheduler


def generate(llm, *scripts, prompt=None, **options):
    from vllm import SamplingParams

    params = [SamplingParams(**{"max_tokens": 4000} | options, extra_args=LOOP | script) for script in scripts]
    results = llm.generate([prompt or {"prompt_token_ids": [9]}] * len(params), params, use_tqdm=False)
    return [output for result in results for output in result.outputs]


def reasons(output):
    return output.finish_reason, output.stop_reason


@pytest.fixture(scope="module")
def llm():
    return engine(additional_config={"spinguard": {"preset": "pi-no-spin"}})


def test_a_synchronous_engine_stays_synchronous_and_takes_the_servers_settings(llm):
    from vllm.v1.core.sched.async_scheduler import AsyncScheduler

    assert not isinstance(scheduler_of(llm), AsyncScheduler)
    (output,) = generate(llm, {})
    assert reasons(output) == STOPPED
    assert len(output.text) - 30 < StreamGuard(Config.preset("pi-no-spin")).feed(output.text).end <= len(output.text)


@pytest.mark.parametrize("stop_as", ["length", "repetition", "error"])
def test_stop_as_is_the_finish_reason(llm, stop_as):
    assert reasons(*generate(llm, {"spinguard_stop_as": stop_as})) == (stop_as, "repetition_detected")


def test_without_the_api_servers_part_a_cut_call_is_an_error_where_it_is_streamed(llm):
    from vllm import SamplingParams

    call = LOOP | {"head": 'Sure.<tool_call>\n{"name": "write", "arguments": {"text": "'}
    assert reasons(*generate(llm, call)) == STOPPED
    llm.llm_engine.add_request("streamed", "Go.", SamplingParams(max_tokens=4000, extra_args=call))
    while llm.llm_engine.has_unfinished_requests():
        results = llm.llm_engine.step()
    assert reasons(results[0].outputs[0]) == ("error", "repetition_detected")


def test_without_a_reasoning_parser_a_looping_thought_is_stopped(llm):
    (output,) = generate(llm, THOUGHT)
    assert reasons(output) == STOPPED
    assert "</think>" not in output.text


def test_a_plain_token_limit_has_no_stop_reason(llm):
    assert reasons(*generate(llm, {}, max_tokens=10)) == ("length", None)


def test_a_fault_is_counted_and_costs_only_its_own_request_the_guard(llm, monkeypatch):
    scheduler = scheduler_of(llm)
    sound, faults = scheduler._guards._find, scheduler.guard_faults
    monkeypatch.setattr(scheduler._guards, "_find", lambda key: 1 / 0 if "bad" in sound(key).options else sound(key))
    assert [reasons(output) for output in generate(llm, {"bad": 1}, {})] == [("length", None), STOPPED]
    assert scheduler.guard_faults == faults + 1


def test_a_request_frees_its_guard_however_it_ends(llm):
    from vllm import SamplingParams

    scheduler = scheduler_of(llm)
    llm.llm_engine.add_request("aborted", "Go.", SamplingParams(max_tokens=100))
    llm.llm_engine.step()
    assert len(scheduler._guards) == 1
    llm.llm_engine.abort_request(["aborted"])
    outputs = generate(llm, {}, {"head": "So.<|im_end|>"}, {"spinguard": "off"})
    assert [reasons(output) for output in outputs] == [STOPPED, ("stop", None), ("length", None)]
    assert (len(scheduler._guards), scheduler._stopping) == (0, set())


def test_a_settings_file_can_leave_the_guard_to_requests_that_ask(tmp_path):
    Settings(enabled=False).save(tmp_path / "settings.json")
    llm = engine(additional_config={"spinguard": str(tmp_path / "settings.json")})
    assert [reasons(output) for output in generate(llm, {}, {"spinguard": "on"})] == [("length", None), STOPPED]


def test_shadow_mode_for_a_model_changes_no_reply_and_records_how_each_ended(tmp_path):
    settings = {"models": {"HuggingFaceTB/*": {"shadow": True}}, "records": str(tmp_path / "records")}
    llm = engine(additional_config={"spinguard": settings | {"request_options": False}})
    recovers = {"head": LOOP["loop"] * 150 + " Done. THE END"}
    outputs = [*generate(llm, {"spinguard": "on"}), *generate(llm, recovers, stop="THE END")]
    outputs += generate(llm, {"head": recovers["head"] + "<|im_end|>"})
    assert [reasons(output) for output in outputs] == [("length", None), ("stop", "THE END"), ("stop", None)]
    records = [json.loads(line) for line in (tmp_path / "records").read_text().splitlines()]
    assert [(record["action"], record["ending"], record["length"], record["model"]) for record in records] == [
        ("shadowed", ending, len(output.token_ids), MODEL)
        for ending, output in zip(("length", "finished", "finished"), outputs, strict=True)
    ]


def test_without_a_tokenizer_raw_ids_are_guarded():
    assert reasons(*generate(engine(skip_tokenizer_init=True), {})) == STOPPED


def test_the_vllm_rule_stops_one_step_after_vllms_own():
    from vllm.sampling_params import RepetitionDetectionParams

    rule = {"max_pattern_size": 20, "min_count": 3}
    llm = engine(additional_config={"spinguard": Config.vllm(**rule).to_dict() | {"stop_as": "repetition"}})
    (ours,) = generate(llm, {})
    (theirs,) = generate(llm, {"spinguard": "off"}, repetition_detection=RepetitionDetectionParams(**rule))
    assert (ours.token_ids[:-1], reasons(ours)) == (theirs.token_ids, reasons(theirs))


def test_a_changed_vllm_is_refused_at_start_up(monkeypatch):
    from vllm.v1.core.sched.output import SchedulerOutput

    monkeypatch.delattr(SchedulerOutput, "pending_structured_output_tokens")
    with pytest.raises(RuntimeError, match=r"cannot guard vLLM 0.36.0: SchedulerOutput.pending\w+ is gone"):
        engine()


@pytest.mark.parametrize("file", ["tekken_240911.json", "mistral_instruct_tokenizer_241114.model.v7"])
def test_vllms_mistral_tokenizers_give_their_bytes_and_their_turns(file):
    from importlib.resources import files

    from transformers import MistralCommonBackend
    from vllm.tokenizers.mistral import MistralTokenizer

    from spinguard.engine import ChatFormat

    tokenizer = MistralTokenizer(MistralCommonBackend(files("mistral_common") / "data" / file))
    vocabulary, text = Vocabulary.from_tokenizer(tokenizer), "Two  words,\n\t鱻 and 🦜"
    ids = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
    assert b"".join(vocabulary[token] for token in ids).decode().lstrip() == text + "</s>"

    chat = [{"role": role, "content": f"From the {role}."} for role in ("user", "assistant", "user")]
    said = "".join(ChatFormat(tokenizer).said(tokenizer.apply_chat_template(chat)))
    assert (said.count("From the user."), said.count("assistant")) == (2, 0)


DRAFTS = {"speculative_config": {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}}
MODES = {
    "sync": {},
    "async": {"async_scheduling": True},
    "async, three steps deep": {"async_scheduling": True, "async_scheduling_depth": 3},
    "sync with drafts": DRAFTS,
    "async with drafts": {"async_scheduling": True, **DRAFTS},
}


@pytest.fixture(scope="module", params=MODES)
def thinker(request):
    """An engine with a reasoning parser, and with room in its cache for only a few requests at a time."""
    from vllm.config import ReasoningConfig

    config = ReasoningConfig(reasoning_end_str=FORCED)
    cache = {
        "block_size": 16,
        "num_gpu_blocks_override": 260,
        "max_model_len": 4096,
        "max_num_seqs": 64,
        "max_num_batched_tokens": 256,
    }
    llm = engine(reasoning_parser="olmo3", reasoning_config=config, **cache, **MODES[request.param])
    yield llm
    assert (len(scheduler_of(llm)._guards), scheduler_of(llm).guard_faults) == (0, 0)


def assert_answered(output, answer=THOUGHT["answer"]):
    thought, forced, rest = output.text.partition(FORCED)
    assert (forced, rest, output.finish_reason) == (FORCED, answer, "stop")
    assert (THOUGHT["head"] + LOOP["loop"] * 400).startswith(thought)


def test_a_looping_thought_is_ended_and_the_model_answers(thinker):
    assert_answered(*generate(thinker, THOUGHT))


def test_each_choice_is_treated_by_itself(thinker):
    first, healthy, last = generate(thinker, THOUGHT | {"healthy": [1], "healthy_text": THOUGHT["answer"]}, n=3)
    assert_answered(first)
    assert_answered(last)
    assert (healthy.text, healthy.finish_reason) == (THOUGHT["answer"], "stop")


def test_a_loop_in_the_forced_answer_stops_the_request(thinker):
    (output,) = generate(thinker, THOUGHT | {"answer_loop": " And that is all that there is to say."})
    assert reasons(output) == STOPPED
    assert output.text.count("</think>") == 1
    answer = output.text.partition(FORCED)[2]
    assert len(answer) - 60 < StreamGuard().feed(answer).end <= len(answer)


def test_a_forced_answer_obeys_its_grammar_beside_requests_that_have_none(thinker):
    from vllm import SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    def params(script, regex=None):
        bounds = regex and StructuredOutputsParams(regex=regex)
        return SamplingParams(max_tokens=4000, extra_args=script, structured_outputs=bounds)

    late = THOUGHT | {"head": THOUGHT["head"] + LOOP["loop"]}
    results = thinker.generate(["Go."] * 3, [params(THOUGHT, "Yes"), params(THOUGHT), params(late, "No")])
    for result, answer in zip(results, ("Yes", THOUGHT["answer"], "No"), strict=True):
        assert_answered(result.outputs[0], answer)


@pytest.mark.parametrize("options", [{"bad_words": ["must"]}, {"allowed_token_ids": list(range(1000))}], ids=list)
def test_a_request_that_forbids_a_forced_token_is_stopped(thinker, options):
    (output,) = generate(thinker, THOUGHT, **options)
    assert reasons(output) == STOPPED
    assert "I must" not in output.text


def test_thoughts_are_ended_and_loops_stopped_while_a_full_cache_preempts_requests(thinker, monkeypatch):
    scheduler, preempted = scheduler_of(thinker), []
    preempt = scheduler._preempt_request
    monkeypatch.setattr(scheduler, "_preempt_request", lambda *a, **k: (preempted.append(a), preempt(*a, **k))[1])
    outputs = generate(thinker, *[THOUGHT, LOOP] * 32)
    assert preempted
    for output in outputs[::2]:
        assert_answered(output)
    assert {reasons(output) for output in outputs[1::2]} == {STOPPED}


@pytest.mark.parametrize("steps", [0, 1, 2, 4])
def test_a_preemption_in_the_middle_of_the_forced_tokens_loses_none(thinker, steps):
    from vllm import SamplingParams
    from vllm.sampling_params import RequestOutputKind

    engine, guards = thinker.llm_engine, scheduler_of(thinker)._guards
    params = SamplingParams(max_tokens=4000, extra_args=THOUGHT, output_kind=RequestOutputKind.FINAL_ONLY)
    engine.add_request("preempted", "Go.", params)
    while not guards.ending_thoughts:
        assert not engine.step()
    results = [result for _ in range(steps) for result in engine.step()]
    assert engine.reset_prefix_cache(reset_running_requests=True)
    while engine.has_unfinished_requests():
        results += engine.step()
    assert_answered(results[0].outputs[0])


def test_a_worker_that_ignores_the_mask_gets_a_stop_instead(thinker, monkeypatch):
    monkeypatch.setattr("vllm_replay.worker.ReplayWorker.allowed_by", lambda self, masks: {})
    (output,) = generate(thinker, THOUGHT)
    assert reasons(output) == STOPPED
    assert len(output.text) < StreamGuard().feed(output.text).end + 600
