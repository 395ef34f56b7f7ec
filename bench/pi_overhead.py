"""The CPU time that the extension adds to Pi, its child included, at the start and for each streamed piece.

    python bench/pi_overhead.py

It needs `pi` on the PATH, as .ci/hosts/pi.sh installs it.
"""

import resource
import sys
import tempfile
from pathlib import Path

from spinguard.integrations.pi import files

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import events
from support.pi import Home
from support.servers import Upstream, streams
from support.shapes import Writer

PIECES = 10_000
PIECE = 4  # Characters, about one token.


def cpu_seconds(home, upstream, text):
    upstream.play(streams(events.frames(events.chat([("answer", text)], PIECE))))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert home.print("Write something.").stdout == text + "\n"
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    text = Writer().prose(PIECES * PIECE)
    print("| Pi | Start, s | Each piece, µs |\n|---|---|---|")
    for name in "Alone", "With the extension":
        with tempfile.TemporaryDirectory() as root, Upstream() as upstream:
            home = Home(Path(root), upstream.url)
            if name != "Alone":
                files.install(home.folder)
            start, whole = (min(cpu_seconds(home, upstream, each) for _ in range(3)) for each in ("Hello.", text))
            print(f"| {name} | {start:.2f} | {(whole - start) * PIECE / len(text) * 1e6:.0f} |")


if __name__ == "__main__":
    main()
