"""Frozen, validated groups of settings that remember which values the user gave."""

from __future__ import annotations

import dataclasses
import reprlib
from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

T = TypeVar("T", bound="Options")


@dataclasses.dataclass(frozen=True)
class Options:
    """Base of a frozen, keyword-only dataclass with named presets and a JSON form."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]]

    def __new__(cls: type[T], **given: Any) -> T:
        check_names(f"{cls.__name__} field", given, [field.name for field in dataclasses.fields(cls)], TypeError)
        self = super().__new__(cls)
        vars(self)["_given"] = dict.fromkeys(given)
        return self

    @classmethod
    def preset(cls: type[T], name: str, **overrides: Any) -> T:
        """The values of a tool that spinguard replaces, with `overrides` on top."""
        check_type("preset", name, str)
        check_names("preset", [name], cls.PRESETS)
        self = cls(**{**cls.PRESETS[name], **overrides})
        vars(self).update(_preset=name, _given=dict.fromkeys(overrides))
        return self

    @classmethod
    def from_dict(cls: type[T], values: Mapping[str, Any]) -> T:
        """The inverse of `to_dict`."""
        fields = dict(values)
        return cls.preset(fields.pop("preset"), **fields) if "preset" in fields else cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """The preset's name, if any, and the values that the user set, ready for JSON."""
        state = vars(self)
        values = {"preset": state["_preset"]} if "_preset" in state else {}
        return values | {name: _thaw(state[name]) for name in state["_given"]}

    def replace(self: T, **fields: Any) -> T:
        """A copy with `fields` changed."""
        return self.from_dict(self.to_dict() | fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    def _freeze_mapping(self, name: str, check_item: Callable[[str, Any], None]) -> None:
        """Validate the mapping in field `name`, and swap it for a read-only copy."""
        mapping = getattr(self, name)
        check_type(name, mapping, Mapping)
        for key, value in mapping.items():
            check_type(f"a key of {name}", key, str)
            check_item(f"{name}[{key!r}]", value)
        vars(self)[name] = MappingProxyType(dict(mapping))


def _thaw(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value) if isinstance(value, frozenset) else value


def check_type(name: str, value: object, *allowed: type) -> None:
    """Raise TypeError unless `value` has one of the `allowed` types. A bool is not an int."""
    if not isinstance(value, allowed) or (isinstance(value, bool) and bool not in allowed):
        raise TypeError(f"{name} must be {' or '.join(kind.__name__ for kind in allowed)}, not {reprlib.repr(value)}")


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Raise unless `value` lies from `low` to `high`. It may be a float only if `low` is."""
    check_type(name, value, *((int, float) if isinstance(low, float) else (int,)))
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {reprlib.repr(value)}")


def check_names(what: str, names: Collection[str], known: Collection[str], error: type[Exception] = ValueError) -> None:
    """Raise `error` for the first of `names` that is not `known`."""
    for name in names:
        if name not in known:
            raise error(f"unknown {what} {reprlib.repr(name)}; choose from {', '.join(known)}")
