"""Runs the README's first example and `spinguard scan` on whichever spinguard this Python has installed."""

import subprocess
import sys
from pathlib import Path

import spinguard

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from support.docs import examples  # noqa: E402

assert Path(spinguard.__file__).is_relative_to(sys.prefix), spinguard.__file__
exec(examples("README.md")[0].code, {})
scan = subprocess.run(
    [Path(sys.executable).with_name("spinguard"), "scan", ROOT / "examples/sea-poem.txt"],
    text=True,
    capture_output=True,
)
assert (scan.returncode, scan.stderr) == (1, ""), scan
print(scan.stdout.splitlines()[-1])
