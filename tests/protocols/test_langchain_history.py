"""A history of LangChain's messages is read, steered and compacted as such."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)

from spinguard import protocols
from spinguard.protocols.conversation import exchanges
from spinguard.recovery import compact
from support.histories import FORMATS, histories
from support.scripted import ANSWER, LOOP, UNIT, Model, run_sync

CALL = {"id": "1", "name": "read", "args": {"path": "x"}}
ASKED = [SystemMessage("Be brief."), HumanMessage("Which port?")]


@pytest.mark.parametrize(
    "form", [lambda message: message, lambda message: message.model_dump()], ids=["object", "dict"]
)
def test_it_is_read_with_a_call_once_though_the_content_repeats_it(form):
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use", "id": "1", "name": "read", "input": {}}]
    messages = list(map(form, [*ASKED, AIMessage(content, tool_calls=[CALL]), ToolMessage("8080", tool_call_id="1")]))
    history = protocols.for_history(messages)
    conversation = history.conversation(messages)
    assert [message.role for message in conversation] == ["system", "user", "assistant", "tool"]
    assert [(call.name, call.body, result.text) for call, result in exchanges(conversation)] == [
        ("read", {"path": "x"}, "8080")
    ]
    assert history.prompt({"messages": messages}).split("\n\n") == ["Be brief.", "Which port?", "8080"]


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(drawn=histories(FORMATS["chat"], UNIT * 100), budget=st.sampled_from([1000, 30_000]))
def test_any_history_stays_valid_and_keeps_the_users_words_and_its_calls(drawn, budget):
    history, said, calls = drawn
    result = compact(convert_to_messages(history), budget)
    assert all(isinstance(message, BaseMessage) for message in result)
    sent = convert_to_openai_messages(result)
    FORMATS["chat"].check(sent, history)
    assert all(item in json.dumps(sent) for item in said + calls)


def test_the_whole_ladder_sends_langchains_messages():
    history = [*ASKED, AIMessage("", tool_calls=[CALL]), ToolMessage("8080", tool_call_id="1")]
    model = Model(LOOP, LOOP, LOOP, ANSWER)
    done = run_sync(model, history)[-1]
    assert all(sent[:4] == history and isinstance(sent[4], HumanMessage) for sent in model.requests[1:])
    assert (done.messages, done.message) == (history, AIMessage(ANSWER))


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage("Done.", additional_kwargs={"reasoning_content": LOOP}),
        AIMessage([{"type": "reasoning", "reasoning": LOOP}, "Done."]),
        AIMessage([{"type": "reasoning", "reasoning": LOOP, "extras": {"signature": "s"}}, "Done."]),
        AIMessage([{"type": "thinking", "thinking": LOOP, "signature": "s"}, "Done."]),
    ],
)
def test_a_looped_thought_does_not_come_back(reply):
    run_sync(model := Model(ANSWER), [*ASKED, reply, HumanMessage("Sure?")])
    sent = model.requests[0][2]
    assert (sent.text, sent.model_dump_json().count(UNIT.strip()) <= 2) == ("Done.", True)


def test_the_reply_is_a_message_with_its_signature_and_its_calls():
    blocks = [{"thinking": "H"}, {"thinking": "m"}, {"thinking": "m"}, {"thinking": "."}, {"signature": "s"}]
    chunks = [AIMessageChunk([{"type": "thinking", "index": 0, **block}]) for block in blocks]
    chunks.append(AIMessageChunk("", tool_call_chunks=[{**CALL, "args": json.dumps(CALL["args"]), "index": 1}]))
    message = run_sync(Model(chunks), ASKED)[-1].message
    assert (type(message), message.tool_calls) == (AIMessage, [{**CALL, "type": "tool_call"}])
    assert message.content == [{"type": "thinking", "index": 0, "thinking": "Hmm.", "signature": "s"}]
