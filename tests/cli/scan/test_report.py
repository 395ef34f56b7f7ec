"""What scan prints, its exit status and its settings."""

import json
import os
import subprocess
import sys

import pytest

from spinguard import Config, StreamGuard, analyze
from spinguard.cli import main
from spinguard.settings import Settings
from support.docs import ROOT
from support.scans import HEALTHY, HIT, LOOP, ONE_OF_TWO, ROWS, UNIT, assistant, lines, user
from support.shapes import Writer

POEM = ROOT / "examples/sea-poem.txt"


def test_the_example_is_reported_for_people(capsys):
    text = POEM.read_text(encoding="utf-8")
    hit = StreamGuard().feed(text)
    assert main(["scan", str(POEM)]) == 1
    output = capsys.readouterr().out
    assert output.startswith(f"{POEM}:{text.count(chr(10), 0, hit.start) + 1}: {hit.kind} loop")
    assert f"wasted  {analyze(text).looped_chars:,} of {len(text):,} characters" in output
    assert "1 loop in 1 message from 1 file" in output


def test_a_loop_record_and_the_summary(scan):
    result, wasted = scan("a.jsonl", lines(ROWS)), len(LOOP) - HIT.loop_start
    where = {"type": "loop", "file": "a.jsonl", "line": 2, "item": None, "field": "text", "id": "b"}
    whole = {"loop_end": len(LOOP), "runs_to_end": True, "length": len(LOOP), "wasted": wasted}
    assert result.loops == [where | HIT.to_dict() | whole]
    counts = {"files": 1, "skipped": 0, "messages": 2, "characters": len(HEALTHY + LOOP), "loops": 1, "errors": 0}
    assert result.summary == {"type": "summary", "wasted": wasted, "fields": ["text"], **counts}


def test_presets_sensitivity_and_settings_files(scan):
    def end(text, *options):
        return scan("a.txt", text, *options).loops[0]["end"]

    assert end("abcd" * 7, "--preset", "pi-no-spin") == 28
    Settings(config=Config.preset("pi-no-spin", min_repeats=3)).save("settings.json")
    assert end("abcd" * 7, "--settings", "settings.json") == 12
    assert end(LOOP, "--sensitivity", "high") < end(LOOP, "--sensitivity", "low")


def test_a_bad_settings_file_exits_with_2(tmp_path, capsys):
    (tmp_path / "s.json").write_text("{")
    assert main(["scan", str(POEM), "--settings", str(tmp_path / "s.json")]) == 2
    assert "s.json" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses such file names")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_control_characters_never_reach_the_terminal(tmp_path, capsys, options):
    evil = "\x1b[2J\x9b\x07\r\u202e\x7f"
    path = tmp_path / f"{evil}.jsonl"
    bad_rows = [{"id": evil, "text": f"say {evil}\ud800 " * 3000}, {evil: 1}]
    path.write_text("\n".join(map(json.dumps, bad_rows)))
    assert main(["scan", str(path), *options]) == 2
    output = "".join(capsys.readouterr())
    assert "say " in output
    assert output.replace("\n", "").isprintable()


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("spinguard.cli.scan._BAR_DELAY", 0)
    assert main(["scan", str(POEM)]) == 1
    assert "%|" in capsys.readouterr().err


def test_the_command_reads_a_pipe_into_an_ascii_terminal():
    command = [sys.executable, "-m", "spinguard", "scan"]
    done = subprocess.run(
        command, input=LOOP.encode(), capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, done.stderr) == (1, b"")
    assert done.stdout.startswith(b"<stdin>:")
    assert rb"caf\xe9" in done.stdout


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines([{"text": "abcd" * 7}] * 5000))
    command = [sys.executable, "-m", "spinguard", "scan", tmp_path / "a.jsonl", "--preset", "pi-no-spin"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_the_docs_show_what_the_example_prints(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    assert main(["scan", "examples/sea-poem.txt"]) == 1
    assert capsys.readouterr().out in (ROOT / "docs/cli.md").read_text(encoding="utf-8")


def test_text_after_a_loop_is_not_wasted(scan):
    (loop,) = scan("a.txt", LOOP + Writer().prose(5000)).loops
    assert not loop["runs_to_end"]
    assert loop["wasted"] == pytest.approx(len(UNIT) * 599, abs=len(UNIT))


def test_each_loop_of_a_message_is_reported(scan):
    before = LOOP + Writer().prose(5000) + "\n"
    first, second = scan("a.txt", before + "Now the same line, over and over.\n" * 400).loops
    assert (first["runs_to_end"], second["runs_to_end"]) == (False, True)
    assert second["start"] == pytest.approx(len(before), abs=5)
    assert second["start"] < second["end"] < second["loop_end"]
    assert second["line"] == pytest.approx(before.count("\n") + 1, abs=1)


def test_exit_zero_hides_loops_but_not_errors(scan):
    assert scan("a.jsonl", lines(ROWS), "--exit-zero").verdict == (0, *ONE_OF_TWO[1:])
    assert scan("a.jsonl", lines(ROWS) + "{", "--exit-zero").status == 2


def test_the_summary_names_the_fields(tmp_path, capsys):
    (tmp_path / "a.jsonl").write_text(lines([{"output": "x"}, {"messages": [user("x"), assistant("y")]}]))
    assert main(["scan", str(tmp_path)]) == 0
    assert "scanned 'output', 'messages.*.content'" in capsys.readouterr().out


def test_an_error_in_every_row_is_shown_a_few_times(tmp_path, capsys):
    (tmp_path / "a.jsonl").write_text(lines([{"a": "x"}] * 100))
    assert main(["scan", str(tmp_path)]) == 2
    output = capsys.readouterr()
    assert (len(output.err.splitlines()), "100 errors" in output.out) == (6, True)
