"""Streams that were saved as they came, or as one chunk a row."""

import json
from itertools import zip_longest

import pytest

from spinguard import detect
from support import events
from support.scans import HIT, LOOP, lines

FORMS = {
    "SSE": lambda items: "".join(f"event: x\ndata: {json.dumps(item)}\n\n" for item in items) + "data: [DONE]\n\n",
    "SSE without blank lines": lambda items: "".join(f"data:{json.dumps(item)}\r\n" for item in items),
    "curl -i": lambda items: "HTTP/1.1 200 OK\r\nServer: x\r\n\r\n" + FORMS["SSE"](items),
    "a terminal": lambda items: "$ curl -vN localhost:8000\n* Connected\n> POST /\n" + FORMS["SSE"](items),
    "JSON Lines": lines,
    "array": json.dumps,
}
SHORT_LOOP = events.LOOP[:5000]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("endpoint", "channel"), events.CHANNELS)
def test_a_stream_is_judged_as_its_text(scan, endpoint, channel, form):
    texts = [events.PROSE, SHORT_LOOP, events.PROSE]
    texts = [json.dumps({"text": text}) for text in texts] if channel == "tool" else texts
    hit, replies = detect(texts[1]), [events.stream(endpoint, [(channel, text)], 40) for text in texts]
    result = scan("a.log", FORMS[form]([item for reply in replies for item in reply]))
    assert result.verdict == (1, 3, [(hit.start, hit.end)])
    is_whole = len(replies[1]) == 1 and form in ("JSON Lines", "array")  # Gemini's one event is also a whole reply.
    assert is_whole or result.loops[0]["field"] == channel


@pytest.mark.parametrize("path", [p for p in events.CAPTURES if p.name.startswith("llamacpp")], ids=lambda p: p.stem)
def test_healthy_streams_of_a_real_server_are_clean(scan, path):
    result = scan("-", path.read_bytes())
    assert (result.status, result.summary["characters"] > 0) == (0, True)


def test_interleaved_replies_are_told_apart_by_their_ids(scan):
    one, other = events.chat([("answer", events.PROSE)], id="a"), events.chat([("answer", SHORT_LOOP)], id="b")
    result = scan("a.jsonl", lines(item for pair in zip_longest(one, other) for item in pair if item))
    assert [(loop["id"], loop["line"], loop["length"]) for loop in result.loops] == [("b", 2, len(SHORT_LOOP))]


@pytest.mark.parametrize("endpoint", events.ENDPOINTS)
def test_a_stream_that_was_cut_off_is_judged_by_itself(scan, endpoint):
    cut, whole = (events.stream(endpoint, [("answer", text)]) for text in (SHORT_LOOP, events.PROSE))
    result = scan("a.sse", FORMS["SSE"](cut[:-20]) + FORMS["SSE"](whole))
    assert (result.summary["messages"], [loop["runs_to_end"] for loop in result.loops]) == (2, [True])


def test_ollamas_lines_are_a_stream(scan):
    items = [{"model": "m", "response": piece, "done": False} for piece in events.pieces(LOOP)]
    result = scan("a.ndjson", lines([*items, {"model": "m", "response": "", "done": True}]))
    assert result.verdict == (1, 1, [(HIT.start, HIT.end)])


def test_chunks_under_a_named_field(scan):
    log = lines({"time": 1, "chunk": item} for item in events.chat([("answer", LOOP)]))
    assert scan("a.jsonl", log, "--field", "chunk").verdict == (1, 1, [(HIT.start, HIT.end)])


def test_a_damaged_event_is_reported_and_the_rest_is_joined(scan):
    frames = FORMS["SSE without blank lines"](events.chat([("answer", LOOP)])).splitlines(keepends=True)
    result = scan("a.sse", "".join([frames[0], 'data: {"cut\n', *frames[1:]]))
    assert (result.verdict, [line for line, _ in result.errors]) == ((2, 1, [(HIT.start, HIT.end)]), [2])


def test_events_of_an_unknown_protocol_are_not_taken_for_clean_messages(scan):
    result = scan("a.sse", FORMS["SSE"]({"text": piece} for piece in events.pieces(LOOP)))
    assert (result.status, "a protocol that spinguard knows" in result.errors[0][1]) == (2, True)


@pytest.mark.parametrize("chunks", [1, 100])
def test_rows_among_chunks_are_scanned_too(scan, chunks):
    values = [*events.chat([("answer", events.PROSE)])[1 : 1 + chunks], *[{"output": SHORT_LOOP}] * 3]
    assert [loop["field"] for loop in scan("a.jsonl", lines(values)).loops] == ["output"] * 3
