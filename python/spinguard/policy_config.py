"""Settings of recovery."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from spinguard._options import Options, check_names, check_range, check_type
from spinguard.wording import WORDING, check_template

MIN_COMPACT_CHARS = 1_000
MAX_COMPACT_CHARS = 1_000_000_000
DEFAULT_SAMPLING: Mapping[str, Any] = {"temperature": 1.0}
SERVERS = ("auto", "llama-server", "vllm", "other")


@dataclass(frozen=True, kw_only=True)
class Policy(Options):
    """What a `Supervisor` does after a loop.

    Attributes:
        resumes: Resumes in one user turn. Each takes the place of a generation that `max_generations` allows.
        steers: Steers in one budget, or None for no limit.
        compactions: Compactions in one user turn. Each brings a fresh budget of steers.
        cooldown: Seconds after an alarm in which loops are let through.
        keep_loop: Whether the looped reply stays in the history.
        quote: Whether a steer quotes a sample of a text loop. A blocked tool call is always named.
        sampling: Request parameters to change on a retry. Left at its default, a resume chooses its own.
        wording: Templates that replace ours, by key: a kind of loop, "structured", "firm" or "resume".
        compact_chars: The size that a compaction aims for, in characters of JSON.
        server: What answers, which decides whether and how a reply is resumed. "auto" goes by the reply's own fields.
    """

    resumes: int = 1
    steers: int | None = 2
    compactions: int = 1
    cooldown: float = 0.0
    keep_loop: bool = False
    quote: bool = False
    sampling: Mapping[str, Any] = field(default_factory=lambda: DEFAULT_SAMPLING, hash=False)
    wording: Mapping[str, str] = field(default_factory=dict, hash=False)
    compact_chars: int = 60_000
    server: Literal["auto", "llama-server", "vllm", "other"] = "auto"

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "pi-no-spin": {
            "resumes": 0,
            "steers": None,
            "compactions": 0,
            "cooldown": 10.0,
            "keep_loop": True,
            "quote": False,
            "sampling": {},
            "wording": {
                "periodic": "Your last reply was stopped: it repeated a unit of $period characters $repeats times.",
                "firm": "Carry on without repeating yourself.",
            },
        },
        "pi-repetition-guard": {
            "resumes": 0,
            "steers": 2,
            "compactions": 1,
            "keep_loop": True,
            "quote": True,
            "sampling": {},
        },
    }

    def __post_init__(self) -> None:
        if self.steers is not None:
            check_range("steers", self.steers, 0, 1000)
        check_range("resumes", self.resumes, 0, 1000)
        check_range("compactions", self.compactions, 0, 1000)
        check_range("cooldown", self.cooldown, 0.0, 86_400.0)
        check_range("compact_chars", self.compact_chars, MIN_COMPACT_CHARS, MAX_COMPACT_CHARS)
        check_type("keep_loop", self.keep_loop, bool)
        check_type("quote", self.quote, bool)
        check_type("server", self.server, str)
        check_names("server", [self.server], SERVERS)
        self._freeze_mapping("sampling", _check_parameter)
        self._freeze_mapping("wording", check_template)
        check_names("key of wording", self.wording, WORDING)

    @property
    def max_generations(self) -> int | None:
        """The most generations that end in a loop in one user turn, or None for no limit."""
        return None if self.steers is None else (self.steers + 1) * (self.compactions + 1)


def _check_parameter(name: str, value: object) -> None:
    check_type(name, value, bool, int, float, str)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
