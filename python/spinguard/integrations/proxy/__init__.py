"""The guarding proxy: a relay to one upstream server, inside the middleware. It needs the `serve` extra."""

from .app import HEALTH_PATH, METRICS_PATH, Proxy
from .relay import Relay

__all__ = ["HEALTH_PATH", "METRICS_PATH", "Proxy", "Relay"]
