"""Text and JSON files as people save them."""

import bz2
import gzip
import json
import lzma
import os
import random
import sys
import tracemalloc
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from spinguard import analyze
from spinguard.cli.scan import rows
from support.scans import (
    HEALTHY,
    HIT,
    LOOP,
    ONE_OF_TWO,
    ROWS,
    lines,
    table,
    user,
)
from support.shapes import Writer

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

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
    "bzip2": bz2.compress(lines(ROWS).encode()),
    "zstd": zstd.compress(lines(ROWS).encode()),
    "zstd, a frame a row": b"".join(zstd.compress(lines([row]).encode()) for row in ROWS),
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


def test_a_row_over_the_limit_is_refused(scan, monkeypatch):
    monkeypatch.setattr(rows, "MAX_ROW", 50_000)
    long = {"text": "x" * 2_000_000}
    result = scan("a.jsonl", lines([long, *ROWS]))
    assert (result.errors, result.loops[0]["line"]) == ([(1, str(rows.too_long()))], 3)
    assert scan("a.json", json.dumps([long])).errors[0][1].startswith(str(rows.too_long()))


@pytest.mark.parametrize(
    ("ending", "line", "message"),
    [("", 3, "the file ends before the array does"), (',\n{"text":\noops}]', 5, "not JSON: Expecting value")],
)
def test_a_broken_array_keeps_the_rows_before_the_break(scan, ending, line, message):
    result = scan("a.json", "[\n" + lines(ROWS, ",\n").removesuffix(",\n") + ending)
    assert result.verdict == (2, *ONE_OF_TWO[1:])
    assert [(at, text[: len(message)]) for at, text in result.errors] == [(line, message)]


@pytest.mark.parametrize(
    "compress", [gzip.compress, lzma.compress, partial(bz2.compress, compresslevel=1), zstd.compress]
)
def test_a_cut_archive_is_an_error_and_keeps_what_was_read(scan, compress):
    filler = [{"text": os.urandom(50).hex()} for _ in range(3000)]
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


@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_an_array_reads_the_same_wherever_it_is_cut(scan, monkeypatch, size):
    monkeypatch.setattr(rows, "BATCH_SIZE", size)
    values = [{"a": [True, None, -1.5e-10, float("-inf")], "text": '🦜"\\]'}, "x", ["y"], ROWS[1]]
    result = scan("a.json", "[\n" + ",\n".join(map(json.dumps, values)) + "\n]\n")
    assert (result.errors, result.summary["characters"]) == ([], 6 + len(LOOP))
    assert [(loop["line"], loop["item"]) for loop in result.loops] == [(5, 3)]


@pytest.mark.parametrize("text", [HEALTHY, ""])
def test_a_clean_text_exits_with_0(scan, text):
    assert scan("a.txt", text).verdict == (0, 1, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", ""),
        ("a.jsonl", "\n\n"),
        ("-", ""),
        ("a.json", "[]"),
        ("a.csv", "id,text\n"),
        ("a.sse", ": ping\n\ndata: [DONE]\n\n"),
        ("a.jsonl", lines([{"messages": [user("Hi.")]}])),
        ("a.jsonl", lines([{"custom_id": "a", "method": "POST", "body": {"messages": [user("Hi.")]}}])),
    ],
)
def test_a_file_with_no_message_is_an_error(scan, name, content):
    result = scan(name, content)
    assert (result.status, [message[:16] for _, message in result.errors]) == (2, ["no message in it"])


@pytest.mark.parametrize(
    "content", [b"PK\x03\x04abc", b"ARROW1\x00\x00\xff\xff", b"SQLite format 3\x00\x10\x00\x00\x00"]
)
def test_an_unknown_binary_file_is_named_as_one(scan, content):
    result = scan("a.bin", content)
    assert (result.status, len(result.errors)) == (2, 1)
    assert "binary file" in result.errors[0][1]


def test_a_loop_across_two_pieces_of_a_long_text_is_one_loop(scan, monkeypatch):
    monkeypatch.setattr(rows, "BATCH_SIZE", 100_000)
    before = Writer().prose(190_000)
    text = before + LOOP + HEALTHY
    (loop,), (whole,) = scan("a.txt", text).loops, analyze(text).loops
    assert (loop["start"], loop["loop_end"], loop["length"]) == (whole.start, whole.end, len(text))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.txt", "a.csv"])
def test_memory_does_not_grow_with_the_file(scan, monkeypatch, name):
    monkeypatch.setattr(rows, "BATCH_SIZE", 100_000)

    def peak(count):
        values = [{"text": random.Random(seed).randbytes(500).hex()} for seed in range(count)]
        Path(name).write_text({"a.json": json.dumps, "a.csv": table}.get(name, lines)(values))
        tracemalloc.start()
        assert scan(name, None, "--jobs", "1").status != 2
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(4000) < 1.2 * peak(1000)
