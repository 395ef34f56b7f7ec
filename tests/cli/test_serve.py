import json
import subprocess
import sys

import pytest

from spinguard import Settings
from spinguard.cli import main
from support import events
from support.servers import Upstream, fetch, proxy_process, streams


def test_serve_listens_on_loopback_and_takes_settings_from_a_file(tmp_path):
    Settings.preset("pi-no-spin").save(tmp_path / "settings.json")
    with Upstream() as upstream, proxy_process(upstream.url, "--settings", tmp_path / "settings.json") as url:
        upstream.play(streams(events.frames(events.chat([("answer", "the " * 8)]))))
        assert url.startswith("http://127.0.0.1:")
        assert events.parse(fetch(url))[-1]["spinguard"]["unit"] == "the "


def test_neither_credentials_nor_model_text_are_logged():
    log = []
    with Upstream() as upstream, proxy_process(upstream.url, log=log) as url:
        looping = streams(events.frames(events.looping("messages", size=100)))
        upstream.play(looping, lambda exchange: exchange.wfile.write(b"HTTP/1.1 hunter2\r\n\r\n"))
        for _ in range(2):
            assert b"hunter2" not in fetch(url, "/v1/messages?key=hunter2", headers={"authorization": "hunter2"})
    loop, record, error = log
    assert "loop on messages (answer), stopped" in loop
    assert "upstream_error" in error
    assert "hunter2" not in loop + record + error
    assert "check the file" not in loop + record
    assert json.loads(record)["ending"] == "stopped"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--upstream", "http://127.0.0.1:1/v1"], "origin alone, here http://127.0.0.1:1:"),
        (["--port", "70000"], "--port"),
        (["--idle-timeout", "-1"], "idle_timeout"),
        (["--max-event-bytes", "0"], "max_event_bytes"),
        (["--records", "missing/loops.jsonl"], "missing/loops.jsonl"),
        (["--settings", "missing.json"], "missing.json"),
    ],
)
def test_a_bad_flag_is_named(flags, cause, capsys):
    assert main(["serve", "--upstream", "http://127.0.0.1:1", *flags]) == 2
    assert cause in capsys.readouterr().err


def test_a_port_in_use_is_a_clear_error(capsys):
    with Upstream() as upstream:
        assert main(["serve", "--upstream", upstream.url, "--port", upstream.url.rpartition(":")[2]]) == 2
    assert "in use" in capsys.readouterr().err


@pytest.mark.parametrize("module", ["httptools", "prometheus_client", "uvicorn"])
def test_a_missing_extra_gives_the_install_command(module):
    code = f"import sys; sys.modules[{module!r}] = None; from spinguard.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "serve", "--upstream", "http://127.0.0.1:1", "--port", "0"]
    assert 'pip install ".[serve]"' in subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
