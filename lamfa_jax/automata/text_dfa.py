"""A DFA that reads any character, so that `.` and `[^"]` mean what they do to `re`."""

import string
import sys
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pattern import Pattern, code_points, compiled

_FAMILIAR = string.digits + string.ascii_letters + string.punctuation + " \n\t"


class TextDFA:
    """A character acts as the symbol of `dfa` that is of its `kind`. If none is, it rejects."""

    def __init__(self, dfa: DFA, kind: Callable[[str], Hashable] = str) -> None:
        self._kind, self._symbols = kind, dfa.symbols
        self._kinds = {kind(symbol): column for column, symbol in enumerate(dfa.symbols)}
        self._columns: dict[str, int] = {}
        self._delta = np.pad(dfa.delta, ((0, 1), (0, 1)), constant_values=len(dfa.delta))
        self._live = np.append(dfa.live, False)
        self._steps: list[list[int]] = np.where(self._live[self._delta], self._delta, -1).tolist()
        self.accepting: list[bool] = [*dfa.accepting.tolist(), False]

    @classmethod
    def from_regex(cls, text: str) -> "TextDFA":
        atoms = Pattern(text).atoms
        matchers = [compiled(atom).fullmatch for atom in atoms]

        def kind(character: str) -> Hashable:
            return tuple(bool(matches(character)) for matches in matchers)

        runs = [run for atom in atoms for run in code_points(atom)]
        edges = sorted(
            {0, *(x.start for x in runs), *(x.stop for x in runs)} - {sys.maxunicode + 1}
        )
        first = {kind(x): x for x in reversed([*_FAMILIAR, *map(chr, edges)])}
        return cls(DFA.from_regex(text, sorted(first.values())), kind)

    def step(self, state: int, character: str) -> int:
        """The next state, or -1 if no word can be accepted after it."""
        return self._steps[state][self._column(character)]

    def table(self, seen: Iterable[str]) -> DFA:
        """With the same states, over the characters `seen` and the familiar legal ones."""
        legal = self._live[self._delta].any(axis=0)
        usual = (x for x in (*_FAMILIAR, *self._symbols) if legal[self._column(x)])
        symbols = sorted({*usual, *seen})
        delta = self._delta[:, [*map(self._column, symbols)]]
        return DFA(tuple(symbols), delta, np.array(self.accepting))

    def _column(self, character: str) -> int:
        if character not in self._columns:
            self._columns[character] = self._kinds.get(self._kind(character), -1)
        return self._columns[character]
