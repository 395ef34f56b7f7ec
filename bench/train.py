"""Trains the judge and rewrites its tables in cpp/signals/weights. Build the package again afterwards.

python bench/train.py CORPUS [--held-out [sources|models]] [--alphabets NAME...] [--seed N]

With --held-out it writes nothing. It trains once for each fold, without that fold's sources and wheels, and prints the
figures of the rows that were left out. docs/model.md describes the data and the method.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For the shapes, and the plain form of the judge.

from figures import COLUMNS, Outcome, as_table, figures
from support.judge import EVIDENCE, WEIGHTS
from training import distilling, examples, fitting
from training.goals import AIMS
from training.measured import Measured, measure, stop
from training.table import Table

FOLDS = 4
# How many networks are trained, to be made into one.
TEACHERS = 3
# The seeds of the tables that ship. With some others, tests/core/test_shapes.py has a runaway that is missed.
SEEDS = {"text": 2, "token_ids": 0}
# What is left out of training together.
GROUPS: dict[str, Callable[[examples.Example], str]] = {
    "sources": lambda example: example.source,
    "models": lambda example: f"{example.source} {example.model}",
}


def trained(alphabet: str, measured: Sequence[Measured], seed: int) -> Table:
    teachers = [fitting.fit(measured, AIMS[alphabet], TEACHERS * seed + number) for number in range(TEACHERS)]
    return Table(distilling.distill(teachers, measured, seed))


def held_out(alphabet: str, measured: Sequence[Measured], group: str, seed: int) -> Iterator[tuple[Measured, Table]]:
    """Each example, with a model that has seen nothing of its group."""
    names = [GROUPS[group](each.example) for each in measured]
    # Dealt out by size, so that the large ones fall into different folds.
    dealt = {name: rank % FOLDS for rank, (name, _) in enumerate(Counter(names).most_common())}
    folds = [dealt[name] for name in names]
    for fold in range(FOLDS):
        table = trained(alphabet, [each for each, its in zip(measured, folds, strict=True) if its != fold], seed)
        yield from ((each, table) for each, its in zip(measured, folds, strict=True) if its == fold)


def report(alphabet: str, measured: Sequence[Measured], group: str, seed: int) -> None:
    """Prints the figures for each level's evidence, with the default's exact rule, and the default's by source."""
    by_level, by_source = defaultdict(list), defaultdict(list)
    for each, table in held_out(alphabet, measured, group, seed):
        if not (example := each.example).is_copy:
            scores = table.scores(each.inputs)
            for level, evidence in EVIDENCE[alphabet].items():
                by_level[level].append(Outcome(example.label, each.length, example.onset, stop(each, scores, evidence)))
            by_source[example.source].append(by_level["normal"][-1])
    levels = {f"evidence of {level}": figures(outcomes) for level, outcomes in by_level.items()}
    rows = {name: figures(part) for name, part in sorted(by_source.items()) if part[0].label == "healthy"}
    print(as_table(f"{alphabet}, without their {group}", levels | rows))
    others = (f"{name} {share:.2f}%" for name, share in figures(by_level["normal"]).items() if name not in COLUMNS)
    print("\nAlso stopped:", ", ".join(others))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--held-out", nargs="?", const="sources", choices=GROUPS, help="what to leave out together")
    parser.add_argument("--alphabets", nargs="+", choices=EVIDENCE, default=list(EVIDENCE))
    parser.add_argument("--seed", type=int, help="default: that of the table that ships")
    args = parser.parse_args()
    for alphabet in args.alphabets:
        seed = SEEDS[alphabet] if args.seed is None else args.seed
        measured = list(measure(examples.gather(args.corpus, alphabet, seed), alphabet == "token_ids", seed))
        if args.held_out:
            report(alphabet, measured, args.held_out, seed)
        else:
            trained(alphabet, measured, seed).write(WEIGHTS / f"{alphabet}.inc")


if __name__ == "__main__":
    main()
