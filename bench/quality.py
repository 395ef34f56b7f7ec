"""How well each detector tells runaways from healthy output.

    python bench/quality.py CORPUS [--by source kind length] [--detectors NAME...] [--check] [--plot FILE]

docs/detection.md describes the corpus's format and defines the figures.
"""

import argparse
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import corpus
import peers
from spinguard import Config, StreamGuard

LABELS = ("runaway", "healthy", "grid", "recovered")
CHUNK = 4
# What the defaults must reach under --check.
FLOOR = {"caught": 97.1, "saved": 93.2}
CEILING = {"false_alarms": 1.9, "delay": 1050, "grid": 4.3}


def on_text(config: Config, text: str) -> int | None:
    """Where a client stops that reads the text in small chunks, so a fuzzy detection's lag counts."""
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

# The label, the row, and the character at which the detector stopped it.
Outcome = tuple[str, corpus.Row, int | None]


@dataclass(frozen=True)
class Figures:
    caught: float
    false_alarms: float
    delay: float
    saved: float
    grid: float
    recovered: float
    counts: str

    HEADER = "| Caught | False alarms | Delay | Saved | Grids | Recovered | Stopped: runaway, healthy |"

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> "Figures":
        stops = {label: [at is not None for kind, _, at in outcomes if kind == label] for label in LABELS}
        share = {label: statistics.fmean(stopped) if stopped else math.nan for label, stopped in stops.items()}
        delays, looped, wasted = [], 0, 0
        for label, row, at in outcomes:
            if label == "runaway":
                tail = len(row["text"]) - row["onset"]
                delays.append(math.inf if at is None else max(0, at - row["onset"]))
                looped += tail
                wasted += min(delays[-1], tail)
        return cls(
            caught=100 * share["runaway"],
            false_alarms=10_000 * share["healthy"],
            delay=statistics.median(delays) if delays else math.nan,
            saved=100 * (1 - wasted / looped) if looped else math.nan,
            grid=100 * share["grid"],
            recovered=100 * share["recovered"],
            counts=", ".join(f"{sum(stops[label]):,} of {len(stops[label]):,}" for label in LABELS[:2]),
        )

    def __str__(self) -> str:
        cells = f"{self.caught:.1f}% | {self.false_alarms:.1f} | {self.delay:,.0f} | {self.saved:.1f}%"
        return f"| {cells} | {self.grid:.0f}% | {self.recovered:.0f}% | {self.counts} |".replace("nan%", "-").replace(
            "nan", "-"
        )


def print_table(title: str, figures: dict[str, Figures]) -> None:
    print(f"\n| {title} {Figures.HEADER}\n{'|---' * 8}|")
    print(*(f"| {name} {row}" for name, row in figures.items()), sep="\n")


def shortfalls(figures: Figures) -> list[str]:
    low = [f"{name} is below {limit}" for name, limit in FLOOR.items() if not getattr(figures, name) >= limit]
    return low + [f"{name} is above {limit}" for name, limit in CEILING.items() if not getattr(figures, name) <= limit]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    parser.add_argument("--by", nargs="*", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--check", action="store_true", help="run only the defaults, and fail if they have got worse")
    parser.add_argument("--plot", type=Path, help="draw caught against false alarms")
    args = parser.parse_args()

    present = [label for label in LABELS if (args.corpus / f"{label}.jsonl.xz").exists()]
    if not present:
        parser.error(f"{args.corpus} holds none of {', '.join(f'{label}.jsonl.xz' for label in LABELS)}")
    rows = [(label, row) for label in present for row in corpus.rows(args.corpus, label)]
    names = ["normal"] if args.check else args.detectors
    if "exllamav3" in names:
        peers.exllamav3()  # Downloads it before the workers need it.
    totals = {}
    with ProcessPoolExecutor() as workers:
        for name in names:
            stops = workers.map(DETECTORS[name], (row["text"] for _, row in rows), chunksize=200)
            outcomes = [(label, row, at) for (label, row), at in zip(rows, stops, strict=True)]
            totals[name] = Figures.of(outcomes)
            for group in args.by:
                parts = defaultdict(list)
                for outcome in outcomes:
                    parts[GROUPS[group](outcome[1])].append(outcome)
                print_table(f"{name}, by {group}", {key: Figures.of(part) for key, part in sorted(parts.items())})
    print_table("Detector", totals)
    if args.plot:
        import plots

        plots.quality({name: (row.false_alarms, row.caught) for name, row in totals.items()}, args.plot)
    if args.check and (faults := shortfalls(totals["normal"])):
        sys.exit(f"The defaults have got worse: {'; '.join(faults)}")


if __name__ == "__main__":
    main()
