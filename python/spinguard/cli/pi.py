"""Set spinguard up as an extension of the Pi coding agent, or remove it."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path

from .options import add_settings_arguments, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["install", "uninstall"], default="install")
    parser.add_argument("--dir", type=Path, help="Pi's folder (default: $PI_CODING_AGENT_DIR, or ~/.pi/agent)")
    add_settings_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..integrations.pi import files

    folder = (args.dir or files.default_folder()).expanduser()
    path = folder / files.SETTINGS
    if args.action == "uninstall":
        print(f"Removed {folder / files.EXTENSION}." if files.uninstall(folder) else f"Not installed in {folder}.")
        return 0

    is_changed = args.preset or args.settings or args.sensitivity
    if path.exists() and not (args.preset or args.settings):
        args.settings = path
    settings = settings_from(args)
    print(f"Installed {files.install(folder)}. Start Pi, or type /reload in one that is running.")
    if is_changed:
        if path.exists():
            print(f"Kept the earlier settings as {shutil.copy(path, f'{path}.bak')}.")
        settings.save(path)
        print(f"Saved the settings in {path}.")
    return 0
