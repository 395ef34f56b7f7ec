"""LiteLLM's proxy. This entry of its config file puts `GuardMiddleware` around the gateway:

    litellm_settings:
      callbacks: [spinguard.integrations.litellm.guard]

A stop is then a client's hang-up to LiteLLM, which closes the provider's stream and bills what was written. Its own
hook for streams does not see the bytes that a client gets, and cannot ask again.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .. import records
from .._extras import require
from .._options import check_names, check_type
from ..settings import VERSION, Settings
from .asgi import GuardMiddleware
from .asgi.http import App, Message, Receive, Scope, Send

_SWITCHES = ("shadow", "recover", "stop_early", "metrics")
_OPTIONS = ("settings", *_SWITCHES, "max_request_bytes", "max_event_bytes")


@dataclass
class _Client:
    is_served: bool = False
    has_left: bool = False
    """Before it was served. A server also reports a disconnect after each response."""


_client: ContextVar[_Client | None] = ContextVar("spinguard", default=None)


def middleware(app: App, options: Mapping[str, Any]) -> GuardMiddleware:
    """`app` under guard, with the options that stand under `callback_settings: spinguard:` in the config file."""
    check_type("callback_settings.spinguard", options, Mapping)
    check_names("option in callback_settings.spinguard", options, _OPTIONS)
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & _SWITCHES:
        check_type(name, given[name], bool)
    settings = given.pop("settings", {})
    check_type("settings", settings, str, Mapping)
    if isinstance(settings, str):
        settings = Settings.load(os.path.expanduser(settings))
    else:
        settings = Settings.from_dict({"version": VERSION, **settings})
    if given.pop("metrics", False):
        from .metrics import Metrics

        given["reporter"] = Metrics(require("prometheus_client", "serve").REGISTRY)
    return GuardMiddleware(app, settings, **given)


def _noting_disconnects(app: App) -> App:
    async def noting(scope: Scope, receive: Receive, send: Send) -> None:
        async def listen() -> Message:
            message = await receive()
            client.has_left |= message["type"] == "http.disconnect" and not client.is_served
            return message

        def forward(message: Message) -> Awaitable[None]:
            client.is_served = message["type"] == "http.response.body" and not message.get("more_body")
            return send(message)

        client = _Client()
        token = _client.set(client)
        try:
            await app(scope, listen, forward)
        finally:
            _client.reset(token)

    return noting


async def _spare_the_provider(self: object, *, response: Any, **others: Any) -> None:
    """After a hang-up LiteLLM reads a Responses stream to its end, for the usage. A stopped loop must not run on."""
    client, settle = _client.get(), getattr(response, "settle_after_consumer_left", None)
    if client and settle:
        response.settle_after_consumer_left = lambda *, drain: settle(drain=drain and client.has_left)


def __getattr__(name: str) -> Any:
    """LiteLLM asks for `guard` as it starts, and again if it reloads its config. Importing this module does nothing."""
    if name != "guard":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    litellm = require("litellm", "litellm")
    app = require("litellm.proxy.proxy_server", "litellm").app
    options = (getattr(litellm, "callback_settings", None) or {}).get("spinguard") or {}
    # An app that has started refuses `add_middleware`.
    app.middleware_stack = _noting_disconnects(
        middleware(app.middleware_stack or app.build_middleware_stack(), options)
    )
    records.log_to_stderr()
    # This hook is the one that is shown a stream before it is read.
    hooks = {"async_post_call_response_headers_hook": _spare_the_provider}
    guard = globals()["guard"] = type("Spinguard", (litellm.CustomLogger,), hooks)()
    return guard
