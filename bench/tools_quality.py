"""The tool guard's verdicts on real agent runs and on model-written cases, beside the plain 4-in-8 rule.

    python bench/tools_quality.py CORPUS [--cases FILE...] [--check] [--sources]

CORPUS holds runs-healthy.jsonl.xz, runs-stuck.jsonl.xz and runs-wandering.jsonl.xz.
The rules were chosen with those runs and the cases in view. The held-out cases are reported, and never checked.
"""

import argparse
import json
import lzma
import sys
from pathlib import Path
from typing import NamedTuple

from spinguard import ToolConfig, ToolGuard
from tools_held_out import held_out

IN_TIME = 30  # Calls within which a case that loops must be warned or blocked.
AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


class Verdict(NamedTuple):
    """The number, from 1, of the first call that was warned or blocked, and of the first that was blocked."""

    flagged: int | None
    blocked: int | None


def verdict(run, config):
    guard, warned, number = ToolGuard(config), None, 0
    for call in run["calls"]:
        if call.get("user"):
            guard.reset()
            continue
        number += 1
        if guard.check(call["name"], call["arguments"]):
            return Verdict(warned or number, number)
        result = call["result"]
        if "result_sha" in call:
            # A long result is stored cut, with a hash of the whole. As letters, the hash is not taken for noise.
            result += call["result_sha"].translate(AS_LETTERS)
        if guard.record(call["name"], call["arguments"], result, call.get("seconds")):
            warned = warned or number
    return Verdict(warned, None)


def is_wrong(case, config):
    flagged, blocked = verdict(case, config)
    return blocked is not None if case["label"] == "clean" else flagged is None or flagged > IN_TIME


def print_held_out(config):
    cases = held_out()
    for label, what in ("loop", f"warned or blocked within {IN_TIME} calls"), ("clean", "not blocked"):
        own = [case for case in cases if case["label"] == label]
        wrong = [case["id"] for case in own if is_wrong(case, config)]
        print(
            f"Held-out {label} cases {what}: {len(own) - len(wrong)} of {len(own)}. Wrong: {'; '.join(wrong) or 'none'}"
        )


def read(path):
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


# Column: (label, what is counted, the least and the greatest share that --check accepts)
COLUMNS = {
    "Stuck, blocked": ("stuck", "blocked", 0.99, 1),
    "Wandering, warned or blocked": ("wandering", "flagged", 0.75, 1),
    "Healthy, blocked": ("healthy", "blocked", 0, 0.0035),
    "Healthy, warned or blocked": ("healthy", "flagged", 0, 0.015),
}


def print_row(name, runs, config, cases=()):
    """Print one row of the table, and return what in it is worse than its target."""
    verdicts = {label: [verdict(run, config) for run in group] for label, group in runs.items()}
    wrong = [case["id"] for case in cases if is_wrong(case, config)]
    cells, missed = [], list(wrong)
    for column, (label, field, least, most) in COLUMNS.items():
        count, total = sum(getattr(each, field) is not None for each in verdicts[label]), len(verdicts[label])
        cells.append(f"{count:,} of {total:,} ({count / total:.2%})" if total else "")
        if not least * total <= count <= most * total:
            missed.append(column)
    print("|", " | ".join([name, *cells, f"{len(wrong)} of {len(cases)}" if cases else ""]), "|")
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cases", type=Path, nargs="+", default=[], help="runs with a label, loop or clean")
    parser.add_argument("--check", action="store_true", help="fail if the default misses a target")
    parser.add_argument("--sources", action="store_true", help="add a row for each source of runs")
    args = parser.parse_args()
    runs = {label: read(args.corpus / f"runs-{label}.jsonl.xz") for label in ("stuck", "wandering", "healthy")}
    cases = [case for path in args.cases for case in read(path)]

    print("|", " | ".join(["Rule", *COLUMNS, "Wrong cases"]), "|")
    print("|---" * (len(COLUMNS) + 2) + "|")
    print_row("4 in 8", runs, ToolConfig.preset("pi-repetition-guard"), cases)
    missed = print_row("Default", runs, ToolConfig(), cases)
    if args.sources:
        for source in sorted({run["source"] for group in runs.values() for run in group}):
            own = {label: [run for run in group if run["source"] == source] for label, group in runs.items()}
            print_row(source, own, ToolConfig())
    print()
    print_held_out(ToolConfig())
    if args.check and missed:
        sys.exit(f"the default misses its targets: {', '.join(missed)}")


if __name__ == "__main__":
    main()
