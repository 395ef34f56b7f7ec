"""The detectors of exllamav3 and vLLM, loaded from their wheels with the heavy imports stubbed."""

import os
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

CACHE = Path(os.environ.get("SPINGUARD_CACHE", Path.home() / ".cache" / "spinguard")) / "peers"


@cache
def _load(requirement: str, file: str, *stubbed: str) -> dict[str, Any]:
    folder = CACHE / requirement
    if not any(folder.glob("*.whl")):
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--python-version", "3.12", "--dest", str(folder)]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        code = compile(wheel.read(file), file, "exec")
    namespace: dict[str, Any] = {"__name__": "peer"}
    with mock.patch.dict(sys.modules, {name: mock.MagicMock() for name in stubbed}):
        exec(code, namespace)
    return namespace


def exllamav3() -> Callable[[int], bool]:
    """The `feed` of a new detector at its defaults."""
    return _load("exllamav3==1.7.4", "exllamav3/generator/loop_detect.py", "torch")["LoopDetector"]().feed


def vllm(max_pattern_size: int, min_pattern_size: int, min_count: int) -> Callable[[int], bool]:
    """A function that appends a token and checks the output, as vLLM's scheduler does."""
    stubbed = ("vllm", "vllm.sampling_params", "vllm.v1", "vllm.v1.request")
    check = _load("vllm-tpu==0.32.0", "vllm/v1/core/sched/utils.py", *stubbed)["check_sequence_repetition"]
    params = SimpleNamespace(max_pattern_size=max_pattern_size, min_pattern_size=min_pattern_size, min_count=min_count)
    output: list[int] = []

    def feed(token: int) -> bool:
        output.append(token)
        return check(output, params)

    return feed


def tokens_until_stop(feed: Callable[[int], object], ids: Iterable[int]) -> int | None:
    return next((count for count, token in enumerate(ids, 1) if feed(token)), None)
