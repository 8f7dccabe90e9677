"""Checks on settings, shared by data sets, training and extraction."""

import math
import numbers
from collections.abc import Collection
from typing import Any


def check_count(
    name: str, value: Any, least: int, most: float = math.inf, *, optional: bool = False
) -> None:
    """Raises ValueError unless `value` is a whole number in that range, or an optional None."""
    if value is None and optional:
        return
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or not least <= value <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}")


def check_number(name: str, value: Any, *, above_zero: bool, below: float | None = None) -> None:
    """Raises ValueError unless `value` is a number from 0, and under `below` if that is given."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and (value > 0 if above_zero else value >= 0) and not (below and value >= below)):
        bounds = "above 0" if above_zero else "of at least 0"
        bounds += f" and below {below:g}" if below else ""
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")


def check_time_limit(seconds: Any) -> None:
    """Raises ValueError unless `seconds` is a number above 0, or None for no limit."""
    real = isinstance(seconds, numbers.Real) and not isinstance(seconds, bool)
    if seconds is not None and not (real and seconds > 0):
        raise ValueError(
            f"time_limit must be a number above 0, or inf for no limit, not {seconds!r}"
        )


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    """Raises ValueError, listing the choices, unless `name` is one of them."""
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
