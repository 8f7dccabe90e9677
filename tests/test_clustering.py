import collections
import dataclasses
import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from scipy.special import rel_entr
from sklearn.cluster import KMeans

from lamfa_jax import PaperOptions
from lamfa_jax.devices import choose_devices
from lamfa_jax.kernels import lloyd
from lamfa_jax.kernels.counts import count_sparsely
from lamfa_jax.kernels.kmeans import Points, kmeans, nearest_centers, update_centers
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.kernels.seeding import Seeding
from lamfa_jax.learners import clustering, clusters
from lamfa_jax.learners.clusters import Clusters


def same_partition(ours, theirs):
    return len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def test_kmeans_finds_blobs_and_their_weighted_means():
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(5, size=600), rng.random(600) + 0.1
    points = 20 * np.eye(5)[truth] + rng.normal(size=(600, 5))
    found = kmeans(0, points, weights, 5)
    assert same_partition(found.labels, truth)
    for label, center in enumerate(found.centers):
        members = found.labels == label
        np.testing.assert_allclose(
            center, np.average(points[members], 0, weights[members]), atol=1e-3
        )
    distances = ((points - found.centers[found.labels]) ** 2).sum(axis=1)
    assert found.inertia == pytest.approx(weights @ distances, rel=1e-3)


def test_nearest_centers_match_brute_force():
    rng = np.random.default_rng(0)
    points, centers = 1_000 + rng.normal(size=(9_000, 5)), 1_000 + rng.normal(size=(7, 5))
    expected = ((points[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(nearest_centers(points, centers), expected)


def test_more_clusters_than_distinct_points():
    truth = np.arange(70) % 7
    found = kmeans(0, np.random.default_rng(0).normal(size=(7, 5))[truth], np.ones(70), 50)
    assert same_partition(found.labels, truth)
    assert found.centers.shape == (7, 5)
    assert np.isfinite(found.centers).all()


def test_close_clusters_far_from_the_origin():
    truth = np.arange(200) % 2
    noise = np.random.default_rng(0).normal(size=(200, 5)) * 0.001
    points = (10_000 + 0.01 * truth[:, None] + noise).astype(np.float32)
    assert same_partition(kmeans(0, points, np.ones(200), 2).labels, truth)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_points_whose_squares_float32_cannot_hold(scale):
    truth = np.arange(90) % 3
    points = (np.eye(5)[truth] + np.random.default_rng(0).normal(size=(90, 5)) / 20) * scale
    found = kmeans(0, points.astype(np.float32), np.ones(90), 3)
    assert same_partition(found.labels, truth)
    np.testing.assert_array_equal(nearest_centers(points, found.centers), found.labels)


def test_an_empty_cluster_moves_to_the_worst_served_point():
    points, start = np.outer([0, 1, 11], np.ones(5)), np.outer([0, 99], np.ones(5))
    centers = update_centers(points, np.ones(3), np.zeros(3, int), start, np.ones(2, bool))
    np.testing.assert_allclose(centers[:, 0], [4, 11], rtol=1e-6)
    found = Points(points, np.ones(3)).improve(start)
    np.testing.assert_allclose(found.centers[:, 0], [0.5, 11], rtol=1e-6)


@pytest.mark.parametrize(
    ("count", "k", "steps"),
    [(513, 7, 1), (3_000, 32, 6), (8_192, 3, 4), (17_000, 5, 3), (140_000, 2, 2)],
)
def test_lloyd_steps_match_scikit_learn(count, k, steps):
    rng = np.random.default_rng(count)
    points, weights = rng.normal(size=(count, 5)), rng.random(count)
    peer = KMeans(k, init=points[:k], max_iter=steps, tol=0).fit(points, sample_weight=weights)
    found = Points(points, weights).improve(points[:k], steps)
    assert found.steps == steps
    np.testing.assert_array_equal(found.labels, peer.labels_)
    np.testing.assert_allclose(found.centers, peer.cluster_centers_, atol=1e-4)
    assert found.inertia == pytest.approx(peer.inertia_, rel=1e-5)


def test_several_blocks_converge_and_refill_an_empty_cluster():
    truth = np.arange(17_000) % 3
    points = 20 * np.eye(5)[truth] + np.random.default_rng(0).normal(size=(17_000, 5))
    found = Points(points, np.ones(17_000)).improve(np.vstack([points[:2], points[2] + 999]))
    assert same_partition(found.labels, truth) and found.steps < 5


def test_seeds_are_drawn_by_weight_and_squared_distance():
    points, weights = np.array([[-1], [0], [2]], np.float32), np.array([0.5, 0.25, 0.25])
    draws = np.random.default_rng(0).random((2_000, 2))
    seen = collections.Counter(tuple(Seeding(points, weights, row).first(2)) for row in draws)
    odds = weights * (points - points.T) ** 2
    for pair, p in np.ndenumerate(weights[:, None] * odds / odds.sum(axis=1, keepdims=True)):
        assert abs(seen[pair] / 2_000 - p) <= 4 * np.sqrt(p / 2_000)


def test_other_sizes_compile_nothing_and_hold_no_table_of_distances():
    points = np.random.default_rng(0).normal(size=(8_000, 5))
    kmeans(0, points[:40], np.ones(40), 3)
    compiled = lloyd.descend._cache_size()
    nearest_centers(np.tile(points, (3, 1)), kmeans(1, points, np.ones(8_000), 24).centers)
    assert lloyd.descend._cache_size() == compiled
    shares, slots = (
        Points(points, np.ones(8_000)).blocks.shares[0],
        (np.ones((32, 5), "f"), np.ones(32, bool)),
    )
    program = lloyd.descend.lower(choose_devices(), shares, *slots, 30).compile()
    assert program.memory_analysis().temp_size_in_bytes < 8_000 * 32 * 4 / 3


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


def test_counts_match_a_loop():
    rng = np.random.default_rng(0)
    moves, weights = rng.integers([[5], [3], [5]], size=(3, 300)), rng.integers(1, 9, 300)
    expected = collections.Counter()
    for move, weight in zip(map(tuple, moves.T), weights, strict=True):
        expected[move] += weight
    counts = count_sparsely(*moves, weights, num_clusters=5, num_symbols=3).dense()
    assert counts.shape == (5, 3, 5)
    assert all(counts[move] == expected[move] for move in np.ndindex(5, 3, 5))


@pytest.mark.parametrize(
    ("index", "clusters", "message"), [(-1, 5, "indices"), (5, 5, "indices"), (0, 50_000, "cells")]
)
def test_counts_refuse_what_jax_would_wrap_or_drop(index, clusters, message):
    zero = np.zeros(1, int)
    with pytest.raises(ValueError, match=message):
        count_sparsely(
            zero + index, zero, zero, zero + 1.0, num_clusters=clusters, num_symbols=3
        ).dense()


def test_sparse_counts_span_blocks_and_indices_past_int32():
    size, sizes = 100_000, {"num_clusters": 50_000, "num_symbols": 3}
    last, symbols = np.full(size, 49_999), np.arange(size) % 2
    weights = np.append(1.0, np.full(size - 1, 1e-8))
    counts = count_sparsely(last, symbols, last - 1, weights, **sizes)
    assert (counts.sources.tolist(), counts.targets.tolist()) == ([49_999] * 2, [49_998] * 2)
    assert counts.symbols.tolist() == [0, 1]
    np.testing.assert_allclose(counts.weights, [1, size / 2 * 1e-8], rtol=1e-3)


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
