import json

import pytest

from spinguard import Config, StreamGuard
from spinguard.cli import bench, main


@pytest.fixture(autouse=True)
def few_calls(monkeypatch):
    monkeypatch.setattr(bench, "_CALLS", 2000)


def test_the_workload_is_long_and_healthy():
    text = "".join(bench.workload())
    guard = StreamGuard(Config())
    assert len(text) > 250_000
    assert (guard.feed(text) or guard.finish()) is None


@pytest.mark.parametrize("streams", [1, 50])
def test_json_has_each_figure_for_each_interface(capsys, streams):
    assert main(["bench", "--streams", str(streams), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["streams"] == streams
    assert result["bytes_per_stream"] == pytest.approx(StreamGuard().nbytes, rel=0.05)
    interfaces = ["list.append", "StreamGuard.feed", "StreamGuard.feed_token", "GuardPool.feed_tokens"]
    assert list(result["ns_per_token"]) == interfaces
    for row in result["ns_per_token"].values():
        assert row["mean"] > 0
        assert 0 <= row["p50"] <= row["p99"] <= row["p99.9"]


def test_the_table_names_its_figures_and_the_clock(capsys):
    assert main(["bench", "--streams", "2"]) == 0
    output = capsys.readouterr().out
    assert all(part in output for part in ("mean", "p50", "p99.9", "Memory per stream", "clock"))


def test_a_workload_that_fires_gives_no_figures(monkeypatch, capsys):
    monkeypatch.setattr(bench, "workload", lambda: [" again", " and"] * 50_000)
    assert main(["bench", "--streams", "2"]) == 2
    assert "a guard fired" in capsys.readouterr().err


@pytest.mark.parametrize("streams", ["0", "-1", "many", "100001"])
def test_a_bad_number_of_streams_names_the_range(capsys, streams):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", f"--streams={streams}"])
    assert "from 1 to 100000" in capsys.readouterr().err
