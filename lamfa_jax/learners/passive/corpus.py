"""Distinct words with their counts, laid end to end, and the tree of what follows each place."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from lamfa_jax.automata.table import Word

BRANCHES = 2_000  # A future is told apart further while one in this many places has it.
HORIZON = 24  # The most steps in a future.
MAX_FUTURES = 40_000


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """W words over S symbols. Each of the N places takes one step, and step S is stopping."""

    symbols: tuple[str, ...]
    steps: np.ndarray  # [N]
    counts: np.ndarray  # [W]

    @classmethod
    def of(cls, counts: Mapping[Word, float], symbols: Sequence[str]) -> "Corpus":
        column = {symbol: index for index, symbol in enumerate([*symbols, ""])}
        flat = itertools.chain.from_iterable((*word, "") for word in counts)
        steps = np.fromiter(map(column.__getitem__, flat), np.int32)
        return cls(tuple(symbols), steps, np.fromiter(counts.values(), float))

    @property
    def stop(self) -> int:
        return len(self.symbols)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """[W] each word's first place."""
        return np.flatnonzero(np.append(True, self.steps == self.stop))[:-1]

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """[W] stopping included."""
        return np.diff(self.starts, append=len(self.steps))

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """[N] the count of each place's word."""
        return np.repeat(self.counts, self.lengths)

    def recounted(self, counts: np.ndarray) -> "Corpus":
        """The same words with other counts, less those that have none."""
        kept = counts > 0
        return Corpus(self.symbols, self.steps[np.repeat(kept, self.lengths)], counts[kept])

    def states(self, delta: np.ndarray) -> np.ndarray:
        """[N] the state at each place, under a total table [Q, S]."""
        rows = np.pad(delta, ((0, 0), (0, 1))).tolist()
        walk = itertools.accumulate(self.steps.data, lambda q, step: rows[q][step], initial=0)
        return np.fromiter(walk, np.int32, len(self.steps))

    def tally(self, states: np.ndarray, size: int) -> np.ndarray:
        """[size, S + 1] how often each state takes each step."""
        width = self.stop + 1
        cells = states.astype(np.int64) * width + self.steps
        return np.bincount(cells, self.weights, size * width).reshape(size, width)

    def peaks(self, values: np.ndarray) -> np.ndarray:
        """[W] the largest of `values` ([N]) in each word."""
        return np.maximum.reduceat(values, self.starts)

    @functools.cached_property
    def futures(self) -> "Futures":
        least = max(2, len(self.steps) // BRANCHES)
        while not (futures := _futures(self, least)):
            least *= 2
        return futures


@dataclasses.dataclass(frozen=True, eq=False)
class Futures:
    """A suffix tree of F nodes, sorted by depth and parent. Node 0 is the empty future."""

    leaf: np.ndarray  # [N] the longest future of each place.
    parent: np.ndarray  # [F]
    depth: np.ndarray  # [F]
    odds: np.ndarray  # [F] of a node's last step, over all places.
    lone: np.ndarray  # [F] how many of its children occur just once.

    @functools.cached_property
    def _lineage(self) -> np.ndarray:
        """[F, D] each node and its ancestors, padded with the root."""
        lineage = [np.arange(len(self.parent))]
        for _ in range(1, self.depth[-1]):
            lineage.append(self.parent[lineage[-1]])
        return np.stack(lineage, axis=1)

    def add(
        self, table: np.ndarray, rows: np.ndarray, places: np.ndarray, weights: np.ndarray
    ) -> None:
        """Counts the futures of these places in their `rows` of a table [Q, F]."""
        size = len(self.parent)
        cells, index = np.unique(rows * size + self.leaf[places], return_inverse=True)
        (rows, leaves), weights = np.divmod(cells, size), np.bincount(index, weights)
        lineage = self._lineage[leaves]
        at, level = np.nonzero(lineage)
        np.add.at(table.reshape(-1), rows[at] * size + lineage[at, level], weights[at])
        np.add.at(table[:, 0], rows, weights)


def _futures(corpus: Corpus, least: int) -> Futures | None:
    """The futures that `least` places share, and one step more; None if they are too many."""
    places, width = np.arange(len(corpus.steps)), corpus.stop + 1
    leaf, size = np.zeros(len(places), np.int64), 1
    parents, weights = [np.zeros(1, int)], [corpus.weights.sum(keepdims=True)]
    while len(places) and len(parents) <= HORIZON:
        steps = corpus.steps[places + len(parents) - 1]
        keys, child, shared = np.unique(
            leaf[places] * width + steps, return_inverse=True, return_counts=True
        )
        leaf[places], size = size + child, size + len(keys)
        if size > MAX_FUTURES:
            return None
        parents.append(keys // width)
        weights.append(np.bincount(child, corpus.weights[places]))
        places = places[(shared[child] >= least) & (steps != corpus.stop)]
    parent, weight = np.concatenate(parents), np.concatenate(weights)
    depth = np.repeat(np.arange(len(parents)), list(map(len, parents)))
    return Futures(
        leaf, parent, depth, weight / weight[parent], np.bincount(parent, weight == 1, size)
    )
