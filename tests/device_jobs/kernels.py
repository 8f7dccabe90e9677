"""k-means and counts over several devices. Each check asserts, in a process that has them."""

import jax
import numpy as np
from jax.sharding import Mesh

from lamfa_jax.devices import Devices, choose_devices
from lamfa_jax.kernels import counts, kmeans


def one_device():
    return choose_devices(Mesh(np.array(jax.local_devices()[:1]), ("batch",)))


def blobs(count):
    rng = np.random.default_rng(0)
    points = 8 * np.eye(5)[rng.integers(5, size=count)] + rng.normal(size=(count, 5))
    return points, rng.random(count) + 0.1


def same_clustering_from_a_share_on_each_device(mesh=None):
    devices = mesh and choose_devices(mesh)
    points, weights = blobs(2_400)
    placed = kmeans.Points(points, weights, devices)
    (block,) = placed.blocks.shares
    shares = [np.count_nonzero(part.data) for part in block.weights.addressable_shards]
    assert shares == [2_400 // jax.device_count()] * jax.local_device_count()
    found = placed.cluster(0, 7)
    nearest = kmeans.nearest_centers(points, found.centers, devices=devices)
    alone = kmeans.kmeans(0, points, weights, 7, devices=one_device())
    np.testing.assert_array_equal(found.labels, alone.labels)
    np.testing.assert_array_equal(nearest, alone.labels)
    np.testing.assert_allclose(found.centers, alone.centers, atol=1e-4)

    # Fewer points than devices, and a cluster that starts empty.
    few = kmeans.Points(np.outer([0, 1, 11], np.ones(5)), np.ones(3), devices)
    assert few.improve(np.outer([0, 99], np.ones(5))).labels.tolist() == [0, 0, 1]


def same_counts_from_a_share_on_each_device(mesh=None):
    devices = mesh and choose_devices(mesh)
    rng = np.random.default_rng(0)
    for k, symbols in ((5, 3), (200, 9)):  # The second has more cells than the devices have bins.
        moves = rng.integers([[k], [symbols], [k]], size=(3, 1_000))
        weights, expected = rng.integers(1, 9, 1_000), np.zeros((k, symbols, k))
        np.add.at(expected, tuple(moves), weights)
        sizes = {"num_clusters": k, "num_symbols": symbols}
        found = counts.count_sparsely(*moves, weights, devices=devices, **sizes).dense()
        np.testing.assert_array_equal(found, expected)


def an_axis_kept_for_parameters_counts_nothing_twice():
    mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("data", "model"))
    ones = np.ones(9, int)
    for reserved in ({"model"}, {"data", "model"}):
        devices = Devices(mesh, frozenset(reserved))
        found = counts.count_sparsely(
            *[ones] * 4, num_clusters=2, num_symbols=2, devices=devices
        ).dense()
        assert found[1, 1, 1] == found.sum() == 9
