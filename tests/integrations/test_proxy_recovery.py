import json
import pickle
import random

import pytest
from openai.types.chat import ChatCompletion

from spinguard import Policy, Settings
from spinguard.integrations.asgi import GuardMiddleware
from spinguard.integrations.proxy import Proxy, Relay
from spinguard.protocols import named, read
from spinguard.wire import End, Text
from support import events
from support.clients import call, client, text_of
from support.events import ARGUMENTS, LOOP, PROSE, chat, chunk, frames, parse
from support.servers import answers, fetch, request, serving, streams

CHAT = "chat/completions"
WHOLE = {"model": "m", "messages": [{"role": "user", "content": "Go on."}], "seed": 1}
STREAMED = {**WHOLE, "stream": True}
GOOD = chat([("reasoning", "Think."), ("answer", PROSE), ("tool", ARGUMENTS), ("tool", "{}")], size=30, id="c2")


def loops_in(channel, protocol=CHAT):
    return streams(frames(events.looping(protocol, channel, size=100))[:-4], then="stall")


@pytest.fixture(scope="module")
def proxy(upstream):
    with serving(Proxy(upstream.url, Settings(policy=Policy(sampling={"top_k": 5})), recover=True)) as url:
        yield url


def test_a_healthy_stream_and_its_request_pass_byte_for_byte(upstream, proxy):
    sent, body = [b": hi\r\n\r\n", b"data: {broken\n\n", *frames(GOOD)], json.dumps(STREAMED, indent=1).encode()
    upstream.play(streams(sent))
    assert fetch(proxy, body=body) == b"".join(sent)
    assert [seen.body for seen in upstream.requests] == [body]


def test_a_loop_in_reasoning_is_retried_within_one_stream(upstream, proxy):
    upstream.play(loops_in("reasoning"), streams(frames(GOOD)))
    with call(client(proxy, CHAT), CHAT, helper=True) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        completion = stream.get_final_completion()
    [choice] = completion.choices
    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", PROSE, "tool_calls")
    assert {each.id for each in chunks} == {"c1"}
    assert chunks[-1].usage.to_dict() == GOOD[-1]["usage"]
    [aborted] = chunks[-1].spinguard["aborted_attempts"]
    assert aborted["channel"] == "reasoning"
    assert aborted["end"] <= aborted["characters"] < len(LOOP)
    first, second = upstream.requests
    assert second.headers["authorization"] == "Bearer secret-key"
    assert len(str(second.json()["messages"])) > len(str(first.json()["messages"]))
    assert second.json()["top_k"] == 5
    assert first.hung_up


@pytest.mark.parametrize("protocol", events.CONVERSATIONS)
def test_every_sdk_reads_a_retried_stream_as_one_reply(upstream, proxy, protocol):
    upstream.play(loops_in("reasoning", protocol), streams(frames(events.stream(protocol, [("answer", PROSE)]))))
    with client(proxy, protocol) as sdk:
        received = list(call(sdk, protocol))
    assert text_of(received) == PROSE
    assert [end.cut for event in received for end in read(event) if isinstance(end, End) and end.reason] == [False]
    assert len(upstream.requests) == 2


def test_the_stream_helpers_put_a_retried_stream_together(upstream, proxy):
    def helper(protocol):
        upstream.play(loops_in("reasoning", protocol), streams(frames(events.healthy(protocol))))
        return call(client(proxy, protocol), protocol, helper=True)

    with helper("messages") as stream:
        content = stream.get_final_message().content
    assert [block.type for block in content] == ["thinking", "thinking", "text", "tool_use"]
    assert (content[2].text, content[3].input) == (PROSE, json.loads(ARGUMENTS))
    with helper("responses") as stream:
        assert stream.get_final_response().output_text == PROSE


def test_blank_content_before_the_reasoning_is_no_answer(upstream, proxy):
    looping = chat([("answer", "\n\n"), ("reasoning", LOOP)], size=100)
    upstream.play(streams(frames(looping)), streams(frames(GOOD)))
    assert text_of(parse(fetch(proxy, body=STREAMED))).strip() == PROSE


@pytest.mark.parametrize("second", ["<think>Short.</think>" + PROSE, PROSE])
def test_a_thought_between_think_tags_is_retried_and_closed_once(upstream, proxy, second):
    upstream.play(
        streams(frames(chat([("answer", "<think>" + LOOP)], 100))), streams(frames(chat([("answer", second)], 3)))
    )
    thought, answer = text_of(parse(fetch(proxy, body=STREAMED))).split("</think>")
    assert (thought.count("<think>"), answer.strip()) == (1, PROSE)


@pytest.mark.parametrize("channel", ["answer", "tool"])
def test_a_stream_whose_client_has_output_is_stopped_instead(upstream, proxy, channel):
    upstream.play(loops_in(channel))
    closing = parse(fetch(proxy, body=STREAMED))[-1]
    assert closing["spinguard"]["channel"] == channel
    assert "error" in closing if channel == "tool" else closing["choices"][0]["finish_reason"] == "length"
    upstream.wait_for_hang_up()
    assert len(upstream.requests) == 1


