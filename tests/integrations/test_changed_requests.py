"""Whatever the proxy changes in a request or a reply, the client fares no worse than without it."""

import json

import anthropic
import pytest

from spinguard import faults
from spinguard.integrations.asgi import GuardMiddleware, planning
from spinguard.integrations.proxy import Proxy, Relay
from support import events
from support.clients import client
from support.events import LOOP, PROSE, frames, parse
from support.servers import answers, fetch, request, serving, streams
from support.signing import signs

CHAT = "chat/completions"
QUESTION = [{"role": "user", "content": "Go on."}]
OLLAMA = frames(events.ollama([("answer", PROSE)]))
TOO_LONG = {"type": "error", "error": {"type": "invalid_request_error", "code": "context_length_exceeded"}}


@pytest.fixture(scope="module", params=["recover", "stop_early"])
def assembling(upstream, request):
    with serving(Proxy(upstream.url, **{request.param: True})) as url:
        yield url


@pytest.fixture(scope="module")
def recovering(upstream):
    with serving(Proxy(upstream.url, recover=True)) as url:
        yield url


@pytest.mark.parametrize(
    ("protocol", "as_stream"),
    [
        (CHAT, answers(b'{"error": "Cannot use tools with stream"}', 500)),
        (CHAT, answers(b"Not implemented", 501)),
        (CHAT, streams(frames(events.chat([("answer", PROSE)]))[:-3])),
        ("responses", streams(frames([TOO_LONG]))),
        ("messages", streams(frames([TOO_LONG]))),
        ("ollama", answers(b"".join(OLLAMA))),
        ("ollama", answers(b"".join(OLLAMA), headers=[("content-type", "text/plain")])),
    ],
    ids=["500", "501", "no reason", "error in responses", "error in messages", "called JSON", "called text"],
)
@pytest.mark.parametrize("status", [200, 400])
def test_where_its_stream_is_of_no_use_a_whole_reply_is_the_servers_own(
    upstream, assembling, protocol, as_stream, status
):
    path, body = events.asking(protocol, stream=False)
    upstream.play(as_stream, answers(b'{"own": true}', status))
    with request(assembling, path, body) as response:
        assert (response.status, response.read()) == (status, b'{"own": true}')
    assert [seen.json() for seen in upstream.requests[1:]] == [body]


def with_looped_thought(stream):
    turn = {"role": "assistant", "content": "Done.", "reasoning_content": LOOP}
    return {"model": "m", "messages": [*QUESTION, turn, *QUESTION], "stream": stream}


def test_a_stream_from_a_shortened_history_says_so(upstream, recovering):
    upstream.play(streams(frames(events.healthy(CHAT))))
    received = parse(fetch(recovering, body=with_looped_thought(stream=True)))
    [marked] = [each for each in received if "spinguard" in each]
    assert (marked["choices"][0]["finish_reason"], marked["spinguard"]) == ("tool_calls", {"shortened": True})


def test_a_history_that_was_refused_when_shortened_is_whole_in_a_retry_too(upstream, recovering):
    upstream.play(
        answers(b"{}", 400), *map(streams, map(frames, [events.looping(CHAT, "reasoning"), events.healthy(CHAT)]))
    )
    body = with_looped_thought(stream=True)
    assert "shortened" not in parse(fetch(recovering, body=body))[-1]["spinguard"]
    assert upstream.requests[2].json()["messages"][1] == body["messages"][1]


def turn(url, messages, stream):
    """The reply, as the next message of a history."""
    with client(url, "messages") as sdk:
        arguments = {"model": "m", "max_tokens": 9000, "messages": messages}
        if stream:
            with sdk.messages.stream(**arguments) as helper:
                reply = helper.get_final_message()
        else:
            reply = sdk.messages.create(**arguments)
    return {"role": "assistant", "content": [block.to_dict() for block in reply.content]}


@pytest.mark.parametrize(("recover", "stream"), [(True, False), (True, True), (False, True)])
def test_a_conversation_goes_on_after_a_thought_that_was_steered_or_stopped(upstream, recover, stream):
    upstream.play(signs(LOOP, "Never."), signs("Hm.", PROSE))
    with serving(Proxy(upstream.url, recover=recover)) as url:
        messages = QUESTION
        for _ in range(3):
            messages = [*messages, turn(url, messages, stream), *QUESTION]
    assert messages[-2]["content"][-1]["text"] == PROSE


def test_a_healthy_conversation_keeps_its_signed_thinking(upstream, recovering):
    upstream.play(signs("Hm.", PROSE))
    messages = [*QUESTION, turn(recovering, QUESTION, stream=False), *QUESTION]
    turn(recovering, messages, stream=False)
    assert [seen.json()["messages"] for seen in upstream.requests] == [QUESTION, messages]


def test_shadow_mode_passes_such_a_refusal_on(upstream):
    upstream.play(signs("Hm.", PROSE))
    unsigned = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": ""}]}
    with serving(Proxy(upstream.url, shadow=True)) as url, pytest.raises(anthropic.BadRequestError, match="signature"):
        turn(url, [*QUESTION, unsigned, *QUESTION], stream=True)
    assert len(upstream.requests) == 1


def test_any_other_refusal_passes_at_once(upstream, recovering):
    upstream.play(answers(b"Too long.", 400, [("request-id", "r1")]))
    with request(recovering, *events.asking("messages")) as response:
        assert (response.status, response.read(), response.headers["request-id"]) == (400, b"Too long.", "r1")
        assert (response.headers["content-type"], len(upstream.requests)) == (None, 1)


def test_a_fault_in_writing_a_retry_ends_as_a_stop(upstream, recovering, monkeypatch):
    monkeypatch.setattr(planning, "revise", lambda *arguments: 1 / 0)
    upstream.play(streams(frames(events.looping(CHAT, "reasoning"))))
    before, last = faults.count(), parse(fetch(recovering, *events.asking(CHAT)))[-1]
    assert (last["choices"][0]["finish_reason"], faults.count()) == ("length", before + 1)


def test_a_large_request_is_served_though_it_cannot_be_offloaded(upstream):
    async def offload(*arguments):
        raise OSError("no more processes")

    upstream.play(streams(sent := frames(events.healthy(CHAT))))
    with serving(GuardMiddleware(Relay(upstream.url), offload=offload)) as url:
        assert fetch(url, *events.asking(CHAT, json.dumps(list(range(99_999))))) == b"".join(sent)


@pytest.mark.parametrize(
    ("protocol", "mcp"),
    [
        ("responses", {"tools": [{"type": "mcp", "server_label": "mail"}]}),
        ("messages", {"mcp_servers": [{"name": "mail"}]}),
    ],
)
def test_a_whole_reply_for_which_the_server_may_have_called_tools_is_not_retried(upstream, recovering, protocol, mcp):
    upstream.play(streams(frames(events.stream(protocol, [("tool", events.ARGUMENTS), ("answer", LOOP)], 100))))
    path, body = events.asking(protocol, stream=False)
    assert json.loads(fetch(recovering, path, body | mcp))["spinguard"]["channel"] == "answer"
    assert len(upstream.requests) == 1
