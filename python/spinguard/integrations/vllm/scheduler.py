"""vLLM's scheduler with a guard on each request."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable
from functools import partial
from operator import attrgetter
from typing import Any

import vllm
from vllm.sampling_params import RequestOutputKind
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreOutput, FinishReason
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.request import Request, RequestStatus

from spinguard import faults
from spinguard.engine import Guards, Job
from spinguard.integrations.vllm.notes import Listener, Note
from spinguard.integrations.vllm.thoughts import ThoughtEnder, chat_format_of
from spinguard.protocols.chat import STOP_REASON
from spinguard.records import Ending, Finding, Outcome
from spinguard.settings import VERSION, Settings, StopAs

logger = logging.getLogger("vllm.spinguard")  # vLLM gives handlers only to the loggers under its own.

_ENDINGS: dict[Any, Ending] = {
    FinishReason.STOP: "finished",
    FinishReason.LENGTH: "length",
    FinishReason.ABORT: "aborted",
    FinishReason.ERROR: "error",
    FinishReason.REPETITION: "stopped",
}
_REASONS = {"length": FinishReason.LENGTH, "repetition": FinishReason.REPETITION, "error": FinishReason.ERROR}
_STOP_STRING_TOKENS = 256  # How far from the end a stop string is looked for. The engine runs a few steps past it.
_ID = attrgetter("request_id")

MAX_INTERVAL = 8
"""Steps. Visiting a request costs more than judging a token of it, so a large batch is judged only every few steps."""
_REQUESTS_PER_STEP = 16  # Each further step of the interval takes so many running requests.


class GuardedScheduler(Scheduler):  # type: ignore[misc]
    """vLLM's own scheduler, synchronous or not as the engine is. After a step it judges what was written.

    It stops a request by lowering its token limit, so vLLM ends it at the next token as it ends any request that runs
    out. One exception here would kill the server, so each method catches its own.
    """

    def __new__(cls, vllm_config: Any, *args: Any, **kwargs: Any) -> GuardedScheduler:
        is_async = cls is GuardedScheduler and vllm_config.scheduler_config.async_scheduling
        return object.__new__(_AsyncGuardedScheduler if is_async else cls)

    def __init__(self, vllm_config: Any, *args: Any, **kwargs: Any) -> None:
        check_vllm()
        if getattr(vllm_config, "diffusion_config", None) is not None:
            raise ValueError("spinguard does not support diffusion models, which need a scheduler of their own")
        super().__init__(vllm_config, *args, **kwargs)
        settings = server_settings(vllm_config.additional_config)
        self._chat_format = chat_format_of(vllm_config, self.structured_output_manager.reasoner_cls)
        self._ender = ThoughtEnder(vllm_config)
        self._guards: Guards[str] = Guards(settings, self._chat_format, self._job, endpoint="vllm", logger=logger)
        self._steps_unjudged = 0
        self._stopping: set[str] = set()
        self._listeners: dict[str, Listener] = {}
        self._untold: list[Outcome | None] = []
        self._faults_before = self._faults_told = faults.count()
        logger.info(
            "spinguard is %s, on %s, and %s a looping thought, with %r",
            "off unless a request asks" if not settings.enabled else "in shadow mode" if settings.shadow else "on",
            "the model's vocabulary" if self._chat_format else "raw token ids",
            "ends" if self._ender.end and settings.end_thought else "stops",
            settings.config,
        )

    @property
    def guard_faults(self) -> int:
        """How many faults the guard has had."""
        return faults.count() - self._faults_before

    def schedule(self, *args: Any, **kwargs: Any) -> Any:
        step = super().schedule(*args, **kwargs)
        try:
            for request in self._ending_thoughts(step):
                # Which token to force depends on those in flight. This has the engine wait for them before it samples.
                if request.num_in_flight_tokens > step.num_scheduled_tokens[request.request_id]:
                    step.pending_structured_output_tokens = True
        except Exception:
            faults.report("a thought may not be ended", logger)
        return step

    def get_grammar_bitmask(self, scheduler_output: Any) -> Any:
        masks = super().get_grammar_bitmask(scheduler_output)
        try:
            ids = (request.request_id for request in self._ending_thoughts(scheduler_output))
            if forced := {request_id: self._guards.forced(request_id) for request_id in ids}:
                return self._ender.force(masks, forced)
        except Exception:
            faults.report("a thought may not be ended", logger)
        return masks

    def update_from_output(self, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            self._judge(request.req_id for request in scheduler_output.scheduled_new_reqs)  # So that each is counted.
        except Exception:
            faults.report("a step goes unjudged", logger)
        by_client = super().update_from_output(scheduler_output, *args, **kwargs)
        try:
            for batch in by_client.values():
                for output in [output for output in batch.outputs if output.finish_reason is not None]:
                    self._finish(output)
                self._tell_news(batch.outputs)
            self._steps_unjudged += 1
            if self._steps_unjudged >= min(MAX_INTERVAL, len(self.running) / _REQUESTS_PER_STEP):
                self._steps_unjudged = 0
                self._judge(map(_ID, self.running))
            else:
                self._judge(list(self._guards.ending_thoughts))
        except Exception:
            faults.report("a step goes unjudged", logger)
        return by_client

    def finish_requests(self, request_ids: Any, finished_status: Any) -> Any:
        requests = super().finish_requests(request_ids, finished_status)
        try:
            ending = _ENDINGS[RequestStatus.get_finished_reason(finished_status)]
            for request in requests:
                self._close(request.request_id, "finished" if self._met_a_stop_string(request) else ending)
        except Exception:
            faults.report("aborted requests may keep their guards", logger)
        return requests

    def _job(self, request_id: str) -> Job | None:
        request = self.requests.get(request_id)
        if request is None or request.sampling_params is None or request.max_tokens == 1:
            return None
        params = request.sampling_params
        options, bounds = params.extra_args or {}, params.structured_outputs
        if listener := Listener.read(options):
            self._listeners[request_id] = listener
            options = {**listener.options, **options}
        constraints = (bounds.json, bounds.regex, bounds.grammar, bounds.structural_tag) if bounds else ()
        lora = request.lora_request
        return Job(
            id=listener.request_id if listener else request_id,
            prompt=request.prompt_token_ids or (),
            output=request.output_token_ids,
            model=lora.lora_name if lora else self.vllm_config.model_config.served_model_name,
            choice=listener.choice if listener else 0,
            streamed=params.output_kind != RequestOutputKind.FINAL_ONLY,
            options=options,
            constraints=[constraint for constraint in constraints if constraint],
            thought_end=partial(self._ender.end_for, request),
        )

    def _ending_thoughts(self, step: Any) -> list[Request]:
        """The requests that must end their thought, and for which this step samples."""
        scheduled = (self.requests[key] for key in self._guards.ending_thoughts if key in step.num_scheduled_tokens)
        return [request for request in scheduled if not request.is_prefill_chunk]

    def _judge(self, request_ids: Iterable[str]) -> None:
        for request_id in self._guards.feed(request_ids):
            request = self.requests[request_id]
            limit = max(request.num_output_tokens + 1, request.sampling_params.min_tokens)
            request.max_tokens = min(request.max_tokens, limit)
            self._stopping.add(request_id)

    def _finish(self, output: Any) -> None:
        """Say in a request's last output how it ended."""
        request_id, guards = output.request_id, self._guards
        listener = self._listeners.get(request_id)
        loop, stop_as, ending = None, guards.settings_of(request_id).stop_as, _ENDINGS[output.finish_reason]
        if request_id in self._stopping and ending == "length":
            loop, ending, output.stop_reason = guards.loop(request_id), "stopped", STOP_REASON
            if not (listener and listener.restates):
                output.finish_reason = _REASONS[guards.stop_as(request_id)]
        elif request_id in guards.ending_thoughts:
            loop = guards.loop(request_id)
        self._close(request_id, ending)
        if listener:
            self._tell(output, loop, stop_as)

    def _tell_news(self, outputs: list[Any]) -> None:
        """Tell of thoughts that are being ended, and of whatever has no output of its own to ride on."""
        if ending := {key for key in self._guards.ending_thoughts if key in self._listeners}:
            for output in outputs:
                if output.request_id in ending:
                    self._tell(output, self._guards.loop(output.request_id))
        has_news = self._untold or faults.count() > self._faults_told
        if has_news and (carrier := next((each for each in outputs if each.request_id in self._listeners), None)):
            self._tell(carrier)

    def _tell(self, output: Any, loop: Finding | None = None, stop_as: StopAs = "length") -> None:
        note = Note(loop, stop_as, self._untold, faults.count() - self._faults_told)
        self._untold, self._faults_told = [], faults.count()
        note.attach(output)

    def _close(self, request_id: str, ending: Ending) -> None:
        self._stopping.discard(request_id)
        outcome = self._guards.close(request_id, ending)
        if self._listeners.pop(request_id, None):
            self._untold.append(outcome)

    def _met_a_stop_string(self, request: Request) -> bool:
        """Only the API server matches stop strings. It then aborts the request, though the model has finished."""
        stops = request.sampling_params and request.sampling_params.stop
        if not stops or self._chat_format is None:
            return False
        tail = self._chat_format.text(request.output_token_ids[-_STOP_STRING_TOKENS:])
        return any(stop in tail for stop in stops)


