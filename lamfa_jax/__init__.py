"""Turns a trained sequence model into a finite automaton and a regex.

The names in `__all__` are the public interface; the modules behind them are
internal. They load on first use, so that reading a saved result needs no JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lamfa_jax import views
from lamfa_jax.version import __version__ as __version__

if TYPE_CHECKING:
    from lamfa_jax.auditing.api import audit
    from lamfa_jax.auditing.watch import watch
    from lamfa_jax.automata.dfa import DFA
    from lamfa_jax.automata.pdfa import PDFA
    from lamfa_jax.automata.regex.dialects import to_dialect
    from lamfa_jax.learners.api import extract_dfa
    from lamfa_jax.learners.lstar.api import extract_lstar
    from lamfa_jax.learners.options import PaperOptions
    from lamfa_jax.learners.passive.api import extract_from_data
    from lamfa_jax.models.acceptor_api import train_acceptor
    from lamfa_jax.models.api import train_model
    from lamfa_jax.results.audit import Audit
    from lamfa_jax.results.result import LStarResult, Result
    from lamfa_jax.results.sources import load_result
    from lamfa_jax.results.timeline import Timeline, load_timeline
    from lamfa_jax.teachers.acceptor import Acceptor, Classifier
    from lamfa_jax.teachers.flax_nnx import from_nnx
    from lamfa_jax.teachers.huggingface import from_hf
    from lamfa_jax.teachers.language_model import LanguageModel
    from lamfa_jax.teachers.pytorch import from_torch
    from lamfa_jax.teachers.pytorch_rnn import from_torch_rnn

__all__ = [
    "DFA",
    "PDFA",
    "Acceptor",
    "Audit",
    "Classifier",
    "LStarResult",
    "LanguageModel",
    "PaperOptions",
    "Result",
    "Timeline",
    "audit",
    "extract_dfa",
    "extract_from_data",
    "extract_lstar",
    "from_hf",
    "from_nnx",
    "from_torch",
    "from_torch_rnn",
    "load_result",
    "load_timeline",
    "to_dialect",
    "train_acceptor",
    "train_model",
    "watch",
]

_HOMES = {
    "DFA": "automata.dfa",
    "PDFA": "automata.pdfa",
    "Acceptor": "teachers.acceptor",
    "Audit": "results.audit",
    "Classifier": "teachers.acceptor",
    "LStarResult": "results.result",
    "LanguageModel": "teachers.language_model",
    "PaperOptions": "learners.options",
    "Result": "results.result",
    "Timeline": "results.timeline",
    "audit": "auditing.api",
    "extract_dfa": "learners.api",
    "extract_from_data": "learners.passive.api",
    "extract_lstar": "learners.lstar.api",
    "from_hf": "teachers.huggingface",
    "from_nnx": "teachers.flax_nnx",
    "from_torch": "teachers.pytorch",
    "from_torch_rnn": "teachers.pytorch_rnn",
    "load_result": "results.sources",
    "load_timeline": "results.timeline",
    "to_dialect": "automata.regex.dialects",
    "train_acceptor": "models.acceptor_api",
    "train_model": "models.api",
    "watch": "auditing.watch",
}

views.renderer = lambda: importlib.import_module(f"{__name__}.report.render")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
