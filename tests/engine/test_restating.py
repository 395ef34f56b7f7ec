import pytest

from spinguard import Detection, faults, protocols
from spinguard.engine.restating import MAX_BACKLOG, Restater
from spinguard.protocols import MARKER, Ask
from spinguard.records import Finding
from spinguard.streams import Reader
from spinguard.wire import Reply, Usage
from spinguard.wire.framing import dump, parse
from support import events
from support.events import ARGUMENTS, LOOP, PROSE

BUILDERS = {
    "chat/completions": events.chat,
    "completions": events.completions,
    "responses": events.responses,
    "messages": events.messages,
}
WITH_TOOLS = ["chat/completions", "responses", "messages"]
DETECTION = Detection("periodic", 10, 900, 29, 30, "again")
STOP = Finding("answer", DETECTION, "stopped", 200)
ENDED = Finding("reasoning", DETECTION, "ended_thought", 200)


def restater_for(name, ask=lambda: Ask(wants_usage=True)):
    return Restater(protocols.named(name), ask, lambda: Usage(5, 200))


def relay(name, parts, *findings, stop_as="length", noted_at=-5):
    """The events that the engine sent, and those that the client gets."""
    protocol, restater, sent = protocols.named(name), restater_for(name), BUILDERS[name](parts)
    chunks = [protocol.encode([event]) for event in sent]
    body = b"".join(map(restater.stream, chunks[:noted_at]))
    for finding in findings:
        restater.note(finding, stop_as)
    body += b"".join(map(restater.stream, chunks[noted_at:]))
    return sent, [parse(protocol.framing.data_of(frame)) for frame in body.split(b"\n\n") if frame]


def read(received):
    reader = Reader(Reply(), keep=True)
    for event in received:
        reader.feed(event)
    return reader


def markers(received):
    return [event[MARKER] for event in received if MARKER in event]


@pytest.mark.parametrize("name", BUILDERS)
def test_a_stream_in_which_the_engine_found_nothing_passes_as_it_is_however_it_repeats(name):
    sent, received = relay(name, [("answer", LOOP)])
    assert len(sent) > MAX_BACKLOG
    assert received == sent


def test_a_short_healthy_stream_is_not_even_read():
    before, chunk = faults.count(), b"data: {}\n\n"
    assert restater_for("completions", ask=lambda: 1 / 0).stream(chunk) is chunk
    assert faults.count() == before


@pytest.mark.parametrize("name", BUILDERS)
def test_a_stop_reads_as_cut_short_with_the_marker_and_loses_no_text(name):
    reply = read(received := relay(name, [("answer", PROSE)], STOP)[1]).reply
    assert (reply.text(), reply.ends[0].cut) == (PROSE, True)
    assert [(marker["channel"], marker["period"]) for marker in markers(received)] == [("answer", 29)]


@pytest.mark.parametrize("noted_at", [0, -5], ids=["before the call was sent", "late"])
@pytest.mark.parametrize("padding", [0, 10 * MAX_BACKLOG], ids=["short", "long"])
@pytest.mark.parametrize("name", WITH_TOOLS)
def test_an_open_call_makes_the_stop_an_error_whatever_the_engine_took_it_for(name, padding, noted_at):
    _, received = relay(name, [("tool", ARGUMENTS + " " * padding)], STOP, noted_at=noted_at)
    assert "must not be run" in str(received[-2:])
    reply = read([event for event in received if event.get("type") != "response.failed"]).reply
    assert reply.failure is not None
    assert reply.has_open_call()


def test_a_call_that_reaches_the_client_as_text_is_no_error():
    _, received = relay("completions", [("answer", PROSE)], Finding("tool", DETECTION, "stopped", 200))
    assert received[-1]["choices"][0]["finish_reason"] == "length"


def test_an_error_comes_after_the_usage_that_the_engine_counted():
    _, received = relay("chat/completions", [("answer", PROSE)], STOP, stop_as="error")
    assert (received[-2]["usage"]["total_tokens"], received[-1]["type"]) == (205, "error")


@pytest.mark.parametrize("name", WITH_TOOLS)
def test_a_reply_whose_thought_was_ended_only_gains_a_marker_which_is_no_stop(name):
    sent, received = relay(name, [("reasoning", PROSE), ("tool", ARGUMENTS)], ENDED, noted_at=20)
    assert markers(received) == [{"ended_thoughts": [{"choice": 0, **DETECTION.to_dict()}]}]
    assert [{key: value for key, value in event.items() if key != MARKER} for event in received] == sent
    assert read(received).reply.loops == []


def test_a_thought_that_could_not_be_ended_is_not_said_to_have_been():
    stop = Finding("reasoning", DETECTION, "stopped", 300)
    (marker,) = markers(relay("chat/completions", [("reasoning", PROSE)], ENDED, stop)[1])
    assert "ended_thoughts" not in marker


@pytest.mark.parametrize(("stop_as", "status"), [("length", 200), ("error", 422)])
@pytest.mark.parametrize("name", WITH_TOOLS)
def test_a_whole_reply_that_was_stopped_holds_no_call(name, stop_as, status):
    whole, restater = dump(read(BUILDERS[name]([("tool", ARGUMENTS)])).whole()), restater_for(name)
    restater.note(STOP, stop_as)
    restated = restater.whole(whole)
    assert (restated[0], parse(restated[1])[MARKER]["period"]) == (status, 29)
    assert (b"notes.txt" in whole, b"notes.txt" in restated[1]) == (True, False)


def test_a_fault_is_counted_once_and_leaves_the_reply_as_the_engine_ended_it():
    before, restater = faults.count(), restater_for("completions", ask=lambda: 1 / 0)
    restater.note(STOP, "length")
    assert [restater.stream(b"data: {}\n\n") for _ in range(3)] == [b"data: {}\n\n"] * 3
    assert faults.count() == before + 1
    assert restater.whole(b"{}") == (200, b"{}")
