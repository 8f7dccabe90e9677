"""Checks on settings, shared by data sets and training."""

import numbers
from collections.abc import Collection


def check_count(name: str, value: object, *, least: int, optional: bool = False) -> None:
    """Raises ValueError unless `value` is a whole number from `least` up, or an optional None."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    """Raises ValueError, listing the choices, unless `name` is one of them."""
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
