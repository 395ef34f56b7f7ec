"""Duplicates among the calls of one reply, which are all written before any of them has a result."""

from __future__ import annotations

from collections import Counter

from spinguard._core import Detection
from spinguard._options import check_type
from spinguard.tools.canonical import call_text, digest_of
from spinguard.tools.cues import Purpose, may_act, purpose_of
from spinguard.tools_config import ToolConfig

SAMPLE = 200  # Characters of the call in a detection's `unit`.
ACTION_ROOM = 8  # Times the allowance, for key presses, creates and the like, of which each copy has an effect.
UNMARKED_ROOM = 2  # The same for a terse call that may be one of those, but has no cue.
STREAM_ROOM = 4  # Times the allowance, before a whole reply is stopped and not only its duplicates blocked.
LEAST_ROUNDS = 3  # Of a cycle in a stream. A second round may check the first.


def copies_allowed(name: str, text: str, config: ToolConfig) -> int:
    """How many identical calls one reply may make."""
    if name in config.limits:
        return config.limits[name]
    if not config.use_results:
        return config.count - 1
    purpose = purpose_of(name, text)
    has_effect = purpose is Purpose.ACT or (purpose is Purpose.WRITE and name.lower().startswith(("create", "add")))
    is_unmarked = purpose is None and may_act(name, text)
    return config.allowance * (ACTION_ROOM if has_effect else UNMARKED_ROOM if is_unmarked else 1)


class CallStream:
    """Watches the tool calls of one streamed reply, and finds one that repeats them without end.

    A batch of different calls passes whatever its size, and so do a few duplicates.
    """

    __slots__ = ("_config", "_copies", "_count", "_cycle", "_repeats")

    def __init__(self, config: ToolConfig | None = None) -> None:
        self._config = ToolConfig() if config is None else config
        check_type("config", self._config, ToolConfig)
        self._copies: Counter[int] = Counter()
        self._count = 0
        self._repeats = 0  # The latest calls in a row that the reply had made before...
        self._cycle: set[int] = set()  # ...and which they are.

    def add(self, name: str, arguments: object) -> Detection | None:
        """Take the reply's next finished call. A detection's `start` and `end` count the reply's calls."""
        config = self._config
        self._count += 1
        if not config.enabled or name in config.exempt:
            return None
        text = call_text(name, arguments)
        call = digest_of(text)
        copies = self._copies[call] = self._copies[call] + 1
        if copies == 1:
            self._repeats = 0
            self._cycle.clear()
            return None
        self._repeats += 1
        self._cycle.add(call)
        period = len(self._cycle)
        if self._repeats < max(STREAM_ROOM * config.allowance, (LEAST_ROUNDS - 1) * period):
            return None
        if self._repeats < 2 * copies_allowed(name, text, config):
            return None
        start = max(0, self._count - self._repeats - period)
        return Detection("tool", start, self._count, period, copies, text[:SAMPLE])
