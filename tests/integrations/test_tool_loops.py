"""Loops of tool calls, which the proxy sees in a request's history."""

import json

import pytest

from spinguard.integrations.proxy import Proxy
from spinguard.protocols import named
from support import events
from support.clients import text_of
from support.events import PROSE, frames, parse
from support.histories import FORMATS, Call
from support.servers import fetch, serving, streams

CHAT = "chat/completions"
HEALTHY = frames(events.chat([("answer", PROSE)]))


def history(calls):
    messages = [{"role": "user", "content": "Fix the build."}]
    for number in range(calls):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "read", "arguments": '{"path": "a"}'}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": "No such file"})
    return {"model": "m", "messages": messages, "stream": True}


def test_by_default_a_tool_loop_is_logged_and_counted_and_nothing_changes(upstream, caplog):
    upstream.play(streams(HEALTHY))
    with serving(Proxy(upstream.url)) as url:
        assert fetch(url, body=history(20)) == b"".join(HEALTHY)
        page = fetch(url, "/spinguard/metrics", None, method="GET").decode()
    assert upstream.requests[0].json() == history(20)
    assert 'action="passed",channel="tool",endpoint="chat/completions",kind="tool"} 1.0' in page
    assert "tool loop on chat/completions" in caplog.text


@pytest.mark.parametrize("stream", [True, False])
def test_with_recover_the_model_is_steered_and_then_the_turn_is_ended(upstream, stream):
    upstream.play(streams(HEALTHY))
    with serving(Proxy(upstream.url, recover=True)) as url:
        for calls in range(20):
            data = fetch(url, body={**history(calls), "stream": stream})
            if len(upstream.requests) == calls:
                break
    changed = [seen.json()["messages"] != history(calls)["messages"] for calls, seen in enumerate(upstream.requests)]
    assert changed == sorted(changed)
    assert (changed[0], changed[-1], len(changed) < 20) == (False, True, True)
    said = text_of(parse(data)) if stream else json.loads(data)["choices"][0]["message"]["content"]
    assert "spinguard" in said
    assert parse(data)[-1]["choices"][0]["finish_reason"] == "stop"


@pytest.mark.parametrize("protocol", events.CONVERSATIONS)
def test_a_whole_reply_that_ends_the_turn_names_the_loop_in_every_protocol(upstream, protocol):
    form, (path, body) = FORMATS[protocol.partition("/")[0]], events.asking(protocol, stream=False)
    replies = (form.reply("", calls=[Call(f"c{n}", "read", {"path": "a"}, "No such file")]) for n in range(20))
    messages = [form.user("Fix the build."), *(message for reply in replies for message in reply)]
    upstream.play(streams(HEALTHY))
    with serving(Proxy(upstream.url, recover=True)) as url:
        whole = json.loads(fetch(url, path, named(protocol).history.with_messages(body, messages)))
    assert (whole["spinguard"]["tool_loop"]["kind"], upstream.requests) == ("tool", [])