class _AsyncGuardedScheduler(GuardedScheduler, AsyncScheduler):  # type: ignore[misc]
    pass


def check_vllm() -> None:
    """Raise RuntimeError unless the installed vLLM has what GuardedScheduler relies on, none of which is public."""
    needs = {
        Scheduler: ("schedule", "get_grammar_bitmask", "update_from_output", "finish_requests"),
        OutputProcessor: ("add_request", "process_outputs"),
        SchedulerOutput: ("pending_structured_output_tokens",),
        EngineCoreOutput: ("request_id", "finish_reason", "stop_reason", "trace_headers"),
    }
    gone = [f"{owner.__name__}.{name}" for owner, names in needs.items() for name in names if name not in vars(owner)]
    if gone:
        raise RuntimeError(
            f"spinguard cannot guard vLLM {vllm.__version__}: {gone[0]} is gone. It is tested with vLLM 0.36."
            " Drop --scheduler-cls and put `spinguard serve` in front of this server instead"
        )


def server_settings(additional_config: object) -> Settings:
    """Read `--additional-config '{"spinguard": ...}'`: a settings file's path, or fields of Settings and of Config."""
    value = additional_config.get("spinguard", {}) if isinstance(additional_config, dict) else {}
    if isinstance(value, str):
        return Settings.load(value)
    if not isinstance(value, dict):
        raise TypeError(f'"spinguard" in --additional-config must be a settings file or an object, not {value!r}')
    names = {"version", *(field.name for field in dataclasses.fields(Settings))}
    settings = {name: value[name] for name in value.keys() & names}
    if config := {name: value[name] for name in value.keys() - names}:
        settings["config"] = {**settings.get("config", {}), **config}
    return Settings.from_dict({"version": VERSION, **settings})
