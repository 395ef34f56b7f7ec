"""The guard around an agent's model calls, driven as the adapters drive it. tests/hosts has the real frameworks."""

import json

import pytest

from spinguard import LoopError, Policy, Settings, faults
from spinguard.protocols.chat import Chat
from spinguard.recovery import agent
from spinguard.recovery.agent import AgentGuard, ModelCall, keep_latest, streams_alike
from support import events
from support.events import ARGUMENTS, LOOP, PROSE, UNIT

QUESTION = [{"role": "user", "content": "Write the notes."}]


class Refusal(Exception):
    status_code = 400


def said(text):
    return {"role": "assistant", "content": text}


def called(call_id="c", arguments=ARGUMENTS):
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": {"name": "write", "arguments": arguments}}]}


def ran(times):
    pairs = ((called(f"c{n}"), {"role": "tool", "tool_call_id": f"c{n}", "content": "Denied."}) for n in range(times))
    return QUESTION + [message for pair in pairs for message in pair]


def drive(replies, messages=QUESTION, guard=None, **options):
    """The reply that stands, and for each attempt its messages, its sampling and whether it was streamed."""
    call, sent = ModelCall(guard or AgentGuard(), Chat.history, messages, **options), []
    while call.is_open:
        with call:
            reply = replies[min(len(sent), len(replies) - 1)]
            sent.append((call.messages, call.sampling, call.prefers_stream))
            if isinstance(reply, Exception):
                raise reply
            if call.prefers_stream and "content" in reply:
                any(map(call.stops, events.chat([("answer", reply["content"])])))
            call.judge([reply])
    return reply, sent


def test_a_healthy_request_goes_as_it_came():
    assert drive([said(PROSE)]) == (said(PROSE), [(QUESTION, {}, True)])


@pytest.mark.parametrize("looped", [said(LOOP), called(arguments=events.LOOPING_ARGUMENTS)])
def test_a_loop_is_retried_with_a_steer(looped):
    reply, [_, (messages, sampling, _)] = drive([looped, said(PROSE)])
    assert (reply, sampling) == (said(PROSE), {"temperature": 1.0})
    assert messages != QUESTION
    assert UNIT not in json.dumps(messages)


def test_a_whole_reply_that_left_its_looping_thought_stands():
    answered, unanswered = ({**said(text), "reasoning_content": LOOP} for text in (PROSE, ""))
    assert drive([Refusal(), unanswered, answered, said("Later.")])[0] == answered


def test_so_does_one_with_that_thought_between_tags():
    answered = said(f"<think>{LOOP}</think>{PROSE}")
    assert drive([Refusal(), answered, said("Later.")])[0] == answered


@pytest.mark.parametrize("reply", [{**said(LOOP), "reasoning_content": LOOP}, said(f"<think>{LOOP}</think>{LOOP}")])
def test_a_loop_in_the_answer_after_such_a_thought_does_not(reply):
    assert drive([Refusal(), reply, said("Later.")])[0] == said("Later.")


def test_giving_up_raises_also_where_the_framework_swallowed_the_stop():
    call = ModelCall(AgentGuard(Settings(policy=Policy(steers=0, compactions=0))), Chat.history, QUESTION)
    with pytest.raises(LoopError, match="budget"), call:
        assert any(map(call.stops, events.looping("chat/completions")))


def test_a_request_that_must_not_be_sent_twice_raises_at_once():
    with pytest.raises(LoopError) as raised:
        drive([said(LOOP)], can_retry=False)
    assert len(raised.value.detections) == 1


def test_a_repeated_call_is_noted_and_then_blocked():
    assert drive([called()], ran(3))[0] == called()
    reply, [(noted, _, _), _] = drive([called(), said(PROSE)], ran(4))
    assert reply == said(PROSE)
    assert "[spinguard]" in noted[-1]["content"]


def test_calls_that_the_server_keeps_count_too():
    history = ran(4)
    assert drive([called(), said(PROSE)], history[-1:], earlier=history[:-1])[0] == said(PROSE)


def test_a_call_that_waited_is_not_blocked(monkeypatch):
    guard, clock = AgentGuard(), iter(range(0, 10_000, 30))
    monkeypatch.setattr(agent.time, "monotonic", lambda: next(clock))
    assert [len(drive([called(f"c{n}"), said(PROSE)], ran(n), guard)[1]) for n in range(8)] == [1] * 8


def test_turns_that_say_nothing_end_in_an_error():
    thanks = {"role": "user", "content": "Thanks, you too!"}
    assert "[spinguard]" in drive([said("Bye")], [thanks, said("Thanks!")] * 4 + [thanks])[1][0][0][-1]["content"]
    with pytest.raises(LoopError, match="only repeats itself"):
        drive([said("Bye")], [thanks, said("Thanks!")] * 12 + [thanks])


def test_a_schema_may_ask_for_the_repetition():
    zeros = said(json.dumps([0] * 3000))
    assert drive([zeros, said(PROSE)])[0] == said(PROSE)
    assert drive([zeros, said(PROSE)], schemas=lambda: [{"type": "array", "minItems": 3000}])[0] == zeros


@pytest.mark.parametrize("error", [Refusal(), NotImplementedError()])
def test_a_model_that_cannot_stream_is_judged_whole(error):
    reply, sent = drive([error, said(LOOP), said(PROSE)])
    assert (reply, [streamed for _, _, streamed in sent]) == (said(PROSE), [True, False, False])


@pytest.mark.parametrize("error", [Refusal(), ValueError(), KeyboardInterrupt])
def test_an_error_that_is_not_of_our_making_is_raised(error):
    call = ModelCall(AgentGuard(), Chat.history, QUESTION)
    call.prefers_stream = False
    with pytest.raises(error if error is KeyboardInterrupt else type(error)), call:
        raise error


def test_shadow_mode_only_reports():
    seen = []
    guard = AgentGuard(Settings(shadow=True), seen.append)
    for reply, messages in (said(LOOP), QUESTION), (called(), ran(4)):
        assert drive([reply], messages, guard) == (reply, [(messages, {}, False)])
    assert [event.name for event in seen] == ["detection"] * 2


def test_items_that_cannot_be_read_leave_the_reply_unguarded():
    call, known = ModelCall(AgentGuard(), Chat.history, QUESTION), faults.count()
    with call:
        assert not any(call.stops(object()) for _ in range(3))
    assert (call.is_open, faults.count()) == (False, known + 1)


@pytest.mark.parametrize("arguments", [(Policy(),), (None, "print")])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(TypeError, match=r"settings|on_event"):
        AgentGuard(*arguments)


def test_a_subclass_that_changes_only_whole_replies_is_not_streamed():
    both = type("Both", (), {"whole": 1, "stream": 1})
    kinds = [both, *(type("Sub", (both,), names) for names in ({}, {"stream": 2}, {"whole": 2}))]
    assert [streams_alike(kind(), "whole", "stream") for kind in kinds] == [True, True, True, False]


def test_a_table_keeps_its_latest_entries():
    table = {}
    for number in range(100):
        keep_latest(table, str(number), number, 10)
    assert 5 <= len(table) <= 10
    assert list(table.values()) == list(range(100 - len(table), 100))
