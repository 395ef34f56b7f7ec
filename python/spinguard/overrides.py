"""The settings of one request: the server's, changed for its model and then by its own options.

The options are flat, because vLLM's `vllm_xargs` cannot nest. Every host takes the same ones:

    spinguard               "on", "off" or "shadow"
    spinguard_stop_as       "length", "repetition" or "error"
    spinguard_end_thought   "on" or "off"
    spinguard_preset        a preset of `Config`
    spinguard_<field>       a field of `Config`, such as spinguard_sensitivity
"""

from __future__ import annotations

import json
import logging
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from spinguard.config import Config
from spinguard.quoting import quote
from spinguard.settings import Settings

FIELD = "vllm_xargs"
"""The field of a request's body that holds its options."""

MAX_REQUEST_UNIT = 16_384
"""The largest `max_unit` that a request may ask for: one client must not slow every step, or take megabytes."""

_MODE = "spinguard"
_PREFIX = "spinguard_"
_HEADER = b"x-spinguard"
_SWITCH = {"on": True, "off": False, 1: True, 0: False}  # vLLM turns JSON's true and false into numbers.

_logger = logging.getLogger("spinguard")


def resolve(
    settings: Settings,
    model: str | None,
    options: Mapping[str, object],
    *,
    request_id: str = "",
    logger: logging.Logger = _logger,
) -> Settings:
    """The settings of a request for `model`. Options that are not spinguard's are ignored.

    A bad option never raises. It is logged, and the request gets the model's settings, except that a wish to be left
    alone ("off" or "shadow") still holds.
    """
    settings = settings.for_model(model)
    if not options or not settings.request_options:
        return settings
    try:
        mode = options.get(_MODE)
        if mode == "shadow":
            settings = settings.replace(enabled=True, shadow=True, models={})
        elif mode is not None and not _switch(_MODE, mode, '"on", "off", "shadow"'):
            return settings.replace(enabled=False, models={})
        changes = _changes(settings.config, options)
        if mode not in (None, "shadow"):
            changes |= {"enabled": True, "shadow": False}
        return settings.replace(**changes, models={}) if changes else settings
    except (TypeError, ValueError) as error:
        request = f"request {quote(request_id)}" if request_id else "a request"
        logger.warning("spinguard uses the server's settings for %s: %s", request, quote(str(error), 300))
        return settings


def options_of(request: Mapping[str, Any] | None, headers: Iterable[tuple[bytes, bytes]] = ()) -> dict[str, object]:
    """The options in a request's parsed body and in its HTTP headers. Where both give one, the body's holds.

    `X-Spinguard: off` is `spinguard`, and `X-Spinguard-Max-Unit: 500` is `spinguard_max_unit`.
    """
    options: dict[str, object] = {}
    for name, value in headers:
        if (name := name.lower()).startswith(_HEADER):
            options[name[2:].decode("latin-1").replace("-", "_")] = _header_value(value)
    given = request.get(FIELD) if request else None
    if isinstance(given, Mapping):
        options.update(given)
    return {name: value for name, value in options.items() if name == _MODE or name.startswith(_PREFIX)}


def _header_value(value: bytes) -> object:
    """A number, true, false or a quoted string is read as JSON. Any other text stands for itself."""
    text = value.decode(errors="replace").strip()
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _changes(base: Config, options: Mapping[str, object]) -> dict[str, Any]:
    """The fields of `Settings` that the `spinguard_` options change."""
    fields: dict[str, Any] = {key[len(_PREFIX) :]: value for key, value in options.items() if key.startswith(_PREFIX)}
    changes = {"stop_as": fields.pop("stop_as")} if "stop_as" in fields else {}
    if "end_thought" in fields:
        changes["end_thought"] = _switch(f"{_PREFIX}end_thought", fields.pop("end_thought"))
    if not fields:
        return changes
    if "preset" in fields:
        base = Config.preset(fields.pop("preset"))
    for name, value in fields.items():
        if name in Config.FIELDS and isinstance(getattr(base, name), bool):
            fields[name] = _switch(_PREFIX + name, value)
    config = base.replace(**fields)
    if config.max_unit > (limit := max(base.max_unit, MAX_REQUEST_UNIT)):
        raise ValueError(f"{_PREFIX}max_unit must be at most {limit}, not {config.max_unit}")
    return {**changes, "config": config}


def _switch(name: str, value: object, words: str = '"on", "off"') -> bool:
    if not isinstance(value, str | int) or value not in _SWITCH:
        raise ValueError(f"{name} must be {words}, true or false, not {reprlib.repr(value)}")
    return _SWITCH[value]
