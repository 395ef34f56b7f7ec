import asyncio
import gc
import threading

import pytest
from starlette.applications import Starlette
from starlette.background import BackgroundTask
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


def endless_app(closed, burst, after=lambda: None):
    async def generate():
        try:
            while True:
                for _ in range(burst):
                    yield FRAME
                await asyncio.sleep(0.001)
        finally:
            await asyncio.sleep(0.01)  # As when an engine is told to drop the request.
            closed.release()

    async def chat(request):
        await request.json()
        return StreamingResponse(generate(), media_type="text/event-stream", background=BackgroundTask(after))

    return Starlette(routes=[Route("/v1/chat/completions", chat, methods=["POST"])])


@pytest.mark.parametrize("recover", [False, True])
@pytest.mark.parametrize("layout", ["added", "wrapped"])
@pytest.mark.parametrize("burst", [2, 500])
@pytest.mark.usefixtures("no_garbage_collection")
def test_a_starlette_app_is_stopped_and_its_cleanup_and_background_task_run(layout, burst, recover, caplog):
    closed, finished = threading.Semaphore(0), threading.Semaphore(0)
    app = endless_app(closed, burst, finished.release)
    if layout == "wrapped":
        app = GuardMiddleware(app, recover=recover)
    else:
        app.add_middleware(GuardMiddleware, recover=recover)
    with serving(app) as url:
        last = parse(fetch(url, body=REQUEST))[-1]
        assert last["choices"][0]["finish_reason"] == "length"
        for _ in range(1 + len(last["spinguard"].get("aborted_attempts", []))):
            assert closed.acquire(timeout=PATIENCE)
            assert finished.acquire(timeout=PATIENCE)
    assert "ERROR" not in caplog.text


@pytest.mark.parametrize("recover", [False, True])
@pytest.mark.parametrize("layered", [False, True])
def test_an_app_that_never_waits_is_stopped(layered, recover):
    app = endless_app(threading.Semaphore(0), 10**12)
    if layered:
        app.add_middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))
    with serving(GuardMiddleware(app, recover=recover)) as url:
        assert parse(fetch(url, body=REQUEST))[-1]["choices"][0]["finish_reason"] == "length"


@pytest.mark.parametrize("listens", [False, True])
def test_a_bare_app_sees_a_hang_up_and_is_not_cancelled(listens):
    seen = []

    async def app(scope, receive, send):
        await receive()
        leaving = asyncio.ensure_future(receive())
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        try:
            while not (listens and leaving.done()):
                await send({"type": "http.response.body", "body": FRAME, "more_body": True})
        except OSError as error:
            seen.append(type(error))
            raise
        finally:
            await asyncio.sleep(0.01)
            seen.append((await leaving)["type"])

    assert b"repetition_detected" in call_once(GuardMiddleware(app), "/v1/chat/completions")
    assert seen == [ConnectionResetError] * (not listens) + ["http.disconnect"]


def test_an_error_of_the_app_reaches_the_server():
    async def app(scope, receive, send):
        raise LookupError

    with pytest.raises(LookupError):
        call_once(GuardMiddleware(app, recover=True), "/v1/messages")


def call_once(app, path):
    sent = []

    async def receive():
        return {"type": "http.request"}

    async def send(message):
        sent.append(bytes(message.get("body", b"")))

    asyncio.run(app({"type": "http", "method": "POST", "path": path, "headers": []}, receive, send))
    return b"".join(sent)


def through(settings, chunks):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        for index, chunk in enumerate(chunks, 1):
            await send({"type": "http.response.body", "body": memoryview(chunk), "more_body": index < len(chunks)})

    return call_once(GuardMiddleware(app, settings), "/api/v1/completions/")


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


def test_outer_middleware_sees_the_endpoint_that_the_router_chose():
    app, seen = endless_app(threading.Semaphore(0), 100), []

    async def measure(request, call_next):
        response = await call_next(request)
        seen.append(request.scope["endpoint"].__name__)
        return response

    app.add_middleware(GuardMiddleware, recover=True)
    app.add_middleware(BaseHTTPMiddleware, dispatch=measure)
    with serving(app) as url:
        fetch(url, body=REQUEST)
    assert seen == ["chat"]
