"""LoopCriteria in the real `generate`: SmolLM2 left to itself, and tiny models that follow a script."""

import pytest
import torch
import transformers

from spinguard import Config, StreamGuard
from spinguard.analysis import shifted
from spinguard.cli.bench import workload
from spinguard.engine import Guards
from spinguard.integrations import _generate_calls
from spinguard.integrations.transformers import LoopCriteria
from support.docs import examples

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = Config.preset("pi-no-spin")
LOOP = "Let me see." + " I will check again." * 200
HEALTHY = "".join(workload()[:1000])


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(NAME, padding_side="left")


@pytest.fixture(scope="module")
def model(tokenizer):
    torch.manual_seed(0)
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), tokenizer.eos_token_id)
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1, n_positions=2048, **special
    )
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.fixture(scope="module")
def t5(tokenizer):
    config = transformers.T5Config(vocab_size=len(tokenizer), d_model=8, d_ff=8, num_layers=1, decoder_start_token_id=0)
    return transformers.T5ForConditionalGeneration(config).eval()


def generate(model, tokenizer, prompts, answers, *, criteria=None, prompt_length=None, tokens=200, **options):
    """Make the model give `answers`, and return the criteria and the new ids."""
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    start = prompt_length or inputs.input_ids.shape[1]
    scripts = [tokenizer.encode(answer) for answer in answers]

    def follow_script(input_ids, scores):
        forced = torch.full_like(scores, -1e4)
        for row, script in enumerate(scripts):
            forced[row, script[min(input_ids.shape[1] - start, len(script) - 1)]] = 0
        return forced

    criteria = criteria or LoopCriteria(tokenizer, config=CONFIG)
    output = model.generate(
        **inputs, max_new_tokens=tokens, logits_processor=[follow_script], stopping_criteria=[criteria], **options
    )
    return criteria, output[:, start:]


def test_the_docs_example_stops_smollm2():
    (example,) = [e for e in examples("docs/transformers.md") if e.tested_in == "tests/hosts/test_transformers.py"]
    namespace = {}
    exec(example.code, namespace)
    hit = namespace["criteria"].detections[0]
    assert "A realm of endless wonder" in hit.unit
    assert hit == StreamGuard().feed(namespace["text"])
    assert len(namespace["text"]) < hit.end + 300


def test_only_the_looping_row_of_a_padded_batch_stops(model, tokenizer):
    criteria, ids = generate(model, tokenizer, ["Hi.", LOOP, "Go on."], [HEALTHY, HEALTHY, LOOP])
    assert criteria.detections == {2: StreamGuard(CONFIG).feed(LOOP)}
    assert ids[0].tolist() == ids[1].tolist() == tokenizer.encode(HEALTHY)[:200]
    assert tokenizer.decode(ids[2], skip_special_tokens=True) == LOOP[: criteria.detections[2].end]


@pytest.mark.parametrize("pad", ["<|im_end|>", "<|endoftext|>", "!"])
def test_the_padding_of_a_finished_row_is_no_loop(model, tokenizer, pad):
    answers = ["Done.<|im_end|>", HEALTHY]
    criteria, ids = generate(model, tokenizer, ["A", "B"], answers, pad_token_id=tokenizer.convert_tokens_to_ids(pad))
    assert tokenizer.decode(ids[0]).endswith(pad * 150)
    assert criteria.detections == {}


def test_the_padding_after_another_criterion_is_no_loop(model, tokenizer):
    stop = transformers.StopStringCriteria(tokenizer, ["FINIS"])
    criteria = LoopCriteria(tokenizer, 1, CONFIG)
    both = transformers.StoppingCriteriaList([stop, criteria])
    _, ids = generate(model, tokenizer, ["A", "B"], ["So. FINIS and more", HEALTHY], criteria=both)
    assert tokenizer.decode(ids[0]).endswith("FINIS" + "<|im_end|>" * (200 - len(tokenizer.encode("So. FINIS"))))
    assert criteria.detections == {}


def test_a_flood_of_one_token_is_a_loop(model, tokenizer):
    criteria, _ = generate(model, tokenizer, ["A", "B"], ["Well!", HEALTHY])
    assert criteria.detections == {0: StreamGuard(CONFIG).feed("Well" + "!" * 200)}
    criteria, ids = generate(model, tokenizer, ["A"], ["<|endoftext|>"])
    assert (ids.shape[1], criteria.detections[0].unit) == (7, "<|endoftext|>")


@pytest.mark.parametrize("drafter", ["prompt lookup", "assistant model"])
def test_assisted_decoding_gives_the_same_verdict(model, tokenizer, drafter):
    widths = []

    class Watched(LoopCriteria):
        def __call__(self, input_ids, scores):
            widths.append(input_ids.shape[1])
            return super().__call__(input_ids, scores)

    prompt, answer = "Say: I will check again. I will", " check again. I will" * 100
    start = len(tokenizer.encode(prompt))
    options = {"prompt_lookup_num_tokens": 4} if drafter == "prompt lookup" else {"assistant_model": model}
    criteria, ids = generate(
        model, tokenizer, [prompt], [answer], criteria=Watched(tokenizer, config=CONFIG), **options
    )
    assert widths[0] > start + 1
    assert criteria.detections == {0: StreamGuard(CONFIG).feed(answer)}
    assert ids.shape[1] < 100


def test_the_vllm_rule_counts_tokens(model, tokenizer):
    criteria = LoopCriteria(tokenizer, 1, Config.vllm(max_pattern_size=8, min_count=3))
    _, ids = generate(model, tokenizer, ["A"], ["See www.example.com" + " go on" * 9], criteria=criteria)
    assert tokenizer.decode(ids[0]) == "See www.example.com go on go on go on"


