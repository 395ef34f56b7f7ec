"""The drivers on the official SDKs' own streams, against a loopback server."""

import asyncio

import pytest

from spinguard import Policy, Supervisor, arecover, protocols, recover
from spinguard.recovery import Retry
from support import events
from support.clients import client
from support.docs import examples
from support.servers import Upstream, streams
from support.signing import signs

QUESTION = [{"role": "user", "content": "Go on."}]


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        yield server


def generator(sdk, endpoint, helper):
    resource = sdk.chat.completions if endpoint == "chat/completions" else getattr(sdk, endpoint)

    def generate(messages, **sampling):
        request = {"input": messages} if endpoint == "responses" else {"messages": messages, "max_tokens": 99}
        if helper:
            return resource.stream(model="m", **request, **sampling)
        return resource.create(model="m", stream=True, **request, **sampling)

    return generate


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("channel", "helper"), [("answer", True), ("reasoning", False), ("tool", False)])
@pytest.mark.parametrize("endpoint", ["chat/completions", "responses", "messages"])
def test_a_loop_is_hung_up_on_and_retried(upstream, endpoint, channel, helper, is_async):
    reply = events.stream(endpoint, [("reasoning", "Hm."), ("answer", "Done."), ("tool", events.ARGUMENTS)], 50)
    looping = events.looping(endpoint, channel, 500)
    upstream.play(streams(events.frames(looping)[:40], then="stall"), streams(events.frames(reply)))
    sdk = client(upstream.url, endpoint, is_async=is_async)
    generate = generator(sdk, endpoint, helper)
    supervisor = Supervisor(Policy(sampling={"frequency_penalty": 0.5}))

    async def collect():
        async with sdk:
            return [event async for event in arecover(generate, QUESTION, supervisor=supervisor)]

    if is_async:
        *seen, done = asyncio.run(collect())
    else:
        with sdk:
            *seen, done = recover(generate, QUESTION, supervisor=supervisor)

    (retry,) = (event for event in seen if isinstance(event, Retry))
    assert (retry.channel, done.text, done.reasoning, done.attempts) == (channel, "Done.", "Hm.", 2)
    assert "".join(chunk.text for chunk in seen[seen.index(retry) + 1 :]) == "Done."
    assert [(call.name, call.arguments) for call in done.tool_calls] == [("write", events.ARGUMENTS)]
    first, second = upstream.requests
    body = second.json()
    assert body.get("input", body.get("messages")) == [{"role": "user", "content": f"Go on.\n\n{retry.action.message}"}]
    assert ("frequency_penalty" in body) == (endpoint == "chat/completions")
    upstream.requests = [first]
    upstream.wait_for_hang_up()


def test_the_example_in_the_docs(upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{upstream.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    replies = events.looping("chat/completions", size=500), events.chat([("answer", "Waves.")])
    upstream.play(*(streams(events.frames(reply)) for reply in replies))
    (example,) = (example for example in examples("docs/recovery.md") if example.tested_in)
    names = {}
    exec(example.code, names)
    assert (names["done"].text, names["done"].attempts) == ("Waves.", 2)


def test_ollama_and_gemini_take_the_sampling_in_their_own_place(upstream):
    ollama, gemini = client(upstream.url, "ollama"), client(upstream.url, "gemini")
    calls = {
        "ollama": lambda messages, **sampling: ollama.chat("m", messages, stream=True, options=sampling),
        "gemini": lambda messages, **sampling: gemini.models.generate_content_stream(
            model="m", contents=messages, config=sampling
        ),
    }
    for (name, generate), key in zip(calls.items(), ["options", "generationConfig"], strict=True):
        replies = (
            events.looping(name, "reasoning", 500),
            events.stream(name, [("reasoning", "Hm."), ("answer", "Done.")]),
        )
        encode = protocols.named(name).encode
        upstream.play(*(streams([encode(reply)]) for reply in replies))
        asked = QUESTION if name == "ollama" else ["Go on."]
        *_, done = recover(generate, asked)
        assert (done.text, done.reasoning, done.attempts, done.messages) == ("Done.", "Hm.", 2, asked)
        assert upstream.requests[-1].json()[key] == {"temperature": 1.0}
        upstream.play(streams([encode(replies[1])]))
        list(generate([*done.messages, done.message]))
        history = protocols.named(name).history
        assert history.read(history.messages(upstream.requests[-1].json())[-1]).text == "Done."


def test_a_conversation_goes_on_after_a_thought_that_was_signed_with_its_steer(upstream):
    upstream.play(signs(events.LOOP, "Never."), signs("Hm.", "Done."))
    messages, turns = QUESTION, []
    with client(upstream.url, "messages") as sdk:
        for _ in range(3):
            *_, done = recover(generator(sdk, "messages", helper=False), messages)
            messages = [*done.messages, done.message, *QUESTION]
            turns.append((done.text, done.shortened))
    assert turns == [("Done.", False), ("Done.", True), ("Done.", False)]
    assert len(upstream.requests) == 5
