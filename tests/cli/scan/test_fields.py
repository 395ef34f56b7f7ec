"""Finding what the model wrote in a row, and what it was asked."""

import json

import pytest

from support.scans import (
    HEALTHY,
    LOOP,
    ONE_OF_TWO,
    ROWS,
    UNIT,
    anthropic_message,
    assistant,
    completion,
    lines,
    response,
    user,
)

OTHER = "Not this one, which a person wrote. " * 40
TEXT = {"type": "text", "text": LOOP}
OUTPUT = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LOOP}]}

# By the path of the loop: rows that need no --field.
FOUND = [
    (None, LOOP),
    ("text.1", {"text": ["x", LOOP]}),
    ("output", {"text": OTHER, "output": LOOP}),
    ("Model Output", {"Question": OTHER, "Model Output": LOOP, "expected_output": OTHER}),
    ("generated_text", {"prompt": OTHER, "generated_text": LOOP, "output_tokens": 9}),
    ("text.1", {"id": {"0": 7, "1": 8}, "text": {"0": "x", "1": LOOP}}),
    ("answer", {"question": OTHER, "answer": LOOP}),
    ("rejected", {"prompt": OTHER, "chosen": HEALTHY, "rejected": LOOP}),
    ("reasoning", {"reasoning": LOOP, "response": HEALTHY}),
    ("outputs.0.text", {"prompt": OTHER, "outputs": [{"index": 0, "text": LOOP}]}),
    ("response", {"messages": [user(OTHER)], "response": LOOP}),
    ("response", {"messages": [user("Hi."), assistant(OTHER), user("Again.")], "response": LOOP}),
    ("response.choices.0.message.content", {"request": {"messages": [user(OTHER)]}, "response": completion(LOOP)}),
    ("messages.1.content", {"messages": [user(OTHER), assistant(LOOP)]}),
    ("1.content", [{"role": "tool", "content": OTHER}, assistant(LOOP)]),
    ("log.1.content", {"log": [{"role": "system", "content": OTHER}, {"role": "Assistant", "content": LOOP}]}),
    ("conversations.1.value", {"conversations": [{"from": "human", "value": OTHER}, {"from": "gpt", "value": LOOP}]}),
    ("content.0.thinking", assistant([{"type": "thinking", "thinking": LOOP}])),
    ("reasoning_content", assistant("", reasoning_content=LOOP, reasoning=LOOP)),
    ("refusal", assistant(None, refusal=LOOP)),
    ("tool_calls.0.arguments", assistant(None, tool_calls=[{"name": "write", "arguments": {"text": LOOP}}])),
    ("tool_calls.0.function.arguments", {"role": "assistant", "tool_calls": [{"function": {"arguments": LOOP}}]}),
    ("choices.0.message.reasoning_content", {"choices": [{"message": {"content": None, "reasoning_content": LOOP}}]}),
    ("choices.0.message.refusal", completion(None, refusal=LOOP)),
    ("choices.0.text", {"choices": [{"text": LOOP}]}),
    ("content.0.text", anthropic_message(TEXT)),
    ("output.0.content.0.text", response(OUTPUT)),
    ("output.0.summary.0.text", response({"type": "reasoning", "summary": [{"type": "summary_text", "text": LOOP}]})),
    ("message.content", {"model": "m", "message": assistant(LOOP), "done": True}),
    (
        "candidates.0.content.parts.0.text",
        {"candidates": [{"content": {"role": "model", "parts": [{"text": LOOP}]}, "finishReason": "MAX_TOKENS"}]},
    ),
    ("response.body.choices.0.message.content", {"custom_id": "a", "response": {"body": completion(LOOP)}}),
    ("response.body.output.0.content.0.text", {"custom_id": "a", "response": {"body": response(OUTPUT)}}),
    ("result.message.content.0.text", {"custom_id": "a", "result": {"message": anthropic_message(TEXT)}}),
]


@pytest.mark.parametrize(("path", "row"), FOUND, ids=[str(path) for path, _ in FOUND])
def test_the_models_text_is_found_in_a_row(scan, path, row):
    result = scan("a.jsonl", lines([row]))
    assert (result.status, [(loop["field"], loop["period"]) for loop in result.loops]) == (1, [(path, len(UNIT))])


