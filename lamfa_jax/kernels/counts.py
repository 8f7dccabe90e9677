"""The k × |V| × k tensor of transitions between clusters, kept as the cells that occur."""

import dataclasses
import functools
import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from lamfa_jax.devices import Devices, choose_devices, to_host
from lamfa_jax.kernels.dealing import Deal

MAX_CELLS = 2**26  # Of the whole tensor, for those who ask for it.
# The devices add this many moves at a time, into as many cells, so one compilation serves every
# call. They add in fixed point, since a GPU adds in no fixed order, and a float32 sum over a
# large tree loses its light nodes. A weight has three digits, whose sums over a block fit int32.
_BLOCK = 2**15
_PLACES = np.array([0, 16, 32])


@dataclasses.dataclass(frozen=True, eq=False)
class Transitions:
    """The E cells of a [K, S, K] tensor that are above 0, in the tensor's own order."""

    num_clusters: int
    num_symbols: int
    cells: np.ndarray  # [E] int64 flat indices.
    weights: np.ndarray  # [E]

    @classmethod
    def summed(
        cls, num_clusters: int, num_symbols: int, cells: np.ndarray, weights: np.ndarray
    ) -> "Transitions":
        """From flat indices in any order, which may repeat."""
        distinct, inverse = np.unique(cells, return_inverse=True)
        totals = np.bincount(inverse, weights, len(distinct))
        return cls(num_clusters, num_symbols, distinct[totals > 0], totals[totals > 0])

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """[E] each cell's flat index into [K, S]."""
        return self.cells // self.num_clusters

    @functools.cached_property
    def sources(self) -> np.ndarray:
        return self.rows // self.num_symbols

    @functools.cached_property
    def symbols(self) -> np.ndarray:
        return self.rows % self.num_symbols

    @functools.cached_property
    def targets(self) -> np.ndarray:
        return self.cells % self.num_clusters

    def totals(self, values: np.ndarray) -> np.ndarray:
        """[K, S] the sum of `values` ([E]) over the targets."""
        shape = (self.num_clusters, self.num_symbols)
        return np.bincount(self.rows, values, shape[0] * shape[1]).reshape(shape)

    def peaks(self) -> np.ndarray:
        """[E] the largest weight that leaves each cell's source on its symbol."""
        peaks = np.zeros(self.num_clusters * self.num_symbols)
        np.maximum.at(peaks, self.rows, self.weights)
        return peaks[self.rows]

    def majority(self) -> np.ndarray:
        """[K, S] the heaviest target, the first on a tie, and 0 where there is none."""
        (heaviest,) = (self.weights == self.peaks()).nonzero()
        rows, first = np.unique(self.rows[heaviest], return_index=True)
        table = np.zeros(self.num_clusters * self.num_symbols, np.intp)
        table[rows] = self.targets[heaviest[first]]
        return table.reshape(self.num_clusters, self.num_symbols)

    def shares(self, values: np.ndarray) -> "Transitions":
        """The same cells with `values` ([E]), scaled to sum to 1 over the targets."""
        shares = values / self.totals(values).ravel()[self.rows]
        return dataclasses.replace(self, cells=self.cells[shares > 0], weights=shares[shares > 0])

    def relabelled(self, labels: np.ndarray) -> "Transitions":
        """With cluster i renamed `labels[i]`. Clusters that get one name are joined."""
        size = int(labels.max()) + 1
        moves = (labels[self.sources], self.symbols, labels[self.targets])
        cells = np.ravel_multi_index(moves, (size, self.num_symbols, size))
        return self.summed(size, self.num_symbols, cells, self.weights)

    def dense(self) -> np.ndarray:
        """The whole [K, S, K] tensor."""
        size = self.num_clusters**2 * self.num_symbols
        if size > MAX_CELLS:
            raise ValueError(
                f"a whole table of {self.num_clusters} clusters over {self.num_symbols} symbols "
                f"takes more than {MAX_CELLS:,} cells: use fewer clusters"
            )
        tensor = np.zeros(size)
        tensor[self.cells] = self.weights
        return tensor.reshape(self.num_clusters, self.num_symbols, self.num_clusters)


def count_sparsely(
    sources: np.ndarray,
    symbols: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    num_clusters: int,
    num_symbols: int,
    devices: Devices | None = None,
) -> Transitions:
    """The total weight of the moves from each cluster, on each symbol, to each."""
    chex.assert_equal_shape([sources, symbols, targets, weights])
    # JAX would silently drop or wrap a stray index.
    for values, bound in ((sources, num_clusters), (symbols, num_symbols), (targets, num_clusters)):
        if len(values) and not 0 <= values.min() <= values.max() < bound:
            raise ValueError(
                f"indices must lie in [0, {bound}), not [{values.min()}, {values.max()}]"
            )
    devices = devices or choose_devices()
    found, totals = [np.zeros(0, np.int64)], [np.zeros(0)]
    for start in range(0, len(weights), _BLOCK):
        part = slice(start, start + _BLOCK)
        rows = sources[part].astype(np.int64) * num_symbols + symbols[part]
        bins = rows * num_clusters + targets[part]
        cells = None
        if num_clusters**2 * num_symbols > _BLOCK:  # Only the cells that occur get a bin.
            cells, bins = np.unique(bins, return_inverse=True)
        deal = Deal(len(bins), devices.count, devices.padded(_BLOCK) // devices.count)
        unit = 2.0 ** (math.frexp(weights[part].max())[1] - 47)
        digits = (
            np.ceil(weights[part].astype(float) / unit).astype(np.int64)[:, None] >> _PLACES
            & 0xFFFF
        )
        moves = deal.dealt(bins.astype(np.int32)), deal.dealt(digits.astype(np.int32))
        with jax.set_mesh(devices.mesh):  # The caller may have set another.
            sums = to_host(add_moves(devices, *devices.split(moves))) @ (unit * 2.0**_PLACES)
        (filled,) = (sums > 0).nonzero()
        found.append(filled if cells is None else cells[filled])
        totals.append(sums[filled])
    return Transitions.summed(
        num_clusters, num_symbols, np.concatenate(found), np.concatenate(totals)
    )


@functools.partial(jax.jit, static_argnums=0)
def add_moves(devices: Devices, bins: jax.Array, digits: jax.Array) -> jax.Array:
    """The sums of the `digits` ([devices, room, 3]) in each of the `bins` ([devices, room])."""

    def add(bins: jax.Array, digits: jax.Array) -> jax.Array:
        sums = jnp.zeros((_BLOCK, len(_PLACES)), jnp.int32).at[bins[0]].add(digits[0])
        return jax.lax.psum(sums, devices.axes)

    return jax.shard_map(
        add,
        mesh=devices.mesh,
        in_specs=devices.rows.spec,
        out_specs=PartitionSpec(),
        check_vma=False,
    )(bins, digits)
