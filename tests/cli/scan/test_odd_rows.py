"""Rows of every shape but the right one: real replies and chats, each with a few values changed at random."""

import copy
import json
import random
from pathlib import Path

import pytest

from spinguard.cli.scan.rows import nodes, value_at
from support import events
from support.scans import LOOP, anthropic_message, assistant, completion, lines, response, user

TEXT = LOOP[:2500]
CALL = {"id": "a", "function": {"name": "write", "arguments": json.dumps({"text": TEXT})}}
BLOCKS = [{"type": "thinking", "thinking": TEXT}, {"type": "tool_use", "name": "write", "input": {"text": TEXT}}]
ROWS = [
    {"id": 1, "prompt": "Hi.", "schema": {"minItems": 3}, "output": TEXT},
    {"prompt": {"0": "Hi."}, "text": {"0": TEXT}, "history": [["Hi.", "Yes."]]},
    {"messages": [user("Hi."), assistant(TEXT, tool_calls=[CALL]), {"role": "tool", "content": "Done."}], "tools": []},
    {"messages": [user([{"type": "text", "text": "Hi."}]), assistant(BLOCKS)], "response": TEXT},
    {"conversations": [{"from": "human", "value": "Hi."}, {"from": "gpt", "value": TEXT, "weight": 1}]},
    {
        "custom_id": "a",
        "request": {"messages": [user("Hi.")]},
        "response": {"body": completion(TEXT, tool_calls=[CALL])},
    },
    {
        "candidates": [
            {"content": {"parts": [{"text": TEXT}, {"functionCall": {"args": {"a": TEXT}}}]}, "finishReason": "STOP"}
        ]
    },
    {"contents": [{"role": "user", "parts": [{"text": "Hi."}]}, {"role": "model", "parts": [{"text": TEXT}]}]},
    anthropic_message(*BLOCKS),
    response(assistant([{"text": TEXT}], type="message"), {"type": "function_call", **CALL["function"]}),
]
CHUNKS = [event for endpoint in events.ENDPOINTS for event in events.stream(endpoint, [("tool", TEXT)], 1500)]
VALUES = [None, True, 7, -1.5, "", "user", TEXT, [], {}, [None], [[TEXT]], [TEXT, 1], {"text": TEXT}, *ROWS[:3]]


def changed(rows, count, seed):
    chance = random.Random(seed)
    keys = sorted({path[-1] for path, _ in nodes(rows) if path and isinstance(path[-1], str)})
    for _ in range(count):
        row = json.loads(json.dumps(chance.choice(rows)))
        for _ in range(chance.randint(1, 3)):
            path = chance.choice([path for path, _ in nodes(row) if path])
            parent, key = value_at(row, path[:-1]), path[-1]
            if isinstance(parent, dict) and chance.random() < 0.3:
                parent[chance.choice(keys)] = parent.pop(key)
            else:
                parent[key] = copy.deepcopy(chance.choice(VALUES))
        yield row


@pytest.mark.parametrize("seed", range(2))
def test_each_row_is_scanned_or_reported_and_none_is_lost(scan, caplog, seed):
    result = scan("a.jsonl", lines(changed(ROWS, 500, seed)), "--write-cleaned", "out", "--jobs", "1")
    written = [json.loads(line) for line in Path("out").read_bytes().splitlines()]
    assert len(written) + result.summary["written"]["left_out"] == 500
    assert (caplog.text, scan("out", None, "--jobs", "1").loops) == ("", [])


@pytest.mark.parametrize("seed", range(2))
def test_odd_chunks_do_not_end_a_scan(scan, seed):
    stream = [*changed(CHUNKS, 500, seed), *events.chat([("answer", TEXT)], id="last")]
    result = scan("a.sse", "".join(f"data: {json.dumps(event)}\n\n" for event in stream), "--jobs", "1")
    assert "last" in [loop["id"] for loop in result.loops]
