"""Lloyd's algorithm under jit, on points that the devices share.

Points come in blocks of two sizes, so little is compiled for any number of them, and a CPU
gives each block, or each restart, a core. A device takes its share of a block a chunk at a time,
so points × k is never held whole and the distances stay in the processor's cache. It stops at
the last chunk in use: padding costs no arithmetic.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from lamfa_jax.devices import REPRODUCIBLE, Devices, to_host
from lamfa_jax.kernels.dealing import Deal, aligned_zeros
from lamfa_jax.threads import side_by_side, usable_threads

CHUNK = 528  # With a power of two, the rows of a table would compete for the same cache lines.
BLOCK = 16 * CHUNK
_LARGE_BLOCK = 4 * BLOCK  # Each block costs a call in each step, so many points take fewer.
_FEWEST_SLOTS = 32
_MOST_UNROLLED = 128  # Slots. Each adds 2 ms to a compilation.
_FAR = 1e30


class Shares(NamedTuple):
    """Each device's part of a block. Padding has no weight."""

    # [devices, chunks, D + 1, CHUNK]. With a last row of ones, one product ranks the centres, and
    # one sum gives a cluster's mass along with its total.
    points: jax.Array
    weights: jax.Array  # [devices, room]
    chunks: jax.Array  # [devices] how many chunks are in use.


class Descent(NamedTuple):
    """Where the algorithm stopped."""

    labels: jax.Array  # [devices, room] each point's nearest centre.
    centers: jax.Array  # [slots, D]
    sums: jax.Array  # [slots, D + 1] over the points nearest to each; the last column is the mass.
    steps: jax.Array  # How often the centres moved.


