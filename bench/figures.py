"""The figures of docs/detection.md, from where a detector stopped each row of the corpus."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import corpus

COLUMNS = ("runaway", "delay", "saved", "counting", "salad", "healthy", "file", "document", "grid", "recovered")


@dataclass(frozen=True)
class Outcome:
    label: str
    length: int
    onset: int | None
    # The character at which the row was stopped, or infinity.
    stop: float


def figures(outcomes: Iterable[Outcome]) -> dict[str, float]:
    """By label the percentage stopped (for `healthy`, per 10,000), and the `delay` and `saved` of the runaways."""
    by_label = defaultdict(list)
    for outcome in outcomes:
        by_label[outcome.label].append(outcome)
    result = {
        label: (10_000 if label == "healthy" else 100) * statistics.fmean(row.stop < math.inf for row in rows)
        for label, rows in by_label.items()
    }
    if runaways := by_label["runaway"]:
        delays = [max(0, row.stop - row.onset) for row in runaways]
        tails = [row.length - row.onset for row in runaways]
        result["delay"] = statistics.median(delays)
        result["saved"] = 100 * (1 - sum(map(min, delays, tails)) / sum(tails))
    return result


def _cell(column: str, value: float) -> str:
    if not math.isfinite(value):
        return "-"
    if column == "delay":
        return f"{value:,.0f}"
    if column == "healthy":
        return f"{value:.1f}"
    return f"{value:.2f}%" if column in corpus.GOOD else f"{value:.1f}%"


def as_table(title: str, rows: dict[str, dict[str, float]]) -> str:
    columns = [column for column in COLUMNS if any(column in row for row in rows.values())]
    lines = [[title, *columns], ["---"] * (1 + len(columns))]
    lines += [[name, *(_cell(column, row.get(column, math.nan)) for column in columns)] for name, row in rows.items()]
    return "\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)
