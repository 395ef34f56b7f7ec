"""--write-filtered and --write-cleaned."""

import bz2
import csv
import gzip
import json
import lzma
import os
from itertools import product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spinguard import analyze
from spinguard.cli import main
from spinguard.cli.scan import rows
from spinguard.cli.scan.chats import Message
from spinguard.cli.scan.cleaning import cleaned
from support.scans import (
    CLEANED,
    HEALTHY,
    LOOP,
    ROWS,
    anthropic_message,
    assistant,
    completion,
    lines,
    response,
    table,
    user,
)

FORMS = {
    "a.jsonl": lambda values: lines(values).encode(),
    "escaped.jsonl": lambda values: "".join(f"{json.dumps(v, separators=(',', ':'))}\r\n" for v in values).encode(),
    "utf16.jsonl": lambda values: ("\ufeff" + lines(values)).encode("utf-16-be"),
    "a.json": lambda values: json.dumps(values).encode(),
    "indented.json": lambda values: json.dumps(values, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "a.csv": lambda values: ("Title\r\n" + table(values, delimiter=";")).encode("utf-8-sig"),
    "a.tsv": lambda values: table(values, delimiter="\t", quoting=csv.QUOTE_ALL).encode("utf-16"),
}


def values_of(*texts):
    return [{"id": index, "text": text, "note": 'a "b", c'} for index, text in enumerate(texts)]


@pytest.mark.parametrize("batch_size", [100, rows.BATCH_SIZE])
@pytest.mark.parametrize("name", FORMS)
def test_nothing_changes_but_the_loops(scan, monkeypatch, name, batch_size):
    monkeypatch.setattr(rows, "BATCH_SIZE", batch_size)
    for texts in filter(lambda texts: HEALTHY in texts, product([HEALTHY, LOOP], repeat=3)):
        values, options = values_of(*texts), ("--overwrite", "--jobs", "1")
        scan(name, FORMS[name](values), "--write-filtered", "out", *options)
        assert Path("out").read_bytes() == FORMS[name]([value for value in values if value["text"] == HEALTHY])
        scan(name, None, "--write-cleaned", "out", *options)
        assert Path("out").read_bytes() == FORMS[name](values_of(*(text.replace(LOOP, CLEANED) for text in texts)))


def test_an_array_that_loses_every_row_is_still_json(scan):
    scan("a.json", json.dumps(values_of(LOOP, LOOP), indent=1), "--write-filtered", "out")
    assert json.loads(Path("out").read_text()) == []


def test_crlf_in_a_cell_stays(scan):
    scan("a.csv", table(values_of(LOOP.replace("\n", "\r\n"))), "--write-cleaned", "out")
    assert Path("out").read_bytes().decode() == table(values_of(CLEANED.replace("\n", "\r\n")))


def test_the_summary_counts_what_was_written(scan):
    result = scan("a.jsonl", lines(ROWS) + "{cut\n", "--write-cleaned", "out")
    assert result.summary["written"] == {"file": "out", "rows": 3, "cleaned": 1, "unscanned": 1, "left_out": 0}
    assert (result.status, Path("out").read_bytes().endswith(b"\n{cut\n")) == (2, True)


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".xz", lzma), (".bz2", bz2)])
def test_the_new_files_name_gives_its_compression(scan, suffix, module):
    scan("a.jsonl", lines(ROWS), "--write-filtered", "out.jsonl.zst")
    scan("out.jsonl.zst", None, "--write-filtered", f"out.jsonl{suffix}")
    assert module.decompress(Path(f"out.jsonl{suffix}").read_bytes()).decode() == lines(ROWS[:1])


@pytest.mark.parametrize("option", ["--write-filtered", "--write-cleaned"])
def test_parquet_keeps_its_schema_and_other_columns(scan, option):
    def chats(*texts):
        values = [{"n": 7, "image": b"\xff", "messages": [user("Hi."), assistant(text)]} for text in texts]
        return pa.Table.from_pylist(values).replace_schema_metadata({"huggingface": "{}"})

    pq.write_table(chats(HEALTHY, LOOP, HEALTHY), "a.parquet", compression="zstd")
    scan("a.parquet", None, option, "out.parquet")
    written = pq.ParquetFile("out.parquet")
    assert written.read().equals(chats(HEALTHY, *[CLEANED] * (option == "--write-cleaned"), HEALTHY))
    assert written.schema_arrow.metadata == {b"huggingface": b"{}"}
    assert written.metadata.row_group(0).column(0).compression == "ZSTD"


