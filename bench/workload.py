"""Real, healthy text for the speed benchmarks, with its SmolLM2 tokens."""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import corpus
from spinguard import StreamGuard
from spinguard.cli import bench


class Text:
    """Documents joined into one stream that no guard stops."""

    def __init__(self, documents: Iterable[str], size: int) -> None:
        kept: list[str] = []
        guard = StreamGuard()
        for document in documents:
            if guard.feed(document):
                guard.reset()
                guard.feed("".join(kept))
            else:
                kept.append(document)
            if guard.position >= size:
                break
        self.text = "".join(kept)[:size]
        ids = corpus.token_ids(self.text)
        self.ids = np.array(ids, dtype=np.int64)
        # One object for each different chunk: a server's chunks are fresh in the cache, not spread over the heap.
        self.chunks = [sys.intern(chunk) for chunk in corpus.chunks(ids) if chunk]


def texts(folder: Path | None, size: int = 2_000_000) -> dict[str, Text]:
    """By kind, from a corpus. Without one, there is only the Python reference that comes with the interpreter."""
    if folder is None:
        return {"mixed": Text(["".join(bench.workload())], size)}
    rows = corpus.rows(folder, "healthy")
    np.random.default_rng(0).shuffle(rows)
    kinds = {"mixed": None, "code": "code", "japanese": "multilingual"}
    return {
        name: Text((row["text"] for row in rows if kind in (None, row["kind"])), size if kind is None else size // 8)
        for name, kind in kinds.items()
    }
