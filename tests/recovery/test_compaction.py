import copy
import json
import random
import re

import pytest
from anthropic.types import ToolUseBlock
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from spinguard.recovery import compact
from spinguard.recovery.history import with_steer
from support.scripted import ANSWER, LOOP, UNIT, Model, run_sync

SYSTEM = {"role": "system", "content": "Be careful."}
TASK = {"role": "user", "content": "Fix the rounding."}


def chat_step(ids, arguments, result):
    calls = [{"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": result} for id in ids]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def anthropic_step(ids, arguments, result):
    calls = [{"type": "tool_use", "id": id, "name": "f", "input": {"type": "x", "id": arguments}} for id in ids]
    results = [{"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": result}]} for id in ids]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def responses_step(ids, arguments, result):
    calls = [{"type": "function_call", "call_id": id, "name": "f", "arguments": arguments} for id in ids]
    results = [{"type": "function_call_output", "call_id": id, "output": result} for id in ids]
    return [{"type": "reasoning", "summary": []}, *calls, *results]


STEPS = [chat_step, anthropic_step, responses_step]


def size(messages):
    return len(json.dumps(messages, ensure_ascii=False))


def long_history(step, steps=300):
    """About 300,000 tokens."""
    rng = random.Random(0)
    body = [step([f"call_{i}_"], f"step {i}.", rng.randbytes(2000).hex()) for i in range(steps)]
    return [SYSTEM, TASK, *(message for messages in body for message in messages)]


def assert_paired(messages):
    ids = re.findall(r"call_\d+_", json.dumps(messages))
    assert all(ids.count(id) == 2 for id in ids)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("budget", [1500, 20_000, 60_000])
def test_a_long_history_keeps_the_task_and_the_latest_steps_within_the_budget(step, budget):
    history = long_history(step)
    before = copy.deepcopy(history)
    result = compact(history, budget)
    assert size(history) > 1_200_000
    assert budget / 2 < size(result) <= budget
    assert result[:2] == [SYSTEM, TASK]
    kept = [int(number) for number in re.findall(r"step (\d+)\.", json.dumps(result))]
    assert kept == list(range(kept[0], 300))
    assert (result[-1] == history[-1]) == (budget > 1500)
    assert "characters left out" in json.dumps(result[:6])
    assert_paired(result)
    assert history == before


@pytest.mark.parametrize("step", STEPS)
def test_the_driver_compacts_a_long_history(step):
    model = Model(LOOP, LOOP, LOOP, ANSWER)
    assert run_sync(model, long_history(step))[-1].text == ANSWER
    assert size(model.requests[3]) < 61_000 < size(model.requests[2])
    assert_paired(model.requests[3])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(STEPS),
    st.lists(st.tuples(st.sampled_from(["user", "assistant", 1, 2]), st.sampled_from([1, 300, 9000])), max_size=15),
    st.integers(3000, 20_000),
)
def test_any_history_fits_keeps_its_pairs_and_the_latest_request(step, plan, budget):
    history, latest = [SYSTEM, TASK], TASK["content"]
    for i, (kind, length) in enumerate(plan):
        if isinstance(kind, int):
            history += step([f"call_{2 * i + k}_" for k in range(kind)], "{}", "x" * length)
        else:
            history.append({"role": kind, "content": f"Message {i}."})
            latest = f"Message {i}." if kind == "user" else latest
    result = compact(history, budget)
    assert size(result) <= budget
    assert result[0] == SYSTEM
    assert result[1]["content"].startswith(TASK["content"])
    assert latest in json.dumps(result)
    assert_paired(result)


def test_looped_attempts_and_steers_go():
    answer, follow_up = {"role": "assistant", "content": "Done."}, {"role": "user", "content": "And the tests?"}
    loops = [
        {"role": "assistant", "content": LOOP},
        {"role": "user", "content": "Stop that."},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": LOOP, "signature": "s"}]},
        {"role": "user", "content": [{"type": "text", "text": "Stop that."}]},
    ]
    assert compact([TASK, answer, follow_up, *loops], steers=["Stop that."]) == [TASK, answer, follow_up]


@pytest.mark.parametrize("step", STEPS)
def test_of_identical_tool_steps_only_the_last_stays(step):
    steps = [step([f"call_{i}_"], arguments, "same") for i, arguments in enumerate("abbbb")]
    assert compact([TASK, *(message for messages in steps for message in messages)]) == [TASK, *steps[0], *steps[4]]


def test_a_call_stays_when_the_text_beside_it_loops():
    call, result = chat_step(["call_1_"], "{}", "ok")
    kept = compact([TASK, {**call, "content": LOOP}, result])
    assert (kept[1]["tool_calls"], kept[2]) == (call["tool_calls"], result)
    assert UNIT not in json.dumps(kept)


def test_a_message_between_a_call_and_its_result_does_not_part_them():
    call, *results = chat_step(["call_1_", "call_2_"], "x" * 2000, "ok")
    hurry, last = {"role": "user", "content": "Hurry."}, {"role": "user", "content": "Well?"}
    for cut in range(2):
        assert_paired(compact([TASK, call, *results[:cut], hurry, *results[cut:], last], 1000))


def test_what_the_user_wrote_is_never_cut():
    task = {"role": "user", "content": LOOP}
    assert compact([SYSTEM, task], 1000) == [SYSTEM, task]


def test_a_huge_last_step_is_left_out_rather_than_pass_the_budget():
    assert compact([TASK, *chat_step(["call_1_"], "x" * 5000, "ok")], 1000) == [TASK]


def test_only_the_latest_attachments_stay_whatever_their_encoded_size():
    history = [TASK]
    for i in range(6):
        history += anthropic_step([f"call_{i}_"], str(i), "")
        history[-1]["content"][0]["content"] = [{"type": "image", "source": {"data": "A" * 200_000}}]
    text = json.dumps(compact(history))
    assert (text.count('"image"'), text.count("attachment left out")) == (3, 3)


def test_sdk_objects_in_the_history_stay_as_they_are():
    call, result = chat_step(["call_1_"], "{}", "ok")
    history = [TASK, ChatCompletionMessage(**call), result, *anthropic_step(["call_2_"], "", "ok")]
    history[3]["content"] = [ToolUseBlock(**history[3]["content"][0])]
    assert compact(history) == history


@pytest.mark.parametrize("kind", ["text", "input_text"])
def test_a_steer_joins_the_parts_of_a_user_message(kind):
    (message,) = with_steer([{"role": "user", "content": [{"type": kind, "text": "Hi"}]}], "Go.")
    assert message["content"] == [{"type": kind, "text": "Hi"}, {"type": kind, "text": "Go."}]


def test_a_steer_follows_tool_results_and_precedes_a_prefill():
    assert with_steer(chat_step(["a"], "", "ok"), "Go.")[-1] == {"role": "user", "content": "Go."}
    parts = with_steer(anthropic_step(["a"], "", "ok"), "Go.")[-1]["content"]
    assert [part["type"] for part in parts] == ["tool_result", "text"]
    prefill = {"role": "assistant", "content": "{"}
    assert with_steer([TASK, prefill], "Go.") == [{"role": "user", "content": "Fix the rounding.\n\nGo."}, prefill]
