"""CSV and Parquet."""

import csv
import gzip
import io
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.scans import HEALTHY, LOOP, ONE_OF_TWO, ROWS, UNIT, assistant, table, user

TABLES = {
    "clean": table(ROWS),
    "LF": table(ROWS, lineterminator="\n"),
    "semicolons": table(ROWS, delimiter=";"),
    "tabs": table(ROWS, delimiter="\t"),
    "all quoted": table(ROWS, quoting=csv.QUOTE_ALL),
    "BOM": "\ufeff" + table(ROWS, quoting=csv.QUOTE_ALL),
    "UTF-16": table(ROWS, delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(table(ROWS).encode()),
    "a title": "Export of 3 May,\r\n\r\n" + table(ROWS),
    "Excel's hint": "sep=;\r\n" + table(ROWS, delimiter=";"),
    "empty rows": table(ROWS) + ",\r\n\r\n",
    "other names": table(ROWS).replace("id,text", "ID, Text ", 1),
    "pandas' index": table([{"": index, **row} for index, row in enumerate(ROWS)]),
    "two files joined": table(ROWS[:1]) + table(ROWS[1:]),
    "CRLF in the cells": table(ROWS, lineterminator="\n").replace("\n", "\r\n"),
}


def parquet(values, **options):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(values), file, **options)
    return file.getvalue()


@pytest.mark.parametrize("form", TABLES)
def test_csv_as_users_save_it(scan, form):
    assert scan("a.csv", TABLES[form]).verdict == ONE_OF_TWO


@pytest.mark.parametrize("name", ["a.tsv", "a", "-"])
def test_a_table_is_known_by_its_header(scan, name):
    assert scan(name, TABLES["tabs"]).verdict == scan(name, TABLES["clean"]).verdict == ONE_OF_TWO


def test_the_names_in_a_header_may_have_blanks(scan):
    assert scan("-", TABLES["clean"].replace("id,text", "Row ID,Model Output", 1)).verdict == ONE_OF_TWO


@pytest.mark.parametrize("opening", ["Yes, the output, as promised\n", "Well,here is the text of my reply\n"])
def test_a_sentence_with_commas_is_no_header(scan, opening):
    result = scan("-", opening + LOOP)
    assert (result.status, result.summary["messages"], result.summary["fields"]) == (1, 1, [])


@pytest.mark.parametrize(("turn", "status"), [(user, 0), (assistant, 1)])
def test_of_a_chat_in_a_cell_the_models_turns_excuse_nothing(scan, turn, status):
    row = {"messages": json.dumps([turn(LOOP), user("Once more.")]), "response": LOOP}
    assert scan("a.csv", table([row])).status == status


def test_each_cell_is_a_message_with_its_line(scan):
    result = scan("a.csv", table([{"text": text} for text in (LOOP, HEALTHY, LOOP)]))
    assert [loop["line"] for loop in result.loops] == [2, 2 + LOOP.count("\n") + 1 + 2]


def test_a_prompt_that_all_rows_share_is_no_loop(scan):
    values = [{"prompt": UNIT * 2, "response": f"It is {number}."} for number in range(500)]
    result = scan("a.csv", table(values))
    assert (result.verdict, result.summary["fields"]) == ((0, 500, []), ["response"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no row near its start is a header"),
        ("a,b\n1,2\n3,4\n", "give --field one of 'a', 'b'"),
        ("output,response\n1,2\n3,4\n", "could be in any of 'output', 'response'"),
        ("text,text\n1,2\n", "two columns are named 'text'"),
        ("id,text\n1,Yes, it is\n", "the row has 3 cells and the header 2"),
        ('id,text\n1,"never closed\n2,x\n', "not CSV"),
    ],
)
def test_a_table_that_cannot_be_read_gives_one_error(scan, content, message):
    result = scan("a.csv", content)
    assert (result.status, len(result.errors)) == (2, 1)
    assert message in result.errors[0][1]


@pytest.mark.parametrize("name", ["a.parquet", "a", "-"])
@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_parquet_is_read(scan, name, compression):
    result = scan(name, parquet(ROWS, compression=compression, row_group_size=1))
    assert (result.verdict, result.loops[0]["item"], result.loops[0]["id"]) == (ONE_OF_TWO, 1, "b")


def test_parquet_with_chats_and_images(scan):
    image = {"bytes": b"\x89PNG", "path": "a.png"}
    result = scan("a.parquet", parquet([{"image": image, "messages": [user("Hi."), assistant(LOOP)]}]))
    assert [loop["field"] for loop in result.loops] == ["messages.1.content"]


def test_parquet_without_a_known_column_names_them_all(scan):
    assert "give --field one of 'a', 'b'" in scan("a.parquet", parquet([{"a": "x", "b": "y"}])).errors[0][1]


@pytest.mark.parametrize("name", ["text", "jsonl", "csv"])
def test_parquet_is_never_read_as_another_format(scan, name):
    assert scan("a", parquet(ROWS), "--format", name).errors == [
        (None, f"it is Parquet, not {name}: leave --format out")
    ]


def test_a_cut_parquet_file_is_an_error(scan):
    assert "cannot read it as Parquet" in scan("a.parquet", parquet(ROWS)[:-20]).errors[0][1]


def test_parquet_without_pyarrow_names_the_extra(tmp_path):
    (tmp_path / "a.parquet").write_bytes(parquet(ROWS))
    code = "import sys; sys.modules['pyarrow'] = None; from spinguard.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "scan", tmp_path], capture_output=True, text=True)
    assert (done.returncode, "spinguard[parquet]" in done.stderr) == (2, True)
