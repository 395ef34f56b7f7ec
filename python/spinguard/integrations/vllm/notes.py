"""What the API server and the scheduler tell each other. They run in different processes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from spinguard._core import Detection
from spinguard.records import Finding, Outcome
from spinguard.settings import StopAs

_LISTENER_KEY = "_spinguard_listener"
_NOTE_KEY = "spinguard"


class Listener(NamedTuple):
    """Goes with a request from an API server that reads notes.

    Attributes:
        request_id: The id that the client knows the request by.
        restates: Whether the API server words a stop. It does that better, for it knows what the client has received.
        options: Those in the HTTP request's headers.
    """

    request_id: str
    choice: int
    restates: bool
    options: dict[str, object]

    def attach(self, request: Any) -> None:
        """Put it in the `extra_args` of an EngineCoreRequest, whose parameters its siblings share."""
        params = request.sampling_params = copy(request.sampling_params)
        params.extra_args = {**(params.extra_args or {}), _LISTENER_KEY: json.dumps(self).encode()}

    @classmethod
    def read(cls, extra_args: Mapping[str, Any]) -> Listener | None:
        """A client's `vllm_xargs` land there too, but being JSON they cannot hold bytes."""
        data = extra_args.get(_LISTENER_KEY)
        return cls(*json.loads(data)) if isinstance(data, bytes) else None


@dataclass(slots=True)
class Note:
    """Rides in the trace headers of an output, the one field there that vLLM passes on unread.

    Attributes:
        loop: The one for which this request was stopped, or its thought is being ended.
        outcomes: The replies that have ended since the last note, with None for one that was not to be guarded.
        faults: How many the scheduler has had since the last note.
    """

    loop: Finding | None
    stop_as: StopAs
    outcomes: list[Outcome | None]
    faults: int

    def attach(self, output: Any) -> None:
        """Put the note on an EngineCoreOutput."""
        output.trace_headers = {**(output.trace_headers or {}), _NOTE_KEY: _encoder.encode(self).decode()}

    @staticmethod
    def read(output: Any) -> Note | None:
        """The note on an EngineCoreOutput that has trace headers, if there is one."""
        text = output.trace_headers.get(_NOTE_KEY)
        return None if text is None else _decoder.decode(text)


_encoder = msgspec.json.Encoder(enc_hook=Detection.to_dict)
_decoder = msgspec.json.Decoder(Note, dec_hook=lambda _, fields: Detection(**fields))