def from_llama(parts):
    return streams(frames(chat(parts, size=50)), headers=[("server", "llama.cpp")])


@pytest.mark.parametrize("body", [STREAMED, WHOLE])
@pytest.mark.parametrize("channel", ["reasoning", "answer"])
def test_a_server_that_takes_a_prefill_resumes_from_before_the_repeats(upstream, proxy, channel, body):
    upstream.play(from_llama([(channel, PROSE + "\n" + LOOP)]), from_llama([("answer", " The end.")]))
    data = fetch(proxy, body=body)
    prefill = upstream.requests[1].json()["messages"][-1]
    kept = prefill["content" if channel == "answer" else "reasoning_content"]
    assert (prefill["role"], kept[: len(PROSE)], kept.count(events.UNIT.strip()) <= 1) == ("assistant", PROSE, True)
    if body is WHOLE:
        last = json.loads(data)
        message = last["choices"][0]["message"]
        assert message.get("reasoning_content", "") + message["content"] == kept + " The end."
    else:
        last = parse(data)[-1]
        assert text_of(parse(data)).endswith(" The end.")
    assert last["spinguard"]["resumed"] is True


@pytest.mark.parametrize("body", [STREAMED, WHOLE])
def test_a_resumed_thought_that_ends_with_no_answer_is_steered(upstream, proxy, body):
    upstream.play(from_llama([("reasoning", PROSE + LOOP)]), from_llama([]), streams(frames(GOOD)))
    data = fetch(proxy, body=body)
    assert (data.count(b'"finish_reason":"'), len(upstream.requests)) == (1, 3)
    assert b'"finish_reason":"tool_calls"' in data


@pytest.mark.parametrize("protocol", events.CONVERSATIONS)
def test_a_request_without_a_stream_is_retried_in_every_protocol(upstream, proxy, protocol):
    def reply(text):
        stream = events.stream(protocol, [("answer", text)], size=100 if protocol != "gemini" else len(text))
        return answers(json.dumps(stream[0]).encode()) if protocol == "gemini" else streams(frames(stream))

    upstream.play(reply(LOOP), reply(PROSE))
    whole = json.loads(fetch(proxy, *events.asking(protocol, stream=False)))
    assert "".join(each.text for each in named(protocol).read_whole(whole) if isinstance(each, Text)) == PROSE
    assert len(whole["spinguard"]["aborted_attempts"]) == 1


def test_a_loop_in_the_reasoning_of_the_history_is_cut(upstream, proxy):
    turn = {"role": "assistant", "content": "Done.", "reasoning_content": LOOP}
    upstream.play(streams(frames(GOOD)))
    fetch(proxy, body={**STREAMED, "messages": [*WHOLE["messages"], turn, *WHOLE["messages"]]})
    assert 1 <= upstream.requests[0].body.decode().count(events.UNIT.strip()) <= 2


def test_a_large_request_is_offloaded_and_does_not_grow(upstream):
    offloaded = []

    async def offload(function, *arguments):
        offloaded.append(function.__name__)
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        return pickle.loads(pickle.dumps(function(*arguments)))

    text = "".join(random.Random(1).choices("абвгдежзиклмнопрст ", k=400_000))
    body = json.dumps({**WHOLE, "messages": [{"role": "user", "content": text}]}, ensure_ascii=False)
    upstream.play(loops_in("answer"), streams(frames(GOOD)))
    with serving(GuardMiddleware(Relay(upstream.url), recover=True, offload=offload)) as url:
        assert json.loads(fetch(url, body=body.encode()))["choices"][0]["message"]["content"] == PROSE
    assert offloaded == ["plan", "revise"]
    assert all(len(body.encode()) < len(seen.body) < len(body.encode()) + 1000 for seen in upstream.requests)


@pytest.mark.parametrize("channel", ["reasoning", "answer", "tool"])
def test_a_request_without_a_stream_gets_the_last_attempt_whole(upstream, proxy, channel):
    upstream.play(loops_in(channel), streams(frames(GOOD)))
    completion = ChatCompletion.model_validate_json(fetch(proxy, body=WHOLE))
    message = completion.choices[0].message
    assert (message.content, message.reasoning_content) == (PROSE, "Think.")
    assert [(c.id, c.function.arguments) for c in message.tool_calls] == [("call0", ARGUMENTS), ("call1", "{}")]
    assert completion.usage.to_dict() == GOOD[-1]["usage"]
    assert [attempt["channel"] for attempt in completion.spinguard["aborted_attempts"]] == [channel]
    assert all(seen.json()["stream"] and seen.json()["seed"] == 1 for seen in upstream.requests)


def test_log_probabilities_and_a_servers_own_fields_are_kept(upstream, proxy):
    logprobs = [{"token": token, "logprob": -1.0, "top_logprobs": []} for token in "ab"]
    sent = [chunk({"content": each["token"]}, logprobs={"content": [each]}) for each in logprobs]
    upstream.play(streams(frames([*sent, {**chunk({}, "stop", logprobs=None), "timings": {"n": 2}}])))
    whole = json.loads(fetch(proxy, body=WHOLE))
    assert (whole["choices"][0]["logprobs"], whole["timings"]) == ({"content": logprobs}, {"n": 2})
    assert "spinguard" not in whole


