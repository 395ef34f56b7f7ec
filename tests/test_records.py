import json
import logging
import os

import pytest

from spinguard import Detection, Settings, faults
from spinguard.records import Finding, Outcome, Recorder

HIT = Detection("periodic", 10, 1010, period=20, repeats=50, unit=" a secret\n\x1b[2J")


def outcome(*actions, **fields):
    findings = [Finding("answer", HIT, action, at=1500) for action in actions]
    return Outcome(**{"endpoint": "messages", "ending": "length", "length": 9000, "findings": findings, **fields})


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "loops.jsonl"


def test_a_record_tells_the_loop_and_how_its_reply_ended(path):
    Recorder(path).write(outcome("shadowed", request_id="r-1", model="m"))
    (record,) = read(path)
    assert record.pop("time").endswith("+00:00")
    assert record == {
        "spinguard_record": 1,
        "request_id": "r-1",
        "model": "m",
        "endpoint": "messages",
        "index": 0,
        "channel": "answer",
        "choice": 0,
        "detection": {"kind": "periodic", "start": 10, "end": 1010, "period": 20, "repeats": 50},
        "action": "shadowed",
        "found_at": 1500,
        "length": 9000,
        "length_in": "characters",
        "ending": "length",
        "healthy": {"replies": 0, "length": 0},
    }


def test_model_text_goes_in_only_on_request_and_stays_private_and_inert(path):
    Recorder.from_settings(Settings(records=path, record_text=True)).write(outcome("stopped", model="\n" * 10**6))
    assert read(path)[0]["detection"]["unit"] == HIT.unit
    assert path.read_text().removesuffix("\n").isprintable()
    assert path.stat().st_size < 1000
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


def test_healthy_replies_are_counted_once_in_the_next_record(path):
    recorder = Recorder(path)
    for each in outcome(), outcome(length=5), outcome("retried", "stopped"):
        recorder.write(each)
    assert [(record["index"], record["healthy"]) for record in read(path)] == [
        (0, {"replies": 2, "length": 9005}),
        (1, {"replies": 0, "length": 0}),
    ]


def test_without_a_file_the_log_gets_the_records(caplog):
    with caplog.at_level(logging.INFO, "spinguard.records"):
        Recorder().write(outcome("shadowed"))
    assert json.loads(caplog.messages[0])["action"] == "shadowed"


def test_the_file_can_be_rotated(path):
    recorder = Recorder(path)
    recorder.write(outcome("stopped"))
    old = path.rename(path.with_suffix(".1"))
    recorder.write(outcome("retried"))
    assert [read(file)[0]["action"] for file in (old, path)] == ["stopped", "retried"]


def test_a_bad_path_stops_the_start_and_a_later_failure_only_counts(path):
    with pytest.raises(FileNotFoundError):
        Recorder(path / "missing")
    recorder, before = Recorder(path), faults.count()
    path.unlink()
    path.mkdir()
    recorder.write(outcome("stopped"))
    assert faults.count() == before + 1
