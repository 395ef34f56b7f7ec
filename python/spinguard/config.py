"""Settings of the text signals. The native core holds their defaults and ranges."""

from __future__ import annotations

from spinguard import _core
from spinguard._options import Options

TYPE_CHECKING = False  # `typing` alone takes longer to import than all of spinguard.
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any, NoReturn

_PLAIN_PERIODICITY = {
    "min_span": 0,
    "variation": False,
    "recycled": False,
    "counting": False,
    "salad": False,
    "use_prompt": False,
}

PRESETS: dict[str, dict[str, object]] = {
    "pi-no-spin": {
        **_PLAIN_PERIODICITY,
        "min_unit": 4,
        "max_unit": 300,
        "min_repeats": 7,
        "ignore_blank": True,
        "ignore_chars": "─.",
    },
    "pi-repetition-guard": {
        **_PLAIN_PERIODICITY,
        "min_unit": 30,
        "max_unit": 4096,
        "min_repeats": 2,
        "variation": True,
        "variation_literal": True,
        "variation_overlap": 0.7,
        "variation_share": 0.9,
        "variation_span": 0,
        "variation_window": 20,
    },
}


class Config(Options, _core.Config):
    """Frozen, validated settings that any number of guards can share. docs/api.md lists the fields."""

    PRESETS = PRESETS

    def __init__(self, **fields: Any) -> None:
        preset = fields.pop("preset", None)
        if "_built" in vars(self):
            raise AttributeError("a Config is frozen; use replace() for a changed copy")
        chosen = fields if preset is None else {**self._preset_values(preset), **fields}
        # Whoever switches both of these off asks for exact repetition alone, unless they name another kind.
        fuzzy = chosen.get("variation") is not False or chosen.get("recycled") is not False
        _core.Config.__init__(self, **{"counting": fuzzy, "salad": fuzzy, **chosen})
        self._remember(preset, fields)
        vars(self)["_built"] = True

    @classmethod
    def _check_field_names(cls, names: Collection[str]) -> None:
        """The core checks them."""

    @classmethod
    def vllm(cls, max_pattern_size: int, min_pattern_size: int = 0, min_count: int = 0) -> Config:
        """vLLM's `repetition_detection`. It fires on the same token, whether or not there is a vocabulary."""
        sizes = {"max_pattern_size": max_pattern_size, "min_pattern_size": min_pattern_size, "min_count": min_count}
        for name, value in sizes.items():
            if isinstance(value, bool) or not hasattr(value, "__index__"):
                raise TypeError(f"{name} must be an int, not {type(value).__name__}")
        if max_pattern_size < 0:
            raise ValueError(f"max_pattern_size must be 0 or more, not {max_pattern_size}")
        if not 0 <= min_pattern_size <= max_pattern_size:
            raise ValueError(
                f"min_pattern_size must be from 0 to max_pattern_size ({max_pattern_size}), not {min_pattern_size}"
            )
        if max_pattern_size == 0:
            return cls(periodic=False, **_PLAIN_PERIODICITY)
        if min_count < 2:
            raise ValueError(f"min_count must be 2 or more when max_pattern_size is above 0, not {min_count}")
        rule = {"min_unit": min_pattern_size or 1, "max_unit": max_pattern_size, "min_repeats": min_count}
        return cls(raw_ids=True, **rule, **_PLAIN_PERIODICITY)

    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self.FIELDS)

    def __eq__(self, other: object) -> bool:
        return self._values() == other._values() if isinstance(other, Config) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a Config is frozen; use replace({name}=...) for a changed copy")
