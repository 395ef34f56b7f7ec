"""Settings of the tool guard."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from spinguard._options import Options, check_range, check_type

MAX_CALLS = 10_000


@dataclass(frozen=True, kw_only=True)
class ToolConfig(Options):
    """When a `ToolGuard` gives a note, and when it blocks a call.

    Attributes:
        enabled: False gives no note and blocks nothing.
        allowance: Runs of one call with one result. In a cycle, the repeats of its calls add up.
        note_after: Calls that bring nothing new before the model gets a note. Doubtful ones count as less than one.
        noisy_allowance: Repeats whose results differ only in noise: times, ids, jitter, a screen that scrolls.
        long_allowance: Repeats that may be progress: key presses, polls, creates, a rising number.
        wait_seconds: A call that took this long was waiting.
        use_results: False judges every call as if it had been recorded without a result.
        count: Without results, block the call that would be this many identical calls...
        window: ...within this many calls, itself included.
        exempt: Names of tools that are never blocked.
        limits: For a tool's name, the identical calls that it may make, in place of `allowance` and `count`.
    """

    enabled: bool = True
    allowance: int = 4
    note_after: int = 5
    noisy_allowance: int = 10
    long_allowance: int = 100
    wait_seconds: float = 10.0
    use_results: bool = True
    count: int = 4
    window: int = 8
    exempt: Collection[str] = frozenset()
    limits: Mapping[str, int] = field(default_factory=dict, hash=False)

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "pi-no-spin": {"enabled": False},
        "pi-repetition-guard": {"use_results": False, "count": 4, "window": 8},
    }

    def __post_init__(self) -> None:
        for name in ("enabled", "use_results"):
            check_type(name, getattr(self, name), bool)
        for name in ("allowance", "note_after", "noisy_allowance", "long_allowance", "count"):
            check_range(name, getattr(self, name), 2, MAX_CALLS)
        check_range("window", self.window, self.count, MAX_CALLS)
        check_range("wait_seconds", self.wait_seconds, 0.0, 86_400.0)
        check_type("exempt", self.exempt, list, tuple, set, frozenset)
        for tool in self.exempt:
            check_type("a name in exempt", tool, str)
        vars(self)["exempt"] = frozenset(self.exempt)
        self._freeze_mapping("limits", lambda name, limit: check_range(name, limit, 2, MAX_CALLS))
