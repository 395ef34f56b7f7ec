"""The middleware on Ray Serve, with two replicas. Guards share nothing, so each replica guards its own streams.

From this folder: serve run ray_serve:build upstream=http://127.0.0.1:8080
"""

from ray import serve

from spinguard.integrations.asgi import GuardMiddleware
from spinguard.integrations.proxy import Relay


def build(arguments: dict[str, str]) -> serve.Application:
    def make_app() -> GuardMiddleware:
        # Any ASGI app that streams can stand in for the relay, such as a FastAPI app around an engine.
        return GuardMiddleware(Relay(arguments["upstream"]))

    # A stream is an ongoing request for as long as it lasts, and Ray's default is 5 a replica.
    @serve.deployment(num_replicas=2, max_ongoing_requests=1000, ray_actor_options={"num_cpus": 0.5})
    @serve.ingress(make_app)
    class Guarded:
        pass

    return Guarded.bind()
