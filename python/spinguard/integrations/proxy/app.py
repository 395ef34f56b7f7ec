"""The relay inside the middleware, with routes for health and metrics."""

from __future__ import annotations

import os
from typing import Any, Final

from ..._extras import require
from ...config import Config
from ...settings import Settings
from ..asgi import GuardMiddleware, http
from ..asgi.http import Receive, Scope, Send, UpstreamError
from ..metrics import Metrics
from .offload import Helpers
from .relay import Relay

require("prometheus_client", "serve")
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest  # noqa: E402
from prometheus_client.multiprocess import MultiProcessCollector  # noqa: E402

HEALTH_PATH: Final = "/spinguard/health"
METRICS_PATH: Final = "/spinguard/metrics"
METRICS_FOLDER: Final = "PROMETHEUS_MULTIPROC_DIR"
"""The environment variable that names the folder in which prometheus_client keeps the counts of several processes."""


class Proxy:
    """The ASGI app behind `spinguard serve`. `options` are those of `GuardMiddleware`.

    With `helpers`, up to that many spawned processes read large bodies, so that those do not hold up the streams.
    """

    def __init__(
        self,
        upstream: str,
        settings: Settings | Config | None = None,
        *,
        idle_timeout: float | None = None,
        max_request_bytes: int = http.MAX_REQUEST_BYTES,
        helpers: int = 0,
        **options: Any,
    ) -> None:
        self.metrics = Metrics()
        self.relay = Relay(upstream, idle_timeout, max_request_bytes, self.metrics)
        self._helpers = Helpers(helpers, self.metrics.count_faults) if helpers else None
        if self._helpers:
            options["offload"] = self._helpers
        self._app = GuardMiddleware(
            self.relay, settings, reporter=self.metrics, max_request_bytes=max_request_bytes, **options
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == HEALTH_PATH:
            return await http.respond(send, 200, b'{"status":"ok"}')
        if scope["type"] == "http" and scope["path"] == METRICS_PATH:
            return await http.respond(
                send, 200, self._metrics_page(), [(b"content-type", CONTENT_TYPE_LATEST.encode())]
            )
        try:
            await self._app(scope, receive, send)
        except UpstreamError as error:
            # The response is left unfinished, so the server breaks the connection as upstream did.
            self.relay.report(error)
        return None

    def close(self) -> None:
        """End the helper processes."""
        if self._helpers:
            self._helpers.close()

    def _metrics_page(self) -> bytes:
        self.metrics.count_own_faults()
        if METRICS_FOLDER not in os.environ:
            return generate_latest(self.metrics.registry)
        every_worker = CollectorRegistry()
        MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
        return generate_latest(every_worker)
