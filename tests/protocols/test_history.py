"""Each protocol's messages in neutral terms, and what a retry writes into its request."""

import copy
import json

import pytest
from anthropic.types import ThinkingBlock, ToolUseBlock
from google.genai.types import Content
from hypothesis import given, settings
from hypothesis import strategies as st
from ollama import Message as OllamaMessage
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall

from spinguard import protocols
from spinguard.protocols.conversation import exchanges
from support.histories import FORMATS, Call

NAMES = {**{name: name for name in FORMATS}, "chat": "chat/completions"}
CALLS = [Call("a", "read", {"path": "x"}, "first"), Call("b", "read", {"path": "y"}, "second")]
SCHEMA = {"type": "array", "minItems": 77}


def history_of(name):
    return protocols.named(NAMES[name]).history


def example(name):
    form = FORMATS[name]
    return [form.user("Which port?"), *form.reply("Let me look.", "It is in a file.", CALLS)]


def as_objects(name, messages):
    if name == "gemini":
        return [Content.model_validate(message) for message in messages]
    if name == "ollama":
        return [OllamaMessage(**message) for message in messages]
    if name == "responses":
        return [ResponseFunctionToolCall(**item) if item.get("type") == "function_call" else item for item in messages]
    if name == "chat":
        return [messages[0], ChatCompletionMessage(**messages[1]), *messages[2:]]
    thought, text, *calls = messages[1]["content"]
    blocks = [ThinkingBlock(**thought), text, *(ToolUseBlock(**call) for call in calls)]
    return [messages[0], {"role": "assistant", "content": blocks}, messages[2]]


@pytest.mark.parametrize("objects", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_a_history_is_recognised_and_read(name, objects):
    messages = as_objects(name, example(name)) if objects else example(name)
    history = protocols.for_history(messages)
    assert history is history_of(name)
    conversation = history.conversation(messages)
    said = [
        (message.role, part.kind, part.text) for message in conversation for part in message.of("text", "reasoning")
    ]
    expected = [("assistant", "reasoning", "It is in a file."), ("assistant", "text", "Let me look.")]
    assert said == [("user", "text", "Which port?"), *expected]
    for (call, result), made in zip(exchanges(conversation), CALLS, strict=True):
        assert (call.name, json.loads(call.text)) == (made.name, made.arguments)
        assert made.result in result.text


def test_results_find_their_calls_in_any_order_and_when_ids_are_reused():
    form = FORMATS["chat"]
    call, first, second = form.reply("", calls=CALLS)
    messages = [call, second, first, call, {**second, "content": "third"}]
    pairs = exchanges(history_of("chat").conversation(messages))
    assert [result and result.text for _, result in pairs] == ["first", "second", None, "third"]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("chat", {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}),
        ("chat", {"structured_outputs": {"json": SCHEMA}}),
        (
            "messages",
            {"system": [{"type": "text", "text": "Be brief."}], "output_config": {"format": {"schema": SCHEMA}}},
        ),
        ("responses", {"instructions": "Be brief.", "text": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
        ("ollama", {"format": SCHEMA}),
        (
            "gemini",
            {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "generationConfig": {"responseSchema": SCHEMA}},
        ),
    ],
)
def test_the_prompt_is_all_that_the_model_did_not_write(name, fields):
    history = history_of(name)
    plain = history.with_messages({}, example(name))
    prompt = history.prompt({**plain, **fields})
    assert all(text in prompt for text in ("Which port?", "first", "second", "77"))
    assert ("Be brief." in prompt) == ("Be brief." in json.dumps(fields))
    assert not any(text in prompt for text in ("Let me look.", "in a file", "path"))
    assert history.output_format({**plain, **fields})
    assert not history.output_format(plain)


def test_a_request_without_messages_has_a_prompt_and_no_retry():
    for name in ("completions", "ollama"):
        history, request = protocols.named(name).history, {"prompt": "Say hello 50 times."}
        assert "hello 50" in history.prompt(request)
        assert not history.retryable(request)


@pytest.mark.parametrize("objects", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_a_note_joins_a_result_and_a_steer_follows_it(name, objects):
    history, messages = history_of(name), as_objects(name, example(name)) if objects else example(name)
    before = copy.deepcopy(messages)
    results = [result.text for _, result in exchanges(history.conversation(history.with_note(messages, "Mind.")))]
    assert ["Mind." in text for text in results] == [False, True]
    assert "second" in results[1]
    assert history.read(history.with_steer(messages, "Go.")[-1]).text == "Go."
    assert messages == before


@pytest.mark.parametrize("name", FORMATS)
def test_a_steer_joins_the_users_message_and_precedes_a_prefill(name):
    history, form = history_of(name), FORMATS[name]
    question, *prefill = history.with_steer([form.user("Hi."), *form.reply("Well,")], "Go.")
    assert history.read(question).text.replace("\n", "") == "Hi.Go."
    assert prefill == form.reply("Well,")


@pytest.mark.parametrize(
    ("name", "request_", "changed"),
    [
        ("chat", {"temperature": 0}, {"temperature": 1, "top_p": 0.9}),
        ("ollama", {"options": {"num_ctx": 8}}, {"options": {"num_ctx": 8, "temperature": 1, "top_p": 0.9}}),
        ("gemini", {}, {"generationConfig": {"temperature": 1, "topP": 0.9}}),
        ("gemini", {"generation_config": {"top_p": 1}}, {"generation_config": {"temperature": 1, "topP": 0.9}}),
    ],
)
def test_sampling_goes_where_the_protocol_keeps_it(name, request_, changed):
    assert history_of(name).with_sampling(request_, {"temperature": 1, "top_p": 0.9}) == changed


@pytest.mark.parametrize("messages", ["Hi", [None], [7], [[{"role": "user"}]]])
def test_what_is_no_history_is_refused(messages):
    with pytest.raises(TypeError, match="must be a"):
        protocols.for_history(messages)


KEYS = (
    "role content parts type text tool_calls function arguments name id thinking thinking_blocks images output call_id"
)
WORDS = "user assistant tool model tool_use tool_result thinking reasoning function_call function_call_output"
ANY_JSON = st.recursive(
    st.sampled_from([None, 1, True, *WORDS.split()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=6),
    max_leaves=15,
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(st.fixed_dictionaries({"role": ANY_JSON}, optional=dict.fromkeys(KEYS.split()[1:], ANY_JSON)), max_size=3)
)
def test_a_malformed_request_is_read_without_a_fault(messages):
    for history in (protocol.history for protocol in protocols.PROTOCOLS):
        request = history.with_messages({}, messages)
        assert isinstance(history.prompt(request), str)
        assert all(isinstance(call.name, str) for call, _ in exchanges(history.conversation(messages)))


def test_a_note_does_not_replace_a_field_of_the_result():
    result = {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"note": "Buy milk."}}}]}
    [noted] = protocols.for_history([result]).with_note([result], "Mind.")
    assert list(noted["parts"][0]["functionResponse"]["response"].values()) == ["Buy milk.", "Mind."]
