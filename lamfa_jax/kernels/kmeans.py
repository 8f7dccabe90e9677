"""Weighted k-means, with k-means++ starts and re-seeding of empty clusters."""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np

_CHUNK = 256  # Points are handled this many at a time, so that points × k is never held whole.
_BLOCK = 32 * _CHUNK
_FEWEST_SLOTS = 32
# Squared distances below this share of the points' variance count as 0.
_RESOLUTION = 1e-10


@dataclasses.dataclass(frozen=True)
class Clustering:
    labels: np.ndarray  # [N], numbered from 0 with none unused.
    centers: np.ndarray  # [K, D]; K is below k if there are fewer distinct points.
    inertia: float


def kmeans(
    seed: int,
    points: np.ndarray,
    weights: np.ndarray,
    k: int,
    *,
    restarts: int = 2,
    max_steps: int = 30,
) -> Clustering:
    """The best of `restarts` runs of Lloyd's algorithm on [N, D] points with [N] weights."""
    chex.assert_rank(points, 2)
    chex.assert_shape(weights, (len(points),))
    # Distances by ‖x‖² − 2x·c + ‖c‖² cancel in float32 unless the points are centred.
    mean = np.average(points, axis=0, weights=weights)
    centred = (points - mean).astype(np.float32)
    scale = float(np.abs(centred).max()) or 1.0
    # Padding both sizes to powers of two lets one compilation serve many calls.
    size = max(_CHUNK * 4, 1 << (len(points) - 1).bit_length())
    slots = _slots(k)
    padding = size - len(points)
    labels, centers, inertia = _best_run(
        np.random.default_rng(seed).random((restarts, slots), np.float32),
        np.pad(centred / scale, ((0, padding), (0, 0))),
        np.pad(weights / weights.sum(), (0, padding)).astype(np.float32),
        k,
        max_steps,
    )
    used, labels = np.unique(np.asarray(labels)[: len(points)], return_inverse=True)
    centers = np.asarray(centers)[used] * scale + mean
    return Clustering(labels, centers, float(inertia) * scale**2 * float(weights.sum()))


def nearest_centers(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """[N] the index of the centre ([K, D]) nearest to each point."""
    mean, slots = centers.mean(axis=0), _slots(len(centers))
    padded = np.pad(centers - mean, ((0, slots - len(centers)), (0, 0))).astype(np.float32)
    labels = []
    for start in range(0, len(points), _BLOCK):
        block = (points[start : start + _BLOCK] - mean).astype(np.float32)
        block = np.pad(block, ((0, _BLOCK - len(block)), (0, 0)))
        labels.append(_nearest(block, padded, np.arange(slots) < len(centers)))
    return np.concatenate(labels)[: len(points)]


def _slots(k: int) -> int:
    return max(_FEWEST_SLOTS, 1 << (k - 1).bit_length())


@jax.jit
def _best_run(
    draws: jax.Array, points: jax.Array, weights: jax.Array, k: jax.Array, max_steps: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    run = functools.partial(_run, points=points, weights=weights, k=k, max_steps=max_steps)
    labels, centers, inertia = jax.vmap(run)(draws)
    best = inertia.argmin()
    return labels[best], centers[best], inertia[best]


def _run(
    draws: jax.Array, *, points: jax.Array, weights: jax.Array, k: jax.Array, max_steps: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    negligible = _RESOLUTION * (weights * (points**2).sum(axis=1)).sum()
    centers, active = _seed(draws, points, weights, k, negligible)

    def step(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        centers, labels, _, count = carry
        centers = update_centers(points, weights, labels, centers, active)
        moved = _nearest(points, centers, active)
        return centers, moved, ((moved != labels) & (weights > 0)).any(), count + 1

    labels = _nearest(points, centers, active)
    start: tuple[jax.Array, ...] = (centers, labels, jnp.array(True), jnp.array(0))
    centers, labels, _, _ = jax.lax.while_loop(lambda c: c[2] & (c[3] < max_steps), step, start)
    return labels, centers, (weights * ((points - centers[labels]) ** 2).sum(axis=1)).sum()


def _seed(
    draws: jax.Array, points: jax.Array, weights: jax.Array, k: jax.Array, negligible: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """k-means++. A slot stays inactive once every point is a centre already."""

    def add(slot: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        centers, active, distance = carry
        odds = weights * jnp.where(slot == 0, 1, jnp.where(distance > negligible, distance, 0))
        ladder = jnp.cumsum(odds)
        center = points[jnp.argmax((ladder >= draws[slot] * ladder[-1] * 0.99999) & (odds > 0))]
        distance = jnp.minimum(distance, ((points - center) ** 2).sum(axis=1))
        return centers.at[slot].set(center), active.at[slot].set(ladder[-1] > 0), distance

    centers = jnp.zeros((len(draws), points.shape[1]), points.dtype)
    start = (centers, jnp.zeros(len(draws), bool), jnp.full_like(weights, jnp.inf))
    return jax.lax.fori_loop(0, k, add, start)[:2]


@jax.jit
def _nearest(points: jax.Array, centers: jax.Array, active: jax.Array) -> jax.Array:
    norms = jnp.where(active, (centers**2).sum(axis=1), jnp.inf)

    def assign(chunk: jax.Array) -> jax.Array:
        return (norms - 2 * jnp.dot(chunk, centers.T, precision="highest")).argmin(axis=1)

    return jax.lax.map(assign, points.reshape(-1, _CHUNK, points.shape[1])).ravel()


def update_centers(
    points: jax.Array, weights: jax.Array, labels: jax.Array, centers: jax.Array, active: jax.Array
) -> jax.Array:
    """Moves centres to their means, and the first empty one to the worst-served point."""
    mass = jax.ops.segment_sum(weights, labels, len(centers))
    sums = jax.ops.segment_sum(points * weights[:, None], labels, len(centers))
    means = jnp.where(mass[:, None] > 0, sums / jnp.maximum(mass, 1e-30)[:, None], centers)
    empty = active & (mass == 0)
    worst = (weights * ((points - means[labels]) ** 2).sum(axis=1)).argmax()
    reseed = empty & (jnp.arange(len(centers)) == empty.argmax())
    return jnp.where(reseed[:, None], points[worst], means)
