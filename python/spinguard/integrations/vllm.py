"""A vLLM scheduler that ends looping requests: `--scheduler-cls spinguard.integrations.vllm.GuardedScheduler`."""

from __future__ import annotations

import inspect
import logging
from contextlib import suppress
from typing import Any

from spinguard import Config, GuardPool, Vocabulary
from spinguard._extras import require
from spinguard.quoting import describe, quote
from spinguard.settings import Settings

vllm = require("vllm", "vllm")

from vllm.tokenizers import cached_tokenizer_from_config  # noqa: E402
from vllm.v1.core.sched.async_scheduler import AsyncScheduler  # noqa: E402
from vllm.v1.core.sched.scheduler import Scheduler  # noqa: E402
from vllm.v1.request import Request, RequestStatus  # noqa: E402

logger = logging.getLogger("vllm.spinguard")  # vLLM gives handlers only to the loggers under its own.

_HOOK = "_update_request_with_output"
_NEW, _UNGUARDED = -1, -2  # In the place of a slot, which is never negative.
_PREFIX = "spinguard_"
_MAX_REQUEST_UNIT = 16_384  # One client must not slow every step, or take megabytes a stream.
_SWITCH = {"on": True, "off": False, 1: True, 0: False}  # vLLM turns JSON's true and false into numbers.


