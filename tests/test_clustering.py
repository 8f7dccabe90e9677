import collections

import jax.numpy as jnp
import numpy as np
import pytest

from lamfa_jax.kernels.counts import count_transitions
from lamfa_jax.kernels.kmeans import kmeans, nearest_centers, update_centers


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


def test_an_empty_cluster_moves_to_the_worst_served_point():
    points = jnp.array([[0.0], [1.0], [11.0]])
    centers = update_centers(
        points, jnp.ones(3), jnp.zeros(3, int), jnp.array([[0.0], [99.0]]), jnp.ones(2, bool)
    )
    np.testing.assert_allclose(centers, [[4.0], [11.0]], rtol=1e-6)


def test_counts_match_a_loop():
    rng = np.random.default_rng(0)
    moves, weights = rng.integers([[5], [3], [5]], size=(3, 300)), rng.integers(1, 9, 300)
    expected = collections.Counter()
    for move, weight in zip(map(tuple, moves.T), weights, strict=True):
        expected[move] += weight
    counts = count_transitions(*moves, weights, num_clusters=5, num_symbols=3)
    assert counts.shape == (5, 3, 5)
    assert all(counts[move] == expected[move] for move in np.ndindex(5, 3, 5))


@pytest.mark.parametrize(
    ("index", "clusters", "message"), [(-1, 5, "indices"), (5, 5, "indices"), (0, 50_000, "cells")]
)
def test_counts_refuse_what_jax_would_wrap_or_drop(index, clusters, message):
    zero = np.zeros(1, int)
    with pytest.raises(ValueError, match=message):
        count_transitions(
            zero + index, zero, zero, zero + 1.0, num_clusters=clusters, num_symbols=3
        )
