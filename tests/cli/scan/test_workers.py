"""Scanning on several cores."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spinguard.cli.scan.workers import map_in_order
from support import events
from support.scans import HEALTHY, LOOP, Result, lines, table

VALUES = [{"id": index, "text": LOOP if index % 7 == 3 else HEALTHY * (index % 5)} for index in range(60)]
SMALL_BATCHES = """
import multiprocessing, sys
from spinguard.cli import main
from spinguard.cli.scan import rows
rows.BATCH_SIZE = 10_000
multiprocessing.set_start_method(sys.argv.pop(1))
sys.exit(main())
"""


def run(start_method, *arguments):
    command = [sys.executable, "-c", SMALL_BATCHES, start_method, "scan", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr == ""
    return Result(done.returncode, done.stdout)


def test_processes_report_what_one_does(scan):
    os.mkdir("d")
    Path("d/a.jsonl").write_text(lines(VALUES) + "{cut\n" + lines(VALUES), encoding="utf-8")
    Path("d/b.jsonl.gz").write_bytes(gzip.compress(lines(VALUES).encode()))
    Path("d/c.json").write_text(json.dumps(VALUES, indent=1))
    Path("d/d.csv").write_text(table(VALUES), encoding="utf-8", newline="")
    Path("d/e.jsonl").write_text(lines(events.chat([("answer", LOOP)])), encoding="utf-8")
    Path("d/f.txt").write_text(LOOP, encoding="utf-8")
    pq.write_table(pa.Table.from_pylist(VALUES), "d/g.parquet")
    alone = scan("d", None, "--jobs", "1")
    assert len(alone.loops) == 6 * 9 + 2
    assert vars(run("spawn", "d", "--jobs", "2")) == vars(alone)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_processes_write_the_rows_in_order(scan):
    scan("a.jsonl", lines(VALUES), "--write-cleaned", "alone", "--jobs", "1")
    run("fork", "a.jsonl", "--write-cleaned", "shared", "--jobs", "3")
    assert Path("shared").read_bytes() == Path("alone").read_bytes()


def test_only_a_few_tasks_are_read_ahead():
    tasks = iter([(number, -number) for number in range(100)])
    results = map_in_order(abs, tasks, 2)
    assert [next(results) for _ in range(3)] == [(0, 0), (1, 1), (2, 2)]
    results.close()
    assert next(tasks)[0] < 12


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(OSError, match="a worker process died"):
        list(map_in_order(os._exit, [(None, 1)] * 9, 2))
