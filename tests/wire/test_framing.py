import itertools

import pytest

from spinguard import protocols
from spinguard.wire.framing import NDJSON, SSE, Splitter, dump_body, parse


def split(chunks, framing=SSE):
    splitter = Splitter(framing)
    return [piece for chunk in chunks for piece in splitter.feed(chunk)], splitter.flush()


def by_the_standard(stream):
    """The data of each event that a client dispatches."""
    found, data = [], []
    for line in stream.splitlines(keepends=True):
        if line.startswith(b"data:") and line.endswith((b"\r", b"\n")):
            data.append(line[5:].strip())
        elif not line.strip(b"\r\n"):
            found.append(b"\n".join(data).strip())
            data = []
    return list(filter(None, found))


def test_every_short_stream_is_split_as_the_standard_says_however_it_is_cut():
    for tokens in itertools.product([b"data:x", b":", b"\r", b"\n"], repeat=6):
        stream = b"".join(tokens)
        for chunks in ([stream], tokens, [b"".join(tokens[:3]), b"".join(tokens[3:])]):
            pieces, rest = split(chunks)
            assert b"".join(pieces) + rest == stream
            assert list(filter(None, map(SSE.data_of, pieces))) == by_the_standard(stream), chunks


def test_a_comment_passes_without_a_blank_line():
    assert split([b": pi", b"ng\n"]) == ([b": ping\n"], b"")


def test_data_may_follow_a_byte_order_mark_and_span_lines():
    assert parse(SSE.data_of(b'\xef\xbb\xbfdata: {"a":\r\n: note\r\ndata:1}\r\n\r\n')) == {"a": 1}


@pytest.mark.parametrize("data", [b"", b"{", b"[1]", b"\xff", b"[" * 100_000, b'{"a":' + b"9" * 10_000])
def test_anything_but_an_object_parses_to_none(data):
    assert parse(data) is None


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(("limit", "fits"), [(100, True), (99, False)])
def test_the_limit_is_exact_however_an_event_is_cut(size, limit, fits):
    event, splitter = b"data: " + b"x" * 92 + b"\n\n", Splitter(SSE, limit)
    pieces = [piece for start in range(0, 100, size) for piece in splitter.feed(event[start : start + size])]
    assert (pieces, splitter.overflowed) == (([event], False) if fits else ([], True))


@pytest.mark.parametrize("protocol", protocols.PROTOCOLS, ids=lambda protocol: protocol.name)
def test_text_cannot_break_out_of_an_event(protocol):
    event = {"type": "a\n\ndata: {}", "unit": '\n\ndata: [DONE]\r\u2028\ud800"'}
    [piece], _ = split([protocol.encode([event])], protocol.framing)
    assert piece.isascii()
    assert parse(protocol.framing.data_of(piece)) == event


def test_json_lines_are_split_at_each_line_end():
    assert split([b'{"a"', b':1}\r\n{}\n{"b'], NDJSON) == ([b'{"a":1}\r\n', b"{}\n"], b'{"b')


def test_a_body_is_no_larger_than_its_text_and_keeps_a_lone_surrogate():
    assert dump_body(["Привет"]) == '["Привет"]'.encode()
    assert parse(dump_body({"a": "\ud800"})) == {"a": "\ud800"}
