"""`spinguard serve` as a service: its workers, and how it ends."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support import events
from support.servers import PATIENCE, Upstream, fetch, process, request, streams, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /proc")

HEALTHY = events.frames(events.healthy("chat/completions"))


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@contextlib.contextmanager
def serve(upstream, *flags):
    command = [sys.executable, "-m", "spinguard", "serve", "--upstream", upstream.url, "--port", "0", *flags]
    with process(command, stderr=subprocess.PIPE, text=True) as child:
        yield child, child.stderr.readline().split()[-1]


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


def spawned_by(parent):
    children = [pid for each in Path(f"/proc/{parent}/task").glob("*/children") for pid in each.read_text().split()]
    return {int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()}


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_one_stream_finish_and_ends_the_other_with_an_error(upstream, workers):
    may_finish = threading.Event()

    def slow(exchange):
        exchange.start()
        exchange.write(*HEALTHY[:5])
        may_finish.wait(PATIENCE)
        exchange.write(*HEALTHY[5:], b"")

    upstream.play(slow, streams(HEALTHY[:5], then="stall"))
    with serve(upstream, "--drain-timeout", "2", "--workers", workers) as (child, url):
        with request(url) as finishing, request(url) as endless:
            child.terminate()
            wait_until(lambda: not listens(url))
            may_finish.set()
            assert finishing.read() == b"".join(HEALTHY)
            cut = endless.read()
        assert cut.startswith(b"".join(HEALTHY[:5]))
        assert "shutting down" in events.parse(cut)[-1]["error"]["message"]
        assert child.wait(PATIENCE) == 0
        assert "ERROR" not in child.stderr.read()
    upstream.wait_for_hang_up()


def test_sigterm_answers_a_request_that_still_waits_with_503(upstream):
    upstream.play(lambda exchange: exchange.stall())
    with serve(upstream, "--drain-timeout", "0") as (child, url):
        threading.Thread(target=lambda: (wait_until(lambda: upstream.requests), child.terminate())).start()
        with request(url, body={"stream": False}) as response:
            assert (response.status, b"shutting down" in response.read()) == (503, True)


def test_workers_share_one_set_of_metrics_which_outlives_a_worker(upstream):
    def guarded_streams():
        page = fetch(url, "/spinguard/metrics", None, method="GET").decode()
        return page.partition('spinguard_streams_total{endpoint="chat/completions"} ')[2].partition("\n")[0]

    upstream.play(streams(HEALTHY))
    with serve(upstream, "--workers", "2") as (child, url):
        assert {fetch(url) for _ in range(20)} == {b"".join(HEALTHY)}
        assert {guarded_streams() for _ in range(10)} == {"20.0"}
        os.kill(victim := min(spawned_by(child.pid)), signal.SIGKILL)
        wait_until(lambda: len(spawned_by(child.pid) - {victim}) == 2)
        assert {fetch(url) for _ in range(20)} == {b"".join(HEALTHY)}
        assert guarded_streams() == "40.0"


def test_workers_do_not_outlive_a_parent_that_is_killed(upstream):
    with serve(upstream, "--workers", "2") as (child, url):
        fetch(url)
        child.kill()
        wait_until(lambda: not listens(url))


@pytest.mark.parametrize(("workers", "ending"), [("1", signal.SIGKILL), ("2", signal.SIGTERM)])
def test_a_large_request_is_read_by_a_helper_that_ends_with_the_proxy(upstream, workers, ending):
    upstream.play(streams(HEALTHY))
    with serve(upstream, "--workers", workers) as (child, url):
        assert fetch(url, body=events.asking("chat/completions", "word " * 100_000)[1]) == b"".join(HEALTHY)
        parents = spawned_by(child.pid) if workers == "2" else {child.pid}
        assert sum(len(spawned_by(parent)) for parent in parents) == 1
        child.send_signal(ending)
        assert "Traceback" not in child.communicate(timeout=PATIENCE)[1]  # The helper too must close stderr.


def test_workers_refuse_a_port_that_other_workers_have(upstream):
    with (
        serve(upstream, "--workers", "2") as (_, url),
        serve(upstream, "--workers", "2", "--port", url.rpartition(":")[2]) as (second, _),
    ):
        assert second.wait(PATIENCE) == 2
