"""A template reads what parsing would, or nothing."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinguard import protocols
from spinguard._core import text_in_frame
from spinguard.wire import Text
from spinguard.wire.framing import Splitter, parse
from spinguard.wire.template import Template, text_to_learn
from support import events

CHAT = protocols.named("chat/completions")
FRAME = b'data: {"model":"m","created":%b,"choices":[{"delta":{"content":%b},"finish_reason":null}]}\n\n'
FRAGMENTS = [b'"', b"\\", b"\\u", b"d83c", b"DF0A", b"00e9", b"4e", b"n", b"/", b"0", b"1", b"-", b"\n", b"\0", b"\xc3"]
FRAGMENTS += [b"\xa9", b"\xed\xa0\x80", b"\\ud83c", b"\\udf0a", b',"x":', b" ", b"\x7f"]
near_json = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map(b"".join)
seeded = settings(derandomize=True, max_examples=300, deadline=None)


def read(frame, protocol=CHAT):
    return protocol.read(parse(protocol.framing.data_of(frame)))


def learn(frame, protocol=CHAT):
    delta = text_to_learn(read(frame, protocol), 0)
    return delta and Template.learn(frame, delta, lambda each: read(each, protocol), protocol.volatile)


def chunk(text, created=1, ascii_only=False):
    return FRAME % (b"%d" % created, json.dumps(text, ensure_ascii=ascii_only).encode())


@seeded
@given(st.text(), st.integers(0, 10**18), st.booleans())
def test_any_text_is_read_while_a_counter_changes(text, created, ascii_only):
    assert learn(chunk("北", ascii_only=ascii_only)).match(chunk(text, created, ascii_only)) == text


@seeded
@given(near_json, st.one_of(st.just(b"7"), near_json, near_json.map(lambda inner: b'"%b"' % inner)))
def test_bytes_that_are_nearly_json_match_only_as_they_parse(content, created):
    frame = FRAME % (created, b'"%b"' % content)
    if (text := learn(chunk("a")).match(frame)) is not None:
        assert json.loads(frame[5:].decode()) == json.loads(FRAME[5:] % (created, json.dumps(text).encode()))


@pytest.mark.parametrize("text", ["m", "model", "content", ",", ":", '":"', "\0t", "\0probe"])
def test_a_text_that_looks_like_the_rest_of_its_frame_misleads_no_template(text):
    if template := learn(chunk(text)):
        assert (template.match(chunk(text)), template.match(chunk("b")) in ("b", None)) == (text, True)


def test_only_one_whole_frame_of_the_same_form_matches():
    frame = chunk("é\n🌊", ascii_only=True)
    others = [frame[:size] for size in range(len(frame))] + [frame + frame, frame.replace(b"null", b'"stop"')]
    assert {learn(frame).match(other) for other in others} == {None}


def test_a_text_under_two_names_must_be_the_same_under_both():
    def frame(one, other):
        return events.frames([events.chunk({"reasoning": one, "reasoning_content": other})])[0]

    template = learn(frame("a", "a"))
    assert [template.match(frame("b", other)) for other in "bc"] == ["b", None]


@pytest.mark.parametrize("path", events.CAPTURES, ids=lambda path: path.stem)
def test_most_text_of_real_servers_is_read_by_template(path):
    protocol = protocols.named(events.endpoint_of_capture(path))
    template, texts, matched = None, 0, 0
    for frame in Splitter(protocol.framing).feed(path.read_bytes()):
        deltas = read(frame, protocol)
        texts += any(isinstance(delta, Text) and delta.text for delta in deltas)
        if template and (text := template.match(frame)) is not None:
            assert [delta.text for delta in deltas if delta.text] == [text] * bool(text)
            matched += 1
        else:
            template = learn(frame, protocol)
    assert matched >= 0.9 * texts - 6


@pytest.mark.parametrize("template", [b"", b"\0", b"a\0", b"\0x", b"\0v", b"\0t\0"])
def test_a_template_that_is_not_well_formed_matches_nothing(template):
    assert [text_in_frame(template, frame) for frame in (b"", b"a", b"1", b'"a"')] == [None] * 4


def test_the_matcher_takes_only_bytes():
    with pytest.raises(TypeError, match="bytes"):
        text_in_frame(b"\0t", '"a"')