def test_the_servers_own_stop_is_retried(upstream, proxy):
    upstream.play(streams(frames([chunk({"reasoning": "Hm"}, "repetition")])), streams(frames(GOOD)))
    assert text_of(parse(fetch(proxy, body=STREAMED))) == PROSE


@pytest.mark.parametrize(("body", "channel"), [(STREAMED, "reasoning"), (WHOLE, "answer"), (WHOLE, "tool")])
def test_giving_up_does_not_read_as_success(upstream, proxy, body, channel):
    upstream.play(loops_in(channel))
    data = fetch(proxy, body=body)
    last = parse(data)[-1] if body is STREAMED else json.loads(data)
    assert last["choices"][0]["finish_reason"] == "length"
    assert b"tool_calls" not in data
    assert len(last["spinguard"]["aborted_attempts"]) + 1 == len(upstream.requests) == Policy().max_generations
    if body is WHOLE:
        aborted = sum(each["usage"]["output_tokens"] for each in last["spinguard"]["aborted_attempts"])
        assert last["usage"]["completion_tokens"] > aborted > 0
        assert last["usage"]["estimated"] is True


def test_several_choices_are_stopped_and_not_retried(upstream, proxy):
    sent = [chunk({"reasoning": LOOP}), chunk({"content": "Yes."}, index=1), chunk({}, "stop", 1)]
    upstream.play(streams(frames(sent)[:-1], then="stall"))
    received = parse(fetch(proxy, body={**STREAMED, "n": 2}))
    assert [each["choices"][0]["finish_reason"] for each in received] == [None, "length", None, "stop"]
    upstream.wait_for_hang_up()
    assert len(upstream.requests) == 1


@pytest.mark.parametrize("body", [WHOLE, STREAMED, b"{broken", {"messages": [1]}])
def test_an_upstream_error_passes_unchanged(upstream, proxy, body):
    upstream.play(answers(b'{"error": "slow down"}', 429))
    with request(proxy, body=body) as response:
        assert (response.status, response.read()) == (429, b'{"error": "slow down"}')


def test_a_request_that_cannot_be_streamed_is_sent_as_it_came(upstream, proxy):
    upstream.play(answers(b'{"error": "no stream"}', 400), answers(b'{"id": "whole"}'))
    assert fetch(proxy, body=WHOLE) == b'{"id": "whole"}'
    assert upstream.requests[-1].json() == WHOLE


def test_sampling_that_the_server_refuses_is_dropped(upstream, proxy):
    upstream.play(loops_in("reasoning"), answers(b"{}", 400), streams(frames(GOOD)))
    assert text_of(parse(fetch(proxy, body=STREAMED))) == PROSE
    assert ["top_k" in seen.json() for seen in upstream.requests] == [False, True, False]


@pytest.mark.parametrize("body", [STREAMED, WHOLE])
@pytest.mark.parametrize("refusal", [answers(b"{}", 400), answers(b"{}", 503), lambda exchange: None])
def test_a_retry_that_upstream_refuses_ends_as_a_clean_stop(upstream, proxy, refusal, body):
    upstream.play(loops_in("reasoning"), refusal)
    data = fetch(proxy, body=body)
    last = parse(data)[-1]
    assert (last["choices"][0]["finish_reason"], last["spinguard"]["channel"]) == ("length", "reasoning")
    assert "aborted_attempts" not in last["spinguard"]


@pytest.mark.parametrize("body", [STREAMED, WHOLE])
def test_so_does_one_that_it_refuses_with_an_error_event(upstream, proxy, body):
    upstream.play(loops_in("reasoning"), streams([b'data: {"error": {"message": "too long", "code": 400}}\n\n']))
    data = fetch(proxy, body=body)
    assert (parse(data)[-1]["choices"][0]["finish_reason"], b"too long" in data) == ("length", False)


def test_a_whole_reply_whose_retry_breaks_off_is_the_stopped_one(upstream, proxy):
    upstream.play(loops_in("answer"), streams(frames(GOOD)[:9], then="die"))
    [choice] = json.loads(fetch(proxy, body=WHOLE))["choices"]
    assert (choice["finish_reason"], choice["message"]["content"][:100]) == ("length", LOOP[:100])


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (streams(frames(GOOD)[:5], then="die"), "broke off"),
        (streams(frames(GOOD)[:5]), "without a finish reason"),
        (streams([b"data: {broken\n\n", *frames(GOOD)]), "not a JSON object"),
        (streams([b'data: {"error": {"message": "out of memory"}}\n\n']), "out of memory"),
    ],
)
def test_part_of_a_reply_is_never_returned_as_the_whole(upstream, proxy, script, cause):
    upstream.play(script)
    with request(proxy, body=WHOLE) as response:
        assert response.status == 502
        assert cause in json.load(response)["error"]["message"]


def test_a_client_that_hangs_up_closes_upstream(upstream, proxy):
    upstream.play(streams(frames(GOOD)[:2], then="stall"))
    request(proxy, body=STREAMED).close()
    upstream.wait_for_hang_up()