class GuardedScheduler(Scheduler):  # type: ignore[misc]
    """vLLM's own scheduler, synchronous or not as the engine is, with a guard on each request.

    The private hook, which runs once per request, only collects the tokens that vLLM accepted. The pool takes them in
    one call at the end of the step, which costs a fraction of a call per request. So a loop ends one step later.
    """

    def __new__(cls, vllm_config: Any, *args: Any, **kwargs: Any) -> GuardedScheduler:
        is_async = cls is GuardedScheduler and vllm_config.scheduler_config.async_scheduling
        return object.__new__(_AsyncGuardedScheduler if is_async else cls)

    def __init__(self, vllm_config: Any, *args: Any, **kwargs: Any) -> None:
        check_hook()
        if getattr(vllm_config, "diffusion_config", None) is not None:
            raise ValueError("spinguard does not support diffusion models, which need a scheduler of their own")
        super().__init__(vllm_config, *args, **kwargs)
        self._guard_settings = _server_settings(vllm_config.additional_config)
        tokenizer = cached_tokenizer_from_config(vllm_config.model_config)
        vocabulary = None if tokenizer is None else Vocabulary.from_tokenizer(tokenizer)
        self._pool = GuardPool(self._guard_settings.config, vocabulary)
        self._slots: dict[str, int] = {}  # By request id.
        self._looping: set[int] = set()
        self._step_slots: list[int] = []
        self._step_ids: list[int] = []
        self._vllm_hook = super()._update_request_with_output  # Looked up once, and not for every token.
        self.guard_faults = 0
        logger.info(
            "spinguard is %s, on %s, with %r",
            "on" if self._guard_settings.enabled else "off unless a request asks",
            "raw token ids" if tokenizer is None else "the model's vocabulary",
            self._guard_settings.config,
        )

    def update_from_output(self, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            for request_id in scheduler_output.finished_req_ids:
                self._close_slot(request_id)
        except Exception:
            self._count_fault("finished requests may keep their guards")
        outputs = super().update_from_output(scheduler_output, *args, **kwargs)
        slots, ids, self._step_slots, self._step_ids = self._step_slots, self._step_ids, [], []
        try:
            self._looping.update(self._pool.feed_tokens(slots, ids).tolist())
        except Exception:
            self._feed_one_by_one(slots, ids)
        return outputs

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        new_token_ids, stopped = self._vllm_hook(request, new_token_ids, is_stale)
        try:
            slot = self._slots.get(request.request_id, _NEW)
            if stopped:
                self._close_slot(request.request_id)  # A streaming session's next turn is a new message.
            elif slot in self._looping:
                stopped = self._stop(request, slot)
            else:
                if slot == _NEW:
                    slot = self._slots[request.request_id] = self._open_slot(request)
                if slot != _UNGUARDED:
                    for token in new_token_ids:
                        self._step_slots.append(slot)
                        self._step_ids.append(token)
        except Exception:
            self._give_up_on(request.request_id)
        return new_token_ids, stopped

    def _open_slot(self, request: Request) -> int:
        settings = self._guard_settings
        options = request.sampling_params.extra_args or {}
        try:
            enabled = _switch("spinguard", options.get("spinguard", settings.enabled))
            return self._pool.open(_request_config(settings.config, options)) if enabled else _UNGUARDED
        except (TypeError, ValueError) as error:
            cause = quote(str(error), 300)
            logger.warning("spinguard uses the server's settings for request %s: %s", quote(request.request_id), cause)
            return self._pool.open() if settings.enabled else _UNGUARDED

    def _close_slot(self, request_id: str) -> None:
        slot = self._slots.pop(request_id, _UNGUARDED)
        if slot != _UNGUARDED:
            self._looping.discard(slot)
            self._pool.close(slot)

    def _stop(self, request: Request, slot: int) -> bool:
        if request.num_output_tokens < request.sampling_params.min_tokens:  # As vLLM's own repetition stop does.
            return False
        if hit := self._pool.detection(slot):
            logger.info("spinguard stopped request %s: %s", quote(request.request_id), describe(hit))
        self._close_slot(request.request_id)
        request.status, request.stop_reason = RequestStatus.FINISHED_REPETITION, "repetition_detected"
        return True

    def _feed_one_by_one(self, slots: list[int], ids: list[int]) -> None:
        """Find the requests at fault in a step that the pool refused whole, so that the others stay guarded."""
        owners = {slot: request_id for request_id, slot in self._slots.items()}
        for slot, token in zip(slots, ids, strict=False):
            if slot in owners:
                try:
                    self._looping.update(self._pool.feed_tokens([slot], [token]).tolist())
                except Exception:
                    self._give_up_on(owners.pop(slot))

    def _give_up_on(self, request_id: str) -> None:
        self._count_fault(f"request {request_id!r} goes on unguarded")
        with suppress(Exception):
            self._close_slot(request_id)
        self._slots[request_id] = _UNGUARDED

    def _count_fault(self, consequence: str) -> None:
        self.guard_faults += 1
        logger.exception("spinguard fault %d: %s", self.guard_faults, consequence)


class _AsyncGuardedScheduler(GuardedScheduler, AsyncScheduler):  # type: ignore[misc]
    pass


def check_hook() -> None:
    """Raise RuntimeError unless the installed vLLM has the private hook that GuardedScheduler relies on."""
    ours = inspect.signature(getattr(GuardedScheduler, _HOOK))
    theirs = [inspect.signature(getattr(base, _HOOK)) for base in (Scheduler, AsyncScheduler) if hasattr(base, _HOOK)]
    if len(theirs) < 2:
        change = f"Scheduler.{_HOOK} is gone"
    elif other := [s for s in theirs if _shape(s) != _shape(ours)]:
        change = f"Scheduler.{_HOOK} is now {other[0]}"
    elif _HOOK not in inspect.unwrap(Scheduler.update_from_output).__code__.co_names:
        change = f"Scheduler.update_from_output no longer calls {_HOOK}"
    elif not hasattr(RequestStatus, "FINISHED_REPETITION"):
        change = "RequestStatus.FINISHED_REPETITION is gone"
    else:
        return
    raise RuntimeError(
        f"spinguard cannot guard vLLM {vllm.__version__}: {change}. It is tested with vLLM 0.36."
        " Drop --scheduler-cls and put `spinguard serve` in front of this server instead"
    )


def _shape(signature: inspect.Signature) -> tuple[list[tuple[str, object]], str]:
    return [(name, p.kind) for name, p in signature.parameters.items()], str(signature.return_annotation)


def _server_settings(additional_config: object) -> Settings:
    """Read `--additional-config '{"spinguard": ...}'`: the path of a settings file, or the fields of a Config."""
    value = additional_config.get("spinguard", {}) if isinstance(additional_config, dict) else {}
    if isinstance(value, str):
        return Settings.load(value)
    if isinstance(value, dict):
        return Settings(config=Config.from_dict(value))
    raise TypeError(f'"spinguard" in --additional-config must be a settings file or an object, not {value!r}')


def _request_config(base: Config, options: dict[str, Any]) -> Config:
    """Apply a request's `spinguard_<field>` options, which are flat because `vllm_xargs` cannot nest."""
    fields = {key.removeprefix(_PREFIX): value for key, value in options.items() if key.startswith(_PREFIX)}
    if "preset" in fields:
        base = Config.preset(fields.pop("preset"))
    for name, value in fields.items():
        if isinstance(getattr(base, name, None), bool):
            fields[name] = _switch(_PREFIX + name, value)
    config = base.replace(**fields) if fields else base
    if config.max_unit > (limit := max(base.max_unit, _MAX_REQUEST_UNIT)):
        raise ValueError(f"{_PREFIX}max_unit must be at most {limit}, not {config.max_unit}")
    return config


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, str | int) or value not in _SWITCH:
        raise ValueError(f'{name} must be "on", "off", true or false, not {value!r}')
    return _SWITCH[value]
