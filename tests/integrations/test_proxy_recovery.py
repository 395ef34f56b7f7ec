import json

import openai
import pytest
from openai.types.chat import ChatCompletion

from spinguard import Policy, Settings
from spinguard.integrations.proxy import Proxy
from support import events
from support.clients import call, client, text_of
from support.events import ARGUMENTS, LOOP, PROSE, chat, chunk, frames, parse
from support.servers import answers, fetch, request, serving, streams

CHAT = "chat/completions"
WHOLE = {"model": "m", "messages": [{"role": "user", "content": "Go on."}], "seed": 1}
STREAMED = {**WHOLE, "stream": True}
GOOD = chat([("reasoning", "Think."), ("answer", PROSE), ("tool", ARGUMENTS), ("tool", "{}")], size=30, id="c2")


def loops_in(channel):
    return streams(frames(events.looping(CHAT, channel, size=100))[:-4], then="stall")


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


@pytest.mark.parametrize("channel", ["answer", "tool"])
def test_a_stream_whose_client_has_output_is_stopped_instead(upstream, proxy, channel):
    upstream.play(loops_in(channel))
    closing = parse(fetch(proxy, body=STREAMED))[-1]
    assert (closing["choices"][0]["finish_reason"], closing["spinguard"]["channel"]) == ("repetition", channel)
    upstream.wait_for_hang_up()
    assert len(upstream.requests) == 1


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
    assert last["choices"][0]["finish_reason"] == "repetition"
    assert b"tool_calls" not in data
    assert len(last["spinguard"]["aborted_attempts"]) + 1 == len(upstream.requests) == Policy().max_generations


def test_several_choices_are_stopped_and_not_retried(upstream, proxy):
    upstream.play(loops_in("reasoning"))
    assert parse(fetch(proxy, body={**STREAMED, "n": 2}))[-1]["choices"][0]["finish_reason"] == "repetition"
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


def test_a_retry_that_fails_ends_the_stream_with_an_error(upstream, proxy):
    upstream.play(loops_in("reasoning"), answers(b"{}", 503))
    with pytest.raises(openai.APIError, match="status 503"):
        list(call(client(proxy, CHAT), CHAT))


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
