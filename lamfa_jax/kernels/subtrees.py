"""The loss of every subtree from every state, by one jitted pass from the leaves up."""

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree

_CHUNK = 128  # Nodes of one level that pass their costs up together.
_NODE_STEP = 8_192
_STATE_STEP = 32


class SubtreeCosts:
    """C[u, q] = counts[u] · surprisal[q] + Σ_a C[ua, δ(q, a)], for one tree and many tables.

    Sizes are padded, so that a search compiles a few shapes. The pass is sequential and
    the search reads all of it, so it runs on the host's CPU even beside an accelerator.
    """

    def __init__(self, tree: PrefixTree, counts: np.ndarray) -> None:
        self._nodes = len(tree)
        rows = _padded(len(tree) + _CHUNK, 1_024, _NODE_STEP)
        self._columns = _padded(counts.shape[1], 16, 64)
        spans = [
            (start, min(start + _CHUNK, level.stop))
            for level in reversed(tree.levels)
            for start in range(level.start, level.stop, _CHUNK)
        ]
        arrays = (
            _pad(counts, (rows, self._columns), np.float32),
            _pad(tree.parent, (rows,), np.int32),
            _pad(tree.symbol, (rows,), np.int32),
            _pad(np.reshape(spans, (-1, 2)), (rows, 2), np.int32),
            np.int32(len(spans)),
        )
        self._tree = jax.device_put(arrays, _host_device())

    def __call__(self, delta: np.ndarray, surprisal: np.ndarray) -> np.ndarray:
        """[N, Q] for a table `delta` [Q, S] and the `surprisal` [Q, S + 1] of each step."""
        shape = (self._columns, _padded(len(delta), _STATE_STEP, _STATE_STEP))
        tables = _pad(delta.T, shape, np.int32), _pad(surprisal.T, shape, np.float32)
        return np.asarray(_costs(*self._tree, *tables))[: self._nodes, : len(delta)]


def _padded(size: int, least: int, step: int) -> int:
    """A power of two up to `step`, and a multiple of it beyond."""
    return max(least, min(1 << (size - 1).bit_length(), -(-size // step) * step))


def _pad(array: np.ndarray, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    padded: np.ndarray = np.zeros(shape, dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def _host_device() -> jax.Device:
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return jax.local_devices()[0]


@jax.jit
def _costs(
    counts: jax.Array,
    parent: jax.Array,
    symbol: jax.Array,
    spans: jax.Array,
    num_spans: jax.Array,
    successors: jax.Array,
    surprisal: jax.Array,
) -> jax.Array:
    def pass_up(index: jax.Array, costs: jax.Array) -> jax.Array:
        start, stop = spans[index]
        own, parents, symbols = (
            jax.lax.dynamic_slice_in_dim(array, start, _CHUNK) for array in (costs, parent, symbol)
        )
        passed = jnp.take_along_axis(own, successors[symbols], axis=1, mode="promise_in_bounds")
        inside = start + jnp.arange(_CHUNK) < stop
        return costs.at[parents].add(
            jnp.where(inside[:, None], passed, 0), mode="promise_in_bounds"
        )

    return jax.lax.fori_loop(0, num_spans, pass_up, jnp.dot(counts, surprisal, precision="highest"))
