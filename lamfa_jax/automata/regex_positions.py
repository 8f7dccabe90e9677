"""Glushkov's position automaton of a regex tree, and its subset construction."""

import functools

import numpy as np

from lamfa_jax.automata.bits import members
from lamfa_jax.automata.explore import MAX_STATES, Budget, StateLimitError, explore
from lamfa_jax.automata.regex_tree import Concat, OneOf, Regex, Repeat, Union

MAX_POSITIONS = 20_000
END = 1  # Position 0 stands for the end of the word.


class Positions:
    """Numbers each place where the regex reads a symbol, with counts written out.

    Sets of positions are bit masks. `first` may begin a word, `follow[p]` may come
    after position p, and `reads[p]` is the set of symbols that p takes.
    """

    def __init__(self, tree: Regex, budget: Budget) -> None:
        self._budget = budget
        self.reads = [0]
        self.follow = [0]
        self.first = self._add(tree, END)

    def _new(self, reads: int, follow: int) -> int:
        if len(self.reads) > MAX_POSITIONS:
            raise StateLimitError(
                f"with its counts written out, the regex has more than {MAX_POSITIONS:,} symbols"
            )
        self.reads.append(reads)
        self.follow.append(follow)
        return 1 << (len(self.reads) - 1)

    def _add(self, tree: Regex, after: int) -> int:
        """Adds the tree's positions in front of `after`, and returns what may come first."""
        self._budget.spend(4)
        first = after
        match tree:
            case OneOf(mask):
                first = self._new(mask, after)
            case Concat(parts):
                for part in reversed(parts):
                    first = self._add(part, first)
            case Union(options):
                first = 0
                for option in options:
                    first |= self._add(option, after)
            case Repeat(body, low, None):
                again = self._new(0, 0)  # Stands for the body's start until that is known.
                first = self._close_loop(again, self._add(body, again), after)
                if low == 0:
                    first |= after
                for _ in range(low - 1):
                    first = self._add(body, first)
            case Repeat(body, low, int(high)):
                for _ in range(high - low):
                    first = self._add(body, first) | after
                for _ in range(low):
                    first = self._add(body, first)
        return first

    def _close_loop(self, again: int, first: int, after: int) -> int:
        """Replaces the stand-in `again` by the choice between another round and leaving."""
        if first & again:
            first = first ^ again | after
        self._budget.spend(len(self.follow) - again.bit_length())
        for position in range(again.bit_length(), len(self.follow)):
            if self.follow[position] & again:
                self.follow[position] = self.follow[position] ^ again | first | after
        return first

    def readers(self, num_symbols: int) -> list[int]:
        """For each symbol, the positions that take it."""
        by_mask: dict[int, int] = {}
        for position, mask in enumerate(self.reads):
            by_mask[mask] = by_mask.get(mask, 0) | 1 << position
        readers = [0] * num_symbols
        for mask, positions in by_mask.items():
            self._budget.spend(mask.bit_count())
            for symbol in members(mask):
                readers[symbol] |= positions
        return readers

    def after(self, positions: int) -> int:
        """The positions that may follow any of these."""
        self._budget.spend((1 + positions.bit_count()) * (1 + positions.bit_length() // 2048))
        following = 0
        for position in members(positions):
            following |= self.follow[position]
        return following

    def determinize(self, num_symbols: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """A table [Q, C], its accepting states [Q], and the column of each symbol.

        Symbols that the regex never tells apart share a column.
        """
        column: dict[int, int] = {}
        columns = [column.setdefault(readers, len(column)) for readers in self.readers(num_symbols)]
        after = functools.lru_cache(maxsize=1024)(self.after)

        def successors(expected: int) -> list[int]:
            self._budget.spend(len(column))
            return [after(expected & readers) for readers in column]

        subsets, delta = explore(self.first, successors, max_states=MAX_STATES)
        return delta, np.array([subset & END for subset in subsets], bool), columns