def test_plain_text_is_cleaned_with_its_ending(scan):
    scan("a.txt", (LOOP + HEALTHY).replace("\n", "\r\n"), "--write-cleaned", "out")
    assert Path("out").read_bytes().decode() == (CLEANED.rstrip() + "\n" + HEALTHY).replace("\n", "\r\n")


SHAPES = {
    "chat": lambda text: {"messages": [user("Hi."), assistant(text), user("Again."), assistant(text)]},
    "ShareGPT": lambda text: {"conversations": [{"from": "human", "value": "Hi."}, {"from": "gpt", "value": text}]},
    "batch": lambda text: {"custom_id": "a", "response": {"body": completion(text)}},
    "reasoning twice": lambda text: completion("Yes.", reasoning=text, reasoning_content=text),
    "output_text": lambda text: response(assistant([{"text": text}], type="message")) | {"output_text": text},
    "arguments": lambda text: assistant("", tool_calls=[{"function": {"arguments": json.dumps({"a": text})}}]),
    "input": lambda text: anthropic_message(*[{"type": "tool_use", "name": "w", "input": {"a": text, "b": 1}}] * 2),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_message_is_cleaned_where_it_stands(scan, shape):
    scan("a.jsonl", lines([SHAPES[shape](LOOP)]), "--write-cleaned", "out")
    assert Path("out").read_text(encoding="utf-8") == lines([SHAPES[shape](CLEANED)])


@pytest.mark.parametrize(("text", "edits"), [("a" * 8, {("text",): "a"}), ("a" * 1000, None)], ids=["cut", "left out"])
def test_a_loop_that_a_cut_leaves_is_cut_too(text, edits):
    def halve(text):
        return analyze(LOOP)._replace(cleaned=text[: len(text) // 2]) if len(text) > 1 else analyze(text)

    assert cleaned({"text": text}, Message(("text",), text), halve(text), halve) == edits


def test_arguments_that_repeat_an_item_stay_json(scan):
    arguments = {"edits": [{"old": "the first line", "new": "the second line"}] * 900, "path": "a.txt"}
    scan("a.jsonl", lines([assistant("", tool_calls=[{"function": {"arguments": arguments}}])]), "--write-cleaned", "b")
    new = json.loads(Path("b").read_text())["tool_calls"][0]["function"]["arguments"]
    assert new == {"edits": arguments["edits"][:1], "path": "a.txt"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.jsonl", "--write-cleaned", "./a.jsonl", "--overwrite"], "is the input"),
        (["a.jsonl", "--write-cleaned", "b.jsonl"], "exists"),
        (["a.jsonl", "--write-filtered", ""], "is empty"),
        (["a.jsonl", "--write-cleaned", "no/c.jsonl"], "cannot write"),
        (["a.jsonl", "--write-cleaned", "c.parquet"], "the same format"),
        (["a.jsonl", "b.jsonl", "--write-cleaned", "c.jsonl"], "one input"),
        (["a.jsonl", "--format", "text", "--write-filtered", "c.txt"], "has no rows"),
        (["a.jsonl", "--field", "absent", "--write-filtered", "b.jsonl", "--overwrite"], "not written"),
        (["one.json", "--field", "data", "--write-filtered", "c.json"], "one object and not rows"),
        (["cut.json", "--write-filtered", "b.jsonl", "--overwrite"], "not written"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_write_that_would_lose_something_changes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    files = {"a.jsonl": lines(ROWS).encode(), "b.jsonl": b"precious", "cut.json": json.dumps(ROWS).encode()[:-9]}
    files["one.json"] = json.dumps({"data": ROWS}).encode()
    for name, content in files.items():
        Path(name).write_bytes(content)
    assert main(["scan", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_the_new_file_is_as_private_as_the_input(scan):
    Path("a.jsonl").touch(0o600)
    scan("a.jsonl", lines(ROWS), "--write-cleaned", "out")
    assert Path("out").stat().st_mode & 0o777 == 0o600
