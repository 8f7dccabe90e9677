"""Turns a trained sequence model into a finite automaton and a regex.

The names in `__all__` are the public interface; the modules behind them are
internal. They load on first use, so that reading a saved result needs no JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lamfa_jax.automata.dfa import DFA
    from lamfa_jax.automata.pdfa import PDFA
    from lamfa_jax.extraction.api import extract_dfa
    from lamfa_jax.extraction.options import PaperOptions
    from lamfa_jax.models.api import train_model
    from lamfa_jax.models.language_model import LanguageModel
    from lamfa_jax.results.result import Result
    from lamfa_jax.results.storage import load_result

__version__ = "0.1.0"
__all__ = [
    "DFA",
    "PDFA",
    "LanguageModel",
    "PaperOptions",
    "Result",
    "extract_dfa",
    "load_result",
    "train_model",
]

_HOMES = {
    "DFA": "automata.dfa",
    "PDFA": "automata.pdfa",
    "LanguageModel": "models.language_model",
    "PaperOptions": "extraction.options",
    "Result": "results.result",
    "extract_dfa": "extraction.api",
    "load_result": "results.storage",
    "train_model": "models.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
