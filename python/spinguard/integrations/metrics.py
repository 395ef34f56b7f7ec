"""Prometheus metrics, under the same names for the middleware, the proxy, gateways and engines."""

from __future__ import annotations

from typing import get_args

from .. import faults
from .._core import Detection
from .._extras import require
from ..records import ActionTaken, Outcome
from ..wire import Loop
from .asgi.reporting import Cause, Problem, Reporter

require("prometheus_client", "serve")
from prometheus_client import CollectorRegistry, Counter, Gauge  # noqa: E402


class Metrics(Reporter):
    """Counts as well as logs, in `registry` or in a new one. Every label comes from a fixed set of words.

    It holds only plain counters and a gauge, so it also works in prometheus_client's multiprocess mode.
    """

    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.registry = registry = CollectorRegistry() if registry is None else registry

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"spinguard_{name}", meaning, labels, registry=registry)

        self._streams = counter("streams", "Streams guarded.", "endpoint")
        self._open = Gauge(
            "spinguard_open_streams", "Streams being guarded now.", registry=registry, multiprocess_mode="livesum"
        )
        self._replies = counter("replies", "Guarded replies, by how they ended.", "endpoint", "streamed", "ending")
        self._output = counter("output", "The length of guarded replies.", "unit")
        self._loops = counter("loops", "Loops, by what was done about them.", "endpoint", "channel", "kind", "action")
        self._shadowed = counter("shadowed_replies", "Replies that shadow mode let run, by how they ended.", "ending")
        self._shadowed_output = counter("shadowed_output", "Output after a loop that shadow mode let run.", "unit")
        self._unguarded = counter("unguarded", "Replies that passed without being judged, by cause.", "cause")
        self._problems = counter("problems", "Failures, by cause.", "problem")
        self._faults = counter("guard_faults", "Faults in spinguard itself.")
        self._faults_seen = 0
        for problem in get_args(Problem):
            self._problems.labels(problem)
        for cause in get_args(Cause):
            self._unguarded.labels(cause)

    def opened(self, endpoint: str) -> None:
        self._streams.labels(endpoint).inc()
        self._open.inc()

    def closed(self, endpoint: str) -> None:
        self._open.dec()
        self.count_own_faults()

    def loop(self, endpoint: str, loop: Loop, action: ActionTaken) -> None:
        super().loop(endpoint, loop, action)
        self.count_loop(endpoint, loop.channel.kind, loop.detection.kind, action)

    def tool_loop(self, endpoint: str, detection: Detection, action: ActionTaken) -> None:
        super().tool_loop(endpoint, detection, action)
        self.count_loop(endpoint, "tool", detection.kind, action)

    def replied(self, outcome: Outcome) -> None:
        self._replies.labels(outcome.endpoint, "true" if outcome.streamed else "false", outcome.ending).inc()
        self._output.labels(outcome.unit).inc(outcome.length)
        if shadowed := [finding.at for finding in outcome.findings if finding.action == "shadowed"]:
            self._shadowed.labels(outcome.ending).inc()
            self._shadowed_output.labels(outcome.unit).inc(max(0, outcome.length - min(shadowed)))
        self.count_own_faults()

    def unguarded(self, cause: Cause) -> None:
        super().unguarded(cause)
        self._unguarded.labels(cause).inc()
        self.count_own_faults()

    def problem(self, problem: Problem, detail: str) -> None:
        super().problem(problem, detail)
        self._problems.labels(problem).inc()

    def count_loop(self, endpoint: str, channel: str, kind: str, action: ActionTaken) -> None:
        """Count a loop that has been logged elsewhere, as in an engine's own process."""
        self._loops.labels(endpoint, channel, kind, action).inc()

    def count_faults(self, number: int) -> None:
        """Count faults that another process has had."""
        self._faults.inc(number)

    def count_own_faults(self) -> None:
        """Catch up with the faults of this process. The end of every reply does so."""
        if new := faults.count() - self._faults_seen:
            self._faults_seen += new
            self._faults.inc(new)
