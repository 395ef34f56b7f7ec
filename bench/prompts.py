"""What the prompt does to verdicts, and what it costs.

python bench/prompts.py CORPUS [--cases CASES] [--check]
"""

import argparse
import json
import math
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from corpus import Row, rows
from spinguard import Config, GuardPool, StreamGuard, detect

# An answer that runs past what was asked for must be stopped by this many times its right length, plus a margin.
OVERRUN_FACTOR = 1.5
OVERRUN_MARGIN = 12_000
# At the default sensitivity few files are stopped to begin with, so they would test little.
EDIT_CONFIGS = {"": Config(), ', `sensitivity="high"`': Config(sensitivity="high")}


class Figure(NamedTuple):
    name: str
    without: float
    with_prompt: float
    limit: float


def stop_of(row: Row, prompt: str | None, config: Config | None = None) -> float:
    hit = detect(row["text"], config, prompt)
    return hit.end if hit else math.inf


def case_figures(folder: Path) -> Iterator[Figure]:
    cases = [json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_bytes().splitlines()]
    cases = [case for case in cases if case.get("prompt")]

    def both(shape: str, is_wrong: Callable[[Row, float], bool], chosen: list[Row]) -> Figure:
        without = sum(is_wrong(case, stop_of(case, None)) for case in chosen)
        with_prompt = sum(is_wrong(case, stop_of(case, case["prompt"])) for case in chosen)
        return Figure(f"{shape}, of {len(chosen)}", without, with_prompt, 0)

    def is_untimely(case: Row, stop: float) -> bool:
        return not case["onset"] < stop <= OVERRUN_FACTOR * case["onset"] + OVERRUN_MARGIN

    clean = [case for case in cases if case["label"] == "clean"]
    yield both("Right answers stopped", lambda _, stop: stop < math.inf, clean)
    yield both("Overruns stopped early or late", is_untimely, [case for case in cases if "overrun" in case["shape"]])
    loops = [case for case in cases if case["label"] == "loop" and "overrun" not in case["shape"]]
    delayed = sum(stop_of(case, case["prompt"]) > stop_of(case, None) for case in loops)
    yield Figure(f"Unrelated loops delayed, of {len(loops)}", 0, delayed, 0)


def edit_of(row: Row) -> tuple[Row, str]:
    """The row with a line added in its middle, and a prompt that asks for that."""
    text, remark = row["text"], "Checked against the second edition."
    middle = text.find("\n", len(text) // 2) + 1
    prompt = f"Add the line “{remark}” to the middle of this file, and give me all of it.\n\n```\n{text}\n```"
    return {"text": f"Here it is:\n\n```\n{text[:middle]}{remark}\n{text[middle:]}\n```"}, prompt


def edit_figures(corpus: Path) -> Iterator[Figure]:
    edits = [edit_of(row) for label in ("file", "document") for row in rows(corpus, label)]
    for suffix, config in EDIT_CONFIGS.items():
        stopped = [(row, prompt) for row, prompt in edits if stop_of(row, None, config) < math.inf]
        still = sum(stop_of(row, prompt, config) < math.inf for row, prompt in stopped)
        yield Figure(f"Edited files and documents stopped{suffix}, of {len(edits):,}", len(stopped), still, 0)


def healthy_figures(corpus: Path) -> Iterator[Figure]:
    healthy = [row for row in rows(corpus, "healthy") if row.get("prompt")]
    without = sum(stop_of(row, None) < math.inf for row in healthy)
    with_prompt = sum(stop_of(row, row["prompt"]) < math.inf for row in healthy)
    yield Figure(f"Real healthy answers stopped, of {len(healthy):,}", without, with_prompt, without)


def runaway_figures(corpus: Path) -> Iterator[Figure]:
    runaways = [row for label in ("runaway", "counting", "salad") for row in rows(corpus, label) if row.get("prompt")]
    without = [max(0, stop_of(row, None) - row["onset"]) for row in runaways]
    with_prompt = [max(0, stop_of(row, row["prompt"]) - row["onset"]) for row in runaways]
    missed = without.count(math.inf)
    yield Figure(
        f"Real runaways missed, of {len(runaways)}", missed, with_prompt.count(math.inf), missed + len(runaways) // 100
    )
    delay = statistics.median(without)
    yield Figure("Their median delay, in characters", delay, statistics.median(with_prompt), 1.1 * delay)


def cost_figures() -> Iterator[Figure]:
    def best(call: Callable[[], object], number: int) -> float:
        return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=15)) / number

    def opening(name: str, open_with: Callable[[object], object], prompt: object) -> Figure:
        without = best(lambda: open_with(None), 2000) * 1e9
        return Figure(name, without, best(lambda: open_with(prompt), 2000) * 1e9, 5 * without)

    source = Path(argparse.__file__).read_text(encoding="utf-8")
    text = (source * (1_000_000 // len(source) + 1))[:1_000_000]
    pool = GuardPool()
    yield opening("Opening a guard on 1 MB of text, in ns", lambda prompt: StreamGuard(None, None, prompt), text)
    ids = list(range(250_000))
    yield opening("A pool's slot on 250,000 ids, in ns", lambda prompt: pool.close(pool.open(None, prompt)), ids)
    healthy = source[:90_000]
    without, with_prompt = (best(lambda prompt=prompt: detect(healthy, None, prompt), 3) for prompt in (None, text))
    yield Figure("Reading 90,000 healthy characters, in µs", without * 1e6, with_prompt * 1e6, math.inf)
    loop = "Let me look at that once more. " * 100
    without, with_prompt = (best(lambda prompt=prompt: detect(loop, None, prompt), 1) for prompt in (None, text))
    yield Figure("Stopping a loop after 1 MB of prompt, in µs", without * 1e6, with_prompt * 1e6, math.inf)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="the folder that docs/detection.md describes")
    parser.add_argument("--cases", type=Path, help="a folder of JSON Lines with shape, label, prompt, text and onset")
    parser.add_argument("--check", action="store_true", help="fail if a figure is past its limit")
    options = parser.parse_args()
    figures = [
        *(case_figures(options.cases) if options.cases else ()),
        *edit_figures(options.corpus),
        *healthy_figures(options.corpus),
        *runaway_figures(options.corpus),
        *cost_figures(),
    ]
    print("| | Without the prompt | With it | Limit |\n|---|---|---|---|")
    for name, *values in figures:
        print(f"| {name} | {' | '.join(f'{value:,.0f}' if value < math.inf else '' for value in values)} |")
    failed = [figure.name for figure in figures if figure.with_prompt > figure.limit]
    for name in failed:
        print(f"Past its limit: {name}", file=sys.stderr)
    return int(options.check and bool(failed))


if __name__ == "__main__":
    sys.exit(main())
