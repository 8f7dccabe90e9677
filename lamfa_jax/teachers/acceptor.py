"""The two forms in which `extract_lstar` takes a network that accepts or rejects words."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamfa_jax.automata.table import Word, checked_symbols
from lamfa_jax.teachers.language_model import in_token_order

MAX_SYMBOLS = 50_000


@dataclasses.dataclass(frozen=True, eq=False)
class Acceptor:
    """A recurrent network that reads a word one symbol at a time.

    The functions get NumPy arrays, and may return NumPy or JAX arrays. One that returns JAX
    arrays is called with a few batch sizes only, so that little is compiled.

    Attributes:
      symbols: The text of each symbol index.
      initial_state: `[D]`, the whole recurrent state: every layer, and an LSTM's c and h.
      step: `(states [B, D], symbol indices [B]) -> states [B, D]`.
      accepts: `states [B, D] -> bool [B]`.
    """

    symbols: Sequence[str]
    initial_state: Any
    step: Callable[[Any, Any], Any]
    accepts: Callable[[Any], Any]

    def __post_init__(self) -> None:
        _check_callable(step=self.step, accepts=self.accepts)
        expected = "initial_state must be one vector of numbers, of shape [D]"
        try:
            state = np.array(self.initial_state)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{expected}: {error}") from error
        if state.ndim != 1 or not state.size or not np.can_cast(state.dtype, float, "same_kind"):
            raise ValueError(
                f"{expected}, not {state.dtype} of shape {state.shape}; "
                "join the parts of a state end to end"
            )
        if np.isnan(state).any():
            raise ValueError("initial_state holds NaN")
        self.__dict__.update(symbols=_alphabet(self.symbols), initial_state=state)


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """Any function that labels whole words, such as a transformer.

    Attributes:
      symbols: The alphabet.
      classify: `list of B words -> bool [B]`. A word is a tuple of symbols. The words of a
        batch differ in length, and one may be empty.
    """

    symbols: Sequence[str]
    classify: Callable[[list[Word]], Any]

    def __post_init__(self) -> None:
        _check_callable(classify=self.classify)
        self.__dict__.update(symbols=_alphabet(self.symbols))


def _alphabet(symbols: Any) -> tuple[str, ...]:
    ordered: Any = in_token_order(symbols)
    if not 1 <= len(ordered) <= MAX_SYMBOLS:
        raise ValueError(f"there must be from 1 to {MAX_SYMBOLS:,} symbols, not {len(ordered):,}")
    return checked_symbols(ordered)


def _check_callable(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise ValueError(f"{name} must be a function, not a {type(function).__name__}")