class Blocks:
    """N weighted points on the devices."""

    def __init__(self, devices: Devices, points: np.ndarray, weights: np.ndarray) -> None:
        self._devices, self._deals, self.shares = devices, list[Deal](), list[Shares]()
        size = _LARGE_BLOCK if len(weights) >= 4 * _LARGE_BLOCK else BLOCK
        self._threads = usable_threads(devices) if len(weights) > CHUNK else 1
        room = devices.padded(size // CHUNK) // devices.count * CHUNK

        def laid_out(start: int) -> tuple[Deal, Any]:
            part = weights[start : start + size].astype(np.float32)
            deal = Deal(len(part), devices.count, room)
            chunks = np.full(devices.count, -(-deal.share // CHUNK), np.uint32)
            columns = _in_columns(deal.dealt(points[start : start + size]))
            return deal, (columns, deal.dealt(part), chunks)

        starts = range(0, len(weights), size)
        for deal, dealt in side_by_side(laid_out, starts, self._threads if starts[1:] else 1):
            self._deals.append(deal)
            self.shares.append(Shares(*devices.split(dealt)))

    def __len__(self) -> int:
        return len(self.shares)

    def descend(self, starts: Sequence[np.ndarray], max_steps: int) -> list[list[Descent]]:
        """From each set of [K, D] centres, a descent on each block. With no steps it assigns."""
        devices = self._devices
        given = [(*_in_slots(centers), np.int32(max_steps)) for centers in starts]
        jobs = [(shares, *start) for start in given for shares in self.shares]

        def run(job: tuple[Any, ...]) -> Descent:
            with jax.set_mesh(devices.mesh):  # The caller may have set another.
                return descend(devices, *job)

        runs = list(side_by_side(run, jobs, self._threads if len(jobs) > 1 else 1))
        return [runs[start : start + len(self)] for start in range(0, len(runs), len(self))]

    def labels(self, runs: list[Descent]) -> np.ndarray:
        """[N] each point's nearest centre."""
        pairs = zip(self._deals, runs, strict=True)
        return np.concatenate([deal.gathered(to_host(run.labels)) for deal, run in pairs])


def _in_columns(rows: np.ndarray) -> np.ndarray:
    """[devices, room, D] points, laid out as in `Shares`."""
    chunks = rows.reshape(len(rows), -1, CHUNK, rows.shape[-1]).swapaxes(2, 3)
    columns = aligned_zeros((*chunks.shape[:2], rows.shape[-1] + 1, CHUNK), np.float32)
    columns[:, :, :-1], columns[:, :, -1] = chunks, 1
    return columns


def _in_slots(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres padded to 32, 48, 64, 96, 128 and so on, and which of those slots they fill."""
    whole = max(_FEWEST_SLOTS, 1 << (len(centers) - 1).bit_length())
    slots = whole * 3 // 4 if _FEWEST_SLOTS < len(centers) <= whole * 3 // 4 else whole
    padded = np.zeros((slots, centers.shape[1]), np.float32)
    padded[: len(centers)] = centers
    return padded, np.arange(slots) < len(centers)


@functools.partial(jax.jit, static_argnums=0, compiler_options=REPRODUCIBLE)
def descend(devices: Devices, shares: Shares, centers: Any, active: Any, max_steps: Any) -> Descent:
    """Steps until no centre moves, a cluster is empty, or `max_steps` are taken.

    Only the `active` ([slots] bool) of the `centers` take part.
    """
    rows: Any = devices.rows.spec
    whole: Any = PartitionSpec()
    return jax.shard_map(
        functools.partial(_descend, devices),
        mesh=devices.mesh,
        in_specs=(rows, whole, whole, whole),
        out_specs=Descent(rows, whole, whole, whole),
        check_vma=False,
    )(shares, centers, active, max_steps)


def _descend(
    devices: Devices, share: Shares, centers: jax.Array, active: jax.Array, limit: jax.Array
) -> Descent:
    points, weights = share.points[0], share.weights.reshape(-1, CHUNK)

    def step(carry: tuple[Descent, jax.Array]) -> tuple[Descent, jax.Array]:
        last, centers = carry
        planes = jnp.column_stack([-centers, jnp.where(active, (centers**2).sum(axis=1) / 2, _FAR)])

        def visit(chunk: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            labels, sums = carry
            scores = jnp.dot(planes, points[chunk], precision="highest")
            labels = labels.at[chunk].set(_argmin(scores))
            # Read back, or XLA would rank the centres a second time.
            found, weighted = labels[chunk], (points[chunk] * weights[chunk]).T
            if devices.on_cpu:
                sums = sums.at[found].add(weighted)
            else:  # Elsewhere a scatter adds in no fixed order, and a product is as fast.
                members = jax.nn.one_hot(found, len(sums), dtype=sums.dtype, axis=0)
                sums += jnp.dot(members, weighted, precision="highest")
            return labels, sums

        start = (last.labels, jnp.zeros_like(planes))
        labels, sums = jax.lax.fori_loop(jnp.uint32(0), share.chunks[0], visit, start)
        sums = jax.lax.psum(sums, devices.axes)
        means = jnp.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], centers)
        return Descent(labels, centers, sums, last.steps + 1), means

    def going(carry: tuple[Descent, jax.Array]) -> jax.Array:
        last, means = carry
        full = (~active | (last.sums[:, -1] > 0)).all()
        return (last.steps < 0) | ((last.centers != means).any() & full & (last.steps < limit))

    sums = jnp.zeros((len(centers), points.shape[1]), points.dtype)
    before = Descent(jnp.zeros(weights.shape, jnp.int32), centers, sums, jnp.int32(-1))
    last, _ = jax.lax.while_loop(going, step, (before, centers))
    return last._replace(labels=last.labels.reshape(1, -1))


def _argmin(scores: jax.Array) -> jax.Array:
    """Of each column. On a CPU, `argmin` takes six times as long as the product before it."""
    if len(scores) <= _MOST_UNROLLED:  # One pass, in registers.
        lowest, found = scores[0], jnp.zeros(scores.shape[1], jnp.int32)
        for slot, row in enumerate(jnp.unstack(scores)):
            lowest, found = jnp.minimum(row, lowest), jnp.where(row < lowest, slot, found)
        return found
    index = jnp.arange(len(scores), dtype=scores.dtype)[:, None]
    least = scores == scores.min(axis=0)
    return jnp.where(least, index, len(scores) - 1).min(axis=0).astype(jnp.int32)
