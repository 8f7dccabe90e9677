"""Weighted k-means, with greedy k-means++ starts and re-seeding of empty clusters."""

import dataclasses

import chex
import numpy as np

from lamfa_jax.devices import Devices, choose_devices, to_host
from lamfa_jax.kernels.lloyd import BLOCK, Blocks, Descent
from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.kernels.seeding import CANDIDATES, Seeding

_BLOCKS_AT_ONCE = 4
_CACHED_ROWS = 1_024  # A temporary copy of this many stays in the processor's cache.
_FEWEST_DRAWS = 32
_SAFE = 2.0**20  # Values from its inverse up to this can be squared and weighted in float32.


@dataclasses.dataclass(frozen=True)
class Clustering:
    labels: np.ndarray  # [N], numbered from 0 with none unused.
    centers: np.ndarray  # [K, D]; K is below k if there are fewer distinct points.
    inertia: float
    steps: int  # Of Lloyd's algorithm, in the run that won.


def kmeans(
    seed: int,
    points: np.ndarray,
    weights: np.ndarray,
    k: int,
    *,
    restarts: int = 2,
    max_steps: int = 30,
    devices: Devices | None = None,
) -> Clustering:
    """The best of `restarts` runs of Lloyd's algorithm on [N, D] points with [N] weights."""
    return Points(points, weights, devices).cluster(seed, k, restarts=restarts, max_steps=max_steps)


def nearest_centers(
    points: np.ndarray, centers: np.ndarray, *, devices: Devices | None = None
) -> np.ndarray:
    """[N] the index of the centre ([K, D]) nearest to each point."""
    devices = devices or choose_devices()
    frame = _Frame.around(centers, np.full(len(centers), 1 / len(centers)))
    centers = frame.moved(centers)
    labels = np.zeros(len(points), np.int32)
    for batch in _parts(len(points), _BLOCKS_AT_ONCE * BLOCK):
        blocks = Blocks(devices, frame.moved(points[batch]), np.ones(len(points[batch])))
        labels[batch] = blocks.labels(blocks.descend([centers], 0)[0])
    return labels


class Points:
    """[N, D] points with [N] weights, put on the devices once for any number of clusterings."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, devices: Devices | None = None
    ) -> None:
        chex.assert_rank(points, 2)
        chex.assert_shape(weights, (len(points),))
        self._devices = devices or choose_devices()
        self._mass = float(weights.sum())
        self._weights = weights.astype(np.float64) / self._mass
        self._frame = _Frame.around(points, self._weights)
        self._points = self._frame.moved(points)
        self.blocks = Blocks(self._devices, self._points, self._weights)
        self._seedings: dict[tuple[int, int, int], list[Seeding]] = {}

    def cluster(self, seed: int, k: int, *, restarts: int = 2, max_steps: int = 30) -> Clustering:
        """As `kmeans`. It goes on from the seeds of earlier calls, which changes only its speed."""
        key = (seed, restarts, max(_FEWEST_DRAWS, 1 << (int(k) - 1).bit_length()))
        if key not in self._seedings:
            draws = np.random.default_rng(seed).random((*key[1:], CANDIDATES), np.float32)
            self._seedings = {key: [Seeding(self._points, self._weights, row) for row in draws]}
        return self._best([self._points[run.first(k)] for run in self._seedings[key]], max_steps)

    def improve(self, centers: np.ndarray, max_steps: int = 30) -> Clustering:
        """Lloyd's algorithm from the given [K, D] centres."""
        return self._best([self._frame.moved(centers)], max_steps)

    def _best(self, starts: list[np.ndarray], max_steps: int) -> Clustering:
        begun = zip(starts, self._begin(starts, max_steps), strict=True)
        runs = [self._finish(len(centers), run, max_steps) for centers, run in begun]
        best = min(runs, key=lambda run: run.inertia)
        labels, used = renumbered(best.labels)
        origin, scale = self._frame.origin, self._frame.scale
        centers = best.centers[used].astype(np.float64) * scale + origin
        return Clustering(labels, centers, best.inertia * scale**2 * self._mass, best.steps)

    def _begin(self, starts: list[np.ndarray], max_steps: int) -> list[list[Descent]]:
        """One block takes its steps under jit. Several must join their sums after each."""
        return self.blocks.descend(starts, max_steps if len(self.blocks) == 1 else 0)

    def _finish(self, k: int, runs: list[Descent], max_steps: int) -> Clustering:
        steps, unfilled = 0, np.zeros(0)
        while True:
            centers = to_host(runs[0].centers)[:k]
            steps += int(to_host(runs[0].steps))
            sums = np.array([to_host(run.sums)[:k] for run in runs], np.float64).sum(axis=0)
            if steps >= max_steps:
                break
            if sums[:, -1].all():
                moved = (sums[:, :-1] / sums[:, -1:]).astype(np.float32)
                if len(runs) == 1 or np.array_equal(moved, centers):
                    break
            else:  # An empty cluster is rare, and leaving it to the host keeps the program small.
                before, unfilled = unfilled, self.blocks.labels(runs)
                if np.array_equal(before, unfilled):  # Float32 cannot split these any further.
                    break
                active = np.ones(k, bool)
                moved = update_centers(self._points, self._weights, unfilled, centers, active)
            steps += 1
            (runs,) = self._begin([moved], max_steps - steps)
        labels = self.blocks.labels(runs)
        inertia = (self._weights * _squared_gaps(self._points, centers, labels)).sum()
        return Clustering(labels, centers, float(inertia), steps)


def update_centers(
    points: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centers: np.ndarray,
    active: np.ndarray,
) -> np.ndarray:
    """Moves centres to their means, and the first empty one to the worst-served point."""
    mass = np.bincount(labels, weights, len(centers))[:, None]
    sums = sum_rows(labels, points, len(centers), weights)
    means = np.where(mass > 0, sums / np.maximum(mass, 1e-300), centers).astype(np.float32)
    worst = (weights * _squared_gaps(points, means, labels)).argmax()
    means[np.flatnonzero(active & (mass[:, 0] == 0))[:1]] = points[worst]
    return means


def renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels with no number unused, and the old number of each new one."""
    used = np.bincount(labels) > 0
    return (np.cumsum(used) - 1)[labels], np.flatnonzero(used)


@dataclasses.dataclass(frozen=True)
class _Frame:
    """Centred coordinates: in float32, distances by ‖x‖² − 2x·c + ‖c‖² cancel in any others."""

    origin: np.ndarray  # [D]
    scale: float

    @classmethod
    def around(cls, points: np.ndarray, shares: np.ndarray) -> "_Frame":
        kind = np.result_type(points.dtype, np.float32)
        # Summed as they are, float32 points would miss their mean by more the larger their offset.
        first = points[shares.argmax()].astype(kind)
        origin = first + sum(
            np.einsum("n,nd->d", shares[part].astype(kind), points[part] - first)
            for part in _parts(len(points))
        )
        reach = max(float(points.max()), -float(points.min()))
        return cls(origin, 1.0 if 1 / _SAFE < reach < _SAFE else reach or 1.0)

    def moved(self, points: np.ndarray) -> np.ndarray:
        scaled = points if self.scale == 1 else points.astype(np.float64) / self.scale
        return (scaled - self.origin / self.scale).astype(np.float32, copy=False)


def _squared_gaps(points: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(points), np.float32)
    for part in _parts(len(points)):
        gaps = points[part] - centers.take(labels[part], axis=0)
        squares[part] = np.einsum("nd,nd->n", gaps, gaps)
    return squares


def _parts(count: int, size: int = _CACHED_ROWS) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
