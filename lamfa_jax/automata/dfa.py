"""Deterministic finite automata: membership, minimisation and exact comparison."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lamfa_jax import views
from lamfa_jax.automata import table
from lamfa_jax.automata.explore import check_table_size, distance_to, reachable
from lamfa_jax.automata.partition import equivalence_classes
from lamfa_jax.automata.pattern import Pattern
from lamfa_jax.automata.product import Language, witnesses
from lamfa_jax.automata.table import Word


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
        check_table_size(sink, len(symbols))
        delta = np.full((sink + 1, len(symbols)), sink, np.int32)
        for (state, symbol), target in edges.items():
            if symbol not in column:
                raise ValueError(f"state {state} has an edge on the unknown symbol {symbol!r}")
            delta[state, column[symbol]] = target
        return cls(tuple(symbols), delta, np.isin(np.arange(sink + 1), final))

    @classmethod
    def from_regex(cls, pattern: str, symbols: Sequence[str] | None = None) -> "DFA":
        r"""The minimal DFA of the words over `symbols` that `re.fullmatch(pattern, ...)` matches.

        Symbols longer than a character are matched as `spell` writes them. By default the
        symbols are the characters that the pattern names, sorted: `\d`, `\s` and `\w` name
        ASCII, and a `.` or a negated class adds printable ASCII.

        Raises ValueError for a malformed or unsupported pattern, naming the position, and its
        subclass StateLimitError for one whose automaton is too large.
        """
        parsed = Pattern(pattern)
        symbols = parsed.default_symbols() if symbols is None else table.checked_symbols(symbols)
        return cls(symbols, *parsed.table(symbols)).minimize()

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
    def allowed(self) -> np.ndarray:
        """[Q, V + 1] the steps after which a word can still be accepted. The last is stopping."""
        return np.column_stack([self.live[self.delta], self.accepting])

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
        if "_is_minimal" in self.__dict__:
            return self
        block = equivalence_classes(self.delta, self.accepting).astype(np.int32)
        states = np.array(reachable(self.delta))
        members = states[np.sort(np.unique(block[states], return_index=True)[1])]
        rows, accepting = block[self.delta[members]], self.accepting[members]
        live = accepting | (rows != block[members, None]).any(axis=1)
        order = np.argsort(~live, kind="stable")
        number = np.zeros_like(block)
        number[block[members[order]]] = np.arange(len(order))
        small = DFA(self.symbols, number[rows[order]], accepting[order])
        small.__dict__.update(
            _is_minimal=True, live=table.frozen("", live[order], bool, live.shape)
        )
        return small

    def steps(self, state: int) -> dict[str, int]:
        """A state's edges into live states, as `{symbol: successor}`."""
        row = self.delta[state]
        return {self.symbols[x]: row.item(x) for x in self.live[row].nonzero()[0].tolist()}

    def language(self) -> Language:
        """The minimal automaton, as comparisons read it."""
        small = self.minimize()
        finals = set(np.flatnonzero(small.accepting).tolist())
        return Language(self.symbols, functools.cache(small.steps), finals)

    def difference(self, other: "DFA") -> Word | None:
        """A shortest word in just one of the two languages, or None if they are equal."""
        if not isinstance(other, DFA):
            raise ValueError(
                f"can only compare with a DFA, not a {type(other).__name__}; "
                "use result.dfa or DFA.from_regex(pattern)"
            )
        symbols = tuple(dict.fromkeys(self.symbols + other.symbols))
        words = witnesses(self.language(), other.language(), symbols, 1, both_ways=True)
        return words[0] if words else None

    def over(self, symbols: Sequence[str]) -> "DFA":
        """The minimal table, and a sink, for the words over `symbols`. A new symbol rejects."""
        small = self.minimize()
        padded = np.pad(small.delta, ((0, 1), (0, 1)), constant_values=len(small.delta))
        columns = [self._column.get(symbol, -1) for symbol in symbols]
        return DFA(tuple(symbols), padded[:, columns], np.append(small.accepting, False))
