import json

import pydantic
import pytest
from anthropic.types import RawMessageStreamEvent
from openai.types.responses import ResponseIncompleteEvent, ResponseStreamEvent

from spinguard import Config, StreamGuard, protocols
from spinguard.protocols import Ask, read
from spinguard.streams import EventFilter, FrameFilter
from spinguard.streams import frames as frames_module
from spinguard.wire import End, Failure, Reply, Usage
from support import events
from support.clients import text_of
from support.events import LOOP, PROSE, UNIT, chunk, frames, parse

CHAT = "chat/completions"
STRICT = Config.preset("pi-no-spin")
BLIND = Config(periodic=False, variation=False, recycled=False, counting=False, salad=False)
PROSE_CHANNELS = [pair for pair in events.CHANNELS if pair[1] != "tool"]
ASK = Ask(stream=True, wants_usage=True)


def new_filter(endpoint, config=None, ask=ASK, **options):
    return FrameFilter(EventFilter(protocols.named(endpoint), ask, Reply(config), **options))


def run(endpoint, chunks, config=None, **options):
    stream, output = new_filter(endpoint, config, **options), b""
    for each in chunks:
        if not stream.events.over:
            output += each if stream.feed_fast(each) else stream.feed(each)
    output += stream.end()
    assert not stream.events.reply.faulted
    return output + (stream.close(stream.events.usage(Usage(9))) if stream.events.over else b"")


def deltas(output, kind):
    readers = protocols.PROTOCOLS
    protocol = next(each for event in parse(output) for each in readers if each.claims(event) and each.read(event))
    return [delta for event in parse(output) for delta in protocol.read(event) if isinstance(delta, kind)]


def endings(output):
    return [end for end in deltas(output, End) if end.reason]


def mark(output):
    [found] = [event["spinguard"] for event in parse(output) if "spinguard" in event]
    return found


@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_each_healthy_event_passes_at_once_and_unchanged(endpoint):
    stream = new_filter(endpoint)
    for frame in frames(events.healthy(endpoint)):
        assert stream.feed(frame) == frame
    assert (stream.end(), stream.is_done) == (b"", True)


@pytest.mark.parametrize("data", [b"{}", b"[]", b"0", b"null", b'""'])
@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_an_empty_event_passes_too(endpoint, data):
    sent = frames(events.healthy(endpoint))
    for place in (len(sent), 5, 0):
        sent.insert(place, protocols.named(endpoint).framing.frame(data))
    assert run(endpoint, sent) == b"".join(sent)


@pytest.mark.parametrize("size", [1, 333, 1 << 20])
@pytest.mark.parametrize("path", events.CAPTURES, ids=lambda path: path.stem)
def test_real_streams_pass_byte_for_byte(path, size):
    data = path.read_bytes()
    output = run(events.endpoint_of_capture(path), events.pieces(data, size), BLIND, on_loop=lambda loop: "pass")
    assert output == data


@pytest.mark.parametrize("path", [p for p in events.CAPTURES if "llamacpp" in p.stem], ids=lambda path: path.stem)
def test_real_streams_are_stopped_where_their_text_loops(path):
    config, data = Config.preset("pi-no-spin", min_repeats=2), path.read_bytes()
    hits = [StreamGuard(config).feed(text_of(parse(data), kind)) for kind in ("reasoning", "answer", "tool")]
    output = run(events.endpoint_of_capture(path), [data], config)
    if hit := next(filter(None, hits), None):
        assert mark(output)["end"] == hit.end
    else:
        assert output == data


@pytest.mark.parametrize("size", [7, 100_000])
@pytest.mark.parametrize(("endpoint", "channel"), PROSE_CHANNELS)
def test_a_stop_reads_as_a_token_limit_with_usage_and_says_what_repeated(endpoint, channel, size):
    output = run(endpoint, frames(events.looping(endpoint, channel, size)))
    [ending] = endings(output)
    assert ending.reason in ("length", "max_tokens", "incomplete", "MAX_TOKENS")
    assert (mark(output)["channel"], mark(output)["period"]) == (channel, len(UNIT))
    assert mark(output)["unit"] in LOOP
    text = text_of(parse(output), channel)
    assert LOOP.startswith(text)
    assert mark(output)["end"] <= len(text) < mark(output)["end"] + size + 1000
    usage = deltas(output, Usage)[-1]
    if size == 7:
        assert usage.output == pytest.approx(len(text) / size, abs=2)
        assert mark(output)["usage_estimated"] is True


