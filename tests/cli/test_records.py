import gzip
import io
import json

import pytest

from spinguard import Detection
from spinguard.cli import main
from spinguard.records import Finding, Outcome, Recorder
from support.docs import ROOT

HIT = Detection("periodic", 0, 1000, period=20, repeats=50, unit="again\n\x1b[2J")


def reply(ending, length, *actions, **fields):
    findings = [Finding("answer", HIT, action, at=1000 * (1 + index)) for index, action in enumerate(actions)]
    return Outcome(**{"endpoint": "messages", "model": "m", **fields}, ending=ending, length=length, findings=findings)


@pytest.fixture
def path(tmp_path):
    recorder = Recorder(tmp_path / "loops.jsonl", text=True)
    for outcome in [
        *[reply("finished", 500)] * 6,
        reply("length", 9000, "shadowed", "shadowed"),
        reply("finished", 1500, "shadowed", request_id="r-\x1b[2J"),
        reply("aborted", 4000, "shadowed", model="other"),
        reply("finished", 2500, "retried"),
    ]:
        recorder.write(outcome)
    return tmp_path / "loops.jsonl"


def summary(capsys, *paths, status=0):
    assert main(["records", "--json", *map(str, paths)]) == status
    return json.loads(capsys.readouterr().out)


def test_the_sums(path, capsys):
    sums = summary(capsys, path)
    alarms = sums.pop("likely_false_alarms")
    assert (alarms["replies"], [record["length"] for record in alarms["first"]]) == (1, [1500])
    assert sums == {
        "replies": 10,
        "looped_replies": 4,
        "loops": {"by_action": {"shadowed": 4, "retried": 1}, "by_kind": {"periodic": 5}},
        "would_stop": {
            "replies": 3,
            "by_ending": {"length": 1, "finished": 1, "aborted": 1},
            "by_model": {"m": {"length": 1, "finished": 1}, "other": {"aborted": 1}},
        },
        "output": {"characters": {"total": 20_000, "saved": 11_500, "saved_from_finished": 500, "saved_share": 0.575}},
    }


def test_the_report_gives_them_in_words_and_keeps_text_inert(path, capsys):
    assert main(["records", str(path)]) == 0
    report = capsys.readouterr().out
    assert "Would have been stopped: 3 (30%)" in report
    assert "Output saved: 11,500 (57.5%) of 20,000 characters, 500 of them" in report
    assert "finished by themselves: 1 (10%)" in report
    assert r"'r-\x1b[2J'" in report
    assert report.replace("\n", "").isprintable()


def test_a_loop_in_the_history_does_not_hide_the_replys_own(tmp_path, capsys):
    Recorder(tmp_path / "loops").write(reply("length", 9000, "passed", "shadowed"))
    assert summary(capsys, tmp_path / "loops")["output"]["characters"]["saved"] == 7000


def test_tokens_are_never_added_to_characters(path, capsys):
    Recorder(path).write(reply("length", 4000, "shadowed", unit="tokens"))
    assert {unit: sums["saved"] for unit, sums in summary(capsys, path)["output"].items()} == {
        "characters": 11_500,
        "tokens": 3000,
    }


def test_a_compressed_log_with_other_lines_gives_the_same(path, capsys):
    lines = [b"(EngineCore pid=7) INFO {engine} " + line + b"\x1b[0m" for line in path.read_bytes().splitlines()]
    log = path.with_name("server.log.gz")
    log.write_bytes(gzip.compress(b"\xef\xbb\xbf" + b'\r\n{"other": 1}\r\n\xff\r\n'.join(lines)))
    assert summary(capsys, log) == summary(capsys, path)


def test_a_log_in_json_or_in_utf_16_gives_the_same(path, capsys):
    docker, powershell = path.with_name("docker.log"), path.with_name("powershell.log")
    docker.write_text(
        "\n".join(json.dumps({"log": line, "stream": "stderr"}) for line in path.read_text().splitlines())
    )
    powershell.write_text(path.read_text(), encoding="utf-16", newline="\r\n")
    assert summary(capsys, docker) == summary(capsys, powershell) == summary(capsys, path)


def test_sorted_keys_and_one_array_give_the_same(path, capsys):
    array = path.with_name("loops.json")
    array.write_text(json.dumps([json.loads(line) for line in path.read_text().splitlines()], sort_keys=True))
    assert summary(capsys, array) == summary(capsys, path)


def test_an_archive_that_breaks_off_is_summed_as_far_as_it_goes(path, capsys):
    archive = path.with_name("loops.gz")
    archive.write_bytes(gzip.compress(path.read_bytes())[:-4])
    assert summary(capsys, archive, status=2) == summary(capsys, path)


def test_the_manual_shows_a_real_report(tmp_path, capsys):
    recorder = Recorder(tmp_path / "loops.jsonl")
    loops = [("length", 16_384, "large")] * 9 + [("aborted", 7000, "large"), ("length", 8192, "small")] * 2
    for number, (ending, length, model) in enumerate([*loops, ("finished", 1900, "small")]):
        for _ in range(100):
            recorder.write(reply("finished", 1400))
        recorder.write(reply(ending, length, "shadowed", model=model, request_id=f"chatcmpl-{number}"))
    main(["records", str(tmp_path / "loops.jsonl")])
    assert f"```text\n{capsys.readouterr().out}```" in (ROOT / "docs/rollout.md").read_text()


def test_standard_input_gives_the_same(path, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert summary(capsys, "-") == summary(capsys, path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("}}", "", "not valid JSON"),
        ('"spinguard_record": 1', '"spinguard_record": 2', "version 1"),
        ('"ending"', '"end"', "'ending' is missing"),
        ('"length": 2500', '"length": "long"', "length must be int"),
    ],
)
def test_a_damaged_record_is_named_and_the_rest_are_summed(path, capsys, old, new, cause):
    *rest, last = path.read_text().splitlines()
    path.write_text("\n".join([*rest, last.replace(old, new)]))
    assert main(["records", str(path)]) == 2
    output, errors = capsys.readouterr()
    assert "record: 9," in output
    assert errors.startswith(f"{path}:5: ")
    assert cause in errors


def test_no_records_and_no_file_are_told_apart(tmp_path, capsys):
    (tmp_path / "empty").touch()
    assert [main(["records", str(tmp_path / name)]) for name in ("empty", "missing")] == [0, 2]
    output, errors = capsys.readouterr()
    assert (output, "missing" in errors) == ("No records of loops.\n", True)
