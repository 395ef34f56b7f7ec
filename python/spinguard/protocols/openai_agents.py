"""The events of a streamed run in the OpenAI Agents SDK. Those of its models are Responses events, whatever the API."""

from __future__ import annotations

from ..wire import Delta
from ..wire.fields import field, string
from .base import Format
from .responses import Responses

_RAW = "raw_response_event"


class OpenAIAgents(Format):
    name = "openai-agents"
    volatile = Responses.volatile
    _responses = Responses()

    def claims(self, event: object) -> bool:
        return string(event, "type") in (_RAW, "run_item_stream_event", "agent_updated_stream_event")

    def read(self, event: object) -> list[Delta]:
        return self._responses.read(field(event, "data")) if field(event, "type") == _RAW else []

    def abort(self, stream: object) -> None:
        """Closing `result.stream_events()` waits for the run to end, and only its frame leads to the result."""
        frame = getattr(stream, "ag_frame", None)
        if frame and frame.f_code.co_name == "stream_events":
            frame.f_locals["self"].cancel()
