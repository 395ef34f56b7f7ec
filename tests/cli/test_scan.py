import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from spinguard import Config, StreamGuard
from spinguard.cli import main, rows
from spinguard.settings import Settings

POEM = Path(__file__).parents[2] / "examples/sea-poem.txt"
HEALTHY = "Le café est prêt.\nIt took two minutes."
LOOP = "Très bien.\n\n" + "I will check the café again, to be sure.\n" * 600
HIT = StreamGuard().feed(LOOP)
ROWS = [{"id": "a", "text": HEALTHY}, {"id": "b", "text": LOOP}]


def lines(values, end="\n"):
    return "".join(json.dumps(value, ensure_ascii=False) + end for value in values)


class Result:
    def __init__(self, status, output):
        *records, self.summary = map(json.loads, output.splitlines())
        self.status = status
        self.loops = [record for record in records if record["type"] == "loop"]
        self.errors = [(record["line"], record["message"]) for record in records if record["type"] == "error"]
        self.verdict = (status, self.summary["messages"], [(loop["start"], loop["end"]) for loop in self.loops])


ONE_OF_TWO = (1, 2, [(HIT.start, HIT.end)])


@pytest.fixture
def scan(tmp_path, monkeypatch, capsys):
    """Scan `content` as a file called `name`, or as standard input if that is "-"."""
    monkeypatch.chdir(tmp_path)

    def scan(name, content, *options):
        data = content.encode() if isinstance(content, str) else content
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        elif data is not None:
            Path(name).write_bytes(data)
        return Result(main(["scan", name, "--json", *options]), capsys.readouterr().out)

    return scan


def test_the_example_is_reported_for_people(capsys):
    text = POEM.read_text(encoding="utf-8")
    hit = StreamGuard().feed(text)
    assert main(["scan", str(POEM)]) == 1
    output = capsys.readouterr().out
    assert output.startswith(f"{POEM}:{text.count(chr(10), 0, hit.start) + 1}: {hit.kind} loop")
    assert f"wasted  {len(text) - hit.loop_start:,} of {len(text):,} characters" in output
    assert "1 loop in 1 message from 1 file" in output


def test_a_loop_record_and_the_summary(scan):
    result, wasted = scan("a.jsonl", lines(ROWS)), len(LOOP) - HIT.loop_start
    where = {"type": "loop", "file": "a.jsonl", "line": 2, "item": None, "field": "text", "id": "b"}
    assert result.loops == [where | HIT.to_dict() | {"length": len(LOOP), "wasted": wasted}]
    counts = {"files": 1, "skipped": 0, "messages": 2, "characters": len(HEALTHY + LOOP), "loops": 1, "errors": 0}
    assert result.summary == {"type": "summary", "wasted": wasted, **counts}


@pytest.mark.parametrize(("name", "content", "messages"), [("a.txt", HEALTHY, 1), ("a.txt", "", 1), ("a.jsonl", "", 0)])
def test_clean_files_exit_with_0(scan, name, content, messages):
    assert scan(name, content).verdict == (0, messages, [])


FORMS = {
    "clean": lines(ROWS),
    "BOM": "\ufeff" + lines(ROWS),
    "a BOM on each part": "".join("\ufeff" + lines([row]) for row in ROWS),
    "CRLF": lines(ROWS, "\r\n"),
    "CR": lines(ROWS, "\r"),
    "blank lines": "\n \n" + lines(ROWS, "\n\t\n\n"),
    "no last newline": lines(ROWS).rstrip(),
    "UTF-16": lines(ROWS, "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": lines(ROWS).encode("utf-16-be"),
    "gzip": gzip.compress(lines(ROWS).encode()),
    "xz": lzma.compress(lines(ROWS).encode()),
    "array": json.dumps(ROWS),
    "indented array": "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "indented rows": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.JSON", "a.ndjson.gz", "a.log", "-"])
@pytest.mark.parametrize("form", FORMS)
def test_rows_as_users_save_them(scan, name, form):
    assert scan(name, FORMS[form]).verdict == ONE_OF_TWO


