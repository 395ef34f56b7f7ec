"""What spinguard keeps in Pi's folder, and how the extension gets there."""

from __future__ import annotations

import json
import os
import re
import sys
import zlib
from pathlib import Path

SETTINGS = "spinguard.json"
LOG = "spinguard.log"
EXTENSION = "extensions/spinguard.js"

_SOURCE = Path(__file__).with_name("extension.js")
_FIRST_WORDS = b"// spinguard for the Pi coding agent."
_INSTALLED = re.compile(r"(?<=^const INSTALLED = ).*(?=;$)", re.MULTILINE)


def default_folder() -> Path:
    """Where Pi keeps its settings and its extensions."""
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()


def script_version() -> str:
    """Changes whenever the script does. An installed copy outlives an upgrade, and must not talk to the new child."""
    return f"{zlib.crc32(_SOURCE.read_bytes()):08x}"


def install(folder: Path) -> Path:
    """Write the extension, tied to this Python. It is a copy, so that it can still speak once that Python is gone."""
    target = _own_extension(folder)
    installed = json.dumps({"python": sys.executable, "script": script_version()})
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(_INSTALLED.sub(lambda _: installed, _SOURCE.read_text(encoding="utf-8")), encoding="utf-8")
    return target


def uninstall(folder: Path) -> bool:
    """Remove the extension, and say whether it was there. The settings stay."""
    target = _own_extension(folder)
    was_there = target.exists()
    target.unlink(missing_ok=True)
    return was_there


def _own_extension(folder: Path) -> Path:
    target = folder / EXTENSION
    if target.exists() and _FIRST_WORDS not in target.read_bytes():
        raise FileExistsError(f"{target} was not written by spinguard; move it away first")
    return target
