"""A reply that loops goes on from before its repeats, where the server takes a prefill."""

import json

import pytest
from openai.types.chat import ChatCompletionChunk

from spinguard import Compact, LoopError, Policy, Settings, Steer, Supervisor
from spinguard.policy import Resume
from spinguard.recovery import Chunk, Retry
from spinguard.recovery.resume import PENALTIES
from support.histories import FORMATS, Call
from support.scripted import ANSWER, QUESTION, UNIT, Model, pieces, run_async, run_sync

WORK = "The settings are read at start.\nFirst the loader looks in the home folder, and then beside the program.\n"
REPEATS = UNIT * 500
SERVERS = {"llama-server": {"system_fingerprint": "b1-3c585b3"}, "vllm": {"prompt_token_ids": None}, "other": {}}
Refused = type("Refused", (Exception,), {"status_code": 400})


@pytest.fixture(params=[run_sync, run_async])
def run(request):
    return request.param


def reply(answer="", thought="", server="llama-server"):
    deltas = [{"role": "assistant"}, *({"reasoning_content": piece} for piece in pieces(thought))]
    deltas += [{"content": piece} for piece in pieces(answer)]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
    envelope = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", **SERVERS[server]}
    return [{**envelope, "choices": [{"index": 0, **choice}]} for choice in choices]


def actions(events):
    return [type(event.action) for event in events if isinstance(event, Retry)]


def shown(events, read=lambda chunk: chunk.text):
    """What a program displays if it clears on each `Retry`."""
    text = ""
    for event in events:
        text = "" if isinstance(event, Retry) else text + (read(event) if isinstance(event, Chunk) else "")
    return text


def test_an_answer_goes_on_from_before_its_repeats(run):
    model = Model(reply(WORK + REPEATS, "Hm."), reply(ANSWER))
    *events, done = run(model)
    *history, prefill = model.requests[1]
    assert (history, prefill["role"], prefill["reasoning_content"]) == (QUESTION, "assistant", "Hm.")
    assert prefill["content"].startswith(WORK)
    assert prefill["content"].count(UNIT.strip()) <= 1
    assert shown(events) == done.text == prefill["content"] + ANSWER
    assert shown(events, lambda chunk: chunk.raw["choices"][0]["delta"].get("content", "")) == done.text
    assert shown(events, lambda chunk: chunk.reasoning) == done.reasoning == "Hm."
    assert done.message == {"role": "assistant", "content": done.text, "reasoning_content": "Hm."}
    assert (actions(events), done.messages, done.resumed) == ([Resume], QUESTION, True)
    assert model.sampling[1] == done.sampling == PENALTIES["llama-server"]


@pytest.mark.parametrize("blank", ["", "\n\n"])
def test_a_thought_is_closed_and_answered_without_other_sampling(run, blank):
    looping = reply(thought=WORK + REPEATS)
    looping[0]["choices"][0]["delta"]["content"] = blank
    model = Model(looping, reply(ANSWER))
    done = run(model)[-1]
    prefill = model.requests[1][-1]
    assert prefill == {"role": "assistant", "content": "\n", "reasoning_content": done.reasoning}
    assert done.reasoning.startswith(WORK)
    assert len(done.reasoning) < len(WORK + 2 * UNIT)
    assert (done.text.strip(), model.sampling[1], done.sampling) == (ANSWER, {}, {})


def test_a_thought_between_tags_is_closed_with_its_tag(run):
    model = Model(reply(f"<think>\n{WORK}{REPEATS}"), reply(ANSWER))
    *events, done = run(model)
    prefill = model.requests[1][-1]["content"]
    assert prefill.startswith(f"<think>\n{WORK}")
    assert prefill.endswith("\n</think>\n\n")
    assert shown(events) == done.text == prefill + ANSWER
    assert WORK in done.reasoning


def test_vllm_is_told_to_continue_in_the_way_that_its_client_can_send():
    flags = {"continue_final_message": True, "add_generation_prompt": False}
    replies = reply(thought=WORK + REPEATS, server="vllm"), reply(ANSWER, server="vllm")
    run_sync(model := Model(*replies))
    assert model.sampling[1] == flags
    model = Model(*([ChatCompletionChunk.model_validate(item) for item in items] for items in replies))
    *events, done = run_sync(model)
    assert model.sampling[1] == {"extra_body": flags}
    assert shown(events, lambda chunk: getattr(chunk.raw.choices[0].delta, "reasoning_content", "")) == done.reasoning


