"""The `/runaway` and `/nospin` commands, as changes to settings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spinguard._options import check_type
from spinguard.quoting import quote

if TYPE_CHECKING:
    from spinguard.settings import Settings

_USAGE = "/runaway [on | off], or /nospin [on | off | threshold N | min N | max N]"
_FIELDS = {"threshold": "min_repeats", "min": "min_unit", "max": "max_unit"}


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
            settings = settings.replace(config=settings.config.replace(**{_FIELDS[name]: int(number)}))
        case ["/nospin"]:
            pass
        case _:
            raise ValueError(f"unknown command {quote(line)}; use {_USAGE}")
    parts = [status(settings)]
    if words[0] == "/nospin":
        parts += [f"{name}={getattr(settings.config, field)}" for name, field in _FIELDS.items()]
    return settings, " ".join(parts)


def status(settings: Settings) -> str:
    """`guard:on` or `guard:off`."""
    return "guard:on" if settings.enabled else "guard:off"