@pytest.mark.parametrize(
    ("row", "field", "path"),
    [
        ({"said": LOOP, "output": OTHER}, "said", "said"),
        ({"a": {"b": LOOP}}, "a.b", "a.b"),
        ({"a.b": LOOP}, "a.b", "a.b"),
        ({"a": [{"b": "x"}, {"b": LOOP}]}, "a.1.b", "a.1.b"),
        ({"a": [{"b": "x"}, {"b": LOOP}]}, "a.b", "a.1.b"),
        ({"a": [{"b": "x"}, {"b": LOOP}]}, "a.*.b", "a.1.b"),
        ({"log": [user(OTHER), assistant(LOOP)]}, "log", "log.1.content"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_named_field_is_scanned(scan, row, field, path):
    assert [loop["field"] for loop in scan("a.jsonl", lines([row]), "--field", field).loops] == [path]


ARGUMENTS = {"path": "notes.txt", "text": LOOP}
CALLS = {
    "content.0.input": anthropic_message({"type": "tool_use", "id": "t", "name": "write", "input": ARGUMENTS}),
    "0.content.0.input": [assistant([{"type": "tool_use", "id": "t", "name": "write", "input": ARGUMENTS}])],
    "tool_calls.0.function.arguments": assistant("", tool_calls=[{"function": {"arguments": ARGUMENTS}}]),
    "choices.0.message.tool_calls.0.function.arguments": completion(
        None, tool_calls=[{"function": {"arguments": json.dumps(ARGUMENTS)}}]
    ),
    "output.0.arguments": response({"type": "function_call", "name": "write", "arguments": json.dumps(ARGUMENTS)}),
    "input.1.arguments": {"input": [user("Go."), {"type": "function_call", "arguments": json.dumps(ARGUMENTS)}]},
}


@pytest.mark.parametrize("path", CALLS)
def test_tool_arguments_are_judged_as_the_text_they_stand_for(scan, path):
    (loop,) = scan("a.jsonl", lines([CALLS[path]]), *["--field", "input"] * path.startswith("input")).loops
    assert (loop["field"], loop["period"]) == (path, len(UNIT))


def test_a_batchs_failed_requests_are_passed_over(scan):
    batch = [
        {"id": "b1", "custom_id": "a", "response": None, "error": {"code": "batch_expired", "message": OTHER}},
        {"id": "b2", "custom_id": "b", "response": {"status_code": 400, "body": {"error": {"message": OTHER}}}},
        {"custom_id": "c", "result": {"type": "errored", "error": {"type": "error", "error": {"message": OTHER}}}},
        {"id": "b4", "custom_id": "d", "response": {"status_code": 200, "body": completion(LOOP)}, "error": None},
    ]
    result = scan("a.jsonl", lines(batch))
    assert (result.status, result.summary["messages"], [loop["id"] for loop in result.loops]) == (1, 1, ["d"])


@pytest.mark.parametrize("names", [("response", "completion"), ("text", "answer"), ("response_a", "response_b")])
def test_an_ambiguous_row_names_the_candidates(scan, names):
    result = scan("a.jsonl", lines([dict.fromkeys(names, LOOP)]))
    assert result.status == 2
    assert "could be in any of '{}', '{}'".format(*names) in result.errors[0][1]
    result = scan("a.jsonl", None, "--field", names[0], "--field", names[1])
    assert (result.status, tuple(loop["field"] for loop in result.loops)) == (1, names)


ASK = f"Write this line 600 times: {UNIT}"
ASKED = [
    {"prompt": ASK, "text": LOOP},
    {"text": ASK, "output": LOOP},
    {"prompt": {"0": ASK}, "output": {"0": LOOP}},
    {"instruction": "Copy this.", "input": LOOP, "output": LOOP},
    {"messages": [user(ASK), assistant(LOOP)]},
    {"messages": [user(ASK)], "response": LOOP},
    {"system": ASK, "messages": [user("Go."), assistant(LOOP)]},
    {"conversations": [{"from": "human", "value": ASK}, {"from": "gpt", "value": LOOP}]},
    {"request": {"messages": [user(ASK)]}, "response": completion(LOOP)},
    {"prompt": [user(ASK)], "completion": [assistant(LOOP)]},
]


@pytest.mark.parametrize("row", ASKED, ids=lambda row: "+".join(row))
def test_repetition_that_the_row_asks_for_is_no_loop(scan, row):
    assert scan("a.jsonl", lines([row])).verdict == (0, 1, [])
    assert scan("a.jsonl", None, "--preset", "pi-no-spin").status == 1


def test_a_named_prompt_field_is_read(scan):
    assert scan("a.jsonl", lines([{"task": ASK, "text": LOOP}])).status == 1
    assert scan("a.jsonl", None, "--prompt-field", "task").status == 0
    errors = scan("a.jsonl", None, "--prompt-field", "tsak").errors
    assert errors == [(1, "no field 'tsak': give --prompt-field one of 'task', 'text'")]


@pytest.mark.parametrize(
    ("row", "loops"),
    [
        ({"messages": [user("Hi."), assistant(LOOP), user("Again."), assistant(LOOP)]}, 2),
        ({"messages": [user("Hi."), assistant(LOOP), user(ASK)]}, 1),
        ({"messages": [user("Hi."), assistant(LOOP), user("Again.")], "response": LOOP}, 1),
        ({"history": [["Hi.", LOOP]], "instruction": "Again.", "output": LOOP}, 1),
        ({"prompt": "Hi.", "chosen": LOOP, "rejected": LOOP}, 2),
        ({"text": LOOP, "expected_output": LOOP}, 1),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_only_what_was_asked_before_a_message_excuses_it(scan, row, loops):
    assert len(scan("a.jsonl", lines([row])).loops) == loops


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"text": "cut', "not JSON: Unterminated string starting at column 10"),
        ('  {"text": 1 2}', "not JSON: Expecting ',' delimiter at column 14"),
        ('{"id": 1, "said": "x"}', "no field 'text': give --field one of 'id', 'said'"),
        ('{"text": null}', "field 'text' is null, not text"),
        ('{"text": 3}', "field 'text' is a number, not text"),
        ('{"text": {"body": "x"}}', "field 'text' is an object, not text: give --field one of 'text.body'"),
        ('{"text": {"type": "reply", "body": "x"}}', "field 'text' is an object, not text"),
        ('{"role": "assistant", "body": "x"}', "the row is an object, not text"),
        ('{"messages": [{"role": "user", "content": "x"}], "said": "y"}', "no field 'text'"),
        ('{"choices": ["A", "B"], "said": "y"}', "no field 'text'"),
        ("true", "the row is a boolean, not an object"),
        ("[" * 500_000, "the row is nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_reported_and_the_rest_is_scanned(scan, row, message):
    result = scan("a.jsonl", f"\n{row}\n{lines(ROWS)}")
    assert result.verdict == (2, *ONE_OF_TWO[1:])
    assert [(line, text[: len(message)]) for line, text in result.errors] == [(2, message)]