@pytest.mark.parametrize("name", ["a.txt", "-"])
@pytest.mark.parametrize(
    "content",
    [LOOP, "\ufeff" + LOOP, LOOP.replace("\n", "\r\n"), LOOP.encode("utf-16"), lzma.compress(LOOP.encode())],
    ids=["clean", "BOM", "CRLF", "UTF-16", "xz"],
)
def test_text_as_users_save_it(scan, name, content):
    (loop,) = scan(name, content).loops
    assert (loop["start"], loop["end"], loop["length"]) == (HIT.start, HIT.end, len(LOOP))


def test_the_line_of_a_loop_far_into_a_file(scan):
    text = "".join(f"{os.urandom(20).hex()}\n" for _ in range(4794)) + LOOP
    (loop,) = scan("a.txt", text).loops
    assert loop["line"] == text.count("\n", 0, loop["start"]) + 1


def test_json_that_a_model_wrote_can_be_scanned_as_text(scan):
    output = '{"action": "look", "where": "north"}\n' * 600
    assert scan("a.txt", output).status == scan("-", output, "--format", "text").status == 1
    assert "--format text" in scan("-", output).errors[0][1]


@pytest.mark.parametrize(("name", "content", "line"), [("a.jsonl", lines(ROWS), 1), ("a.txt", "So.\n" + LOOP, 2)])
def test_another_encoding_is_named_as_the_cause(scan, name, content, line):
    result = scan(name, content.encode("cp1252"))
    assert (result.status, result.errors[0][0]) == (2, line)
    assert "--encoding" in result.errors[0][1]
    assert scan(name, None, "--encoding", "cp1252").verdict == scan(name, content).verdict


