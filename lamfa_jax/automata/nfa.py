"""Nondeterministic finite automata and the subset construction."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from lamfa_jax.automata import table
from lamfa_jax.automata.bits import mask_of, members
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import (
    MAX_STATES,
    MAX_SUBSET_STEPS,
    Budget,
    StateLimitError,
    check_table_size,
    explore,
)

EPSILON = -1  # In place of a symbol's index, on an edge that reads nothing.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NFA:
    """An immutable automaton that accepts a word if some path from a start does."""

    symbols: tuple[str, ...]
    edges: np.ndarray  # [E, 3] rows of source, symbol index or EPSILON, and target.
    starts: tuple[int, ...]
    accepting: np.ndarray  # [Q] bool.

    def __post_init__(self) -> None:
        symbols = table.checked_symbols(self.symbols)
        accepting = table.frozen("accepting", self.accepting, bool, (np.size(self.accepting),))
        edges = _integers("edges", self.edges if len(self.edges) else np.zeros((0, 3), int))
        edges = table.frozen("edges", edges, np.int64, (len(edges), 3))
        starts = tuple(_integers("starts", list(self.starts)).tolist())
        states = np.concatenate([edges[:, 0], edges[:, 2], np.array(starts, np.int64)])
        stray = states[(states < 0) | (states >= len(accepting))]
        if stray.size:
            raise ValueError(f"there is no state {stray[0]} among {len(accepting)} states")
        stray = edges[(edges[:, 1] < EPSILON) | (edges[:, 1] >= len(symbols)), 1]
        if stray.size:
            raise ValueError(f"there is no symbol {stray[0]} among {len(symbols)} symbols")
        self.__dict__.update(symbols=symbols, edges=edges, starts=starts, accepting=accepting)

    def __repr__(self) -> str:
        return f"NFA({len(self.accepting)} states over {len(self.symbols)} symbols)"

    @classmethod
    def from_table(
        cls, symbols: Sequence[str], edges: np.ndarray, start: int, accepting: np.ndarray
    ) -> "NFA":
        """Builds an NFA from `edges[source, symbol, target]` ([Q, V, Q] bool)."""
        shape = (np.size(accepting), len(symbols), np.size(accepting))
        present = table.frozen("edges", edges, bool, shape)
        return cls(tuple(symbols), np.argwhere(present), (start,), accepting)

    @functools.cached_property
    def _targets(self) -> dict[tuple[int, int], list[int]]:
        targets: dict[tuple[int, int], list[int]] = {}
        for source, column, target in self.edges.tolist():
            targets.setdefault((source, column), []).append(target)
        return targets

    def _closure(self, states: Iterable[int]) -> list[int]:
        """These states and all that they reach without reading a symbol."""
        found = set(states)
        queue = list(found)
        for state in queue:
            for target in self._targets.get((state, EPSILON), ()):
                if target not in found:
                    found.add(target)
                    queue.append(target)
        return queue

    def accepts(self, word: Iterable[str]) -> bool:
        """Whether the word is in the language. One with an unknown symbol is not."""
        column = {symbol: index for index, symbol in enumerate(self.symbols)}
        states = self._closure(self.starts)
        for symbol in word:
            if symbol not in column:
                return False
            moves = (self._targets.get((state, column[symbol]), ()) for state in states)
            states = self._closure(target for targets in moves for target in targets)
        return bool(self.accepting[states].any())

    def determinize(self, max_states: int = MAX_STATES) -> DFA:
        """The DFA of the reachable sets of states, not minimised.

        Raises StateLimitError past `max_states` sets, or when the sets are so large that
        finding them takes more than 250 steps for each state allowed.
        """
        if len(self.accepting) > max(max_states, MAX_STATES):
            raise StateLimitError(
                f"an NFA may have at most {max(max_states, MAX_STATES):,} states, "
                f"but this one has {len(self.accepting):,}"
            )
        budget = Budget(MAX_SUBSET_STEPS * max(max_states, MAX_STATES) // MAX_STATES)
        moves, columns = self._moves(budget)
        width = max(columns, default=-1) + 1

        def successors(subset: int) -> list[int]:
            row = [0] * width
            for state in members(subset):
                budget.spend(1 + len(moves[state]) // 4)
                for column, targets in moves[state]:
                    row[column] |= targets
            budget.spend(width)
            return row

        start = mask_of(self._closure(self.starts))
        subsets, delta = explore(start, successors, max_states=max_states)
        check_table_size(len(delta), len(self.symbols))
        final = mask_of(np.flatnonzero(self.accepting).tolist())
        return DFA(self.symbols, delta[:, columns], np.array([s & final > 0 for s in subsets]))

    def _moves(self, budget: Budget) -> tuple[list[list[tuple[int, int]]], list[int]]:
        """Each state's (column, closed set of targets) pairs, and each symbol's column.

        Symbols with the same edges share a column.
        """

        @functools.cache
        def closed(targets: tuple[int, ...]) -> int:
            states = self._closure(targets)
            budget.spend(1 + len(states) // 4 + max(states) // 128)
            return mask_of(states)

        by_symbol: list[list[tuple[int, tuple[int, ...]]]] = [[] for _ in self.symbols]
        for (source, symbol), targets in sorted(self._targets.items()):
            if symbol != EPSILON:
                by_symbol[symbol].append((source, tuple(targets)))
        distinct: dict[tuple[tuple[int, tuple[int, ...]], ...], int] = {}
        columns = [distinct.setdefault(tuple(edges), len(distinct)) for edges in by_symbol]
        moves: list[list[tuple[int, int]]] = [[] for _ in self.accepting]
        for edges, column in distinct.items():
            for source, reached in edges:
                moves[source].append((column, closed(reached)))
        return moves, columns


def _integers(name: str, values: np.ndarray | list[int]) -> np.ndarray:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {array.dtype}")
    return array
