"""Draws cost against `max_unit` and against the number of streams, beside the peers on the same tokens.

python bench/plots.py FILE [--corpus DIR]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import corpus
import peers
import timing
import workload
from spinguard import Config, StreamGuard

UNITS = (16, 64, 300, 1024, 4096, 16_384, 65_536)
STREAMS = (1, 4, 16, 64, 256, 1024, 4096, 16_384)


def quality(points: dict[str, tuple[float, float]], path: Path) -> None:
    """`points` has the false alarms and the share caught of each detector."""
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    ours = {"spinguard": ("low", "normal", "high"), "spinguard, raw ids": ("raw-low", "raw-normal", "raw-high")}
    for label, names in ours.items():
        axes.plot(*np.transpose([points[name] for name in names if name in points]), "o-", label=label)
    others = [point for name, point in points.items() if not any(name in names for names in ours.values())]
    axes.plot(*np.transpose(others), "s", color="grey", label="other rules")
    for name, point in points.items():
        axes.annotate(name.removeprefix("raw-"), point, xytext=(4, -11), textcoords="offset points", fontsize=8)
    axes.set_xscale("symlog", linthresh=1)
    axes.set(xlabel="false alarms per 10,000 healthy outputs", ylabel="runaways caught (%)", xlim=(-0.2, 4000))
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def cost(text: workload.Text, path: Path) -> None:
    vocabulary, ids = corpus.vocabulary(), text.ids[:100_000].tolist()
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")

    def ours(unit: int) -> float:
        config = Config(max_unit=unit)
        return timing.best_ns(lambda: StreamGuard(config, vocabulary).feed_token, ids) / timing.append_ns()

    def theirs(unit: int) -> float:
        return timing.best_ns(lambda: peers.vllm(unit, 16, 4), ids[:8000], rounds=1) / timing.append_ns()

    left.loglog(UNITS, [ours(unit) for unit in UNITS], "o-", label="spinguard, every signal")
    left.loglog(UNITS[1:4], [theirs(unit) for unit in UNITS[1:4]], "s-", label="vLLM")
    left.axhline(timing.best_ns(peers.exllamav3, ids[:8000]) / timing.append_ns(), c="C2", label="exllamav3, defaults")
    left.set(xlabel="longest unit (max_unit; tokens for vLLM)", ylabel="cost per token, in list.append calls")

    def pooled(streams: int) -> float:
        engine = timing.Engine(vocabulary, text.ids, streams, 3000)
        engine.run(2000)
        return engine.run(1000).mean() / streams / timing.append_ns()

    right.loglog(STREAMS, [pooled(streams) for streams in STREAMS], "o-", label="GuardPool.feed_tokens")
    right.set(xlabel="streams, one token each a step")
    for axes in (left, right):
        axes.set_ylim(bottom=1)
        axes.legend(loc="center right")
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--corpus", type=Path)
    args = parser.parse_args()
    cost(workload.texts(args.corpus)["mixed"], args.file)
