"""Frozen, validated groups of settings that remember which values the user gave.

`import spinguard` loads this module, so it imports other libraries only where it uses them.
"""

from __future__ import annotations

TYPE_CHECKING = False  # `typing` alone takes longer to import than all of spinguard.
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Mapping
    from typing import Any, ClassVar, TypeVar

    T = TypeVar("T", bound="Options")


class Options:
    """Named presets and a JSON form, for a frozen class that takes its fields by keyword: a dataclass, or `Config`."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]]
    _preset: str | None
    _given: tuple[str, ...]

    def __new__(cls: type[T], **given: Any) -> T:
        cls._check_field_names(given)
        self = super().__new__(cls)
        self._remember(None, given)
        return self

    @classmethod
    def preset(cls: type[T], name: str, **overrides: Any) -> T:
        """The values of a tool that spinguard replaces, with `overrides` on top."""
        self = cls(**{**cls._preset_values(name), **overrides})
        self._remember(name, overrides)
        return self

    @classmethod
    def from_dict(cls: type[T], values: Mapping[str, Any]) -> T:
        """The inverse of `to_dict`."""
        fields = dict(values)
        name = fields.pop("preset", None)
        return cls(**fields) if name is None else cls.preset(name, **fields)

    def to_dict(self) -> dict[str, Any]:
        """The preset's name, if any, and only what the user set, so that saved settings gain from better defaults."""
        values = {} if self._preset is None else {"preset": self._preset}
        return values | {name: _thaw(getattr(self, name)) for name in self._given}

    def replace(self: T, **fields: Any) -> T:
        """A copy with `fields` changed."""
        return self.from_dict(self.to_dict() | fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_dict, (self.to_dict(),)

    @classmethod
    def _check_field_names(cls: type[Any], names: Collection[str]) -> None:
        import dataclasses

        check_names(f"{cls.__name__} field", names, [field.name for field in dataclasses.fields(cls)], TypeError)

    @classmethod
    def _preset_values(cls, name: object) -> Mapping[str, Any]:
        if not (isinstance(name, str) and name in cls.PRESETS):
            raise ValueError(f"preset must be one of {', '.join(map(repr, cls.PRESETS))}, not {_brief(name)}")
        return cls.PRESETS[name]

    def _remember(self, preset: str | None, given: Iterable[str]) -> None:
        vars(self).update(_preset=preset, _given=tuple(given))

    def _freeze_mapping(self, name: str, check_item: Callable[[str, Any], None]) -> None:
        """Validate the mapping in field `name`, and swap it for a read-only copy."""
        from collections.abc import Mapping
        from types import MappingProxyType

        mapping = getattr(self, name)
        check_type(name, mapping, Mapping)
        for key, value in mapping.items():
            check_type(f"a key of {name}", key, str)
            check_item(f"{name}[{key!r}]", value)
        vars(self)[name] = MappingProxyType(dict(mapping))


def _thaw(value: Any) -> Any:
    if hasattr(value, "items"):
        return dict(value)
    return sorted(value) if isinstance(value, frozenset) else value


def _brief(value: object) -> str:
    import reprlib

    return reprlib.repr(value)


def check_type(name: str, value: object, *allowed: type) -> None:
    """Raise TypeError unless `value` has one of the `allowed` types. A bool is not an int."""
    if not isinstance(value, allowed) or (isinstance(value, bool) and bool not in allowed):
        raise TypeError(f"{name} must be {' or '.join(kind.__name__ for kind in allowed)}, not {_brief(value)}")


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Raise unless `value` lies from `low` to `high`. It may be a float only if `low` is."""
    check_type(name, value, *((int, float) if isinstance(low, float) else (int,)))
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low:,} to {high:,}, not {_brief(value)}")


def check_names(what: str, names: Collection[str], known: Collection[str], error: type[Exception] = ValueError) -> None:
    """Raise `error` for the first of `names` that is not `known`."""
    for name in names:
        if name not in known:
            raise error(f"unknown {what} {_brief(name)}; choose from {', '.join(known)}")
