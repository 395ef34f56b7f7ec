import asyncio
import gc
import threading

import pytest
from starlette.applications import Starlette
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import StreamingResponse
from starlette.routing import Route

from spinguard import Config, Settings
from spinguard.integrations.asgi import GuardMiddleware
from support import events
from support.events import frames, parse
from support.servers import PATIENCE, fetch, serving

REQUEST = {"stream": True, "messages": [{"role": "user", "content": "Go on."}]}
FRAME = frames([events.chunk({"reasoning": events.UNIT})])[0]


@pytest.fixture
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


def endless_app(closed, burst):
    async def generate():
        try:
            while True:
                for _ in range(burst):
                    yield FRAME
                await asyncio.sleep(0.001)
        finally:
            closed.release()

    async def chat(request):
        await request.json()
        return StreamingResponse(generate(), media_type="text/event-stream")

    return Starlette(routes=[Route("/v1/chat/completions", chat, methods=["POST"])])


@pytest.mark.parametrize("recover", [False, True])
@pytest.mark.parametrize("layout", ["added", "wrapped"])
@pytest.mark.parametrize("burst", [2, 500])
@pytest.mark.usefixtures("no_garbage_collection")
def test_a_starlette_app_is_stopped_and_its_generator_closed(layout, burst, recover, caplog):
    closed = threading.Semaphore(0)
    app = endless_app(closed, burst)
    if layout == "wrapped":
        app = GuardMiddleware(app, recover=recover)
    else:
        app.add_middleware(GuardMiddleware, recover=recover)
    with serving(app) as url:
        last = parse(fetch(url, body=REQUEST))[-1]
        assert last["choices"][0]["finish_reason"] == "repetition"
        for _ in range(1 + len(last["spinguard"].get("aborted_attempts", []))):
            assert closed.acquire(timeout=PATIENCE)
    assert "ERROR" not in caplog.text


@pytest.mark.parametrize("recover", [False, True])
@pytest.mark.parametrize("layered", [False, True])
def test_an_app_that_never_waits_is_stopped(layered, recover):
    app = endless_app(threading.Semaphore(0), 10**12)
    if layered:
        app.add_middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))
    with serving(GuardMiddleware(app, recover=recover)) as url:
        assert parse(fetch(url, body=REQUEST))[-1]["choices"][0]["finish_reason"] == "repetition"


def through(settings, chunks):
    sent = []

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        for index, chunk in enumerate(chunks, 1):
            await send({"type": "http.response.body", "body": memoryview(chunk), "more_body": index < len(chunks)})

    async def receive():
        return {"type": "http.request"}

    async def send(message):
        sent.append(bytes(message.get("body", b"")))

    scope = {"type": "http", "method": "POST", "path": "/api/v1/completions/", "headers": []}
    asyncio.run(GuardMiddleware(app, settings)(scope, receive, send))
    return b"".join(sent)


@pytest.mark.parametrize("at_once", [False, True])
def test_settings_decide_what_is_a_loop(at_once):
    sent = frames(events.completions([("answer", "the " * 8)]))
    chunks, strict = [b"".join(sent)] if at_once else sent, Config.preset("pi-no-spin")
    assert b"repetition" in through(strict, chunks)
    assert through(None, chunks) == through(Settings(strict, enabled=False), chunks) == b"".join(sent)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"shadow": True, "recover": True}, "shadow"), ({"max_event_bytes": 0}, "max_event"), ({"settings": 1}, "config")],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        GuardMiddleware(None, **options)
