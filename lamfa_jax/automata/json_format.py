"""Automata as plain JSON values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import check_table_size
from lamfa_jax.automata.pdfa import PDFA

# Each table's name, the NumPy kinds that may spell it, and those kinds in words.
_DELTA = ("delta", "iu", "whole numbers")
_TABLES = {
    "dfa": (_DELTA, ("accepting", "b", "true or false")),
    "pdfa": (_DELTA, ("probs", "iuf", "numbers"), ("allowed", "b", "true or false")),
}
# Past this size, a row that is mostly one value lists only its other cells. A table over
# thousands of symbols would otherwise take hundreds of megabytes to say "forbidden".
MAX_PLAIN_CELLS = 2_000_000


def rows(table: np.ndarray) -> list[Any]:
    """A table in JSON's types. A sparse row is `{"*": common value, "column": value, ...}`."""
    if table.size <= MAX_PLAIN_CELLS or table.ndim < 2:
        return table.tolist()
    written = []
    for row in table:
        common = np.partition(row, len(row) // 2)[len(row) // 2]  # A majority holds the median.
        others = np.flatnonzero(row != common).tolist()
        if 4 * len(others) > len(row):
            written.append(row.tolist())
        else:
            written.append({"*": common.item()} | {str(x): row.item(x) for x in others})
    return written


def _full_row(row: Any, width: int) -> np.ndarray:
    if not isinstance(row, dict):
        return np.asarray(row)
    columns = [int(key) for key in row if key != "*"]
    if "*" not in row or not all(0 <= column < width for column in columns):
        raise ValueError("a sparse row has no common value, or a stray column")
    place = np.zeros(width, int)
    place[columns] = np.arange(1, len(row))
    return np.array([row["*"], *(x for key, x in row.items() if key != "*")])[place]


def to_json(automaton: DFA | PDFA, store: Callable[[np.ndarray], Any] = rows) -> dict[str, Any]:
    """The automaton as a JSON object. `store` turns each table into a JSON value."""
    kind = "dfa" if isinstance(automaton, DFA) else "pdfa"
    data: dict[str, Any] = {"kind": kind, "symbols": list(automaton.symbols)}
    data.update({name: store(getattr(automaton, name)) for name, _, _ in _TABLES[kind]})
    if isinstance(automaton, PDFA):
        data["stream_length"] = automaton.stream_length
    return data


def from_json(data: Any) -> DFA | PDFA:
    """The inverse of `to_json`, whose tables may be arrays too. Raises ValueError."""
    if not isinstance(data, dict) or data.get("kind") not in tuple(_TABLES):
        raise ValueError('expected an object whose "kind" is "dfa" or "pdfa"')
    if not isinstance(data.get("symbols"), list):
        raise ValueError('"symbols" must be a list')
    tables: dict[str, Any] = {}
    for name, kinds, in_words in _TABLES[data["kind"]]:
        if name not in data:
            raise ValueError(f'"{name}" is missing')
        table, width = data[name], len(data["symbols"]) + (name != "delta")
        is_sparse = isinstance(table, list) and any(isinstance(row, dict) for row in table)
        if is_sparse:
            check_table_size(len(table) - 1, len(data["symbols"]))
        try:
            table = np.asarray([_full_row(row, width) for row in table] if is_sparse else table)
        except ValueError as error:
            raise ValueError(f'the rows of "{name}" differ in length, or are damaged') from error
        tables[name] = table
        # A cast would read the string "false" as true.
        if table.size and table.dtype.kind not in kinds:
            raise ValueError(f'"{name}" must hold {in_words}')
    if data["kind"] == "dfa":
        return DFA(tuple(data["symbols"]), **tables)
    return PDFA(tuple(data["symbols"]), **tables, stream_length=data.get("stream_length"))