@pytest.mark.parametrize(
    ("row", "field", "path"),
    [
        ({"reply": LOOP}, "reply", "reply"),
        ({"a": {"b": LOOP}}, "a.b", "a.b"),
        ({"a.b": LOOP}, "a.b", "a.b"),
        ({"a": [{"b": "x"}, {"b": LOOP}]}, "a.1.b", "a.1.b"),
        ({"a": [{"b": "x"}, {"b": LOOP}]}, "a.b", "a.1.b"),
        ({"text": ["x", LOOP]}, None, "text.1"),
        (LOOP, None, None),
        (
            {"messages": [{"role": "user", "content": LOOP}, {"role": "assistant", "content": LOOP}]},
            None,
            "messages.1.content",
        ),
        ([{"role": "tool", "content": LOOP}, {"role": "assistant", "content": LOOP}], None, "1.content"),
        (
            {"log": [{"role": "system", "content": LOOP}, {"role": "Assistant", "content": LOOP}]},
            "log",
            "log.1.content",
        ),
        ({"role": "assistant", "content": [{"type": "thinking", "thinking": LOOP}]}, None, "content.0.thinking"),
        (
            {"choices": [{"message": {"content": None, "reasoning_content": LOOP}}]},
            None,
            "choices.0.message.reasoning_content",
        ),
        (
            {"role": "assistant", "tool_calls": [{"function": {"arguments": LOOP}}]},
            None,
            "tool_calls.0.function.arguments",
        ),
        (
            {"conversations": [{"from": "human", "value": LOOP}, {"from": "gpt", "value": LOOP}]},
            None,
            "conversations.1.value",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_the_models_text_is_found_in_a_row(scan, row, field, path):
    result = scan("a.jsonl", lines([row]), *(["--field", field] if field else []))
    assert (result.status, [(loop["field"], loop["end"]) for loop in result.loops]) == (1, [(path, HIT.end)])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('{"text": "cut', "not JSON: Unterminated string starting at column 10"),
        ('  {"text": 1 2}', "not JSON: Expecting ',' delimiter at column 14"),
        ('{"id": 1, "reply": "x"}', "no field 'text': give --field one of 'id', 'reply'"),
        ('{"text": null}', "field 'text' is null, not text"),
        ('{"text": 3}', "field 'text' is a number, not text"),
        ('{"text": {"body": "x"}}', "field 'text' is an object, not text: give --field one of 'text.body'"),
        ('{"text": {"type": "reply", "body": "x"}}', "field 'text' is an object, not text"),
        ('{"role": "assistant", "body": "x"}', "the row is an object, not text"),
        ('{"messages": [{"role": "user", "content": "x"}], "reply": "y"}', "no field 'text'"),
        ('{"choices": ["A", "B"], "reply": "y"}', "no field 'text'"),
        ("true", "the row is a boolean, not an object"),
        ("[" * 500_000, "the row is nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_reported_and_the_rest_is_scanned(scan, row, message):
    result = scan("a.jsonl", f"\n{row}\n{lines(ROWS)}")
    assert result.verdict == (2, *ONE_OF_TWO[1:])
    assert [(line, text[: len(message)]) for line, text in result.errors] == [(2, message)]


def test_a_row_over_the_limit_is_refused(scan, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROW", 50_000)
    long = {"text": "x" * 2_000_000}
    result = scan("a.jsonl", lines([long, *ROWS]))
    assert (result.errors, result.loops[0]["line"]) == ([(1, rows._TOO_LONG)], 3)
    assert scan("a.json", json.dumps([long])).errors[0][1].startswith(rows._TOO_LONG)


@pytest.mark.parametrize("block", [1, 2, 7, 1000])
def test_an_array_reads_the_same_wherever_it_is_cut(monkeypatch, block):
    monkeypatch.setattr(rows, "_BLOCK", block)
    values = [{"a": [True, None, -1.5e-10, float("-inf")], "b": '🦜"\\]'}, "x", [{}], None]
    document = "[\n" + ",\n".join(map(json.dumps, values)) + "\n]\n"
    assert list(rows.json_document(io.StringIO(document))) == [(i + 2, i, value) for i, value in enumerate(values)]


@pytest.mark.parametrize(
    ("ending", "line", "message"),
    [("", 3, "the file ends before the array does"), (',\n{"text":\noops}]', 5, "not JSON: Expecting value")],
)
def test_a_broken_array_keeps_the_rows_before_the_break(scan, ending, line, message):
    result = scan("a.json", "[\n" + lines(ROWS, ",\n").removesuffix(",\n") + ending)
    assert result.verdict == (2, *ONE_OF_TWO[1:])
    assert [(at, text[: len(message)]) for at, text in result.errors] == [(line, message)]


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_cut_archive_is_an_error_and_keeps_what_was_read(scan, compress):
    filler = [{"text": os.urandom(50).hex()} for _ in range(2000)]
    result = scan("a.jsonl", compress(lines(ROWS + filler).encode())[:-50])
    assert (result.status, len(result.loops), len(result.errors)) == (2, 1, 1)
    assert "ended before" in result.errors[0][1]


def test_a_folder_is_scanned_in_order_at_every_depth(scan):
    for name in ("d/b.txt", "d/a.jsonl", "d/sub/c.md", "d/.git/e.txt", "d/.f.txt", "d/g.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(lines(ROWS) if name.endswith("jsonl") else LOOP, encoding="utf-8")
    result = scan("d", None)
    assert [Path(loop["file"]).name for loop in result.loops] == ["a.jsonl", "b.txt", "c.md"]
    assert (result.status, result.summary["skipped"]) == (1, 1)


def test_nothing_to_scan_is_an_error(scan):
    os.mkdir("empty")
    assert "no file here" in scan("empty", None).errors[0][1]
    assert scan("absent.txt", None).errors == [(None, "cannot read it: No such file or directory")]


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


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.txt"])
def test_memory_does_not_grow_with_the_file(scan, name):
    def peak(count):
        values = [{"text": os.urandom(500).hex()} for _ in range(count)]
        Path(name).write_text(json.dumps(values) if name == "a.json" else lines(values))
        tracemalloc.start()
        assert scan(name, None).status == 0
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(12_000) < 1.2 * peak(3000)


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
