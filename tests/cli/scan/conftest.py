import io
import sys
from pathlib import Path

import pytest

from spinguard.cli import main
from support.scans import Result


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
