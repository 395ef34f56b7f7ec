"""The `spinguard` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from spinguard import __version__

_COMMANDS = ("scan", "serve", "records", "pi", "bench")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status."""
    parser = argparse.ArgumentParser(prog="spinguard", description="Stop language models that are stuck in a loop.")
    parser.add_argument("--version", action="version", version=f"spinguard {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    argv = sys.argv[1:] if argv is None else argv
    needed = argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS  # The others would only slow the start.
    modules = {name: import_module(f"{__name__}.{name}") for name in needed}
    for name, module in modules.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    args = parser.parse_args(argv)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal may not know the model's script.
    try:
        status: int = modules[args.command].run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `spinguard scan logs | head`. Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ImportError, OSError, ValueError) as error:
        print(f"spinguard {args.command}: error: {error}", file=sys.stderr)
        return 2
    return status
