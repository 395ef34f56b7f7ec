"""A Messages server that signs each thought together with all that came before it, and checks those signatures."""

import hashlib
import json

from support import events
from support.servers import answers, streams

REFUSAL = {"type": "invalid_request_error", "message": "messages.1.content.0: Invalid `signature` in `thinking` block"}


def signature(messages):
    return hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()


def signs(thought, answer):
    """A script for `Upstream`."""

    def script(exchange):
        messages = exchange.json()["messages"]
        for index, message in enumerate(messages):
            blocks = message["content"] if isinstance(message["content"], list) else []
            if any(each["type"] == "thinking" and each["signature"] != signature(messages[:index]) for each in blocks):
                return answers(json.dumps({"type": "error", "error": REFUSAL}).encode(), 400)(exchange)
        stream = events.messages([("reasoning", thought), ("answer", answer)], size=100)
        delta = {"type": "signature_delta", "signature": signature(messages)}
        end = stream.index({"type": "content_block_stop", "index": 0})
        stream.insert(end, {"type": "content_block_delta", "index": 0, "delta": delta})
        return streams(events.frames(stream))(exchange)

    return script
