"""Imports of the libraries that only an optional extra installs."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{error.name} is not installed. It comes with spinguard[{extra}]:"
            f' in a clone of spinguard, run pip install ".[{extra}]"'
        ) from error
