"""Whole streams of each protocol, as its reference server would send them."""

import json
from pathlib import Path

from support.shapes import Writer

CAPTURES = sorted((Path(__file__).parents[1] / "data" / "captures").glob("*.sse"))

HEAD = "Here is what I found so far. "
UNIT = "I will check the file again. "
LOOP = HEAD + UNIT * 800
LOOPING_ARGUMENTS = json.dumps({"path": "notes.txt", "text": LOOP})
PROSE = Writer().prose(1500) + ' "Quoted", back\\slash,\nnew line, 北京, 🌊.'
ARGUMENTS = json.dumps({"path": "notes.txt", "text": "Hello"})

ENDPOINTS = ["chat/completions", "completions", "responses", "messages"]
PROTOCOLS = [*ENDPOINTS, "ollama", "gemini"]
CONVERSATIONS = [name for name in PROTOCOLS if name != "completions"]
CHANNELS = [("completions", "answer")] + [
    (protocol, channel) for protocol in CONVERSATIONS for channel in ("reasoning", "answer", "tool")
]


def pieces(text, size=7):
    return [text[start : start + size] for start in range(0, len(text), size)]


def chunk(delta, finish_reason=None, index=0, id="c1", **more):
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason, **more}
    return {"id": id, "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def call(index, arguments, id=None):
    opening = {"id": id, "type": "function", "function": {"name": "write", "arguments": arguments}}
    return {"tool_calls": [{"index": index, **(opening if id else {"function": {"arguments": arguments}})}]}


def chat(parts, size=7, id="c1"):
    """`parts` are pairs of a channel and its text, as in the other protocols."""
    deltas, calls = [{"role": "assistant", "content": ""}], 0
    for channel, text in parts:
        if channel == "tool":
            deltas += [call(calls, "", f"call{calls}"), *(call(calls, piece) for piece in pieces(text, size))]
            calls += 1
        else:
            deltas += [{"content" if channel == "answer" else "reasoning_content": p} for p in pieces(text, size)]
    usage = {"prompt_tokens": 5, "completion_tokens": len(deltas), "total_tokens": 5 + len(deltas)}
    return [
        *(chunk(delta, id=id) for delta in deltas),
        chunk({}, "tool_calls" if calls else "stop", id=id),
        {**chunk({}, id=id), "choices": [], "usage": usage},
    ]


def completions(parts, size=7):
    choices = [{"index": 0, "text": p, "finish_reason": None} for _, text in parts for p in pieces(text, size)]
    choices.append({"index": 0, "text": "", "finish_reason": "stop"})
    return [{"id": "c1", "object": "text_completion", "created": 1, "model": "m", "choices": [c]} for c in choices]


def messages(parts, size=7):
    usage = {"input_tokens": 5, "output_tokens": 0}
    message = {"id": "m1", "type": "message", "role": "assistant", "content": [], "model": "m", "usage": usage}
    events = [{"type": "message_start", "message": message}]
    for index, (channel, text) in enumerate(parts):
        block, kind, key = {
            "answer": ({"type": "text", "text": ""}, "text_delta", "text"),
            "reasoning": ({"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking"),
            "tool": ({"type": "tool_use", "id": "t", "name": "write", "input": {}}, "input_json_delta", "partial_json"),
        }[channel]
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        for piece in pieces(text, size):
            events.append({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}})
        events.append({"type": "content_block_stop", "index": index})
    reason = "tool_use" if parts[-1][0] == "tool" else "end_turn"
    delta = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": len(events)}}
    return [*events, delta, {"type": "message_stop"}]


def responses(parts, size=7):
    response = {"id": "r1", "object": "response", "created_at": 1, "model": "m", "output": [], "status": "in_progress"}
    events, output = [{"type": "response.created", "response": response}], []
    for index, (channel, text) in enumerate(parts):
        part = {"type": "output_text", "text": "", "annotations": []}
        item, kind, done = {
            "answer": (
                {"type": "message", "role": "assistant", "content": []},
                "output_text",
                {"content": [{**part, "text": text}]},
            ),
            "reasoning": (
                {"type": "reasoning", "summary": []},
                "reasoning_text",
                {"content": [{"type": "reasoning_text", "text": text}]},
            ),
            "tool": (
                {"type": "function_call", "name": "write", "call_id": f"call{index}", "arguments": ""},
                "function_call_arguments",
                {"arguments": text},
            ),
        }[channel]
        item = {**item, "id": f"item{index}", "status": "in_progress"}
        where = {"item_id": item["id"], "output_index": index, "content_index": 0, "logprobs": []}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        if channel == "answer":
            events.append({"type": "response.content_part.added", **where, "part": part})
        events += [{"type": f"response.{kind}.delta", **where, "delta": piece} for piece in pieces(text, size)]
        events.append({"type": f"response.{kind}.done", **where, "arguments" if channel == "tool" else "text": text})
        output.append({**item, **done, "status": "completed"})
        events.append({"type": "response.output_item.done", "output_index": index, "item": output[-1]})
    events.append({"type": "response.completed", "response": {**response, "status": "completed", "output": output}})
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def ollama(parts, size=7):
    said = []
    for channel, text in parts:
        if channel == "tool":
            said.append({"tool_calls": [{"function": {"name": "write", "arguments": json.loads(text)}}]})
        else:
            said += [{"content" if channel == "answer" else "thinking": piece} for piece in pieces(text, size)]
    events = [
        {
            "model": "m",
            "created_at": f"2027-01-01T00:00:00.{number}Z",
            "message": {"role": "assistant", "content": "", **each},
            "done": False,
        }
        for number, each in enumerate([*said, {}])
    ]
    events[-1] |= {"done": True, "done_reason": "stop", "prompt_eval_count": 5, "eval_count": len(said)}
    return events


def gemini(parts, size=7):
    said = []
    for channel, text in parts:
        if channel == "tool":
            said.append({"functionCall": {"name": "write", "args": json.loads(text)}, "thoughtSignature": "c2ln"})
        else:
            thought = {"thought": True} if channel == "reasoning" else {}
            said += [{"text": piece, **thought} for piece in pieces(text, size)]
    events = [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}],
            "modelVersion": "m",
            "responseId": "g1",
        }
        for part in said
    ]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    events[-1]["usageMetadata"] = {
        "promptTokenCount": 5,
        "candidatesTokenCount": len(said),
        "totalTokenCount": 5 + len(said),
    }
    return events


