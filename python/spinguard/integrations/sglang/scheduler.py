"""The part in SGLang's scheduler: a guard on each request."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from sglang.srt.managers.req_types import FINISH_LENGTH
from sglang.srt.runtime_context import get_parallel, get_serving

from spinguard import faults
from spinguard.engine import ChatFormat, Guards, Job
from spinguard.protocols import MARKER
from spinguard.protocols.chat import STOP_REASON
from spinguard.records import Ending, Finding
from spinguard.settings import Settings, StopAs

_ENDINGS: dict[str, Ending] = {"stop": "finished", "length": "length"}

logger = logging.getLogger("spinguard")


class LoopStop(FINISH_LENGTH):  # type: ignore[misc]
    """A token limit that says what repeated. Its JSON reaches the API server, and the clients of the native API."""

    def __init__(self, length: int, loop: Finding, stop_as: StopAs) -> None:
        super().__init__(length)
        self._marker = {"channel": loop.channel, "stop_as": stop_as, **loop.detection.to_dict()}

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "matched": STOP_REASON, MARKER: self._marker}


class SchedulerGuard:
    """The guards of one scheduler, keyed by its request objects, since a client may use an id twice."""

    def __init__(self, scheduler: Any, settings: Settings) -> None:
        # Every rank of a model has a scheduler, which sees the same tokens and must stop the same requests.
        log = logger
        if get_parallel().attn_tp_rank or get_parallel().pp_rank:
            settings, log = settings.replace(records=None), logging.Logger(logger.name, logging.ERROR)
        chat_format = None if scheduler.tokenizer is None else ChatFormat(scheduler.tokenizer)
        self._guards: Guards[Any] = Guards(settings, chat_format, self._job, endpoint="sglang", logger=log)
        self._model = get_serving().served_model_name
        self._open: set[Any] = set()
        self._to_stop: set[Any] = set()
        log.info("spinguard is %s, with %r", "in shadow mode" if settings.shadow else "on", settings.config)

    def judge(self, requests: Sequence[Any]) -> None:
        """Take the requests of a step that is over. A stop takes effect at their next token."""
        try:
            for request in [request for request in self._open if request.finished_reason is not None]:
                self._close(request)
            running = [request for request in requests if request.finished_reason is None]
            self._open.update(running)
            self._to_stop.update(self._guards.feed(running))
            for request in list(self._to_stop):
                self._stop(request)
        except Exception:
            faults.report("a step goes unjudged", logger)

    def _job(self, request: Any) -> Job | None:
        if request.beam_group is not None:  # Beams are rewritten, and a guard cannot take tokens back.
            return None
        params = request.sampling_params
        constraints = (params.json_schema, params.regex, params.ebnf, params.structural_tag)
        return Job(
            id=request.rid,
            prompt=request.origin_input_ids_unpadded,
            output=request.output_ids,
            model=self._model,
            streamed=bool(request.stream),
            options=params.custom_params or {},
            constraints=[constraint for constraint in constraints if constraint],
        )

    def _stop(self, request: Any) -> None:
        length, loop = len(request.output_ids) + 1, self._guards.loop(request)
        if loop and length >= request.sampling_params.min_new_tokens and not request.to_finish:
            self._to_stop.remove(request)
            request.request_finish(LoopStop(length, loop, self._guards.settings_of(request).stop_as))

    def _close(self, request: Any) -> None:
        self._open.remove(request)
        self._to_stop.discard(request)
        reason = request.finished_reason
        ending = "stopped" if isinstance(reason, LoopStop) else _ENDINGS.get(reason.to_json()["type"], "aborted")
        self._guards.close(request, ending)