@pytest.mark.parametrize("size", [7, 100_000])
@pytest.mark.parametrize("endpoint", events.CONVERSATIONS)
def test_a_cut_call_is_an_error_and_is_never_complete(endpoint, size):
    output = run(endpoint, frames(events.looping(endpoint, "tool", size)))
    protocol = protocols.named(endpoint)
    assert any(isinstance(delta, Failure) for event in parse(output)[-2:] for delta in protocol.read(event))
    assert mark(output)["channel"] == "tool"
    with pytest.raises(json.JSONDecodeError):
        json.loads(text_of(parse(output), "tool"))
    assert not any(word in output for word in (b"content_block_stop", b".done", b"[DONE]"))


def test_a_loop_in_text_beside_an_open_call_is_an_error_too():
    stream = [chunk(events.call(0, '{"path": "a', "id")), chunk({"content": LOOP})]
    assert "error" in parse(run(CHAT, frames(stream)))[-1]


@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_a_stop_can_be_an_error(endpoint):
    output = run(endpoint, frames(events.looping(endpoint, size=100)), stop_as="error")
    assert any(isinstance(delta, Failure) for delta in protocols.named(endpoint).read(parse(output)[-1]))


@pytest.mark.parametrize("endpoint", [CHAT, "completions", "ollama"])
def test_a_stop_can_read_as_repetition(endpoint):
    output = run(endpoint, frames(events.looping(endpoint, size=100)), stop_as="repetition")
    assert [end.reason for end in endings(output)] == ["repetition"]


def test_a_chat_client_that_asked_for_no_usage_gets_no_chunk_without_choices():
    last = parse(run(CHAT, frames(events.looping(CHAT)), ask=Ask(stream=True)))[-1]
    assert last["choices"] == [
        {"index": 0, "delta": {}, "finish_reason": "length", "stop_reason": "repetition_detected"}
    ]


@pytest.mark.parametrize("channel", ["reasoning", "answer"])
def test_closing_events_fit_the_sdks_types(channel):
    parts = [("answer", "First."), ("tool", events.ARGUMENTS), (channel, LOOP)]
    for event in parse(run("messages", frames(events.messages(parts))))[-3:]:
        pydantic.TypeAdapter(RawMessageStreamEvent).validate_python(event)
    received = parse(run("responses", frames(events.responses(parts))))
    assert [event["sequence_number"] for event in received] == list(range(len(received)))
    for event in received[-4:]:
        pydantic.TypeAdapter(ResponseStreamEvent).validate_python(event)
    assert received[-2]["type"] == "response.output_item.done"
    output = ResponseIncompleteEvent.model_validate(received[-1]).response.output
    assert [item.status for item in output] == ["completed", "completed", "incomplete"]
    assert output[-1].content[0].text == text_of(received, channel).removeprefix("First.")


def test_a_response_with_no_opening_events_still_closes_validly():
    closing = parse(run("responses", frames(events.looping("responses")[3:])))[-1]
    assert LOOP.startswith(ResponseIncompleteEvent.model_validate(closing).response.output_text)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("endpoint", [*events.ENDPOINTS, "gemini"])
def test_the_result_does_not_depend_on_line_ends_noise_or_cuts(endpoint, newline):
    clean = frames(events.looping(endpoint))[:60]
    noise = b': ping\n\ndata: ["broken\n\nevent: news\ndata: {"type": "news"}\n\n'
    data = (noise.join(clean[:9]) + b"".join(clean[9:])).replace(b"\n", newline)
    whole = run(endpoint, [data], STRICT)
    assert mark(whole) == mark(run(endpoint, clean, STRICT))
    assert whole.startswith(data[: data.rindex(b"news")])
    assert run(endpoint, events.pieces(data, 1), STRICT).replace(b"\n", b"") == whole.replace(b"\n", b"")


def test_a_loop_in_the_last_event_replaces_its_finish_reason():
    output = run(CHAT, frames([chunk({"role": "assistant", "content": LOOP}, "stop")]))
    assert ([end.reason for end in endings(output)], text_of(parse(output))) == (["length"], LOOP)