def stream(protocol, parts, size=7):
    writers = (chat, completions, responses, messages, ollama, gemini)
    return dict(zip(PROTOCOLS, writers, strict=True))[protocol](parts, size)


def asking(protocol, prompt="Go on.", stream=True):
    """The path and the body of a request."""
    if protocol == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/m:{method}", {"contents": [{"role": "user", "parts": [{"text": prompt}]}]}
    said = {"completions": {"prompt": prompt}, "responses": {"input": prompt}}.get(protocol)
    body = {"model": "m", **(said or {"messages": [{"role": "user", "content": prompt}]}), "stream": stream}
    return "/api/chat" if protocol == "ollama" else f"/v1/{protocol}", body


def healthy(endpoint):
    every_channel = [("reasoning", PROSE[::-1]), ("answer", PROSE), ("tool", ARGUMENTS)]
    return stream(endpoint, [("answer", PROSE)] if endpoint == "completions" else every_channel)


def looping(endpoint, channel="answer", size=7):
    return stream(endpoint, [(channel, LOOPING_ARGUMENTS if channel == "tool" else LOOP)], size)


def frames(events):
    """The bytes of each event, and OpenAI's last line where it belongs."""
    if "done" in events[0]:
        return [json.dumps(event, ensure_ascii=False).encode() + b"\n" for event in events]
    framed = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
        for event in events
    ]
    return [frame.encode() for frame in framed] + ([b"data: [DONE]\n\n"] if "choices" in events[0] else [])


def parse(data):
    lines = (line.removeprefix(b"data: ") for line in data.splitlines())
    return [json.loads(line) for line in lines if line.startswith(b"{")]


def endpoint_of_capture(path):
    return next(e for e in ENDPOINTS if f"_{e.partition('/')[0]}" in path.stem)
