import json

import pydantic
import pytest
from anthropic.types import RawMessageStreamEvent
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.responses import ResponseIncompleteEvent

from spinguard import Config, StreamGuard
from spinguard.wire import End, endings, read, sse
from spinguard.wire.filter import EventFilter
from spinguard.wire.template import Template
from support import events
from support.clients import text_of
from support.events import LOOP, PROSE, UNIT, chunk, frames, parse
from support.shapes import LOOPS, Writer, take

STRICT = Config.preset("pi-no-spin")
BLIND = Config(periodic=False, variation=False, recycled=False)
SUCCESS = {"stop", "tool_calls", "end_turn", "tool_use", "completed"}


def run(endpoint, chunks, config=None, **options):
    stream = EventFilter(endpoint, config, **options)
    output = b"".join(chunk if stream.skim(chunk) else stream.feed(chunk) for chunk in chunks) + stream.end()
    assert not stream.watcher.faulted
    return output


def reasons(output):
    return {d.reason for event in parse(output) for d in read(event) if isinstance(d, End) and d.reason}


def mark(output):
    [found] = [event["spinguard"] for event in parse(output) if "spinguard" in event]
    return found


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_each_healthy_event_passes_at_once_and_unchanged(endpoint):
    stream = EventFilter(endpoint)
    for frame in frames(events.healthy(endpoint)):
        assert stream.feed(frame) == frame
    assert stream.end() == b""


@pytest.mark.parametrize("size", [1, 333, 1 << 20])
@pytest.mark.parametrize("path", events.CAPTURES, ids=lambda path: path.stem)
def test_real_streams_pass_byte_for_byte(path, size):
    data = path.read_bytes()
    assert run(events.endpoint_of_capture(path), events.pieces(data, size), BLIND) == data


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
@pytest.mark.parametrize(("endpoint", "channel"), events.CHANNELS)
def test_a_stop_says_what_repeated_and_never_reads_as_success(endpoint, channel, size):
    output = run(endpoint, frames(events.looping(endpoint, channel, size)))
    assert reasons(output) in ({"repetition"}, {"max_tokens"}, {"incomplete"})
    assert (mark(output)["channel"], mark(output)["period"]) == (channel, len(UNIT))
    assert mark(output)["unit"] in LOOP
    text = text_of(parse(output), channel)
    if channel == "tool":
        with pytest.raises(json.JSONDecodeError):
            json.loads(text)
        assert b"content_block_stop" not in output
        assert b".done" not in output
    else:
        assert LOOP.startswith(text)
        assert mark(output)["end"] <= len(text) < mark(output)["end"] + size + 1000


@pytest.mark.parametrize("channel", ["reasoning", "answer", "tool"])
def test_closing_events_fit_the_sdks_types(channel):
    parts = [("answer", "First."), ("tool", events.ARGUMENTS), (channel, LOOP)]
    for event in parse(run("messages", frames(events.messages(parts))))[-3:]:
        pydantic.TypeAdapter(RawMessageStreamEvent).validate_python(event)
    received = parse(run("responses", frames(events.responses(parts))))
    assert [event["sequence_number"] for event in received] == list(range(len(received)))
    output = ResponseIncompleteEvent.model_validate(received[-1]).response.output
    assert [item.status for item in output] == ["completed", "completed"] + ["incomplete"] * (channel != "tool")
    if channel != "tool":
        assert output[-1].content[0].text == text_of(received, channel).removeprefix("First.")


def test_a_response_with_no_opening_events_still_closes_validly():
    closing = parse(run("responses", frames(events.looping("responses")[3:])))[-1]
    assert LOOP.startswith(ResponseIncompleteEvent.model_validate(closing).response.output_text)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_the_result_does_not_depend_on_line_ends_noise_or_cuts(endpoint, newline):
    clean = frames(events.looping(endpoint))[:60]
    noise = b': ping\n\ndata: ["broken\n\nevent: news\ndata: {"type": "news"}\n\n'
    data = (noise.join(clean[:9]) + b"".join(clean[9:])).replace(b"\n", newline)
    whole = run(endpoint, [data], STRICT)
    assert mark(whole) == mark(run(endpoint, clean, STRICT))
    assert whole.startswith(data[: data.rindex(b"news")])
    assert run(endpoint, events.pieces(data, 1), STRICT).replace(b"\n", b"") == whole.replace(b"\n", b"")