@pytest.mark.parametrize(
    ("server", "settings", "first"),
    [
        ("other", Settings(), Steer),
        ("other", Settings(policy=Policy(server="llama-server")), Resume),
        ("llama-server", Settings(policy=Policy(server="other")), Steer),
        ("llama-server", Settings(policy=Policy(resumes=0)), Steer),
        ("llama-server", Settings.preset("pi-no-spin"), Steer),
        ("llama-server", Settings.preset("pi-repetition-guard"), Steer),
    ],
)
def test_only_a_server_known_to_take_a_prefill_gets_one(server, settings, first):
    model = Model(reply(WORK + REPEATS, server=server), reply(ANSWER))
    assert actions(run_sync(model, supervisor=Supervisor(settings))) == [first]


def test_the_ladder_follows_within_the_same_six_generations():
    model, events = Model(reply(WORK + REPEATS)), []
    with pytest.raises(LoopError, match="budget is spent"):
        run_sync(model, supervisor=Supervisor(on_event=events.append))
    taken = [type(event.action) for event in events if event.action]
    assert taken[:-1] == [Resume, Steer, Steer, Compact, Steer, Steer]
    assert [messages[-1]["role"] for messages in model.requests] == ["user", "assistant", *["user"] * 4]


@pytest.mark.parametrize("failure", [[Refused()], reply(" \n"), reply(REPEATS)], ids=["refused", "empty", "looped"])
@pytest.mark.parametrize("looping", [reply(WORK + REPEATS), reply(thought=WORK + REPEATS)], ids=["answer", "thought"])
def test_a_resume_that_fails_is_followed_by_a_steer(run, looping, failure):
    model = Model(looping, failure, reply(ANSWER))
    *events, done = run(model)
    assert shown(events) == done.text == ANSWER
    assert (done.reasoning, done.resumed, model.sampling[2]) == ("", False, {"temperature": 1.0})
    assert WORK[:20] not in json.dumps(model.requests[2])
    assert done.attempts == (2 if isinstance(failure[0], Refused) else 3)


@pytest.mark.parametrize("start", ["```python\nimport os\n", "| a | b |\n|---|---|\n| 1 | 2 |\n"])
def test_code_and_tables_get_no_penalty(start):
    run_sync(model := Model(reply(start + REPEATS), reply(ANSWER)))
    assert (model.requests[1][-1]["role"], model.sampling[1]) == ("assistant", {"temperature": 1.0})


def test_a_conversation_with_tools_gets_no_penalty():
    history = [*QUESTION, *FORMATS["chat"].reply("", calls=[Call("1", "read", {}, "ok")])]
    run_sync(model := Model(reply(WORK + REPEATS), reply(ANSWER)), history)
    assert (model.requests[1][-1]["role"], model.sampling[1]) == ("assistant", {"temperature": 1.0})


@pytest.mark.parametrize("start", ['{"steps": ["One.\n', '```json\n["One.\n'])
def test_data_is_written_afresh_since_a_grammar_would_begin_anew(start):
    model = Model(reply(start + REPEATS), reply("[]"))
    *_, done = events = run_sync(model)
    assert (actions(events), done.text, done.sampling) == ([Steer], "[]", {"temperature": 1.0})
    assert "required format" in model.requests[1][-1]["content"]
    assert "once" not in model.requests[1][-1]["content"]


def test_one_choice_is_no_prefill_for_another():
    first, *rest = reply(WORK + REPEATS)
    sibling = {**first, "choices": [{"index": 1, "delta": {"content": "Yes."}}]}
    assert actions(run_sync(Model([first, sibling, *rest], reply(ANSWER)))) == [Steer]


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.3}])
def test_the_users_own_sampling_holds_for_a_resume_too(sampling):
    model = Model(reply(WORK + REPEATS), reply(ANSWER))
    run_sync(model, supervisor=Supervisor(Policy(sampling=sampling)))
    assert model.sampling[1] == sampling


def test_sentences_said_again_on_the_way_into_a_loop_are_not_kept():
    drift = "".join(reversed(WORK.splitlines(keepends=True))) * 2
    run_sync(model := Model(reply(WORK + drift + REPEATS), reply(ANSWER)))
    assert model.requests[1][-1]["content"] == WORK


def test_nor_are_sentences_that_only_reword_earlier_ones():
    drift = "".join(f"First the loader looks in the {place} folder, and then beside it.\n" for place in ("old", "new"))
    run_sync(model := Model(reply(WORK + drift + REPEATS), reply(ANSWER)))
    assert model.requests[1][-1]["content"] == WORK


def test_a_callers_own_prefill_is_steered_and_stays_last():
    prefill = {"role": "assistant", "content": "Well,"}
    model = Model(reply(WORK + REPEATS), reply(ANSWER))
    assert actions(run_sync(model, [*QUESTION, prefill])) == [Steer]
    assert model.requests[1][2:] == [prefill]
