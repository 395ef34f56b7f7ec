"""The extension's child process. It reads an event on each line of its input, and answers each with a line."""

from __future__ import annotations

import json
import logging
import signal
import sys
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from spinguard.integrations.pi.files import LOG, SETTINGS, script_version
from spinguard.integrations.pi.session import Session

LOG_BYTES = 1_000_000


def _receive() -> Any:
    line = sys.stdin.buffer.readline()
    if not line:
        sys.exit()  # Pi has gone.
    return json.loads(line)


def _exchange(answer: object) -> Any:
    print(json.dumps(answer), flush=True)
    return _receive()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches us too, but is meant for Pi.
    event = _receive()
    if event.pop("script", None) != script_version():
        sys.exit("the extension is of another version of spinguard; run `spinguard pi install`, then /reload")
    folder = Path(event.pop("folder"))
    log = RotatingFileHandler(folder / LOG, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
    logging.basicConfig(handlers=[log], level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    session = Session(folder / SETTINGS, lambda: _exchange({"wants_context": True}))
    while True:
        event = _exchange(session.handle(**event))


if __name__ == "__main__":
    main()
