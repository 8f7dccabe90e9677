"""The distinct prefixes of a sample, as flat arrays in breadth-first order."""

import dataclasses
import functools
import itertools

import numpy as np
import scipy.sparse


def sum_rows(
    groups: np.ndarray, rows: np.ndarray, size: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """[size, C]: the sum of the `rows` ([N, C]) in each of the `groups` ([N]).

    It has the precision of the `weights`, if they are given. A float32 sum over a
    large tree loses its light nodes.
    """
    weights = np.ones(len(groups), rows.dtype) if weights is None else weights
    starts = np.arange(len(groups) + 1)
    return scipy.sparse.csc_array((weights, groups, starts), shape=(size, len(groups))) @ rows


@dataclasses.dataclass(frozen=True, eq=False)
class PrefixTree:
    """N nodes over S symbols. Node 0 is the root; a level is sorted by parent, then by symbol."""

    parent: np.ndarray  # [N]; the root's entry is 0.
    symbol: np.ndarray  # [N] the last symbol of each prefix; the root's entry is 0.
    depth: np.ndarray  # [N]
    visits: np.ndarray  # [N] share of the samples that pass through the node.
    ends: np.ndarray  # [N] share of the samples that stop there.
    probs: np.ndarray  # [N, S + 1] the model's next step; the last column is stopping.
    outside: np.ndarray  # [N] the rest of its probability: tokens outside the alphabet.
    features: np.ndarray | None = None  # [M, D] for the first M <= N nodes.

    def __len__(self) -> int:
        return len(self.parent)

    @property
    def num_symbols(self) -> int:
        return self.probs.shape[1] - 1

    @functools.cached_property
    def levels(self) -> list[slice]:
        """The nodes at depth 1, 2 and so on."""
        bounds = np.searchsorted(self.depth, np.arange(1, self.depth[-1] + 2)).tolist()
        return [slice(*pair) for pair in itertools.pairwise(bounds)]

    @functools.cached_property
    def step_probs(self) -> np.ndarray:
        """[N] the probability of the step into each node."""
        steps = self.probs[self.parent, self.symbol].astype(np.float64)
        steps[0] = 1
        return steps

    def along_paths(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Folds `values` ([N]) from the root down to each node."""
        folded = values.copy()
        for level in self.levels:
            folded[level] = combine(folded.take(self.parent[level]), folded[level])
        return folded

    def states(self, delta: np.ndarray) -> np.ndarray:
        """[N] the state of each node under a [Q, S] transition table."""
        states = np.zeros(len(self), np.intp)
        # Each state stands as the start of its row in the flat table, which is twice as fast.
        rows = delta.astype(np.intp).ravel() * self.num_symbols
        for level in self.levels:
            states[level] = rows.take(states.take(self.parent[level]) + self.symbol[level])
        return states // self.num_symbols

    def followed(self, states: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """[N] bool: the nodes whose every step is `allowed` ([Q, S + 1]), given their `states`."""
        taken = allowed[states[self.parent], self.symbol]
        taken[0] = True
        return self.along_paths(np.logical_and, taken)

    def children(self, nodes: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """The child of each node by its symbol; -1 where there is none, or the node is -1."""
        wanted = nodes * self.num_symbols + symbols
        found = np.minimum(np.searchsorted(self._edges, wanted), len(self) - 1)
        return np.where((self._edges[found] == wanted) & (nodes >= 0), found, -1)

    @functools.cached_property
    def _edges(self) -> np.ndarray:
        """[N] a rising number for the edge into each node."""
        return np.append(-1, self.parent[1:] * self.num_symbols + self.symbol[1:])

    def word(self, node: int) -> tuple[int, ...]:
        """The prefix of one node."""
        backwards = []
        while node:
            backwards.append(int(self.symbol[node]))
            node = self.parent[node]
        return tuple(reversed(backwards))

    def subtree(self, keep: np.ndarray) -> "PrefixTree":
        """The nodes in `keep` ([N] bool), which must hold the parent of each."""
        if keep.all():
            return self
        features = self.features
        return PrefixTree(
            parent=(np.cumsum(keep) - 1)[self.parent[keep]],
            symbol=self.symbol[keep],
            depth=self.depth[keep],
            visits=self.visits[keep],
            ends=self.ends[keep],
            probs=self.probs[keep],
            outside=self.outside[keep],
            features=None if features is None else features[keep[: len(features)]],
        )

    def thinned(self, rng: np.random.Generator, size: int) -> "PrefixTree":
        """About `size` nodes: the paths to a random share of the leaves.

        Each node is reweighted by its chance of being kept, so that sums stay unbiased.
        """
        if len(self) <= size:
            return self
        leaves = (np.bincount(self.parent[1:], minlength=len(self)) == 0).astype(np.float64)
        rank = np.where(leaves > 0, rng.random(len(self)), 1.0)
        for level in reversed(self.levels):
            np.add.at(leaves, self.parent[level], leaves[level].copy())
            np.minimum.at(rank, self.parent[level], rank[level].copy())
        share = np.partition(rank, size)[size]
        scale = 1 / (1 - (1 - share) ** leaves)
        scaled = dataclasses.replace(self, visits=self.visits * scale, ends=self.ends * scale)
        return scaled.subtree(rank <= share)
