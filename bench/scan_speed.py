"""The speed of `spinguard scan` on JSON Lines files: python bench/scan_speed.py [--against PYTHON] FILE...

It is timed on every core and on one, beside a script that only reads and parses the file, and beside the spinguard of
another interpreter, such as an earlier release. All run as whole commands, in turn. Each figure is the best of several
runs. CPU time includes the worker processes. The clock means something only on an idle machine.
"""

import argparse
import os
import subprocess
import sys
import time

READ_AND_PARSE = """
import gzip, json, lzma, sys
path = sys.argv[1]
with {"gz": gzip.open, "xz": lzma.open}.get(path[-2:], open)(path, "rt", encoding="utf-8") as lines:
    for line in lines:
        json.loads(line)
"""


def cost(command):
    """Return the seconds on the clock, the CPU seconds, and the peak memory of the largest process in MiB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    # Status 1 stands for loops, but also for a crash.
    if os.waitstatus_to_exitcode(status) not in (0, 1) or "Traceback" in errors:
        sys.exit(errors)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--against", metavar="PYTHON", help="an interpreter with another version of spinguard")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    for path in args.files:
        scan = ["-m", "spinguard", "scan", path]
        commands = {
            "scan": [sys.executable, *scan],
            "scan --jobs 1": [sys.executable, *scan, "--jobs", "1"],
            "read and parse": [sys.executable, "-c", READ_AND_PARSE, path],
            **({"the other scan": [args.against, *scan]} if args.against else {}),
        }
        runs = [{name: cost(command) for name, command in commands.items()} for _ in range(args.runs)]
        best = {name: [min(each) for each in zip(*(run[name] for run in runs), strict=True)] for name in commands}
        print(f"{path}, {os.path.getsize(path) / 1e6:,.0f} MB")
        for name, (clock, cpu, memory) in best.items():
            ratio = clock / best["scan"][0]
            print(f"  {name:<15}{clock:7.2f} s, {ratio:5.2f} times scan's;{cpu:7.2f} s of CPU;{memory:5.0f} MiB")


if __name__ == "__main__":
    main()
