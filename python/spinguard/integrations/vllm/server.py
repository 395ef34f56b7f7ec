"""The part in vLLM's API server: it reads the scheduler's notes, counts them, and hands each to its HTTP reply."""

from __future__ import annotations

import logging
from functools import cache
from typing import Any

from prometheus_client import REGISTRY

from spinguard import faults
from spinguard.engine.restating import Restater
from spinguard.integrations.asgi.http import Receive, Scope, Send
from spinguard.integrations.engine_server import RestatingMiddleware, ServedRequest, current
from spinguard.integrations.metrics import Metrics
from spinguard.integrations.vllm.notes import Listener, Note
from spinguard.wire import Usage

logger = logging.getLogger("vllm.spinguard")


class NoteMiddleware(RestatingMiddleware):
    """Finds the engine's client at its first call, since vLLM builds its app before it gives it one."""

    _mailbox: _Mailbox | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._mailbox is None and (engine := getattr(scope["app"].state, "engine_client", None)):
            self._mailbox = _Mailbox(engine.output_processor)
        await super().__call__(scope, receive, send)


@cache
def _metrics() -> Metrics:
    """A registry takes each name once."""
    return Metrics(REGISTRY)


class _Mailbox:
    """Wraps the two methods of vLLM's OutputProcessor through which every request and every output passes."""

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self._metrics = _metrics()
        self._restaters: dict[str, Restater] = {}
        self._add_request, processor.add_request = processor.add_request, self.add_request
        self._process_outputs, processor.process_outputs = processor.process_outputs, self.process_outputs

    def add_request(self, request: Any, prompt: Any, parent: Any = None, index: int = 0, *args: Any) -> None:
        """vLLM calls this in the HTTP request's own context, just before it sends `request` to the engine."""
        self._add_request(request, prompt, parent, index, *args)
        try:
            if (served := current.get()) and request.sampling_params:
                self._listen(served, request, index, parent.n if parent else 1)
        except Exception:
            faults.report("a stop will lack its marker", logger)

    def process_outputs(self, outputs: list[Any], *args: Any, **kwargs: Any) -> Any:
        for output in [output for output in outputs if output.trace_headers]:
            try:
                if note := Note.read(output):
                    self._deliver(note, output.request_id)
            except Exception:
                faults.report("a note of the scheduler is lost", logger)
        return self._process_outputs(outputs, *args, **kwargs)

    def _listen(self, served: ServedRequest, request: Any, index: int, choices: int) -> None:
        name, choice = request.external_req_id, index
        if served.protocol and served.protocol.name == "completions":  # Each prompt of a batch is a request.
            name, _, prompt = name.rpartition("-")
            choice += choices * int(prompt) if prompt.isdecimal() else 0
        if served.restater:
            state = self._processor.request_states[request.request_id]
            prompt_tokens = 0 if index else state.prompt_len  # The choices of a prompt share it.
            served.counters.append(lambda: Usage(prompt_tokens, state.detokenizer.num_output_tokens()))
            served.at_end.callback(self._restaters.pop, request.request_id, None)
            self._restaters[request.request_id] = served.restater
        Listener(name, choice, served.restater is not None, served.options).attach(request)

    def _deliver(self, note: Note, request_id: str) -> None:
        if note.loop and (restater := self._restaters.get(request_id)):
            restater.note(note.loop, note.stop_as)
        metrics = self._metrics
        if note.faults:
            metrics.count_faults(note.faults)
        for outcome in note.outcomes:
            if outcome is None:
                metrics.unguarded("off")
                continue
            metrics.replied(outcome)
            for found in outcome.findings:
                metrics.count_loop(outcome.endpoint, found.channel, found.detection.kind, found.action)
