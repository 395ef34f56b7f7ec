"""The `/runaway` and `/nospin` commands, as changes to settings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spinguard._options import check_type
from spinguard.config import PRESETS, Config
from spinguard.quoting import quote

if TYPE_CHECKING:
    from spinguard.settings import Settings

_USAGE = "/runaway [on | off], or /nospin [on | off | threshold N | threshold auto | min N | max N]"
_FIELDS = {"threshold": "min_repeats", "min": "min_unit", "max": "max_unit"}

# By default, how many copies make a loop depends on what is copied. A threshold makes their number alone decide, for
# pi-no-spin's units: without indentation and dotted lines, and too short for another signal to fire on a second copy.
_UNITS = {name: PRESETS["pi-no-spin"][name] for name in ("min_unit", "max_unit", "ignore_blank", "ignore_chars")}
_BY_COUNT = {"periodic": True, "min_span": 0}


def run(line: str, settings: Settings) -> tuple[Settings, str]:
    """Return the settings after the command, and its status line."""
    check_type("line", line, str)
    words = line.lower().split()
    match words:
        case ["/runaway"]:
            settings = settings.replace(enabled=not settings.enabled)
        case ["/runaway" | "/nospin", "on" | "off" as switch]:
            settings = settings.replace(enabled=switch == "on")
        case ["/nospin", name, number] if name in _FIELDS and number.isdecimal() and len(number) < 10:
            config = _by_count(settings.config) if name == "threshold" else settings.config
            settings = settings.replace(config=config.replace(**{_FIELDS[name]: int(number)}))
        case ["/nospin", "threshold", "auto"]:
            settings = settings.replace(config=_by_content(settings.config))
        case ["/nospin"]:
            pass
        case _:
            raise ValueError(f"unknown command {quote(line)}; use {_USAGE}")
    parts = [status(settings)]
    if words[0] == "/nospin":
        config = settings.config
        values = {name: getattr(config, field) for name, field in _FIELDS.items()}
        values |= {} if _counts_copies(config) else {"threshold": "auto"}
        parts += [f"{name}={value}" for name, value in values.items()]
    return settings, " ".join(parts)


def _counts_copies(config: Config) -> bool:
    return config.periodic and config.min_span == 0


def _by_count(config: Config) -> Config:
    """`config`, with the number of copies alone deciding. What the user has set about units stays."""
    if _counts_copies(config):
        return config
    given = config.to_dict()
    units = {name: given.get(name, value) for name, value in _UNITS.items()}
    if units["min_unit"] > units["max_unit"]:  # The one bound that the user has set leaves no room for the other.
        units |= {"min_unit": config.min_unit, "max_unit": config.max_unit}
    return config.replace(**units, **_BY_COUNT)


def _by_content(config: Config) -> Config:
    """The inverse of `_by_count`, which also leaves a preset."""
    added = _UNITS | _BY_COUNT
    values = {name: value for name, value in config.to_dict().items() if name not in added or value != added[name]}
    return Config.from_dict({name: values[name] for name in values if name not in ("preset", "min_repeats")})


def status(settings: Settings) -> str:
    """`guard:on` or `guard:off`."""
    return "guard:on" if settings.enabled else "guard:off"
