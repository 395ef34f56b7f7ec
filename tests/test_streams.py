import asyncio

import pytest

from spinguard import Config, LoopError, StreamGuard, guarded
from support import events
from support.clients import call, client
from support.events import HEAD, LOOP, PROSE, UNIT, frames, pieces
from support.servers import Upstream, streams

WITH_HELPERS = [("completions", False)] + [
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
    return list(guarded(call(client(url, endpoint), endpoint, helper=helper)))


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


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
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


def test_a_stream_of_an_unknown_kind_is_not_passed_in_silence(caplog):
    assert list(guarded([1.0, 2.0])) == [1.0, 2.0]
    assert "found no text in a stream of float" in caplog.text


@pytest.mark.parametrize(("arguments", "cause"), [(["Hi"], "whole str"), ([None], "NoneType"), ([[], "low"], "config")])
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(TypeError, match=cause):
        guarded(*arguments)
