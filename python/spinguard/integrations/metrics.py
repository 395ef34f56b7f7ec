"""Prometheus metrics for the ASGI middleware."""

from __future__ import annotations

from typing import get_args

from .._extras import require
from ..wire import Loop, Watcher
from .asgi.reporting import Action, Problem, Reporter

require("prometheus_client", "serve")
from prometheus_client import CollectorRegistry, Counter, Gauge  # noqa: E402
from prometheus_client.core import CounterMetricFamily  # noqa: E402
from prometheus_client.registry import Collector  # noqa: E402


class _Faults(Collector):
    def collect(self) -> list[CounterMetricFamily]:
        return [CounterMetricFamily("spinguard_guard_faults", "Replies left unguarded by a fault.", Watcher.faults)]


class Metrics(Reporter):
    """Counts as well as logs, in `registry` or in a new one. Every label comes from a fixed set of words."""

    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        self.registry = registry = CollectorRegistry() if registry is None else registry
        self._streams = Counter("spinguard_streams", "Streams guarded.", ["endpoint"], registry=registry)
        self._open = Gauge("spinguard_open_streams", "Streams being guarded now.", registry=registry)
        labels = ["endpoint", "channel", "kind", "action"]
        self._loops = Counter("spinguard_loops", "Loops, by what was done about them.", labels, registry=registry)
        self._problems = Counter("spinguard_problems", "Failures, by cause.", ["problem"], registry=registry)
        for problem in get_args(Problem):
            self._problems.labels(problem)
        registry.register(_Faults())

    def opened(self, endpoint: str) -> None:
        self._streams.labels(endpoint).inc()
        self._open.inc()

    def closed(self, endpoint: str) -> None:
        self._open.dec()

    def loop(self, endpoint: str, loop: Loop, action: Action) -> None:
        super().loop(endpoint, loop, action)
        self._loops.labels(endpoint, loop.channel.kind, loop.detection.kind, action).inc()

    def problem(self, problem: Problem, detail: str) -> None:
        super().problem(problem, detail)
        self._problems.labels(problem).inc()