def test_an_encoder_decoder_model(t5, tokenizer):
    criteria, _ = generate(t5, tokenizer, ["Translate this."], [LOOP], prompt_length=1)
    assert criteria.detections == {0: StreamGuard(CONFIG).feed(LOOP)}
    with pytest.raises(ValueError, match="1 for an encoder-decoder model"):
        generate(t5, tokenizer, ["Translate this."], [LOOP], prompt_length=1, criteria=LoopCriteria(tokenizer, 4))


@pytest.mark.parametrize("do_sample", [False, True])
def test_beam_search_is_refused_at_once(model, tokenizer, do_sample):
    inputs = tokenizer(["A"], return_tensors="pt")
    with pytest.raises(ValueError, match="beam search"):
        model.generate(
            **inputs, num_beams=2, do_sample=do_sample, max_new_tokens=2, stopping_criteria=[LoopCriteria(tokenizer, 1)]
        )


def test_each_generation_starts_afresh(model, tokenizer):
    criteria, ids = generate(model, tokenizer, ["A"], [LOOP])
    next_turn = "A" + tokenizer.decode(ids[0]) + " Stop that."
    for prompts in ([next_turn], ["A"], ["A", "B"]):
        _, ids = generate(model, tokenizer, prompts, [HEALTHY] * len(prompts), criteria=criteria, tokens=20)
        assert (ids.shape[1], criteria.detections) == (20, {})
        generate(model, tokenizer, ["A"], [LOOP], criteria=criteria)
        assert criteria.detections == {0: StreamGuard(CONFIG).feed(LOOP)}


def test_a_given_prompt_length_makes_a_prefill_count(model, tokenizer):
    prefill = " I will check again." * 6
    criteria, ids = generate(model, tokenizer, ["A" + prefill], [prefill], criteria=LoopCriteria(tokenizer, 1, CONFIG))
    assert (ids.shape[1], criteria.detections) == (5, {0: StreamGuard(CONFIG).feed(prefill * 2)})


def test_a_prompt_given_as_embeddings(model, tokenizer):
    criteria, token = LoopCriteria(tokenizer, config=CONFIG), tokenizer.convert_tokens_to_ids("hello")
    model.generate(
        inputs_embeds=torch.zeros(1, 5, 8),
        sequence_bias=[[[token], 99.0]],
        max_new_tokens=50,
        stopping_criteria=[criteria],
    )
    assert criteria.detections == {0: StreamGuard(CONFIG).feed("hello" * 50)}


def chat(tokenizer, *contents):
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(contents)]
    return tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)


def test_only_the_users_words_excuse_repetition(model, tokenizer):
    prompts = [chat(tokenizer, f"Copy this: {LOOP}"), chat(tokenizer, "Hi."), chat(tokenizer, "Hi.", LOOP, "Go on.")]
    criteria, _ = generate(model, tokenizer, prompts, [LOOP] * 3, criteria=LoopCriteria(tokenizer), tokens=500)
    assert criteria.detections == dict.fromkeys((1, 2), StreamGuard().feed(LOOP))


def test_an_answer_may_repeat_its_thought(model, tokenizer):
    thought = "<think>" + " I will check again." * 5 + "</think>"
    answers = [thought + " I will check again." * 5 + HEALTHY, thought + LOOP]
    criteria, ids = generate(model, tokenizer, ["A", "B"], answers)
    assert criteria.detections == {1: shifted(StreamGuard(CONFIG).feed(LOOP), len(thought))}
    assert tokenizer.decode(ids[1], skip_special_tokens=True) == answers[1][: criteria.detections[1].end]


def test_a_loop_in_a_tool_call_counts_from_the_start_of_the_output(model, tokenizer):
    before, call = '<tool_call>{"name": "a"}</tool_call><tool_call>', '{"name": "write", "text": "' + LOOP
    criteria, _ = generate(model, tokenizer, ["A"], [before + call])
    assert criteria.detections == {0: shifted(StreamGuard(CONFIG).feed(call), len(before))}


def test_an_encoders_input_is_the_prompt(t5, tokenizer):
    prompts = ["Say 'I will check again.' 200 times.", "Is it done?"]
    options = {"criteria": LoopCriteria(tokenizer), "prompt_length": 1, "do_sample": True, "num_return_sequences": 2}
    criteria, _ = generate(t5, tokenizer, prompts, [LOOP] * 4, tokens=400, **options)
    assert sorted(criteria.detections) == [2, 3]


def test_it_guards_without_the_variables_of_generate(model, tokenizer, monkeypatch):
    monkeypatch.setattr(_generate_calls, "_callers", dict)
    criteria, _ = generate(model, tokenizer, ["Tell me about it."], [LOOP])
    assert criteria.detections == {0: StreamGuard(CONFIG).feed(LOOP)}


@pytest.mark.parametrize("method", ["__init__", "feed", "_decide"])
def test_a_fault_in_the_guard_is_logged_and_generation_goes_on(model, tokenizer, caplog, monkeypatch, method):
    monkeypatch.setattr(Guards, method, None)
    criteria, ids = generate(model, tokenizer, ["A"], [LOOP])
    assert (ids.shape[1], criteria.faults) == (200, 1)
    assert "goes on unguarded" in caplog.text


def test_bad_arguments_are_named(tokenizer):
    with pytest.raises(TypeError, match="prompt_length must be an int"):
        LoopCriteria(tokenizer, torch.zeros(1, 3))
    with pytest.raises(ValueError, match="prompt_length must be 0 or more"):
        LoopCriteria(tokenizer, -1)
    with pytest.raises(TypeError, match="tokenizer must be a transformers tokenizer, not str"):
        LoopCriteria(NAME, 1)
