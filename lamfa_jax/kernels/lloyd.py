"""Lloyd's algorithm under jit, on points that the devices share.

Each device takes its points a chunk at a time, so points × k is never held whole and the
distances stay in the processor's cache. The loop ends at the last chunk in use: padding
costs no arithmetic.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from lamfa_jax.devices import Devices

CHUNK = 512
_FAR = 1e30


class Shares(NamedTuple):
    """Each device's points. Padding has no weight."""

    # [devices, room, D + 1]. With a last column of ones, one product ranks the centres, and one
    # sum gives a cluster's mass along with its total.
    points: jax.Array
    weights: jax.Array  # [devices, room]
    chunks: jax.Array  # [devices] how many chunks are in use.


class Descent(NamedTuple):
    """Where the algorithm stopped."""

    centers: jax.Array  # [slots, D]
    mass: jax.Array  # [slots] of the points nearest to each of them.
    steps: jax.Array  # How often the centres moved.


@functools.partial(jax.jit, static_argnums=0)
def descend(
    devices: Devices, shares: Shares, centers: Any, active: Any, max_steps: Any
) -> tuple[jax.Array, Descent]:
    """Steps until no centre moves, a cluster is empty, or `max_steps` are taken.

    Only the `active` ([slots] bool) of the `centers` take part. The first result is each
    point's nearest centre, [devices, room].
    """
    rows, whole = devices.rows.spec, PartitionSpec()
    return jax.shard_map(
        functools.partial(_descend, devices.axes),
        mesh=devices.mesh,
        in_specs=(rows, whole, whole, whole),
        out_specs=(rows, whole),
        check_vma=False,
    )(shares, centers, active, max_steps)


def _descend(
    axes: tuple[str, ...], share: Shares, centers: jax.Array, active: jax.Array, limit: jax.Array
) -> tuple[jax.Array, Descent]:
    points = share.points.reshape(-1, CHUNK, share.points.shape[-1])
    weights = share.weights.reshape(-1, CHUNK)

    def step(carry: tuple[jax.Array, Descent, jax.Array]) -> tuple[jax.Array, Descent, jax.Array]:
        labels, last, centers = carry
        planes = jnp.column_stack([-centers, jnp.where(active, (centers**2).sum(axis=1) / 2, _FAR)])

        def visit(chunk: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            labels, sums = carry
            found = _argmin(jnp.einsum("kd,nd->kn", planes, points[chunk], precision="highest"))
            sums = sums.at[found].add(points[chunk] * weights[chunk][:, None])
            return labels.at[chunk].set(found), sums

        start = (labels, jnp.zeros_like(planes))
        labels, sums = jax.lax.fori_loop(jnp.uint32(0), share.chunks[0], visit, start)
        sums = jax.lax.psum(sums, axes)
        means = jnp.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], centers)
        return labels, Descent(centers, sums[:, -1], last.steps + 1), means

    def going(carry: tuple[jax.Array, Descent, jax.Array]) -> jax.Array:
        _, last, means = carry
        full = (~active | (last.mass > 0)).all()
        return (last.steps < 0) | ((last.centers != means).any() & full & (last.steps < limit))

    before = Descent(centers, jnp.zeros_like(centers[:, 0]), jnp.int32(-1))
    blank = jnp.zeros(weights.shape, jnp.int32)
    labels, last, _ = jax.lax.while_loop(going, step, (blank, before, centers))
    return labels.reshape(1, -1), last


def _argmin(scores: jax.Array) -> jax.Array:
    """Of each column. On a CPU, `argmin` takes six times as long as the product before it."""
    index = jnp.arange(len(scores), dtype=scores.dtype)[:, None]
    least = scores == scores.min(axis=0)
    return jnp.where(least, index, len(scores) - 1).min(axis=0).astype(jnp.int32)
