"""`import spinguard` against `import json`, in CPU time, each the best of many fresh interpreters."""

import subprocess
import sys

PROBE = "import time; began = time.process_time(); import {}; print(time.process_time() - began)"


def seconds(module):
    return float(subprocess.check_output([sys.executable, "-I", "-c", PROBE.format(module)]))


if __name__ == "__main__":
    ours, yardstick = map(min, zip(*((seconds("spinguard"), seconds("json")) for _ in range(30)), strict=True))
    print(f"import spinguard: {ours * 1e3:.1f} ms, {ours / yardstick:.2f} times import json")