@pytest.mark.parametrize("keep", [None, 3], ids=["whole", "unfinished"])
@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_a_loop_that_only_the_end_of_the_message_reveals_is_reported(endpoint, keep):
    # The literal rule judges a segment once it has ended, and the last one has no stop.
    text, config = "check the file\ncheck the file", Config(variation_literal=True, variation_span=0)
    assert StreamGuard(config).feed(text) is None
    stream = events.stream(endpoint, [("answer", text)], size=100_000)
    stream = [event for event in stream if keep is None or not any(isinstance(d, End) for d in read(event))]
    output = run(endpoint, frames(stream), config)
    assert mark(output)["end"] == len(text)
    assert [end.cut for end in endings(output)] == [True]


def test_a_healthy_choice_runs_to_its_end_beside_one_that_loops():
    looping = [chunk({"content": piece}, index=0) for piece in events.pieces(LOOP, 100)]
    healthy = [*(chunk({"content": piece}, index=1) for piece in events.pieces(PROSE, 20)), chunk({}, "stop", 1)]
    stream = [each for pair in zip(looping, healthy, strict=False) for each in pair] + looping[len(healthy) :]
    output = run(CHAT, frames(stream), ask=ASK._replace(choices=2))
    assert [event for event in parse(output) if event["choices"] and event["choices"][0]["index"] == 1] == healthy
    assert [(end.choice, end.reason) for end in endings(output)] == [(0, "length"), (1, "stop")]
    assert output.endswith(b"[DONE]\n\n")


@pytest.mark.parametrize("reason", ["repetition", "length"])
def test_the_servers_own_stop_passes_unchanged_where_it_reads_as_cut(reason):
    sent = frames([chunk({"content": "Hm"}, reason, stop_reason="repetition_detected")])
    assert run(CHAT, sent) == b"".join(sent)


def test_the_servers_own_stop_is_rewritten_where_it_reads_as_success():
    output = run(CHAT, frames([chunk({"content": "Hm"}, stop_reason="repetition_detected"), chunk({}, "stop")]))
    assert ([end.reason for end in endings(output)], mark(output)["kind"]) == (["length"], "server")


def test_a_fault_in_a_verdict_lets_the_stream_go_on():
    data, stream = b"".join(frames(events.looping(CHAT))), new_filter(CHAT, on_loop=lambda loop: 1 / 0)
    assert stream.feed(data) + stream.end() == data
    assert stream.events.reply.faulted


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_few_events_of_a_usual_stream_are_parsed(endpoint, keep, monkeypatch):
    parsed, parse_data = [], frames_module.parse
    monkeypatch.setattr(frames_module, "parse", lambda data: parsed.append(data) or parse_data(data))
    stream = events.stream(endpoint, [("answer", PROSE)], size=3)
    if endpoint in (CHAT, "responses"):
        stream = [{**event, "obfuscation": "x" * (n % 9)} for n, event in enumerate(stream)]
    run(endpoint, frames(stream), keep=keep)
    assert len(parsed) < 20 < len(stream) / 10


def test_a_gateways_last_frame_does_not_garble_a_reply_that_has_ended():
    *healthy, last = frames(events.healthy("responses"))
    for chunks, is_garbled in ([last, b"data: [DONE]\n\n"], False), ([b"data: [DONE]\n\n", last], True):
        stream = new_filter("responses")
        assert stream.feed(b"".join(healthy + chunks)) == b"".join(healthy + chunks)
        assert stream.garbled is is_garbled


def test_a_cut_call_on_responses_has_its_code_where_each_client_looks():
    output = run("responses", frames(events.looping("responses", "tool")))
    (error,) = (event for event in parse(output) if event["type"] == "error")
    assert error["code"] == error["error"]["code"] == "invalid_prompt"


@pytest.mark.parametrize("blank", [0, ""])
def test_a_stop_has_the_first_time_that_the_server_gave_though_the_first_events_have_none(blank):
    times = [blank] * 3 + [1700000000] + [blank] * 60
    stream = frames([{**chunk({"content": UNIT}), "created": time} for time in times])
    ending = next(event for event in parse(run(CHAT, stream, STRICT)) if protocols.MARKER in event)
    assert ending["created"] == 1700000000
