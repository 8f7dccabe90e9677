"""Nondeterministic finite automata."""

import dataclasses

import numpy as np

from lamfa_jax.automata import subsets, table
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import MAX_STATES
from lamfa_jax.automata.subsets import EPSILON


@dataclasses.dataclass(frozen=True, eq=False)
class NFA:
    """An immutable automaton that accepts a word if some path from a start does."""

    symbols: tuple[str, ...]
    edges: np.ndarray  # [E, 3] rows of source, symbol index or EPSILON, and target.
    starts: tuple[int, ...]
    accepting: np.ndarray  # [Q] bool.

    def __post_init__(self) -> None:
        symbols, size = table.checked_symbols(self.symbols), np.size(self.accepting)
        accepting = table.frozen("accepting", self.accepting, bool, (size,))
        edges = self.edges if len(self.edges) else np.zeros((0, 3))
        edges = table.frozen("edges", edges, np.int64, (len(edges), 3))
        starts = table.frozen("starts", list(self.starts), np.int64, (len(self.starts),))
        states = np.append(edges[:, ::2], starts)
        if (stray := states[(states < 0) | (states >= size)]).size:
            raise ValueError(f"there is no state {stray[0]} among {size} states")
        if (stray := edges[(edges[:, 1] < EPSILON) | (edges[:, 1] >= len(symbols)), 1]).size:
            raise ValueError(f"there is no symbol {stray[0]} among {len(symbols)} symbols")
        self.__dict__.update(symbols=symbols, edges=edges, accepting=accepting)
        self.__dict__.update(starts=tuple(starts.tolist()))

    def determinize(self, max_states: int = MAX_STATES) -> DFA:
        """The DFA of the reachable sets of states, not minimised. May raise StateLimitError."""
        edges, finals = self.edges.tolist(), np.flatnonzero(self.accepting).tolist()
        readers = [(column,) for column in range(len(self.symbols))]
        return DFA(
            self.symbols, *subsets.determinize(edges, self.starts, finals, readers, max_states)
        )
