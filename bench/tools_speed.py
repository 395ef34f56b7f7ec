"""The tool guard's CPU time, as a ratio to JSON work on the same data.

    python bench/tools_speed.py [--check]

`check` and `record` stand against `json.dumps` of the arguments, and judging a history against its `json.loads`.
"""

import argparse
import json
import random
import sys
import time
from functools import partial
from pathlib import Path

from spinguard import Settings, ToolGuard, protocols
from spinguard.tools.replay import advise

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.tool_histories import SHAPES, history_of

CALLS = 200
MEGABYTE = 1_000_000
WORDS = ("order", "total", "return", "self", "if", "None", "=", "(", ")", '"name"', "42")


def lines(seed, count, words=WORDS):
    """`count` lines of about 40 characters."""
    rng = random.Random(seed)
    return "\n".join(" ".join(rng.choices(words, k=9)) for _ in range(count))


def read(i):
    return {"path": f"src/app/module_{i}.py", "offset": i, "limit": 40}


# name: (the arguments and result of call i, the greatest ratio that --check accepts)
CALL_LOADS = {
    "A new call with a new 2 KB result": (lambda i: (read(i), lines(i, 50)), 6),
    "The same call with a new 2 KB result": (lambda i: ({"command": "pytest -q"}, lines(i, 50)), 6),
    "A 400-character result": (lambda i: (read(i), lines(i, 10)), None),
    "Japanese, 2 KB": (lambda i: ({"query": f"請求書の丸め {i}"}, lines(i, 30, ("注文", "合計", "を", "返す"))), None),
    "Edits that all return `ok`": (
        lambda i: ({"path": f"m{i}.py", "old": lines(i, 1), "new": lines(-i, 2)}, "ok"),
        None,
    ),
    "Polling": (lambda i: ({"job": "j-7"}, f"2031-03-04T10:00:{i % 60:02}Z running, {i / 2}% done"), None),
    "100 KB in and out": (lambda i: ({"text": BIG + str(i)}, BIG + str(i)), None),
}
BIG = lines(0, 2500)


def reads(size, total=MEGABYTE):
    return [("read", read(i), lines(i, size // 40)) for i in range(total // (size + 250))]


# name: (its calls, the greatest ratio that --check accepts)
HISTORIES = {
    "Results of 200 characters": (lambda: reads(200), 3),
    "Results of 2 KB": (lambda: reads(2000), 3),
    "Results of 20 KB": (lambda: reads(20_000), 3),
    "Writes of 10 KB": (lambda: [("write", {"path": f"m{i}.py", "text": lines(i, 240)}, "ok") for i in range(90)], 3),
    "Results of 2 KB, then a loop": (lambda: reads(2000) + [("ls", {}, "a b")] * 6, 3),
    "Results of 2 KB, then 30 key presses": (lambda: reads(2000) + [("taste", {"name": "Rechts"}, "gedrückt")] * 30, 3),
    "One call throughout": (lambda: [("read", read(0), lines(0, 50))] * 450, 3),
    "Results of 2 KB, then 150 empty ones": (lambda: reads(2000) + [("read", read(-i), "") for i in range(150)], None),
}


def best(jobs, rounds):
    """The least CPU time of each job. They take turns, so that a busy machine slows all alike."""
    times = [[] for _ in jobs]
    for _ in range(rounds):
        for job, own in zip(jobs, times, strict=True):
            began = time.process_time()
            job()
            own.append(time.process_time() - began)
    return [min(own) for own in times]


def guard_all(calls):
    guard = ToolGuard()
    for arguments, result in calls:
        assert guard.check("tool", arguments) is None
        guard.record("tool", arguments, result)


def dump_all(calls):
    for arguments, _ in calls:
        json.dumps(arguments, sort_keys=True)


def call_rows():
    print("| Call | µs | Times `json.dumps(arguments, sort_keys=True)` |\n|---|---|---|")
    for name, (make, target) in CALL_LOADS.items():
        calls = [make(i) for i in range(CALLS)]
        ours, dumps = best([partial(guard_all, calls), partial(dump_all, calls)], 15)
        print(f"| {name} | {ours / CALLS * 1e6:.1f} | {ours / dumps:.1f} |")
        yield name, ours / dumps, target


def history_rows():
    print("\n| History of 1 MB | `json.loads`, ms | `from_messages`, times that |", end=" ")
    print(" | ".join(f"`advise`, {shape}" for shape in SHAPES), "|\n" + "|---" * (3 + len(SHAPES)) + "|")
    for name, (make, target) in HISTORIES.items():
        calls, cells, ratios = make(), [], []
        for shape in SHAPES:
            body = json.dumps(history_of(calls, shape))
            messages = json.loads(body)
            judge = partial(advise, protocols.for_history(messages), messages, Settings())
            loads, advice, guard = best(
                [partial(json.loads, body), judge, partial(ToolGuard.from_messages, messages)], 9
            )
            cells = cells or [loads * 1e3, guard / loads]
            ratios += [advice / loads, guard / loads]
            cells.append(advice / loads)
        print("|", " | ".join([name, *(f"{cell:.1f}" for cell in cells)]), "|")
        yield name, max(ratios), target


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="fail if a ratio misses its target")
    args = parser.parse_args()
    missed = [name for name, ratio, target in (*call_rows(), *history_rows()) if target and ratio > target]
    if args.check and missed:
        sys.exit(f"slower than the target: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
