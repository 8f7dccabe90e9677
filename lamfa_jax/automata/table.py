"""What every deterministic automaton here is made of: symbols and a total table."""

import collections
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

# A word is a sequence of symbol texts. A `str` is read one character a symbol.
Word = tuple[str, ...]


def checked_symbols(symbols: Iterable[str]) -> tuple[str, ...]:
    """The symbols as a tuple, if they are distinct, non-empty strings."""
    symbols = tuple(symbols)
    for symbol in symbols:
        if not isinstance(symbol, str) or not symbol:
            raise ValueError(f"a symbol must be a non-empty string, not {symbol!r}")
    repeated = [symbol for symbol, count in collections.Counter(symbols).items() if count > 1]
    if repeated:
        raise ValueError(f"symbols must be distinct, but {repeated[0]!r} appears more than once")
    return tuple(str(symbol) for symbol in symbols)


def in_order(symbols: Iterable[str]) -> list[str]:
    """Numbers by their size, and then the rest."""
    return sorted(symbols, key=lambda s: (len(s) if s.isdecimal() else math.inf, s))


def frozen(name: str, values: Any, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only copy of `values`, which must have the given shape."""
    given = np.asarray(values)
    if given.size and np.issubdtype(dtype, np.integer) and given.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {given.dtype}")
    array: np.ndarray = given.astype(dtype)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {shape}")
    if dtype is bool and (array != given).any():
        raise ValueError(f"{name} must hold booleans")
    array.flags.writeable = False
    return array


def checked_delta(delta: Any, symbols: Sequence[str]) -> np.ndarray:
    """A read-only [Q, V] table in which every entry is one of the Q states."""
    given = np.asarray(delta)
    if given.ndim != 2 or not len(given):
        raise ValueError(f"delta must be a [states, symbols] table, not of shape {given.shape}")
    checked = frozen("delta", given, np.int32, (len(given), len(symbols)))
    for state in (given.min(initial=0), given.max(initial=0)):
        if not 0 <= state < len(given):
            raise ValueError(f"delta leads to state {state}, but there are {len(given)} states")
    return checked
