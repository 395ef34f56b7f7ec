"""Everything that a user can set, and its file."""

from __future__ import annotations

import dataclasses
import json
import os
import reprlib
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spinguard._options import check_names, check_type
from spinguard.config import Config
from spinguard.policy.config import Policy
from spinguard.tools.config import ToolConfig

VERSION = 1
MAX_BYTES = 1 << 20

_SECTIONS: dict[str, Any] = {"config": Config, "tools": ToolConfig, "policy": Policy}


@dataclasses.dataclass(frozen=True)
class Settings:
    """The text guard's `config`, the tool guard's `tools`, the recovery `policy`, and the switch for them all."""

    config: Config = dataclasses.field(default_factory=Config)
    tools: ToolConfig = dataclasses.field(default_factory=ToolConfig)
    policy: Policy = dataclasses.field(default_factory=Policy)
    enabled: bool = True

    def __post_init__(self) -> None:
        for name, kind in {**_SECTIONS, "enabled": bool}.items():
            check_type(name, getattr(self, name), kind)

    @classmethod
    def preset(cls, name: str) -> Settings:
        """All the behaviour of "pi-no-spin" or "pi-repetition-guard"."""
        return cls(policy=Policy.preset(name), tools=ToolConfig.preset(name), config=Config.preset(name))

    def replace(self, **fields: Any) -> Settings:
        """A copy with `fields` changed."""
        return dataclasses.replace(self, **fields)

    def to_dict(self) -> dict[str, Any]:
        """The version and what the user set, ready for JSON."""
        sections = {name: values for name in _SECTIONS if (values := getattr(self, name).to_dict())}
        return {"version": VERSION, **sections, **({} if self.enabled else {"enabled": False})}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Settings:
        """The inverse of `to_dict`. A section that is missing or null takes its defaults."""
        if not isinstance(values, Mapping):
            raise TypeError(f"the settings must be a JSON object, not {reprlib.repr(values)}")
        fields = {name: value for name, value in values.items() if value is not None}
        if "version" not in fields:
            raise ValueError(f'the version is missing; add "version": {VERSION}')
        version = fields.pop("version")
        if type(version) is not int or version != VERSION:
            raise ValueError(f"unknown version {reprlib.repr(version)}; this release reads version {VERSION}")
        check_names("section", fields, [*_SECTIONS, "enabled"])
        for name in fields.keys() & _SECTIONS.keys():
            check_type(name, fields[name], Mapping)
            try:
                fields[name] = _SECTIONS[name].from_dict(fields[name])
            except (TypeError, ValueError) as error:
                raise type(error)(f"{name}: {error}") from None
        return cls(**fields)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Settings:
        """Read a settings file. Raises OSError if it cannot be read, and ValueError if it is not valid."""
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        try:
            if len(data) > MAX_BYTES:
                raise ValueError(f"a settings file has at most {MAX_BYTES:,} bytes")
            return cls.from_dict(json.loads(data, object_pairs_hook=_without_duplicates))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path}: not UTF-8 text ({error.reason} at byte {error.start})") from None
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"{path}: not valid JSON: {error}") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a settings file, and its folder if need be. A crash leaves the old file or the new one, whole."""
        data = (json.dumps(self.to_dict(), indent=2) + "\n").encode()
        if len(data) > MAX_BYTES:
            raise ValueError(f"these settings take {len(data):,} bytes; a settings file has at most {MAX_BYTES:,}")
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"the key {reprlib.repr(key)} appears twice")
        values[key] = value
    return values
