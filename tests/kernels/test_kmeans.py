import collections

import numpy as np
import pytest
from sklearn.cluster import KMeans

from lamfa_jax.devices import choose_devices
from lamfa_jax.kernels import lloyd
from lamfa_jax.kernels.kmeans import Points, kmeans, nearest_centers, update_centers
from lamfa_jax.kernels.seeding import Seeding
from tests.teachers.teaching import compilations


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
    draws = np.random.default_rng(0).random((2_000, 2, 1))
    seen = collections.Counter(tuple(Seeding(points, weights, row).first(2)) for row in draws)
    odds = weights * (points - points.T) ** 2
    for pair, p in np.ndenumerate(weights[:, None] * odds / odds.sum(axis=1, keepdims=True)):
        assert abs(seen[pair] / 2_000 - p) <= 4 * np.sqrt(p / 2_000)


def test_each_seed_is_the_candidate_that_leaves_least_inertia():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(12, 3)).astype("f"), rng.dirichlet(np.full(12, 9))
    chosen = Seeding(points, weights, rng.random((5, 2_000))).first(5)  # All are candidates.
    squares = np.square(points[:, None] - points).sum(axis=2)
    for count, seed in enumerate(chosen):
        left = [squares[[*chosen[:count], other]].min(axis=0) @ weights for other in range(12)]
        assert seed == np.argmin(left)


def test_other_sizes_compile_nothing_and_hold_no_table_of_distances():
    points = np.random.default_rng(0).normal(size=(8_000, 5))
    kmeans(0, points[:40], np.ones(40), 3)
    with compilations() as compiled:
        nearest_centers(np.tile(points, (3, 1)), kmeans(1, points, np.ones(8_000), 24).centers)
    assert not compiled
    shares, slots = (
        Points(points, np.ones(8_000)).blocks.shares[0],
        (np.ones((32, 5), "f"), np.ones(32, bool)),
    )
    program = lloyd.descend.lower(choose_devices(), shares, *slots, 30).compile()
    assert program.memory_analysis().temp_size_in_bytes < 8_000 * 32 * 4 / 3


def test_one_seed_gives_one_clustering_to_the_last_bit():
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(20_000, 5)), rng.random(20_000)
    first, *others = (kmeans(0, points, weights, 20) for _ in range(3))
    for other in others:
        np.testing.assert_array_equal(other.centers, first.centers)
        np.testing.assert_array_equal(other.labels, first.labels)
