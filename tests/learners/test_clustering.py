import collections
import dataclasses
import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from scipy.special import rel_entr

from lamfa_jax import PaperOptions
from lamfa_jax.kernels.kmeans import Points
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners.lamfa import clustering, clusters
from lamfa_jax.learners.lamfa.clusters import Clusters


def random_tree(seed, nodes, num_symbols):
    """Six levels of random nodes, with random visits and features."""
    rng = np.random.default_rng(seed)
    width = (nodes - 1) // 6
    depth = np.append(0, np.repeat(np.arange(1, 7), width))
    parent = np.where(depth < 2, 0, 1 + (depth - 2) * width + rng.integers(width, size=len(depth)))
    probs = rng.random((len(depth), num_symbols + 1), np.float32)
    return PrefixTree(
        parent=np.sort(parent),
        symbol=rng.integers(num_symbols, size=len(depth)),
        depth=depth,
        visits=rng.random(len(depth)),
        ends=rng.random(len(depth)) / 2,
        probs=probs / probs.sum(axis=1, keepdims=True),
        outside=np.zeros(len(depth)),
        features=rng.normal(size=(len(depth), 5)).astype(np.float32),
    )


@pytest.mark.parametrize("nodes", [300, 9_000])
def test_a_search_over_k_prepares_once_and_gives_what_single_calls_give(monkeypatch, nodes):
    tree, prepared = random_tree(0, nodes, 3), []
    calls = [(0, 4), (0, 16), (0, 8), (1, 8)]
    expected = [clustering.cluster_nodes(seed, dataclasses.replace(tree), k) for seed, k in calls]

    def prepare(*args):
        prepared.append(weakref.ref(points := Points(*args)))
        return points

    monkeypatch.setattr(clustering, "Points", prepare)
    for (seed, k), labels in zip(calls, expected, strict=True):
        np.testing.assert_array_equal(clustering.cluster_nodes(seed, tree, k), labels)
    assert len(prepared) == 2  # Once for each seed.
    del tree
    gc.collect()
    assert [points() for points in prepared] == [None, None]


def unit(rows, order=1):
    return rows / np.maximum(np.linalg.norm(rows, order, axis=-1, keepdims=True), 1e-300)


def looped_counts(tree, labels):
    k = labels.max() + 1
    moves, stops = np.zeros((k, tree.num_symbols, k)), np.zeros(k)
    for node, label in enumerate(labels):
        stops[label] += tree.ends[node]
        if node:
            moves[labels[tree.parent[node]], tree.symbol[node], label] += tree.visits[node]
    return moves, np.column_stack([moves.sum(axis=2), stops])


@pytest.mark.parametrize("dense_cells", [0, clusters._DENSE_CELLS])
@pytest.mark.parametrize("seed", range(3))
def test_clusters_match_the_equations_on_whole_tensors(monkeypatch, seed, dense_cells):
    monkeypatch.setattr(clusters, "_DENSE_CELLS", dense_cells)
    tree, options = random_tree(seed, 121, 4), PaperOptions(temperature=0.5, output_threshold=0.1)
    labels = np.random.default_rng(seed).permutation(len(tree)) % 9
    found = Clusters.count(tree, labels)
    while len(found) > 1:
        moves, emissions = looped_counts(tree, labels)
        np.testing.assert_array_equal(found.moves.majority(), moves.argmax(axis=2))
        sharp, outputs = unit(moves**2), unit(emissions * (unit(emissions) >= 0.1))
        np.testing.assert_allclose(found.sharpened(options)[0], sharp, atol=1e-6)
        np.testing.assert_allclose(found.sharpened(options)[1], outputs, atol=1e-6)
        kept = (sharp > options.edge_threshold) | np.eye(len(moves), dtype=bool)[sharp.argmax(2)]
        expected = np.argwhere(kept & (outputs[:, :-1, None] > 0))
        np.testing.assert_array_equal(found.edges(options), expected)

        odds, beliefs = unit(unit(emissions) + 1e-9), [np.eye(len(moves))[labels[0]]]
        for parent, symbol in zip(tree.parent[1:], tree.symbol[1:], strict=True):
            beliefs.append(unit(beliefs[parent] * odds[:, symbol] @ sharp[:, symbol]))
        steps = np.array(beliefs) @ unit(np.maximum(odds, 1e-6))
        kl = tree.visits @ rel_entr(tree.probs, steps).sum(axis=1)
        assert found.kl(tree, options) == pytest.approx(kl, rel=0.01)

        rows = unit(np.hstack([unit(moves).reshape(len(moves), -1), unit(emissions)]), 2)
        first, second = divmod(np.triu(rows @ rows.T, 1).argmax(), len(rows))
        labels = np.unique(np.where(labels == second, first, labels), return_inverse=True)[1]
        found = found.merge_closest()
        assert found.start == labels[0]


def test_sampled_words_have_the_sharpened_probabilities():
    tree, options = random_tree(0, 61, 2), PaperOptions(temperature=1.0)
    found = Clusters.count(tree, np.arange(len(tree)) % 4)
    moves, outputs = found.sharpened(options)
    words, stopped = found.sample(np.random.default_rng(0), options, 20_000, 2)
    seen = collections.Counter(tuple(word[word >= 0]) for word in words[stopped])
    for word in [(), (0,), (1,), *np.ndindex(2, 2)]:
        mass = np.eye(4)[found.start]
        for symbol in word:
            mass = mass * outputs[:, symbol] @ moves[:, symbol]
        p = mass @ outputs[:, -1]
        assert abs(seen[word] / 20_000 - p) <= 4 * np.sqrt(p / 20_000), word


def test_the_most_clusters_over_the_widest_alphabet_take_little_memory():
    tree, options = random_tree(0, 601, 2_048), PaperOptions()
    tracemalloc.start()
    try:
        found = Clusters.count(tree, np.arange(len(tree)) % 256).merge_closest()
        edges, kl = found.edges(options), found.kl(tree, options)
        words, _ = found.sample(np.random.default_rng(0), options, 100, 5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 256 * 2_048 * 256  # Less than a byte for each cell.
    assert len(found) == 255 and 0 < kl < np.inf
    assert {-1} < set(words[:, 0]) | {-1} <= {-1, *edges[edges[:, 0] == found.start, 1]}
