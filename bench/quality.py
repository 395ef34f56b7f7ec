"""How well each detector tells runaways from healthy output.

    python bench/quality.py CORPUS [--by source kind length] [--detectors NAME...] [--check]
    [--cases FILE...] [--plot FILE]

docs/detection.md describes the corpus's format and defines the figures.
"""

import argparse
import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import corpus
import peers
from figures import Outcome, as_table, figures
from spinguard import Config, StreamGuard

LABELS = (*corpus.RUNAWAY, *corpus.GOOD, "recovered")
CHUNK = 4
# What the defaults must reach under --check.
FLOOR = {"runaway": 97.3, "saved": 91.6, "counting": 60.8, "salad": 89.4}
CEILING = {"delay": 990, "healthy": 1.1, "file": 0, "document": 0, "grid": 0}


def on_text(config: Config, text: str) -> int | None:
    """Where a client stops that reads the text in small chunks, so the lag of the judge's verdict counts."""
    guard = StreamGuard(config)
    if not (guard.feed(text) or guard.finish()):
        return None
    guard.reset()
    return next((at + CHUNK for at in range(0, len(text), CHUNK) if guard.feed(text[at : at + CHUNK])), len(text))


def on_tokens(make: Callable[[], Callable[[int], object]], text: str) -> int | None:
    ids = corpus.token_ids(text)
    count = peers.tokens_until_stop(make(), ids)
    return None if count is None else sum(map(len, corpus.chunks(ids[:count])))


def raw(config: Config) -> Callable[[int], object]:
    return StreamGuard(config).feed_token


LEVELS = {level: Config(sensitivity=level) for level in ("low", "normal", "high")}
DETECTORS: dict[str, Callable[[str], int | None]] = {
    **{level: partial(on_text, config) for level, config in LEVELS.items()},
    **{f"raw-{level}": partial(on_tokens, partial(raw, config)) for level, config in LEVELS.items()},
    **{name: partial(on_text, Config.preset(name)) for name in ("pi-no-spin", "pi-repetition-guard")},
    # vLLM's own function would take hours here. tests/hosts/test_vllm_rule.py holds the two equal.
    "vllm-16-1024": partial(on_tokens, partial(raw, Config.vllm(1024, 16, 4))),
    "vllm-1-20": partial(on_tokens, partial(raw, Config.vllm(20, 1, 3))),
    "exllamav3": partial(on_tokens, peers.exllamav3),
}

GROUPS: dict[str, Callable[[corpus.Row], str]] = {
    "source": lambda row: row["source"],
    "kind": lambda row: row["kind"],
    "length": lambda row: next(
        name
        for end, name in ((3000, "0-3k"), (10_000, "3k-10k"), (30_000, "10k-30k"), (math.inf, "30k+"))
        if len(row["text"]) < end
    ),
}


def shortfalls(reached: dict[str, float]) -> list[str]:
    low = [f"{name} is below {limit}" for name, limit in FLOOR.items() if not reached.get(name, math.nan) >= limit]
    high = [f"{name} is above {limit}" for name, limit in CEILING.items() if not reached.get(name, math.nan) <= limit]
    return low + high


def case_faults(paths: list[Path]) -> list[str]:
    """No clean case may be stopped. Every loop must be within 12,000 characters, and nine in ten within 5,000."""
    rows = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    faults, delays = [], []
    for row in rows:
        stop = on_text(Config(), row["text"])
        if row["label"] == "loop":
            delays.append(math.inf if stop is None else stop - row["onset"])
        if (stop is not None) if row["label"] == "clean" else not 0 < delays[-1] <= 12_000:
            faults.append(f"{row['id']} is stopped at {stop}")
    soon = sum(delay <= 5000 for delay in delays)
    print(
        f"\n{len(rows)} cases: {len(faults)} wrong, and {soon} of {len(delays)} loops stopped within 5,000 characters"
    )
    return faults + ["too many loops among the cases are stopped late"] * (soon < 0.9 * len(delays))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    parser.add_argument("--by", nargs="*", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--check", action="store_true", help="run only the defaults, and fail if they have got worse")
    parser.add_argument("--cases", nargs="+", type=Path, default=[], help="JSON Lines of loops and clean texts")
    parser.add_argument("--plot", type=Path, help="draw caught against false alarms")
    args = parser.parse_args()

    present = [label for label in LABELS if corpus.path(args.corpus, label).exists()]
    if not present:
        parser.error(
            f"{args.corpus} holds none of {', '.join(corpus.path(args.corpus, label).name for label in LABELS)}"
        )
    rows = [(label, row) for label in present for row in corpus.rows(args.corpus, label)]
    names = ["normal"] if args.check else args.detectors
    if "exllamav3" in names:
        peers.exllamav3()  # Downloads it before the workers need it.
    totals = {}
    with ProcessPoolExecutor() as workers:
        for name in names:
            stops = workers.map(DETECTORS[name], (row["text"] for _, row in rows), chunksize=200)
            outcomes = [
                Outcome(label, len(row["text"]), row.get("onset"), math.inf if at is None else at)
                for (label, row), at in zip(rows, stops, strict=True)
            ]
            totals[name] = figures(outcomes)
            for group in args.by:
                parts = defaultdict(list)
                for (_, row), outcome in zip(rows, outcomes, strict=True):
                    parts[GROUPS[group](row)].append(outcome)
                print(as_table(f"{name}, by {group}", {key: figures(part) for key, part in sorted(parts.items())}))
    print(as_table("Detector", totals))
    if args.plot:
        import plots

        plots.quality({name: (row["healthy"], row["runaway"]) for name, row in totals.items()}, args.plot)
    faults = case_faults(args.cases) if args.cases else []
    if args.check and (faults := shortfalls(totals["normal"]) + faults):
        sys.exit(f"The defaults have got worse: {'; '.join(faults)}")


if __name__ == "__main__":
    main()
