import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinguard import Config, StreamGuard
from spinguard.protocols import PROTOCOLS, read
from spinguard.wire import MAX_GUARDS, Channel, Reply, Watcher, watcher
from support import events
from support.clients import text_of
from support.events import LOOP, UNIT, call, chunk

STRICT = Config.preset("pi-no-spin")


def loops(stream, config=None):
    reply = Reply(config)
    for event in stream:
        reply.add(read(event))
    reply.finish()
    assert not reply.faulted
    return reply.loops


@pytest.mark.parametrize("size", [3, 100, 100_000])
@pytest.mark.parametrize(("endpoint", "channel"), events.CHANNELS)
def test_a_loop_on_any_channel_gets_the_verdict_of_its_text(endpoint, channel, size):
    stream = events.looping(endpoint, channel, size)
    [loop] = loops(stream)
    assert loop.channel.kind == channel
    assert loop.detection == StreamGuard().feed(events.LOOPING_ARGUMENTS if channel == "tool" else LOOP)


@pytest.mark.parametrize("endpoint", events.PROTOCOLS)
def test_a_healthy_stream_is_read_whole_and_has_no_loop(endpoint):
    assert text_of(events.healthy(endpoint)) == events.PROSE
    assert loops(events.healthy(endpoint)) == []


@pytest.mark.parametrize("path", events.CAPTURES, ids=lambda path: path.stem)
def test_the_text_of_real_streams_is_read(path):
    stream = events.parse(path.read_bytes())
    channel = "tool" if "toolcall" in path.stem else "answer"
    channel = "reasoning" if path.stem.endswith(("reasoning", "thinking")) else channel
    assert len(text_of(stream, channel)) > 15


@pytest.mark.parametrize("endpoint", ["chat/completions", "responses", "messages"])
def test_opening_events_may_be_missing(endpoint):
    assert len(loops(events.looping(endpoint, "tool")[3:])) == 1


@pytest.mark.parametrize("endpoint", events.CONVERSATIONS)
def test_channels_and_calls_that_say_the_same_are_no_loop(endpoint):
    parts = [("reasoning", UNIT * 4), ("answer", UNIT * 4)] + [("tool", events.ARGUMENTS)] * 20
    assert loops(events.stream(endpoint, parts), STRICT) == []


def test_interleaved_choices_are_guarded_apart():
    texts = zip(events.pieces(events.PROSE), events.pieces(LOOP), strict=False)
    stream = [chunk({"content": piece}, index=index) for pair in texts for index, piece in enumerate(pair)]
    assert [loop.channel for loop in loops(stream, STRICT)] == [Channel("answer", 1)]


def test_calls_that_share_an_index_are_told_apart_by_id():
    assert loops([chunk(call(0, events.ARGUMENTS, f"id{n}")) for n in range(20)], STRICT) == []
    assert len(loops([chunk(call(0, UNIT, "same")) for _ in range(20)], STRICT)) == 1


def test_reasoning_sent_under_both_names_counts_once():
    assert (
        text_of([chunk({"reasoning": "a", "reasoning_content": "a"}), chunk({"reasoning": "b"})], "reasoning") == "ab"
    )


@pytest.mark.parametrize(("finish", "stop"), [("repetition", None), ("stop", "repetition_detected")])
def test_the_servers_own_stop_is_a_loop(finish, stop):
    [loop] = loops([chunk({"reasoning": "Hm, hm, hm"}), chunk({}, finish, stop_reason=stop)])
    assert loop.by_server
    assert (loop.channel.kind, loop.detection.end) == ("reasoning", 10)


def test_a_servers_stop_reason_may_come_a_chunk_early():
    stream = [chunk({"content": "Hm"}, stop_reason="repetition_detected"), chunk({}, "stop")]
    assert [loop.detection.kind for loop in loops(stream)] == ["server"]


@pytest.mark.parametrize(
    ("channel", "event_of"),
    [
        ("answer", lambda text: chunk({"content": [{"type": "text", "text": text}]})),
        ("answer", lambda text: chunk({"refusal": text})),
        ("answer", lambda text: chunk({"audio": {"transcript": text}})),
        ("reasoning", lambda text: chunk({"content": [{"type": "thinking", "thinking": [{"text": text}]}]})),
        ("reasoning", lambda text: chunk({"reasoning_details": [{"type": "reasoning.text", "text": text}]})),
        ("reasoning", lambda text: chunk({"thinking_blocks": [{"type": "thinking", "thinking": text}]})),
        ("reasoning", lambda text: {"type": "response.reasoning.delta", "delta": text}),
        ("tool", lambda text: {"type": "response.shell_call_command.delta", "output_index": 0, "delta": text}),
        ("tool", lambda text: {"type": "response.apply_patch_call_operation_diff.delta", "delta": text}),
        ("answer", lambda text: {"model": "m", "response": text, "done": False}),
    ],
)
def test_model_text_is_guarded_wherever_a_server_puts_it(channel, event_of):
    assert [loop.channel.kind for loop in loops(map(event_of, events.pieces(LOOP, 50)))] == [channel]


def test_the_number_of_guards_is_capped_and_a_late_call_is_still_guarded():
    reply = Reply()
    for index in range(2 * MAX_GUARDS):
        assert reply.add(read(chunk(call(index, events.ARGUMENTS, f"id{index}")))) == []
    [loop] = reply.add(read(chunk(call(9999, LOOP, "last"))))
    assert loop.channel.call == 9999
    for index in range(2 * MAX_GUARDS):
        reply.add(read(chunk({"content": "Hello"}, index=index)))
    assert (len(reply.watcher.lanes), reply.watcher.crowded) == (MAX_GUARDS, True)


def test_a_fault_in_a_guard_is_logged_and_counted_once(monkeypatch, caplog):
    monkeypatch.setattr(watcher, "StreamGuard", lambda *arguments: 1 / 0)
    before, reply = Watcher.faults, Reply()
    assert not any(reply.add(read(event)) for event in events.looping("messages"))
    assert reply.text() == LOOP
    assert Watcher.faults == before + 1
    assert caplog.text.count("goes on unguarded") == 1


WORDS = st.sampled_from(sorted({w for e in events.PROTOCOLS for w in json.dumps(events.healthy(e)).split('"')[1::2]}))
KEYS = st.sampled_from(
    [
        *("choices", "delta", "type", "index", "content", "tool_calls", "function", "item", "text"),
        *("message", "done", "candidates", "parts", "output", "error"),
    ]
)
JSON = st.recursive(st.none() | st.integers() | WORDS, lambda s: st.lists(s) | st.dictionaries(KEYS, s), max_leaves=12)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(JSON, max_size=3))
def test_events_of_any_shape_cause_no_fault(stream):
    for protocol in PROTOCOLS:
        reply = Reply()
        for event in stream:
            reply.add(protocol.read(event) + protocol.read_whole(event))
        assert not reply.faulted
