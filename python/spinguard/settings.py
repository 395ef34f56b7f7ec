"""Everything that a user can set, and its file."""

from __future__ import annotations

import dataclasses
import fnmatch
import json
import os
import reprlib
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, get_args

from spinguard._options import check_names, check_type
from spinguard.config import Config
from spinguard.policy_config import Policy
from spinguard.tools_config import ToolConfig

VERSION = 1
MAX_BYTES = 1 << 20
MAX_MODEL_NAME = 1024
"""Characters. A client chooses the name, so a longer one is not matched against patterns."""

StopAs = Literal["length", "repetition", "error"]

_SECTIONS: dict[str, Any] = {"config": Config, "tools": ToolConfig, "policy": Policy}
_SWITCHES = ("enabled", "shadow", "end_thought", "request_options")
_BY_MODEL = (*_SECTIONS, *_SWITCHES, "stop_as")


@dataclasses.dataclass(frozen=True)
class Settings:
    """Everything that a user can set. docs/settings.md describes the file.

    Attributes:
        config: What counts as a loop in text.
        tools: What counts as a loop of tool calls.
        policy: What recovery does after a loop.
        enabled: The switch for them all.
        shadow: Whether a server only reports loops, and changes no reply.
        stop_as: How a server's stop reads to its client: as a token limit, as a repetition or as an error.
        end_thought: Whether an engine ends a looping thought and lets the model answer, rather than stop the request.
        request_options: Whether a request may change these settings for itself.
        models: Changes for some models, by name or by a pattern with `*`, each shaped like the settings file.
        records: The file that gets a line of JSON for each loop. With None, the log gets them.
        record_text: Whether those records hold a sample of the model's text.
    """

    config: Config = dataclasses.field(default_factory=Config)
    tools: ToolConfig = dataclasses.field(default_factory=ToolConfig)
    policy: Policy = dataclasses.field(default_factory=Policy)
    enabled: bool = True
    _: dataclasses.KW_ONLY
    shadow: bool = False
    stop_as: StopAs = "length"
    end_thought: bool = True
    request_options: bool = True
    models: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict, hash=False)
    records: str | os.PathLike[str] | None = None
    record_text: bool = False

    def __post_init__(self) -> None:
        for name, kind in {**_SECTIONS, **dict.fromkeys((*_SWITCHES, "record_text"), bool), "models": Mapping}.items():
            check_type(name, getattr(self, name), kind)
        check_names("stop_as", [self.stop_as], get_args(StopAs))
        if self.records is not None:
            check_type("records", self.records, str, os.PathLike)
            vars(self)["records"] = os.fspath(self.records)
        by_model = {name: self._changed_for(name, changes) for name, changes in self.models.items()}
        vars(self).update(_by_model=by_model, models=MappingProxyType(_copied(self.models)))

    @classmethod
    def preset(cls, name: str) -> Settings:
        """All the behaviour of "pi-no-spin" or "pi-repetition-guard"."""
        return cls(policy=Policy.preset(name), tools=ToolConfig.preset(name), config=Config.preset(name))

    def replace(self, **fields: Any) -> Settings:
        """A copy with `fields` changed."""
        return dataclasses.replace(self, **fields)

    def for_model(self, model: str | None) -> Settings:
        """The settings with the changes for `model`: those under its name, or else the first pattern that fits."""
        by_model: dict[str, Settings] = vars(self)["_by_model"]
        if not by_model or not isinstance(model, str) or len(model) > MAX_MODEL_NAME:
            return self
        fitting = (settings for pattern, settings in by_model.items() if fnmatch.fnmatchcase(model, pattern))
        return by_model.get(model) or next(fitting, self)

    def to_dict(self) -> dict[str, Any]:
        """The version and what the user set, ready for JSON."""
        values: dict[str, Any] = {"version": VERSION}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name in _SECTIONS or field.name == "models":
                if section := _copied(value) if field.name == "models" else value.to_dict():
                    values[field.name] = section
            elif value != field.default:
                values[field.name] = value
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Settings:
        """The inverse of `to_dict`. A key that is missing or null takes its default."""
        if not isinstance(values, Mapping):
            raise TypeError(f"the settings must be a JSON object, not {reprlib.repr(values)}")
        fields = dict(values)
        version = fields.pop("version", None)
        if version is None:
            raise ValueError(f'the version is missing; add "version": {VERSION}')
        if type(version) is not int or version != VERSION:
            raise ValueError(f"unknown version {reprlib.repr(version)}; this release reads version {VERSION}")
        return cls()._changed(fields, [field.name for field in dataclasses.fields(cls)])

    def _changed(self, changes: Mapping[str, Any], known: Collection[str]) -> Settings:
        """A copy with `changes`, in the file's form, on top. A section that names a preset starts afresh."""
        fields = {name: value for name, value in changes.items() if value is not None}
        check_names("section", fields, known)
        for name in fields.keys() & _SECTIONS.keys():
            check_type(name, fields[name], Mapping)
            with _naming(name):
                kept = {} if "preset" in fields[name] else getattr(self, name).to_dict()
                fields[name] = _SECTIONS[name].from_dict({**kept, **fields[name]})
        return self.replace(**{"models": {}, **fields})

    def _changed_for(self, model: str, changes: Mapping[str, Any]) -> Settings:
        check_type("a key of models", model, str)
        place = f"models[{reprlib.repr(model)}]"
        check_type(place, changes, Mapping)
        with _naming(place):
            return self._changed(changes, _BY_MODEL)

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


@contextmanager
def _naming(place: str) -> Iterator[None]:
    """Say in an error where in the settings it arose."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"{place}: {error}") from None


def _copied(value: Any) -> Any:
    """A deep copy of validated settings, ready for JSON."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return sorted(value) if isinstance(value, list | tuple | set | frozenset) else value


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"the key {reprlib.repr(key)} appears twice")
        values[key] = value
    return values
