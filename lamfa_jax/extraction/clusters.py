"""LaMFA's probabilistic automaton over clusters: merging, sharpening, sampling and fit."""

import dataclasses

import numpy as np
from scipy.special import xlogy

from lamfa_jax.extraction import starts
from lamfa_jax.extraction.objective import normalized
from lamfa_jax.extraction.options import PaperOptions
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows

_SMOOTHING = 1e-6


@dataclasses.dataclass(frozen=True, eq=False)
class Clusters:
    """Counts from the sampled strings."""

    moves: np.ndarray  # [K, S, K]
    emissions: np.ndarray  # [K, S + 1]; the last column is stopping.
    start: int

    def __len__(self) -> int:
        return len(self.moves)

    @classmethod
    def count(cls, tree: PrefixTree, labels: np.ndarray) -> "Clusters":
        moves = starts.cluster_transitions(tree, labels)
        stops = np.bincount(labels, tree.ends[: len(labels)], len(moves))
        emissions = np.column_stack([moves.sum(axis=2), stops])
        # A cluster met only at max_len has emitted nothing, so the model's own odds stand in.
        soft = sum_rows(labels, tree.probs[: len(labels)], len(moves)) * _SMOOTHING
        emissions = np.where(emissions.any(axis=1, keepdims=True), emissions, soft)
        return cls(moves, emissions, int(labels[0]))

    def merge_closest(self) -> "Clusters":
        """Joins the pair whose unsharpened P and O rows have the highest cosine similarity."""
        rows = np.hstack(
            [normalized(self.moves).reshape(len(self), -1), normalized(self.emissions)]
        )
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        similarity = np.where(np.tri(len(self), dtype=bool), -np.inf, rows @ rows.T)
        kept, dropped = np.unravel_index(similarity.argmax(), similarity.shape)

        def joined(counts: np.ndarray, axis: int) -> np.ndarray:
            counts = np.moveaxis(counts, axis, 0).copy()
            counts[kept] += counts[dropped]
            return np.moveaxis(np.delete(counts, dropped, axis=0), 0, axis)

        start = kept if self.start == dropped else self.start - (self.start > dropped)
        return Clusters(joined(joined(self.moves, 0), 2), joined(self.emissions, 0), int(start))

    def sharpened(self, options: PaperOptions) -> tuple[np.ndarray, np.ndarray]:
        """P [K, S, K] and O [K, S + 1], sharpened and normalised. Empty rows stay 0."""
        # Scaling by the peak keeps the power finite at low temperatures.
        peak = np.maximum(self.moves.max(axis=2, keepdims=True), 1e-300)
        moves = normalized((self.moves / peak) ** (1 / options.temperature))
        outputs = normalized(self.emissions)
        # The paper does not say what becomes of a row that is all below τ_o. It keeps its peak.
        threshold = np.minimum(options.output_threshold, outputs.max(axis=1, keepdims=True))
        return moves, normalized(outputs * (outputs >= threshold))

    def sample(
        self, rng: np.random.Generator, options: PaperOptions, count: int, max_len: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Words [count, max_len], padded with -1, and whether each one stopped."""
        moves, outputs = self.sharpened(options)
        moves[..., 0] += ~moves.any(axis=2)  # As in the NFA, an edge never seen leads to cluster 0.
        joint = (moves * outputs[:, :-1, None]).reshape(len(self), -1)
        # The columns are each (symbol, cluster), then stopping, then being stuck.
        rows = np.column_stack([joint, outputs[:, -1], ~outputs.any(axis=1)]).cumsum(axis=1)
        ladder = (rows / rows[:, -1:] + np.arange(len(self))[:, None]).ravel()
        words, stopped = np.full((count, max_len + 1), -1, np.int16), np.zeros(count, bool)
        running, states = np.arange(count), np.full(count, self.start)
        for position in range(max_len + 1):
            rungs = np.searchsorted(ladder, states + rng.random(len(states)), side="right")
            drawn = rungs - states * rows.shape[1]
            stopped[running] = drawn == joint.shape[1]
            going = drawn < joint.shape[1]
            running = running[going]
            words[running, position], states = np.divmod(drawn[going], len(self))
        return words[:, :max_len], stopped

    def kl(self, tree: PrefixTree, options: PaperOptions) -> float:
        """From the model, in nats per string, tracking a belief over clusters along the tree."""
        moves, _ = self.sharpened(options)
        outputs = normalized(self.emissions, _SMOOTHING)
        belief = np.zeros((len(tree), len(self)))
        belief[0, self.start] = 1
        for level in tree.levels:
            for symbol in np.unique(tree.symbol[level]):
                nodes = level.start + np.flatnonzero(tree.symbol[level] == symbol)
                onward = (belief[tree.parent[nodes]] * outputs[:, symbol]) @ moves[:, symbol]
                belief[nodes] = normalized(onward, _SMOOTHING / len(self))
        probs = normalized(tree.probs.astype(np.float64))
        return float(tree.visits @ (xlogy(probs, probs) - probs * np.log(belief @ outputs)).sum(1))
