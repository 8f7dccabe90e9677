"""Deterministic finite automata: membership, minimisation and exact comparison."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lamfa_jax import views
from lamfa_jax.automata import table
from lamfa_jax.automata.explore import StateLimitError, distance_to, reachable
from lamfa_jax.automata.partition import equivalence_classes
from lamfa_jax.automata.table import Word

MAX_STATE_PAIRS = 2_000_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class DFA:
    """An immutable automaton with a total transition table and start state 0.

    A forbidden step leads to a state from which nothing is accepted.
    """

    symbols: tuple[str, ...]
    delta: np.ndarray  # [Q, V] successor of each state under each symbol.
    accepting: np.ndarray  # [Q] bool.

    def __post_init__(self) -> None:
        symbols = table.checked_symbols(self.symbols)
        delta = table.checked_delta(self.delta, symbols)
        accepting = table.frozen("accepting", self.accepting, bool, (len(delta),))
        self.__dict__.update(symbols=symbols, delta=delta, accepting=accepting)

    def __repr__(self) -> str:
        return f"DFA({self.num_states} states over {len(self.symbols)} symbols)"

    def _repr_svg_(self) -> str:
        return views.renderer().to_svg(self)

    @classmethod
    def from_edges(
        cls, symbols: Sequence[str], edges: Mapping[tuple[int, str], int], accepting: Iterable[int]
    ) -> "DFA":
        """Builds a DFA from `{(state, symbol): successor}`. A missing edge rejects."""
        final = list(accepting)
        states = [0, *final, *edges.values(), *(state for state, _ in edges)]
        if min(states) < 0:
            raise ValueError(f"states are numbered from 0, so {min(states)} is not one")
        sink = max(states) + 1
        column = {symbol: index for index, symbol in enumerate(symbols)}
        delta = np.full((sink + 1, len(symbols)), sink)
        for (state, symbol), target in edges.items():
            if symbol not in column:
                raise ValueError(f"state {state} has an edge on the unknown symbol {symbol!r}")
            delta[state, column[symbol]] = target
        return cls(tuple(symbols), delta, np.isin(np.arange(sink + 1), final))

    @classmethod
    def from_regex(cls, pattern: str, symbols: Sequence[str] | None = None) -> "DFA":
        """The minimal DFA of the strings that `re.fullmatch(pattern, ...)` matches.

        By default, `symbols` are the characters that the pattern names. See `compile_regex`.
        """
        from lamfa_jax.automata.regex import compile_regex  # That module builds DFAs.

        return compile_regex(pattern, symbols)

    @functools.cached_property
    def _column(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    @functools.cached_property
    def live(self) -> np.ndarray:
        """[Q] bool: the states that lie on the path of some accepted word."""
        reached = np.isin(np.arange(len(self.delta)), reachable(self.delta))
        live = reached & np.isfinite(distance_to(self.accepting, self.delta))
        return table.frozen("live", live, bool, live.shape)

    @property
    def num_states(self) -> int:
        """The number of live states: a rejecting sink is not counted."""
        return int(self.live.sum())

    def accepts(self, word: Iterable[str]) -> bool:
        """Whether the word is in the language. One with an unknown symbol is not."""
        state = 0
        for symbol in word:
            if symbol not in self._column:
                return False
            state = self.delta[state, self._column[symbol]]
        return bool(self.accepting[state])

    def minimize(self) -> "DFA":
        """The minimal DFA, numbered breadth-first with any rejecting sink last.

        Equal languages over the same symbols give equal tables.
        """
        block = equivalence_classes(self.delta, self.accepting)
        member = np.unique(block, return_index=True)[1]
        rows = block[self.delta[member]]
        blocks = reachable(rows, int(block[0]))
        number = np.zeros(len(rows), np.int32)
        number[blocks] = np.arange(len(blocks))
        delta = number[rows[blocks]]
        accepting = self.accepting[member[blocks]]
        is_sink = ~accepting & (delta == np.arange(len(delta))[:, None]).all(axis=1)
        order = np.argsort(is_sink, kind="stable")
        return DFA(self.symbols, np.argsort(order)[delta[order]], accepting[order])

    def difference(self, other: "DFA") -> Word | None:
        """A shortest word in just one of the two languages, or None if they are equal."""
        if not isinstance(other, DFA):
            raise ValueError(
                f"can only compare with a DFA, not a {type(other).__name__}; "
                "use result.dfa or DFA.from_regex(pattern)"
            )
        symbols = tuple(dict.fromkeys(self.symbols + other.symbols))
        ours, we_accept = widened_table(self, symbols)
        theirs, they_accept = widened_table(other, symbols)
        came_from: dict[tuple[int, int], tuple[tuple[int, int], str]] = {}
        queue = [(0, 0)]
        for pair in queue:
            if we_accept[pair[0]] != they_accept[pair[1]]:
                word = []
                while pair != (0, 0):
                    pair, symbol = came_from[pair]
                    word.append(symbol)
                return tuple(reversed(word))
            for symbol, *states in zip(symbols, ours[pair[0]], theirs[pair[1]], strict=True):
                target = (states[0], states[1])
                if target not in came_from and target != (0, 0):
                    came_from[target] = (pair, symbol)
                    queue.append(target)
            if len(queue) > MAX_STATE_PAIRS:
                raise StateLimitError(f"comparing takes more than {MAX_STATE_PAIRS:,} state pairs")
        return None


def widened_table(dfa: DFA, symbols: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
    """The minimal table over a larger alphabet, whose new symbols reject, and who accepts."""
    small = dfa.minimize()
    sink = len(small.delta)
    padded = np.pad(small.delta, ((0, 1), (0, 1)), constant_values=sink)
    columns = [dfa._column.get(symbol, len(dfa.symbols)) for symbol in symbols]
    return padded[:, columns].tolist(), [*small.accepting.tolist(), False]
