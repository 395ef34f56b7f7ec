import asyncio

import pytest

from spinguard import Config, LoopError, StreamGuard, guarded
from support import events
from support.clients import call, client
from support.events import HEAD, LOOP, PROSE, UNIT, frames, pieces
from support.servers import Upstream, streams

WITH_HELPERS = [("completions", False), ("ollama", False), ("gemini", False)] + [
    (e, h) for e in events.ENDPOINTS if e != "completions" for h in (False, True)
]


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as server:
        yield server


def consume(url, endpoint, helper, is_async):
    async def consume_async():
        async with client(url, endpoint, is_async=True) as sdk:
            stream = call(sdk, endpoint, helper=helper)
            return [item async for item in guarded(stream if helper else await stream)]

    if is_async:
        return asyncio.run(consume_async())
    with client(url, endpoint) as sdk:
        return list(guarded(call(sdk, endpoint, helper=helper)))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("endpoint", "helper"), WITH_HELPERS)
def test_an_sdk_stream_that_loops_is_closed(upstream, endpoint, helper, is_async):
    upstream.play(streams(frames(events.looping(endpoint, size=200))[:-4], then="stall"))
    with pytest.raises(LoopError) as caught:
        consume(upstream.url, endpoint, helper, is_async)
    assert caught.value.detection == StreamGuard().feed(LOOP)
    assert caught.value.text == LOOP[: caught.value.detection.loop_start]
    assert caught.value.text.startswith(HEAD)
    upstream.wait_for_hang_up()


@pytest.mark.parametrize("endpoint", [*events.ENDPOINTS, "ollama"])
def test_a_healthy_sdk_stream_yields_what_it_would_unguarded(upstream, endpoint):
    upstream.play(streams(frames(events.healthy(endpoint))))
    expected = list(call(client(upstream.url, endpoint), endpoint))
    assert consume(upstream.url, endpoint, False, False) == consume(upstream.url, endpoint, False, True) == expected


@pytest.mark.parametrize(("endpoint", "channel"), events.CHANNELS)
def test_the_error_names_the_channel_in_sdk_objects(upstream, endpoint, channel):
    upstream.play(streams(frames(events.looping(endpoint, channel, size=200))))
    with pytest.raises(LoopError) as caught:
        consume(upstream.url, endpoint, False, False)
    assert caught.value.channel == channel


def test_the_servers_own_stop_raises(upstream):
    upstream.play(streams(frames([events.chunk({"content": "Hm"}, "stop", stop_reason="repetition_detected")])))
    with pytest.raises(LoopError, match="stopped by the server"):
        consume(upstream.url, "chat/completions", False, False)


def test_items_are_the_same_objects_and_are_not_read_ahead():
    items = [*events.healthy("messages"), {"type": "news"}, None, 7]
    source = iter(items)
    stream = guarded(source)
    assert next(stream) is items[0]
    assert next(source) is items[1]
    assert all(got is sent for got, sent in zip(stream, items[2:], strict=True))


@pytest.mark.parametrize("encode", [str, str.encode])
def test_a_generator_of_text_is_closed_at_the_loop(encode):
    source = (piece for piece in pieces(encode("北京 " + LOOP), 2))
    with pytest.raises(LoopError, match=f"length {len(UNIT)}") as caught:
        list(guarded(source))
    assert caught.value.text.startswith("北京 " + HEAD)
    assert next(source, None) is None


def test_the_config_is_used():
    with pytest.raises(LoopError):
        list(guarded(["the "] * 7, Config.preset("pi-no-spin")))


@pytest.mark.parametrize("items_read", [0, 1])
def test_leaving_early_closes_upstream(upstream, items_read):
    upstream.play(streams(frames(events.healthy("messages"))[:5], then="stall"))
    with guarded(call(client(upstream.url, "messages"), "messages")) as stream:
        for _ in range(items_read):
            next(stream)
    upstream.wait_for_hang_up()


def test_leaving_an_async_stream_early_closes_upstream():
    async def source():
        for piece in pieces(PROSE):
            yield piece

    async def main(upstream):
        async with guarded(upstream) as stream:
            await anext(stream)
        return await anext(upstream, None)

    assert asyncio.run(main(source())) is None


def test_an_event_that_cannot_be_read_passes(caplog):
    class Broken:
        choices = property(lambda self: 1 / 0)

    items = [Broken(), "text"]
    assert list(guarded(items)) == items
    assert "goes on unguarded" in caplog.text


@pytest.mark.parametrize(("item", "cause"), [(1.0, "float"), ({"token": "a"}, "dict with the keys 'token'")])
def test_a_stream_of_an_unknown_kind_is_refused_at_its_first_item(item, cause):
    with pytest.raises(TypeError, match=cause):
        next(guarded([item] * 100))


@pytest.mark.parametrize(
    "cut", [list, lambda body: pieces(b"".join(body), 11), lambda body: b"".join(body).decode().splitlines()]
)
@pytest.mark.parametrize("protocol", events.PROTOCOLS)
def test_a_raw_body_is_judged_by_its_events(protocol, cut):
    healthy = cut(frames(events.stream(protocol, [("answer", PROSE)], size=2)))
    assert list(guarded(healthy)) == healthy
    with pytest.raises(LoopError) as caught:
        list(guarded(cut(frames(events.looping(protocol, size=40)))))
    assert caught.value.detection == StreamGuard().feed(LOOP)


def test_a_stream_that_is_iterable_both_ways_is_read_as_its_caller_reads_it():
    class Both(list):
        async def __aiter__(self):
            for item in self:
                yield item

    async def read_async(stream):
        return [item async for item in stream]

    items = Both(events.healthy("chat/completions"))
    assert list(guarded(items)) == asyncio.run(read_async(guarded(items))) == items


def test_a_healthy_choice_is_yielded_to_its_end_before_the_error():
    stream = [events.chunk({"content": piece}, index=0) for piece in pieces(LOOP, 500)]
    healthy = [*(events.chunk({"content": piece}, index=1) for piece in pieces(PROSE)), events.chunk({}, "stop", 1)]
    received = []
    with pytest.raises(LoopError):
        received.extend(guarded([healthy[0], *stream, *healthy[1:]]))
    assert [item for item in received if item["choices"][0]["index"] == 1] == healthy
    assert len(received) < len(healthy) + len(stream) / 2


def test_a_reply_that_repeats_one_call_without_end_is_a_loop():
    with pytest.raises(LoopError) as caught:
        list(guarded(events.chat([("tool", events.ARGUMENTS)] * 200)))
    assert caught.value.detection.kind == "tool"


@pytest.mark.parametrize("messages", [lambda text: text, lambda text: [{"role": "user", "content": text}]])
def test_repetition_that_the_request_asks_for_passes(messages):
    answer = pieces((UNIT + "\n") * 200)
    assert list(guarded(answer, messages=messages(f"Write this line 200 times: {UNIT}"))) == answer
    with pytest.raises(LoopError):
        list(guarded(answer, messages=messages("Check the file.")))


@pytest.mark.parametrize(("arguments", "cause"), [(["Hi"], "whole str"), ([None], "NoneType"), ([[], "low"], "config")])
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(TypeError, match=cause):
        guarded(*arguments)
