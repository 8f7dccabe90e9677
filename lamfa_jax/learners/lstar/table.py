"""Angluin's observation table, filled in batches.

It is the paper's learner. A discrimination tree asks about fewer words for each state, but one
level at a time, and finds fewer states for each counterexample: it calls the network more often.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.membership import MembershipOracle

MAX_ROWS = 400_000
MAX_CELLS = 200_000_000
_CELLS_AT_ONCE = 16_384
_SPLITS_AT_ONCE = 32


class ObservationTable:
    """Prefixes S and suffixes E. The row of u, in S or S·Σ, lists the labels of u·e."""

    def __init__(self, teacher: MembershipOracle, max_states: int) -> None:
        self._teacher, self._max_states = teacher, max_states
        self._prefixes: dict[Code, None] = {"": None}
        self._suffixes: list[Code] = [""]
        self._rows: dict[Code, bytes] = {}
        self._access: list[Code] = []  # Of the last hypothesis, before it was minimised.
        self._delta: list[list[int]] = []

    def hypothesis(self) -> DFA:
        """Makes the table consistent and closed, and gives its minimal automaton.

        Raises StateLimitError if that takes more than `max_states`, or too large a table.
        """
        self._extend(list(self._prefixes))
        while self._make_consistent() or self._close():
            pass
        firsts = self._states()
        number = {row: state for state, row in enumerate(firsts)}
        self._access = list(firsts.values())
        self._delta = [[number[row] for row in self._onward(word)] for word in self._access]
        accepting = np.array([row[0] for row in firsts], bool)
        dfa = DFA(self._teacher.symbols, np.array(self._delta), accepting).minimize()
        if len(dfa.delta) > self._max_states:
            self._check_states(dfa.num_states)
        return dfa

    @property
    def num_rows(self) -> int:
        """The distinct rows behind the last hypothesis."""
        return len(self._access)

    def some_words(self, count: int) -> list[Code]:
        """Up to `count` words of the table, from the rows that were added last."""
        prefixes = list(self._rows)[-max(count // len(self._suffixes), 1) :]
        return [prefix + suffix for prefix in prefixes for suffix in self._suffixes][:count]

    def add_prefixes(self, counterexample: Code) -> None:
        """Angluin's way with a counterexample, and the paper's."""
        ends = range(len(counterexample) + 1)
        self._prefixes.update(dict.fromkeys(counterexample[:end] for end in ends))

    def add_suffix(self, counterexample: Code, extra: int = 0) -> None:
        """Rivest and Schapire's way: one suffix that splits a state, and `extra` shorter ones.

        Put the access word of its state in place of ever longer prefixes. The label must
        change somewhere, and the rest of the word there tells two merged prefixes apart.
        The search is not binary, since a batch of splits costs about as much as one.
        """
        states = [0]
        for letter in counterexample:
            states.append(self._delta[states[-1]][ord(letter) - 1])
        low, high = 0, len(counterexample)
        while high - low > 1:
            cuts = [*range(low, high, (high - low) // _SPLITS_AT_ONCE + 1), high]
            words = [self._access[states[cut]] + counterexample[cut:] for cut in cuts]
            labels = self._teacher.labels(words)
            changes = np.flatnonzero(labels[1:] != labels[:-1])
            if not len(changes):
                return
            low, high = cuts[changes[-1]], cuts[changes[-1] + 1]
        self._add_columns(counterexample[cut:] for cut in range(high, high + extra + 1))

    def _states(self) -> dict[bytes, Code]:
        """The first prefix with each row."""
        firsts: dict[bytes, Code] = {}
        for prefix in self._prefixes:
            firsts.setdefault(self._rows[prefix], prefix)
        return firsts

    def _onward(self, prefix: Code) -> list[bytes]:
        return [self._rows[prefix + letter] for letter in self._teacher.letters]

    def _make_consistent(self) -> bool:
        """Adds a suffix if two prefixes with one row part ways on some symbol."""
        firsts = self._states()
        self._check_states(len(firsts) - 1)
        for prefix in self._prefixes:
            first = firsts[self._rows[prefix]]
            if first == prefix:
                continue
            self._teacher.clock.check()
            pairs = zip(self._onward(first), self._onward(prefix), strict=True)
            for letter, (ours, theirs) in zip(self._teacher.letters, pairs, strict=True):
                if ours != theirs:
                    column = next(i for i, label in enumerate(ours) if label != theirs[i])
                    if self._add_columns([letter + self._suffixes[column]]):
                        return True
        return False

    def _close(self) -> bool:
        """Moves a prefix with each row that S lacks into S, until there is none."""
        firsts, before = self._states(), len(self._prefixes)
        level = list(self._prefixes)
        while level:
            new = []
            for word in (prefix + letter for prefix in level for letter in self._teacher.letters):
                if self._rows[word] not in firsts:
                    firsts[self._rows[word]] = word
                    new.append(word)
            self._check_states(len(firsts) - 1)  # One may be a sink, which is not counted.
            self._prefixes.update(dict.fromkeys(new))
            self._extend(new)
            level = new
        return len(self._prefixes) > before

    def _extend(self, prefixes: Sequence[Code]) -> None:
        """Fills in the rows of these prefixes and of their successors."""
        self._check_size(len(self._prefixes) * len(self._teacher.letters), len(self._suffixes))
        words = (prefix + letter for prefix in prefixes for letter in ("", *self._teacher.letters))
        new = [word for word in dict.fromkeys(words) if word not in self._rows]
        self._fill(new, self._suffixes)

    def _add_columns(self, suffixes: Iterable[Code]) -> bool:
        known = set(self._suffixes)
        new = [suffix for suffix in dict.fromkeys(suffixes) if suffix not in known]
        if new:
            self._check_size(len(self._rows), len(self._suffixes) + len(new))
            self._fill(list(self._rows), new)
            self._suffixes += new
        return bool(new)

    def _fill(self, words: Sequence[Code], suffixes: Sequence[Code]) -> None:
        size = max(_CELLS_AT_ONCE // len(suffixes), 1)
        for start in range(0, len(words), size):
            part = words[start : start + size]
            for word, cells in zip(part, self._teacher.table(part, suffixes), strict=True):
                self._rows[word] = self._rows.get(word, b"") + cells.tobytes()

    def _check_states(self, count: int) -> None:
        if count > self._max_states:
            raise StateLimitError(f"more than max_states={self._max_states:,} states")

    def _check_size(self, rows: int, columns: int) -> None:
        if rows > MAX_ROWS or rows * columns > MAX_CELLS:
            raise StateLimitError(f"a table of over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")
