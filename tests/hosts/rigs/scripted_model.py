"""Scripts for `support.servers.Upstream` that answer on any endpoint, streamed or whole, as the request asks."""

import itertools
import json

from spinguard import protocols
from support import events
from support.servers import Exchange, Upstream, answers, streams

CHAT, RESPONSES, MESSAGES = ENDPOINTS = ["chat/completions", "responses", "messages"]
REFUSAL = answers(b'{"error": {"message": "refused", "type": "invalid_request_error"}}', 400)

_numbers = itertools.count()


def says(*parts, tool="write", then="end", can_stream=True, answer_key="content"):
    """A reply of `parts`, each a channel and its text. With `then` as "stall" or "die", a stream breaks off.

    On chat completions, the answer stands under `answer_key`.
    """

    def script(exchange):
        protocol, request = protocols.for_path(exchange.target.partition("?")[0]), exchange.json()
        stream = _with_fresh_ids(events.stream(protocol.name, parts), tool)
        if protocol.name == CHAT:
            stream = json.loads(json.dumps(stream).replace('"content":', f'"{answer_key}":'))
        if protocol.name == RESPONSES:
            details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
            stream[-1]["response"]["usage"] = {"input_tokens": 5, "output_tokens": 9, "total_tokens": 14, **details}
        if not (can_stream and request.get("stream")):
            transcript = protocol.transcript(protocols.Ask(), keep=True)
            for event in stream:
                transcript.add(event)
            return answers(json.dumps(transcript.whole()).encode())(exchange)
        if protocol.name == CHAT and not protocol.ask("", request).wants_usage:
            stream.pop()
        frames = events.frames(stream)
        return streams(frames[: len(frames) // 2] if then != "end" else frames, then)(exchange)

    return script


def loops(channel="answer", tool="write", arguments=events.LOOPING_ARGUMENTS):
    """A reply that loops, and whose stream only ends when the client hangs up."""
    return says((channel, arguments if channel == "tool" else events.LOOP), tool=tool, then="stall")


class ModelServer(Upstream):
    """Its scripts answer only POST requests. A gateway also asks for the list of models, at a time of its own."""

    def __init__(self):
        super().__init__()
        self._server.RequestHandlerClass = _PostOnly


class _PostOnly(Exchange):
    def do_GET(self):
        self.send_error(404)


def _with_fresh_ids(stream, tool):
    number = next(_numbers)
    for event in stream:
        if event.get("content_block", {}).get("type") == "tool_use":
            event["content_block"]["id"] = f"call{event['index']}"
    text = json.dumps(stream).replace('"name": "write"', f'"name": "{tool}"')
    for key, start in [*(("id", start) for start in ("call", "item", "c1", "r1", "m1")), ("call_id", "call")]:
        text = text.replace(f'"{key}": "{start}', f'"{key}": "{start}_{number}_')
    return json.loads(text.replace('"item_id": "item', f'"item_id": "item_{number}_'))
