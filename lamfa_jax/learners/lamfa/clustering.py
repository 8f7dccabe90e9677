"""Clusters the nodes of a prefix tree by their hidden states, and counts moves between clusters."""

import weakref

import numpy as np

from lamfa_jax.devices import Devices, choose_devices
from lamfa_jax.kernels.counts import Transitions, count_sparsely
from lamfa_jax.kernels.kmeans import Points, nearest_centers, renumbered
from lamfa_jax.kernels.prefix_tree import PrefixTree

_CLUSTERED_POINTS = 8_192

# A search over k comes back to one tree, whose points and seeds are kept for as long as it lives.
_prepared = weakref.WeakKeyDictionary[PrefixTree, tuple[tuple[int, Devices], Points]]()


def cluster_nodes(
    seed: int, tree: PrefixTree, k: int, devices: Devices | None = None
) -> np.ndarray:
    """Cluster labels of the nodes that have features, which are the first ones.

    A model that returns logits alone is clustered on the roots of its probabilities.
    """
    devices = devices or choose_devices()
    points = np.sqrt(tree.probs) if tree.features is None else tree.features
    few = len(points) <= _CLUSTERED_POINTS
    if tree not in _prepared or _prepared[tree][0] != (seed, devices):
        weights = tree.visits[: len(points)]
        if few:
            prepared = Points(points, weights, devices)
        else:  # The centres come from a sample drawn by visits.
            rng = np.random.default_rng(seed)
            counts = rng.multinomial(_CLUSTERED_POINTS, weights / weights.sum())
            prepared = Points(points[counts > 0], counts[counts > 0], devices)
        _prepared[tree] = (seed, devices), prepared
    found = _prepared[tree][1].cluster(seed, k)
    if few:
        return found.labels
    return renumbered(nearest_centers(points, found.centers, devices=devices))[0]


def cluster_moves(
    tree: PrefixTree, labels: np.ndarray, devices: Devices | None = None
) -> Transitions:
    """The visits from each cluster, on each symbol, to each cluster."""
    nodes = slice(1, len(labels))
    return count_sparsely(
        labels[tree.parent[nodes]],
        tree.symbol[nodes],
        labels[nodes],
        tree.visits[nodes],
        num_clusters=int(labels.max()) + 1,
        num_symbols=tree.num_symbols,
        devices=devices,
    )


def from_clusters(
    seed: int, tree: PrefixTree, k: int, devices: Devices | None = None
) -> np.ndarray:
    """LaMFA's start: cluster the features, and send each edge to its majority successor."""
    labels = cluster_nodes(seed, tree, k, devices)
    labels = np.where(labels == labels[0], 0, np.where(labels == 0, labels[0], labels))
    return cluster_moves(tree, labels, devices).majority()
