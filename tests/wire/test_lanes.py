import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinguard import StreamGuard
from spinguard.wire import ANSWER, Channel, Reply, Text
from spinguard.wire.lanes import ArgumentsLane
from support.events import LOOP, PROSE, pieces
from support.shapes import Writer

CALL = Channel("tool", 0, 0)
SIZES = [1, 3, 50, 1 << 20]


def reply_to(text, size, channel=ANSWER, **options):
    reply = Reply(**options)
    for piece in pieces(text, size):
        reply.add([Text(channel, piece)])
    reply.finish()
    return reply


class Recording:
    def __init__(self):
        self.text = ""

    def feed(self, text):
        self.text += text


@settings(derandomize=True, deadline=None)
@given(st.text(st.sampled_from('a"\\/\nu0d8─北🌊')), st.booleans(), st.integers(1, 9))
def test_arguments_are_judged_as_the_text_that_they_stand_for(text, ascii_only, size):
    lane = ArgumentsLane(CALL, Recording)
    for piece in pieces(json.dumps({"a": text}, ensure_ascii=ascii_only), size):
        lane.feed(piece)
    assert lane.guard.text == f'{{"a": "{text}"}}'


@pytest.mark.parametrize("size", SIZES)
def test_escapes_neither_stop_a_diagram_nor_delay_a_loop(size):
    diagram = "\n".join(f"┌{'─' * 200}┐\n│ {line} │" for line in pieces(PROSE[:600], 60))
    assert reply_to(json.dumps({"text": diagram}), size, CALL).loops == []
    looping = {"text": "我再检查一下这个文件。" * 600}
    [loop] = reply_to(json.dumps(looping), size, CALL).loops
    assert loop.detection == StreamGuard().feed(json.dumps(looping, ensure_ascii=False))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("opening", ["<think>", ""])
def test_an_answer_may_copy_the_drafts_in_its_thought(opening, size):
    draft = Writer().prose(1000)
    reply = reply_to(f"{opening}{draft * 2}</think>{draft * 2}", size)
    assert StreamGuard().feed(draft * 4) is not None
    assert reply.loops == []


@pytest.mark.parametrize("size", SIZES)
def test_a_loop_between_think_tags_is_in_the_reasoning(size):
    [loop] = reply_to(f"\n<think>{LOOP}</think>Done.", size).loops
    assert (loop.channel.kind, loop.inline) == ("reasoning", True)
    reply = reply_to(f"<think>Hm.</think>{LOOP}", size)
    assert (reply.thought(), reply.answer(), reply.loop.channel) == ("Hm.", LOOP, ANSWER)
    assert reply.loop.detection.end == len("<think>Hm.</think>") + StreamGuard().feed(LOOP).end


@pytest.mark.parametrize("size", SIZES)
def test_an_echoed_prompt_is_not_judged_but_what_follows_is(size):
    assert reply_to(LOOP + PROSE, size, echoed=len(LOOP)).loops == []
    assert reply_to(PROSE + LOOP, size, echoed=len(PROSE)).loop.detection.start >= len(PROSE)
