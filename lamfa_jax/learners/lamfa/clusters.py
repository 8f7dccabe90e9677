"""LaMFA's probabilistic automaton over clusters: merging, sharpening, sampling and fit."""

import dataclasses
import functools

import numpy as np
import scipy.sparse
from scipy.special import xlogy

from lamfa_jax.devices import Devices
from lamfa_jax.kernels.counts import Transitions
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners.hypothesis import normalized
from lamfa_jax.learners.lamfa.clustering import cluster_moves
from lamfa_jax.learners.options import PaperOptions

_SMOOTHING = 1e-6
_STOP, _STUCK = -1, -2  # In place of a target.
_DENSE_CELLS = 2**20  # Up to this size, whole rows of P are compared faster than sparse ones.


@dataclasses.dataclass(frozen=True, eq=False)
class Clusters:
    """Counts from the sampled strings."""

    moves: Transitions  # [K, S, K]
    emissions: np.ndarray  # [K, S + 1]; the last column is stopping.
    start: int

    def __len__(self) -> int:
        return len(self.emissions)

    @classmethod
    def count(
        cls, tree: PrefixTree, labels: np.ndarray, devices: Devices | None = None
    ) -> "Clusters":
        moves = cluster_moves(tree, labels, devices)
        stops = np.bincount(labels, tree.ends[: len(labels)], moves.num_clusters)
        emissions = np.column_stack([moves.totals(moves.weights), stops])
        # A cluster met only at max_len has emitted nothing, so the model's own odds stand in.
        soft = sum_rows(labels, tree.probs[: len(labels)], moves.num_clusters) * _SMOOTHING
        emissions = np.where(emissions.any(axis=1, keepdims=True), emissions, soft)
        return cls(moves, emissions, int(labels[0]))

    def merge_closest(self) -> "Clusters":
        """Joins the pair whose unsharpened P and O rows have the highest cosine similarity."""
        size, moves = len(self), self.moves.shares(self.moves.weights)
        width = size * moves.num_symbols
        if size * width <= _DENSE_CELLS:
            rows = moves.dense().reshape(size, width)
            products = rows @ rows.T
        else:
            cells = (moves.weights, np.divmod(moves.cells, width))
            sparse = scipy.sparse.csr_array(cells, shape=(size, width))
            products = (sparse @ sparse.T).toarray()
        outputs = normalized(self.emissions)
        products += outputs @ outputs.T
        norms = np.maximum(np.sqrt(products.diagonal()), 1e-150)
        similarity = np.where(np.tri(size, dtype=bool), -np.inf, products / np.outer(norms, norms))
        kept, dropped = np.unravel_index(similarity.argmax(), similarity.shape)
        labels = np.arange(size) - (np.arange(size) > dropped)
        labels[dropped] = kept
        emissions = sum_rows(labels, self.emissions, size - 1)
        return Clusters(self.moves.relabelled(labels), emissions, int(labels[self.start]))

    def sharpened(self, options: PaperOptions) -> tuple[np.ndarray, np.ndarray]:
        """All of P [K, S, K] and O [K, S + 1], sharpened and normalised. Empty rows stay 0."""
        return self._sharp_moves(options).dense(), self.outputs(options)

    def outputs(self, options: PaperOptions) -> np.ndarray:
        """The sharpened O, [K, S + 1]."""
        outputs = normalized(self.emissions)
        # The paper does not say what becomes of a row that is all below τ_o. It keeps its peak.
        threshold = np.minimum(options.output_threshold, outputs.max(axis=1, keepdims=True))
        return normalized(outputs * (outputs >= threshold))

    def edges(self, options: PaperOptions) -> np.ndarray:
        """The NFA's [E, 3] source, symbol and target. Each emitted symbol keeps its likeliest."""
        moves = self._emitted_moves(options, self.outputs(options))
        likeliest = moves.targets == moves.majority().ravel()[moves.rows]
        edges = np.column_stack([moves.sources, moves.symbols, moves.targets])
        return edges[likeliest | (moves.weights > options.edge_threshold)]

    def sample(
        self, rng: np.random.Generator, options: PaperOptions, count: int, max_len: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Words [count, max_len], padded with -1, and whether each one stopped."""
        ladder, symbols, targets = self._ladder(options)
        words, stopped = np.full((count, max_len + 1), -1, np.int16), np.zeros(count, bool)
        running, states = np.arange(count), np.full(count, self.start)
        for position in range(max_len + 1):
            rungs = np.searchsorted(ladder, states + rng.random(len(states)), side="right")
            stopped[running] = targets[rungs] == _STOP
            going = targets[rungs] >= 0
            running, rungs = running[going], rungs[going]
            words[running, position], states = symbols[rungs], targets[rungs]
        return words[:, :max_len], stopped

    def kl(self, tree: PrefixTree, options: PaperOptions) -> float:
        """From the model, in nats per string, tracking a belief over clusters along the tree."""
        size, moves = len(self), self._sharp_moves(options)
        outputs = normalized(self.emissions, _SMOOTHING)
        order = np.argsort(moves.symbols, kind="stable")
        bounds = np.searchsorted(moves.symbols[order], np.arange(moves.num_symbols + 1))

        @functools.lru_cache(max(_DENSE_CELLS // size**2, 1))
        def matrix(symbol: int) -> np.ndarray:
            cells, whole = order[bounds[symbol] : bounds[symbol + 1]], np.zeros((size, size))
            whole[moves.sources[cells], moves.targets[cells]] = moves.weights[cells]
            return whole

        belief = np.zeros((len(tree), size))
        belief[0, self.start] = 1
        for level in tree.levels:
            for symbol in np.unique(tree.symbol[level]).tolist():
                nodes = level.start + np.flatnonzero(tree.symbol[level] == symbol)
                onward = (belief[tree.parent[nodes]] * outputs[:, symbol]) @ matrix(symbol)
                belief[nodes] = normalized(onward, _SMOOTHING / size)
        probs = normalized(tree.probs.astype(np.float64))
        return float(tree.visits @ (xlogy(probs, probs) - probs * np.log(belief @ outputs)).sum(1))

    def _sharp_moves(self, options: PaperOptions) -> Transitions:
        # Scaling by the peak keeps the power finite at low temperatures.
        moves = self.moves
        return moves.shares((moves.weights / moves.peaks()) ** (1 / options.temperature))

    def _emitted_moves(self, options: PaperOptions, outputs: np.ndarray) -> Transitions:
        """The sharpened P on the symbols that O emits. One never seen leads to cluster 0."""
        moves, emitted = self._sharp_moves(options), (outputs[:, :-1] > 0).ravel()
        unseen = np.flatnonzero(emitted & (moves.totals(moves.weights).ravel() == 0))
        cells = np.concatenate([moves.cells, unseen * len(self)])
        weights = np.concatenate([moves.weights * emitted[moves.rows], np.ones(len(unseen))])
        return Transitions.summed(len(self), moves.num_symbols, cells, weights)

    def _ladder(self, options: PaperOptions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each outcome's rung, symbol and target. Those of cluster i climb from i to i + 1.

        They are its moves, then stopping, then being stuck.
        """
        outputs, each = self.outputs(options), np.arange(len(self))
        moves = self._emitted_moves(options, outputs)
        joint = moves.weights * outputs[moves.sources, moves.symbols]
        sources = np.concatenate([moves.sources, each, each])
        order = np.argsort(sources, kind="stable")
        odds = np.concatenate([joint, outputs[:, -1], ~outputs.any(axis=1)])[order]
        rows = map(np.cumsum, np.split(odds, np.cumsum(np.bincount(sources))[:-1]))
        ladder = np.concatenate([source + row / row[-1] for source, row in enumerate(rows)])
        ends = np.repeat([_STOP, _STUCK], len(self))
        return ladder, np.append(moves.symbols, ends)[order], np.append(moves.targets, ends)[order]
