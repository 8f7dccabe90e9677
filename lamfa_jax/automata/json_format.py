"""Automata as plain JSON values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA

# Each table's name, the NumPy kinds that may spell it, and those kinds in words.
_DELTA = ("delta", "iu", "whole numbers")
_TABLES = {
    "dfa": (_DELTA, ("accepting", "b", "true or false")),
    "pdfa": (_DELTA, ("probs", "iuf", "numbers"), ("allowed", "b", "true or false")),
}


def to_json(
    automaton: DFA | PDFA, store: Callable[[np.ndarray], Any] = np.ndarray.tolist
) -> dict[str, Any]:
    """The automaton as a JSON object. `store` turns each table into a JSON value."""
    kind = "dfa" if isinstance(automaton, DFA) else "pdfa"
    data: dict[str, Any] = {"kind": kind, "symbols": list(automaton.symbols)}
    data.update({name: store(getattr(automaton, name)) for name, _, _ in _TABLES[kind]})
    if isinstance(automaton, PDFA):
        data["stream_length"] = automaton.stream_length
    return data


def from_json(data: Any, fetch: Callable[[Any], np.ndarray] = np.asarray) -> DFA | PDFA:
    """The inverse of `to_json`, where `fetch` undoes its `store`. Raises ValueError."""
    if not isinstance(data, dict) or data.get("kind") not in tuple(_TABLES):
        raise ValueError('expected an object whose "kind" is "dfa" or "pdfa"')
    if not isinstance(data.get("symbols"), list):
        raise ValueError('"symbols" must be a list')
    tables: dict[str, Any] = {}
    for name, kinds, in_words in _TABLES[data["kind"]]:
        if name not in data:
            raise ValueError(f'"{name}" is missing')
        try:
            tables[name] = table = fetch(data[name])
        except ValueError as error:
            raise ValueError(f'the rows of "{name}" differ in length') from error
        # A cast would read the string "false" as true.
        if table.size and table.dtype.kind not in kinds:
            raise ValueError(f'"{name}" must hold {in_words}')
    if data["kind"] == "dfa":
        return DFA(tuple(data["symbols"]), **tables)
    return PDFA(tuple(data["symbols"]), **tables, stream_length=data.get("stream_length"))
