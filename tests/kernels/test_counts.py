import collections

import numpy as np
import pytest

from lamfa_jax.kernels.counts import count_sparsely
from lamfa_jax.kernels.dealing import Deal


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


def test_counts_do_not_depend_on_the_order_of_addition():
    """A GPU adds in no fixed order."""
    rng = np.random.default_rng(0)
    moves, weights = rng.integers(2, size=(3, 30_000)), rng.lognormal(0, 4, 30_000)
    expected = np.zeros((2, 2, 2))
    np.add.at(expected, tuple(moves), weights)
    first, second = (
        count_sparsely(*moves[:, order], weights[order], num_clusters=2, num_symbols=2).dense()
        for order in (np.arange(30_000), rng.permutation(30_000))
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, expected, rtol=1e-8)


def test_each_device_is_dealt_an_equal_share():
    deal, values = Deal(rows=1_000, devices=4, room=8_192), np.arange(1, 1_001)
    assert np.count_nonzero(deal.dealt(values), axis=1).tolist() == [250] * 4
    np.testing.assert_array_equal(deal.gathered(deal.dealt(values)), values)
