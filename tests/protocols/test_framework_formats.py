"""`guarded` on stand-ins for the frameworks' chunks. tests/hosts has the real ones."""

from types import SimpleNamespace as Node

import pytest

from spinguard import LoopError, guarded
from support import events
from support.events import ARGUMENTS, LOOP, LOOPING_ARGUMENTS, PROSE, UNIT, pieces


def langchain(channel, text):
    def chunk(**given):
        return Node(**{"type": "AIMessageChunk", "content": "", "additional_kwargs": {}, **given})

    forms = {
        "answer": lambda piece: chunk(content=piece),
        "reasoning": lambda piece: chunk(content=[{"type": "thinking", "thinking": piece}]),
        "tool": lambda piece: chunk(tool_call_chunks=[{"index": 0, "args": piece}]),
    }
    return [*map(forms[channel], pieces(text)), chunk(chunk_position="last")]


def langgraph(channel, text, task="model:1"):
    return [(chunk, {"langgraph_checkpoint_ns": task}) for chunk in langchain(channel, text)]


def pydantic_ai(channel, text):
    kind = {"answer": "text", "reasoning": "thinking", "tool": "tool-call"}[channel]
    start = Node(event_kind="part_start", index=0, part=Node(part_kind=kind, tool_name="write"))
    key = "args_delta" if channel == "tool" else "content_delta"
    deltas = [Node(part_delta_kind=kind, **{key: piece}) for piece in pieces(text)]
    rest = [Node(event_kind="part_delta", index=0, delta=delta) for delta in deltas]
    return [start, *rest, Node(event_kind="function_tool_call")]


def openai_agents(channel, text):
    raw = [Node(type="raw_response_event", data=event) for event in events.responses([(channel, text)])]
    return [Node(type="agent_updated_stream_event"), *raw]


frameworks = pytest.mark.parametrize("stream", [langchain, langgraph, pydantic_ai, openai_agents])


@frameworks
@pytest.mark.parametrize("channel", ["answer", "reasoning", "tool"])
def test_a_loop_raises_on_its_channel(stream, channel):
    with pytest.raises(LoopError) as raised:
        list(guarded(iter(stream(channel, LOOPING_ARGUMENTS if channel == "tool" else LOOP))))
    assert raised.value.channel == channel


@frameworks
def test_the_replies_of_a_run_are_judged_apart(stream):
    items = (stream("answer", UNIT * 5) + stream("tool", ARGUMENTS)) * 40 + stream("answer", PROSE)
    assert list(guarded(iter(items))) == items


def test_parallel_nodes_are_judged_apart():
    nodes = [langgraph("answer", UNIT * 5, f"node:{number}") for number in range(60)]
    interleaved = [item for items in zip(*nodes, strict=True) for item in items]
    assert list(guarded(iter(interleaved))) == interleaved


def test_a_tools_result_is_not_the_models_text():
    items = [(Node(type="tool", content=LOOP, additional_kwargs={}), {}), *langgraph("answer", PROSE)]
    assert list(guarded(iter(items))) == items
