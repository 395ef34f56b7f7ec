"""examples/ray_serve.py on a local Ray cluster. Run with .ci/hosts/ray.sh."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import events
from support.docs import ROOT, examples
from support.llama import free_port
from support.servers import Upstream, fetch, streams, wait_until

HEALTHY = events.frames(events.healthy("chat/completions"))
LOOPING = events.frames(events.looping("chat/completions", size=100))[:-4]


@pytest.fixture
def ray_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps Ray on loopback.
    # On a busy machine, Ray would route around a replica that takes over 0.1 s to say how busy it is.
    monkeypatch.setenv("RAY_SERVE_QUEUE_LENGTH_RESPONSE_DEADLINE_S", "10")
    monkeypatch.setenv("RAY_SERVE_MAX_QUEUE_LENGTH_RESPONSE_DEADLINE_S", "10")
    monkeypatch.setenv("RAY_worker_niceness", "0")
    # Without this file Ray asks the clouds' metadata services where it is, even with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    import ray
    from ray import serve

    context = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    yield Path(context.address_info["session_dir"], "logs")
    serve.shutdown()
    ray.shutdown()


def test_two_replicas_stop_exactly_the_looping_streams(ray_logs):
    from ray import serve

    port = free_port()

    def script(exchange):
        wait_until(lambda: len(upstream.requests) == 40)  # All at once, so that both replicas take some.
        (streams(LOOPING, then="stall") if exchange.json()["loops"] else streams(HEALTHY))(exchange)

    def ask(loops):
        return fetch(f"http://127.0.0.1:{port}", body={"stream": True, "loops": loops})

    with Upstream() as upstream, ThreadPoolExecutor(40) as pool:
        upstream.play(script)
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(runpy.run_path(ROOT / "examples" / "ray_serve.py")["build"]({"upstream": upstream.url}))
        assert serve.status().applications["default"].deployments["Guarded"].replica_states == {"RUNNING": 2}
        replies = list(pool.map(ask, [False] * 20 + [True] * 20))
        assert set(replies[:20]) == {b"".join(HEALTHY)}
        assert {events.parse(reply)[-1]["choices"][0]["finish_reason"] for reply in replies[20:]} == {"length"}
        wait_until(lambda: sum(seen.hung_up for seen in upstream.requests) == 20)

    def replicas_that_stopped_a_loop():
        logs = ray_logs.glob("worker-*.err")
        return sum("loop on chat/completions" in log.read_text() for log in logs)

    wait_until(lambda: replicas_that_stopped_a_loop() == 2)


def test_the_docs_show_the_example():
    [shown] = [each.code for each in examples("docs/integrations.md") if each.tested_in == "tests/hosts/test_ray.py"]
    assert shown in (ROOT / "examples" / "ray_serve.py").read_text()
