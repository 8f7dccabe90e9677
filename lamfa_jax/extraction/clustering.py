"""Clusters the nodes of a prefix tree by their hidden states, and counts moves between clusters."""

import numpy as np

from lamfa_jax.kernels.counts import count_transitions
from lamfa_jax.kernels.kmeans import kmeans, nearest_centers
from lamfa_jax.kernels.prefix_tree import PrefixTree

_CLUSTERED_POINTS = 8_192


def cluster_nodes(seed: int, tree: PrefixTree, k: int) -> np.ndarray:
    """Cluster labels of the nodes that have features, which are the first ones.

    A model that returns logits alone is clustered on the roots of its probabilities.
    """
    points = np.sqrt(tree.probs) if tree.features is None else tree.features
    weights = tree.visits[: len(points)]
    if len(points) <= _CLUSTERED_POINTS:
        return kmeans(seed, points, weights, k).labels
    # The centres come from a sample drawn by visits.
    counts = np.random.default_rng(seed).multinomial(_CLUSTERED_POINTS, weights / weights.sum())
    centers = kmeans(seed, points[counts > 0], counts[counts > 0].astype(float), k).centers
    return np.unique(nearest_centers(points, centers), return_inverse=True)[1]


def cluster_transitions(tree: PrefixTree, labels: np.ndarray) -> np.ndarray:
    """[K, S, K] visits from each cluster, on each symbol, to each cluster."""
    nodes = slice(1, len(labels))
    return count_transitions(
        labels[tree.parent[nodes]],
        tree.symbol[nodes],
        labels[nodes],
        tree.visits[nodes],
        num_clusters=int(labels.max()) + 1,
        num_symbols=tree.num_symbols,
    )


def from_clusters(seed: int, tree: PrefixTree, k: int) -> np.ndarray:
    """LaMFA's start: cluster the features, and send each edge to its majority successor."""
    labels = cluster_nodes(seed, tree, k)
    labels = np.where(labels == labels[0], 0, np.where(labels == 0, labels[0], labels))
    return cluster_transitions(tree, labels).argmax(axis=2)
