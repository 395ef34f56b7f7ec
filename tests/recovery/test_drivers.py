import asyncio
import copy
import itertools
import json

import pytest

from spinguard import Compact, Config, LoopError, Policy, Settings, Steer, Supervisor, arecover, protocols, recover
from spinguard.recovery import Chunk, Done, Retry, ToolCall
from support import events as wire
from support.histories import FORMATS, Call
from support.scripted import ANSWER, LOOP, QUESTION, UNIT, Model, pieces, run_async, run_sync

EXACT = Config.preset("pi-no-spin")
WARMER = Policy(sampling={"temperature": 0.9})


@pytest.fixture(params=[run_sync, run_async])
def run(request):
    return request.param


def chat(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def call(index, arguments, name=None, id=None):
    return chat(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def test_a_healthy_reply_passes_whole(run):
    items = [chat(role="assistant"), chat(reasoning="Hm."), chat(content="Yes"), chat("stop"), {"usage": {}}]
    *chunks, done = run(Model(items))
    assert all(chunk.raw is item for chunk, item in zip(chunks, items, strict=True))
    assert [(chunk.text, chunk.reasoning) for chunk in chunks[1:3]] == [("", "Hm."), ("Yes", "")]
    assert done == Done("Yes", "Hm.", (), "stop", QUESTION, 1, ())


def test_a_loop_is_closed_withdrawn_and_retried_without_its_text(run):
    model, messages = Model(LOOP, ANSWER), copy.deepcopy(QUESTION)
    events = run(model, messages)
    (retry,) = of(Retry, events)
    assert (retry.attempt, retry.channel, retry.characters) == (1, "answer", 40 * (model.sent - 1))
    assert retry.characters < len(LOOP) / 2
    assert "".join(chunk.text for chunk in events[events.index(retry) + 1 : -1]) == events[-1].text == ANSWER
    steered = {"role": "user", "content": f"{QUESTION[1]['content']}\n\n{retry.action.message}"}
    assert model.requests[1] == [QUESTION[0], steered]
    assert events[-1].messages == QUESTION
    assert UNIT not in json.dumps(model.requests)
    assert (events[-1].attempts, events[-1].detections) == (2, (retry.detection,))
    assert messages == QUESTION


def test_generate_may_change_its_list(run):
    messages = list(QUESTION)
    assert run(lambda sent: sent.clear() or ANSWER, messages)[-1].messages == messages == QUESTION


@pytest.mark.parametrize("form", [str, str.encode])
def test_giving_up_raises_with_the_detections_and_the_text_before_the_loop(run, form):
    model = Model([form(piece) for piece in pieces("Voilà:" + UNIT * 500)])
    with pytest.raises(LoopError, match="budget is spent") as raised:
        run(model, config=EXACT)
    assert (len(raised.value.detections), len(model.requests), model.open) == (6, 6, 0)
    assert raised.value.text == "Voilà:" + UNIT


@pytest.mark.parametrize(
    ("policy", "limit", "made"), [(Policy(), 1, 1), (Policy(), 4, 4), (Policy(steers=4), None, 10)]
)
def test_max_attempts(run, policy, limit, made):
    model = Model(LOOP)
    with pytest.raises(LoopError):
        run(model, supervisor=Supervisor(policy), max_attempts=limit)
    assert len(model.requests) == made


def test_one_supervisor_spans_the_calls_of_a_turn(run):
    supervisor = Supervisor()
    steps = [of(Retry, run(Model(LOOP, ANSWER), supervisor=supervisor))[0].action for _ in range(3)]
    assert [type(action) for action in steps] == [Steer, Steer, Compact]


@pytest.mark.parametrize(
    ("channel", "item"),
    [("reasoning", lambda text: chat(reasoning_content=text)), ("tool", lambda text: call(1, text))],
)
def test_a_loop_outside_the_answer(run, channel, item):
    with pytest.raises(LoopError) as raised:
        run(Model([chat(content="Let me see."), *map(item, pieces(LOOP))]))
    assert (raised.value.channel, raised.value.text) == (channel, "Let me see.")


def test_channels_are_guarded_separately(run):
    text = UNIT * 6
    items = [chat(reasoning=text), chat(content=text), call(0, text, "f", "a"), call(1, text, "f", "b")]
    assert run(Model(items), config=EXACT)[-1].attempts == 1


def test_tool_calls_are_put_together(run):
    items = [call(0, "{", "f", "a"), call(1, "[", "g", "b"), call(0, "}", "f"), call(1, "]"), call(0, "1", "h", "c")]
    calls = ToolCall("a", "f", "{}"), ToolCall("b", "g", "[]"), ToolCall("c", "h", "1")
    assert run(Model(items))[-1].tool_calls == calls


def test_a_reply_that_makes_one_call_without_end_is_retried(run):
    model = Model([call(index, '{"path": "a.py"}', "read", f"id{index}") for index in range(500)], ANSWER)
    events = run(model)
    (retry,) = of(Retry, events)
    assert (retry.detection.kind, events[-1].text, events[-1].tool_calls) == ("tool", ANSWER, ())
    assert model.sent < 100


def test_a_servers_own_stop_is_retried(run):
    assert run(Model([chat(content="la la"), chat("repetition")], ANSWER))[-1].text == ANSWER


def test_while_off_it_keeps_streaming(run):
    events = run(Model(LOOP), supervisor=Supervisor(Settings(enabled=False)))
    assert "".join(chunk.text for chunk in of(Chunk, events)) == events[-1].text == LOOP


def test_a_loop_that_outlasts_the_cooldown_is_stopped_with_offsets_from_the_start(run):
    supervisor = Supervisor(Policy(cooldown=10), clock=itertools.count().__next__)
    first, second = of(Retry, run(Model(LOOP, LOOP, ANSWER), supervisor=supervisor, config=EXACT))
    assert second.characters > 9 * first.characters
    assert second.characters - 40 < second.detection.end <= second.characters
    assert second.detection.end - second.detection.start == 7 * len(UNIT)


def test_sampling_changes_on_a_retry_only(run):
    model = Model(LOOP, ANSWER)
    run(model, supervisor=Supervisor(WARMER))
    assert model.sampling == [{}, {"temperature": 0.9}]


def test_the_default_retry_samples(run):
    model = Model(LOOP, ANSWER)
    run(model)
    assert model.sampling == [{}, {"temperature": 1.0}]


def test_sampling_that_is_refused_is_dropped(run):
    plain = Model(LOOP, LOOP, ANSWER)
    assert run(lambda messages: plain(messages), supervisor=Supervisor(WARMER))[-1].attempts == 3
    strict = Model(LOOP, [type("BadRequest", (Exception,), {"status_code": 400})()], LOOP, ANSWER)
    assert run(strict, supervisor=Supervisor(WARMER))[-1].attempts == 3
    assert strict.sampling == [{}, {"temperature": 0.9}, {}, {}]


@pytest.mark.parametrize("reply", [[ConnectionError("gone")], ["text", TypeError("gone")], [TypeError("gone")]])
def test_other_errors_reach_the_caller(run, reply):
    with pytest.raises(type(reply[-1]), match="gone"):
        run(Model(LOOP, reply), supervisor=Supervisor(WARMER))


@pytest.mark.parametrize("summary", ["It is in a file.", ["It is ", "in a file."], [chat(content="It is in a file.")]])
def test_a_summary_joins_the_task(run, summary):
    model, read = Model(LOOP, LOOP, LOOP, ANSWER), []
    run(model, summarize=lambda messages: read.append(messages) or summary)
    assert read == [QUESTION]
    assert "'It is in a file.'" in model.requests[3][1]["content"]


@pytest.mark.parametrize(
    ("reply", "cause"), [(LOOP, LoopError), ([" "], ValueError), ([OSError()], OSError)], ids=["loop", "blank", "error"]
)
def test_a_summariser_that_loops_or_fails_gives_up(run, reply, cause):
    model, summarizer = Model(LOOP), Model(reply)
    with pytest.raises(LoopError, match="compaction failed") as raised:
        run(model, summarize=summarizer)
    assert isinstance(raised.value.__cause__, cause)
    assert (len(model.requests), len(raised.value.detections), summarizer.open) == (3, 3, 0)


def test_a_history_that_cannot_be_compacted_gives_up(run):
    message = {"role": "user", "content": "Hi"}
    message["parent"] = message
    with pytest.raises(LoopError, match="compaction failed"):
        run(Model(LOOP), [message])


def test_a_fault_in_guarding_is_logged_and_the_stream_goes_on(run, caplog):
    broken = type("Event", (), {"choices": property(lambda self: 1 / 0)})()
    assert run(Model([broken, *pieces(LOOP)]))[-1].text == LOOP
    assert "ZeroDivisionError" in caplog.text


def test_an_endless_summary_is_cut(run):
    model, summarizer = Model(LOOP, ANSWER), Model(map("{} ".format, itertools.count()))
    run(model, supervisor=Supervisor(Policy(steers=0, compact_chars=1000)), summarize=summarizer)
    assert len(json.dumps(model.requests[1])) < 1000
    assert summarizer.open == 0


def test_closing_the_driver_closes_upstream():
    model = Model(LOOP)
    events = recover(model, QUESTION)
    next(events)
    events.close()
    assert model.open == 0


def test_cancelling_closes_upstream():
    closed = []

    async def generate(messages):
        try:
            yield "Hello"
            await asyncio.sleep(60)
        finally:
            closed.append(True)

    async def main():
        events = arecover(generate, QUESTION)
        await anext(events)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(events), 0.01)
        assert closed

    asyncio.run(main())


@pytest.mark.parametrize(
    "bad", [{"generate": []}, {"messages": "Hi"}, {"supervisor": Policy()}, {"config": {}}, {"summarize": "So."}]
)
@pytest.mark.parametrize("driver", [recover, arecover])
def test_a_bad_argument_is_named_at_the_call(driver, bad):
    with pytest.raises(TypeError, match=next(iter(bad))):
        driver(**{"generate": Model(), "messages": QUESTION, **bad})


def test_a_reply_that_is_no_stream_is_refused(run):
    with pytest.raises(TypeError, match="stream=True"):
        run(lambda messages: {"choices": []})


@pytest.mark.parametrize("item", [{"token": "Hello"}, 7, ("Hello",), object()])
def test_items_that_cannot_be_read_are_refused_at_the_first(run, item):
    model = Model([item] * 100)
    with pytest.raises(TypeError, match="cannot read a stream of"):
        run(model)
    assert (model.sent, model.open) == (1, 0)


def test_a_retry_that_is_refused_in_every_form_gives_up(run):
    refusal = type("Refused", (Exception,), {"status_code": 400})()
    model = Model(LOOP, [refusal])
    with pytest.raises(LoopError, match="refused the retry") as raised:
        run(model)
    assert (raised.value.__cause__, model.sampling) == (refusal, [{}, {"temperature": 1.0}, {}])
    assert raised.value.text.startswith("Here is the plan")


def test_a_server_that_takes_no_user_message_after_a_result_gets_the_steer_in_the_result(run):
    history, accepting = (
        [*QUESTION, *FORMATS["chat"].reply("", calls=[Call("1", "ls", {}, "a.py")])],
        Model(LOOP, ANSWER),
    )

    def generate(messages, **sampling):
        if messages[-1]["role"] == "user":
            raise type("Refused", (Exception,), {"status_code": 400})()
        return accepting(messages, **sampling)

    assert run(generate, history)[-1].messages == history
    assert accepting.requests[1][-1]["content"].startswith("a.py\n\nYour last reply was stopped")


@pytest.mark.parametrize("protocol", wire.CONVERSATIONS)
def test_the_message_goes_on_with_the_history_in_its_protocol(run, protocol):
    parts = [("reasoning", "Hm, hm and hm."), ("answer", ANSWER), ("tool", wire.ARGUMENTS)]
    history = protocols.named(protocol).history
    asked = history.messages(wire.asking(protocol)[1])
    done = run(Model(wire.looping(protocol, size=500), wire.stream(protocol, parts)), asked)[-1]
    assert done.messages == asked
    reply = history.conversation(done.message if protocol == "responses" else [done.message])
    said = [(part.kind, part.text) for message in reply for part in message.parts if message.role == "assistant"]
    assert said == [("reasoning", parts[0][1]), ("text", ANSWER), ("call", wire.ARGUMENTS)]


def test_the_message_holds_the_signature(run):
    signed = wire.messages([("reasoning", "Hm."), ("answer", ANSWER)])
    end = next(index for index, event in enumerate(signed) if event["type"] == "content_block_stop")
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "sealed"}}
    message = run(Model([*signed[:end], delta, *signed[end:]]))[-1].message
    assert message["content"][0] == {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}


def test_recover_refuses_an_async_stream():
    async def generate(messages):
        yield ANSWER

    with pytest.raises(TypeError, match="use arecover"):
        run_sync(generate)


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize(
    "text",
    [
        '{"question": "Which city?", "choices": [{"index": 0, "text": "Paris"}, {"index": 1, "text": "Rome"}]}',
        '{"question": "Why?", "choices": []}\n',
        '{"event_kind": "click"}\n{"event_kind": "drag"}',
        '{"type": "ping"}\nThat is all.',
        'It sends data: {"type": "ping"}\nnow and then.',
    ],
)
def test_an_answer_that_looks_like_an_event_is_still_an_answer(run, text, size):
    *chunks, done = run(Model(pieces(text, size)))
    assert "".join(chunk.text for chunk in chunks) == done.text == text


def test_events_without_their_framing_are_still_events(run):
    *chunks, done = run(Model([json.dumps(event) for event in wire.chat([("answer", ANSWER)])[1:]]))
    assert "".join(chunk.text for chunk in chunks) == done.text == ANSWER