def test_a_loop_in_the_last_event_replaces_its_finish_reason():
    output = run("chat/completions", frames([chunk({"role": "assistant", "content": LOOP}, "stop")]))
    assert (reasons(output), text_of(parse(output))) == ({"repetition"}, LOOP)


@pytest.mark.parametrize("keep", [None, 3], ids=["whole", "unfinished"])
@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_a_loop_that_only_the_end_of_the_message_reveals_is_reported(endpoint, keep):
    for shape in LOOPS.values():
        text = take(shape(Writer()), 40_000)
        if (hit := StreamGuard().feed(text)) and StreamGuard().feed(text[: hit.end]) is None:
            break
    else:
        pytest.fail("no shape is left pending")
    stream = events.stream(endpoint, [("answer", text[: hit.end])], size=100_000)
    stream = [event for event in stream if keep is None or not any(isinstance(d, End) for d in read(event))]
    output = run(endpoint, frames(stream))
    assert mark(output)["end"] == hit.end
    assert not reasons(output) & SUCCESS


def test_every_open_choice_is_ended():
    stream = [
        chunk({"content": "Yes"}, "stop", 0),
        chunk({"content": "It"}, index=1),
        chunk({"content": LOOP}, index=2),
    ]
    closing = parse(run("chat/completions", frames(stream)))[-1]["choices"]
    assert [(c["index"], c["finish_reason"]) for c in closing] == [(1, "length"), (2, "repetition")]


def test_the_servers_own_stop_is_reported_and_only_rewritten_if_it_reads_as_success():
    found, plain = [], frames([chunk({"content": "Hm"}, "repetition")])
    assert run("chat/completions", plain, on_loop=found.append) == b"".join(plain)
    disguised = frames([chunk({"content": "Hm"}, "stop", stop_reason="repetition_detected")])
    assert reasons(run("chat/completions", disguised, on_loop=found.append)) == {"repetition"}
    assert [loop.by_server for loop in found] == [True, True]


def test_an_event_over_the_limit_ends_the_stream_with_an_error():
    first, *rest = frames(events.chat([("answer", PROSE)], size=2000))
    output = run("chat/completions", [first, *rest], max_event_bytes=1000)
    assert output.startswith(first)
    assert "limit of 1000 bytes" in parse(output)[-1]["error"]["message"]


def test_a_fault_while_closing_lets_the_stream_go_on(monkeypatch):
    monkeypatch.setattr(endings.ChatEnding, "close", lambda *arguments: 1 / 0)
    data, stream = b"".join(frames(events.looping("chat/completions"))), EventFilter("chat/completions")
    assert stream.feed(data) + stream.end() == data
    assert stream.watcher.faulted


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_few_events_of_a_usual_stream_are_parsed(endpoint, monkeypatch):
    parsed, parse_data = [], sse.parse
    monkeypatch.setattr(sse, "parse", lambda data: parsed.append(data) or parse_data(data))
    stream = events.stream(endpoint, [("answer", PROSE)], size=3)
    run(endpoint, frames([{**event, "obfuscation": "x" * (n % 9)} for n, event in enumerate(stream)]))
    assert len(parsed) < 20 < len(stream) / 10


def test_a_template_does_not_read_broken_json():
    one = frames([chunk({"content": "a"})])[0]
    template = Template.learn(one, read(parse(one)[0])[0])
    assert [template.match(one.replace(b'd": 1', b'd": ' + n)) for n in (b"20", b"01", b"")] == ["a", None, None]


TRICKY = st.sampled_from(["content", "m", ",", ":", "a", '"', "\\", "\n", '"created":1', '"},"x":{"y":"', "é", "🌊"])


@settings(derandomize=True, deadline=None)
@given(TRICKY, st.lists(TRICKY).map("".join), st.sampled_from([1, 2]), st.sampled_from([None, "stop"]))
def test_a_template_reads_what_parsing_would_or_nothing(first, second, created, finish):
    one, two, _ = frames([chunk({"content": first}), {**chunk({"content": second}, finish), "created": created}])
    if template := Template.learn(one, read(parse(one)[0])[0]):
        assert template.match(two) == (None if finish else second)
        assert template.match(one + two) is None
        assert template.match(one) == first
    else:
        assert one.count(json.dumps(first).encode()) > 1
