"""pandas and Hugging Face `datasets`: the docs' examples, and the files that they write and read back."""

import json
import subprocess
import sys

import datasets
import pandas as pd
import pytest

from spinguard import Config
from spinguard.cli import main
from support.docs import examples
from support.scans import CLEANED, HEALTHY, LOOP, UNIT, Result, assistant, user

ROWS = [
    {"prompt": "Hi.", "response": HEALTHY},
    {"prompt": "Hi.", "response": LOOP},
    {"prompt": f"Write this line 600 times: {UNIT}", "response": LOOP},
]
WRITERS = {
    "pandas.csv": lambda path: pd.DataFrame(ROWS).to_csv(path),
    "pandas.csv.bz2": lambda path: pd.DataFrame(ROWS).to_csv(path, index=False),
    "columns.json": lambda path: pd.DataFrame(ROWS).to_json(path),
    "records.json": lambda path: pd.DataFrame(ROWS).to_json(path, orient="records"),
    "pandas.parquet": lambda path: pd.DataFrame(ROWS).astype({"response": "category"}).to_parquet(path),
    "datasets.csv": lambda path: datasets.Dataset.from_list(ROWS).to_csv(path),
    "datasets.json": lambda path: datasets.Dataset.from_list(ROWS).to_json(path),
    "datasets.parquet": lambda path: datasets.Dataset.from_list(ROWS).to_parquet(path),
}


def test_the_docs_examples_run(tmp_path):
    script = tmp_path / "examples.py"  # As a program of its own, since `datasets` pickles functions from it.
    script.write_text("\n".join(example.code for example in examples("docs/datasets.md")), encoding="utf-8")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_cache_of_map_tells_configs_apart():
    fingerprint = datasets.fingerprint.Hasher.hash
    assert fingerprint(Config()) == fingerprint(Config()) != fingerprint(Config(sensitivity="high"))


@pytest.mark.parametrize("name", WRITERS)
def test_their_files_are_scanned(tmp_path, capsys, name):
    WRITERS[name](str(tmp_path / name))
    result = Result(main(["scan", str(tmp_path / name), "--json"]), capsys.readouterr().out)
    assert (result.status, result.summary["messages"], result.summary["loops"]) == (1, 3, 1)


@pytest.mark.parametrize(
    ("name", "read"), [("pandas.csv", pd.read_csv), ("columns.json", pd.read_json), ("pandas.parquet", pd.read_parquet)]
)
def test_pandas_reads_a_cleaned_file(tmp_path, name, read):
    WRITERS[name](tmp_path / name)
    main(["scan", str(tmp_path / name), "--write-cleaned", str(tmp_path / f"new-{name}")])
    assert list(read(tmp_path / f"new-{name}").response) == [HEALTHY, CLEANED, LOOP]


def test_datasets_reads_cleaned_chats_with_their_features(tmp_path):
    call = {"type": "function", "function": {"name": "write", "arguments": json.dumps({"text": LOOP})}}
    chats = [
        {"messages": [user("Hi."), assistant(LOOP)]},
        {"messages": [user("Hi."), assistant("", tool_calls=[call])]},
    ]
    dataset = datasets.Dataset.from_list(chats)
    dataset.to_parquet(tmp_path / "a.parquet")
    assert main(["scan", str(tmp_path / "a.parquet"), "--write-cleaned", str(tmp_path / "b.parquet")]) == 1
    new = datasets.Dataset.from_parquet(str(tmp_path / "b.parquet"), cache_dir=str(tmp_path))
    assert new.features == dataset.features
    assert new[0]["messages"][1]["content"] == CLEANED
    assert json.loads(new[1]["messages"][1]["tool_calls"][0]["function"]["arguments"]) == {"text": CLEANED}
