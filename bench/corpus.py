"""Reads a folder of model outputs: xz-compressed JSON Lines, one file for each label. Tokens are SmolLM2's."""

import codecs
import json
import lzma
import os
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

from spinguard import Vocabulary

Row = dict[str, Any]

RUNAWAY = ("runaway", "counting", "salad")
GOOD = ("healthy", "file", "document", "grid")
SUFFIXES = tuple(f".{end}" for end in "py pyi json md rst html css js xml svg yaml yml toml csv c h cpp".split())  # noqa: SIM905
WHEELS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "spinguard", "wheels")


def _wheel(requirement: str) -> Path:
    """The wheel of `name==version`, downloaded once. It is read, never installed."""
    prefix = requirement.lower().replace("-", "_").replace("==", "-") + "-"

    def cached() -> Path | None:
        return next((wheel for wheel in WHEELS.glob("*.whl") if wheel.name.lower().startswith(prefix)), None)

    if not cached():
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", f"--dest={WHEELS}", requirement]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return cached()


def _texts(wheel: Path, suffixes: tuple[str, ...], sizes: range) -> Iterator[tuple[str, str]]:
    with zipfile.ZipFile(wheel) as archive:
        for entry in sorted(archive.infolist(), key=lambda entry: zlib.crc32(entry.filename.encode())):
            if entry.filename.endswith(suffixes) and sizes.start <= entry.file_size < 4 * sizes.stop:
                text = archive.read(entry).decode(errors="replace")
                if len(text) in sizes:
                    yield entry.filename, text


def files(
    packages: Path, suffixes: tuple[str, ...] = SUFFIXES, sizes: range = range(8000, 40_001), most: int = 300
) -> Iterator[Row]:
    """Of each wheel that `packages` pins, the first files of these types and lengths, by the CRC-32 of their names."""
    for requirement in packages.read_text().splitlines():
        if requirement and not requirement.startswith("#"):
            for name, text in islice(_texts(_wheel(requirement), suffixes, sizes), most):
                yield {"id": name, "source": requirement.partition("==")[0], "kind": Path(name).suffix, "text": text}


def path(folder: Path, label: str) -> Path:
    return folder / ("packages.txt" if label == "file" else f"{label}.jsonl.xz")


def rows(folder: Path, label: str) -> list[Row]:
    if label == "file":
        return list(files(path(folder, label)))
    with lzma.open(path(folder, label), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


@cache
def _tokenizer() -> CompiledTokenizer:
    return Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile()


@cache
def vocabulary() -> Vocabulary:
    return Vocabulary.from_tokenizer(_tokenizer())


def token_ids(text: str) -> list[int]:
    return list(_tokenizer().encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids)


def chunks(ids: Iterable[int]) -> list[str]:
    """The text that each token completes."""
    pieces = vocabulary()
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    return [decode(pieces[token] or b"") for token in ids]


@cache
def _characters_begun() -> NDArray[np.int64]:
    pieces = vocabulary()
    return np.array([sum(byte & 0xC0 != 0x80 for byte in pieces[token] or b"") for token in range(len(pieces))])


def characters_until(ids: NDArray[np.uint32]) -> NDArray[np.int64]:
    """How many characters have begun by the end of each token."""
    return np.cumsum(_characters_begun()[ids])
