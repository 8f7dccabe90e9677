"""The k × |V| × k tensor of transitions between clusters."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np

MAX_CELLS = 2**26


def count_transitions(
    sources: np.ndarray,
    symbols: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    num_clusters: int,
    num_symbols: int,
) -> np.ndarray:
    """[K, S, K]: the total weight of the moves from each cluster, on each symbol, to each."""
    chex.assert_equal_shape([sources, symbols, targets, weights])
    if num_clusters**2 * num_symbols > MAX_CELLS:
        raise ValueError(
            f"counting {num_clusters} clusters over {num_symbols} symbols takes more than "
            f"{MAX_CELLS:,} cells: use fewer clusters"
        )
    # JAX would silently drop or wrap a stray index.
    for values, bound in ((sources, num_clusters), (symbols, num_symbols), (targets, num_clusters)):
        if len(values) and not 0 <= values.min() <= values.max() < bound:
            raise ValueError(
                f"indices must lie in [0, {bound}), not [{values.min()}, {values.max()}]"
            )
    padding = (0, max(1024, 1 << (len(weights) - 1).bit_length()) - len(weights))
    moves = np.pad(np.stack([sources, symbols, targets]), ((0, 0), padding)).astype(np.int32)
    slots = -(-num_clusters // 32) * 32
    counts = _count(moves, np.pad(weights, padding).astype(np.float32), slots, num_symbols)
    return np.asarray(counts, np.float64)[:num_clusters, :, :num_clusters]


@functools.partial(jax.jit, static_argnums=(2, 3))
def _count(moves: jax.Array, weights: jax.Array, slots: int, num_symbols: int) -> jax.Array:
    counts = jnp.zeros((slots, num_symbols, slots), weights.dtype)
    return counts.at[moves[0], moves[1], moves[2]].add(weights)
