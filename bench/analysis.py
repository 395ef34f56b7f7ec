"""How well `analyze` finds the extent of real loops, and what it costs.

python bench/analysis.py CORPUS
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from corpus import rows
from spinguard import analyze, detect

ENDING = "\n\nTaking everything into account, my choice is the second option, since it costs least."


def is_inside_word(text: str, place: int) -> bool:
    """Scripts without blanks between words are left out: a cut there cannot be judged so simply."""
    pair = text[max(place - 1, 0) : place + 1]
    return len(pair) == 2 and pair.isalnum() and max(pair) < "\u0e00"


def share(flags: list[bool]) -> str:
    return f"{statistics.mean(flags):.1%} of {len(flags):,}"


def milliseconds_per_million(function: Callable[[str], object], texts: list[str]) -> str:
    start = time.process_time()
    for text in texts:
        function(text)
    return f"{(time.process_time() - start) * 1e9 / sum(map(len, texts)):.1f}"


def figures(corpus: Path) -> Iterator[tuple[str, str]]:
    runaways = [row for label in ("runaway", "counting", "salad") for row in rows(corpus, label)]
    found = [(row, report) for row in runaways if (report := analyze(row["text"])).loops]
    yield "Runaways with a loop that `runs_to_end`", share([report.runs_to_end for _, report in found])
    errors = [abs(report.loops[-1].loop_start - row["onset"]) for row, report in found]
    yield "Median distance from the last loop's start to the labelled onset", f"{statistics.median(errors):,.0f}"
    cut_off = [(row["text"], report) for row, report in found if report.runs_to_end and len(report.loops) == 1]
    yield "`cleaned` ends inside a word", share([is_inside_word(text, len(one.cleaned)) for text, one in cut_off])
    yield "`text[:loop_start]` does", share([is_inside_word(text, one.first.loop_start) for text, one in cut_off])
    yield "`cleaned` still has a loop", share([detect(report.cleaned) is not None for _, report in found])
    ended = [analyze(row["text"] + ENDING).cleaned for row, _ in found]
    yield "An ending that is appended to a runaway is kept", share([text.endswith(ENDING.strip()) for text in ended])
    recovered = [(row["text"], report) for row in rows(corpus, "recovered") if (report := analyze(row["text"])).loops]
    kept = [report.cleaned.endswith(text[-40:]) for text, report in recovered]
    yield "The ending is kept where the model left its loop and finished", share(kept)

    healthy, looping = [row["text"] for row in rows(corpus, "document")], [row["text"] for row, _ in found]
    yield "`detect`, ms for a million healthy characters", milliseconds_per_million(detect, healthy)
    yield "`analyze`, the same", milliseconds_per_million(analyze, healthy)
    yield "`analyze`, ms for a million characters of runaways", milliseconds_per_million(analyze, looping)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="the folder that docs/detection.md describes")
    print("| | |\n|---|---|")
    for name, value in figures(parser.parse_args().corpus):
        print(f"| {name} | {value} |")


if __name__ == "__main__":
    main()
