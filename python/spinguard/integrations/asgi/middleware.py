"""The middleware: its options, and which requests it guards."""

from __future__ import annotations

from ... import protocols
from ..._options import check_type
from ...config import Config
from ...records import Recorder
from ...settings import Settings
from ...wire.framing import MAX_EVENT_BYTES
from . import http, planning
from .exchange import Exchange, Offload, Services
from .http import App, Receive, Scope, Send
from .reporting import Reporter


class GuardMiddleware:
    """Guards the replies to the routes of every protocol that spinguard knows. All else passes unchanged.

    Args:
        settings: The thresholds and, for `recover`, the policy.
        shadow: Only report loops, and change no response, whatever a request asks for.
        recover: Resume or retry a reply that loops, and steer an agent whose tool calls do.
        stop_early: Stop a loop also where the client asked for a whole reply, by streaming it from the app.
        reporter: Is told of streams, loops and problems. The default logs them.
        offload: Reads and rewrites large requests and whole replies away from the event loop.
        max_request_bytes: A larger request to a guarded route is refused with status 413.
        max_event_bytes: A larger event ends its stream with an error event, and a larger whole reply is not judged.
    """

    def __init__(
        self,
        app: App,
        settings: Settings | Config | None = None,
        *,
        shadow: bool = False,
        recover: bool = False,
        stop_early: bool = False,
        reporter: Reporter | None = None,
        offload: Offload | None = None,
        max_request_bytes: int = http.MAX_REQUEST_BYTES,
        max_event_bytes: int = MAX_EVENT_BYTES,
    ) -> None:
        if not isinstance(settings, Settings):
            settings = Settings() if settings is None else Settings(config=settings)
        if shadow and (recover or stop_early):
            raise ValueError(
                f"shadow only reports, so it cannot be combined with {'recover' if recover else 'stop_early'}"
            )
        for name, limit in (("max_request_bytes", max_request_bytes), ("max_event_bytes", max_event_bytes)):
            check_type(name, limit, int)
            if limit < 1:
                raise ValueError(f"{name} must be 1 or more, not {limit}")
        self.app = app
        self.settings = settings
        self.max_request_bytes = max_request_bytes
        self._mode: planning.Mode = (
            "shadow" if shadow else "recover" if recover else "stop_early" if stop_early else "stop"
        )
        recorder = Recorder.from_settings(settings)
        self._services = Services(app, reporter or Reporter(), recorder, max_event_bytes, offload)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        protocol = protocols.for_path(scope["path"]) if scope["type"] == "http" and scope["method"] == "POST" else None
        if protocol is None:
            return await self.app(scope, receive, send)
        data = await http.read_body(scope, receive, send, self.max_request_bytes)
        if data is None:
            return None
        arguments = scope["path"], list(scope["headers"]), self.settings, self._mode
        plan = await self._services.compute(planning.plan, data, *arguments)
        return await Exchange(self._services, protocol, plan, scope, data, send).run(receive)
