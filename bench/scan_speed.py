"""`spinguard scan` against only reading and parsing the same JSON Lines file: python bench/scan_speed.py FILE...

Both run as whole commands, in turn. Each figure is the best of several runs.
"""

import os
import subprocess
import sys
import time

READ_AND_PARSE = """
import gzip, json, lzma, sys
path = sys.argv[1]
with {"gz": gzip.open, "xz": lzma.open}.get(path[-2:], open)(path, "rt", encoding="utf-8") as lines:
    for line in lines:
        json.loads(line)["text"]
"""
RUNS = 5


def cost(*arguments):
    """Return the CPU seconds, the seconds on the clock and the peak memory in MiB."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024


if __name__ == "__main__":
    for path in sys.argv[1:]:
        runs = [(*cost("-m", "spinguard", "scan", path), *cost("-c", READ_AND_PARSE, path)) for _ in range(RUNS)]
        cpu, clock, memory, base_cpu, base_clock, _ = map(min, zip(*runs, strict=True))
        print(
            f"{path}: {os.path.getsize(path) / 1e6:,.0f} MB in {cpu:.2f} s and {memory:.0f} MiB;"
            f" {cpu / base_cpu:.2f} times the CPU of reading and parsing, {clock / base_clock:.2f} times the clock"
        )
