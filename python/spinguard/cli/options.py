"""The flags that choose settings, the same for every subcommand."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from spinguard.config import PRESETS

if TYPE_CHECKING:
    from spinguard.settings import Settings


def add_settings_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --preset, --settings and --sensitivity."""
    base = parser.add_mutually_exclusive_group()
    base.add_argument("--preset", choices=PRESETS, help="use the rules of another tool")
    base.add_argument("--settings", metavar="FILE", help="use a saved settings file")
    parser.add_argument("--sensitivity", metavar="LEVEL", help="low, normal or high: high needs the least evidence")


def settings_from(args: argparse.Namespace) -> Settings:
    """Return the settings that those flags name. Raises OSError or ValueError for a bad settings file."""
    from spinguard.settings import Settings

    if args.settings is not None:
        settings = Settings.load(args.settings)
    else:
        settings = Settings.preset(args.preset) if args.preset else Settings()
    if args.sensitivity:
        return settings.replace(config=settings.config.replace(sensitivity=args.sensitivity))
    return settings
