"""Weighted k-means, with k-means++ starts and re-seeding of empty clusters."""

import dataclasses
from collections.abc import Iterable

import chex
import jax
import numpy as np

from lamfa_jax.devices import Devices, choose_devices, to_host
from lamfa_jax.kernels.dealing import Deal, aligned_zeros
from lamfa_jax.kernels.lloyd import CHUNK, Descent, Shares, descend
from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.kernels.seeding import Seeding

_BLOCK = 16 * CHUNK  # Any number of points up to this many shares one compilation.
_FEWEST_SLOTS = 32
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
    slots = _in_slots(frame.entered(centers, len(centers))[:, :-1])
    labels = np.zeros(len(points), np.int32)
    for start in range(0, len(points), _BLOCK):
        block = points[start : start + _BLOCK]
        deal = _deal(len(block), devices)
        shares = _shares(devices, deal, frame.entered(block, _BLOCK), np.ones(len(block)))
        # A descent of no steps only assigns, and has been compiled already.
        found, _ = descend(devices, shares, *slots, 0)
        labels[start : start + _BLOCK] = deal.gathered(to_host(found))
    return labels


class Points:
    """[N, D] points with [N] weights, put on the devices once for any number of clusterings."""

    def __init__(
        self, points: np.ndarray, weights: np.ndarray, devices: Devices | None = None
    ) -> None:
        chex.assert_rank(points, 2)
        chex.assert_shape(weights, (len(points),))
        self._devices = devices or choose_devices()
        self._deal = _deal(len(points), self._devices)
        self._mass = float(weights.sum())
        self._weights = weights.astype(np.float64) / self._mass
        self._frame = _Frame.around(points, self._weights)
        entered = self._frame.entered(points, _room(len(points)))
        self._points = entered[: len(points), :-1]
        self.shares = _shares(self._devices, self._deal, entered, self._weights)
        self._seedings: dict[tuple[int, int, int], list[Seeding]] = {}

    def cluster(self, seed: int, k: int, *, restarts: int = 2, max_steps: int = 30) -> Clustering:
        """As `kmeans`. It goes on from the seeds of earlier calls, which changes only its speed."""
        key = (seed, restarts, max(_FEWEST_SLOTS, _power_of_two(k)))
        if key not in self._seedings:
            draws = np.random.default_rng(seed).random(key[1:], np.float32)
            self._seedings = {key: [Seeding(self._points, self._weights, row) for row in draws]}
        return self._best((self._points[run.first(k)] for run in self._seedings[key]), max_steps)

    def improve(self, centers: np.ndarray, max_steps: int = 30) -> Clustering:
        """Lloyd's algorithm from the given [K, D] centres."""
        return self._best([self._frame.entered(centers, len(centers))[:, :-1]], max_steps)

    def _best(self, starts: Iterable[np.ndarray], max_steps: int) -> Clustering:
        # The devices work on one run while the host seeds the next.
        begun = [(len(centers), self._begin(centers, max_steps)) for centers in starts]
        runs = [self._finish(k, *run, max_steps) for k, run in begun]
        best = min(runs, key=lambda run: run.inertia)
        labels, used = renumbered(best.labels)
        origin, scale = self._frame.origin, self._frame.scale
        centers = best.centers[used].astype(np.float64) * scale + origin
        return Clustering(labels, centers, best.inertia * scale**2 * self._mass, best.steps)

    def _begin(self, centers: np.ndarray, max_steps: int) -> tuple[jax.Array, Descent]:
        return descend(self._devices, self.shares, *_in_slots(centers), int(max_steps))

    def _finish(self, k: int, found: jax.Array, run: Descent, max_steps: int) -> Clustering:
        steps = 0
        while True:
            labels, centers = self._deal.gathered(to_host(found)), to_host(run.centers)[:k]
            steps += int(to_host(run.steps))
            if steps >= max_steps or to_host(run.mass)[:k].all():
                inertia = (self._weights * _squared_gaps(self._points, centers, labels)).sum()
                return Clustering(labels, centers, float(inertia), steps)
            # An empty cluster is rare, and leaving it to the host keeps the compilation small.
            centers = update_centers(self._points, self._weights, labels, centers, np.ones(k, bool))
            steps += 1
            found, run = self._begin(centers, max_steps - steps)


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

    def entered(self, points: np.ndarray, room: int) -> np.ndarray:
        """[room, D + 1] float32: the points with a column of ones, then rows of zeros."""
        rows = aligned_zeros((room, points.shape[1] + 1), np.float32)
        moved = points if self.scale == 1 else points.astype(np.float64) / self.scale
        np.subtract(moved, self.origin / self.scale, out=rows[: len(points), :-1])
        rows[: len(points), -1] = 1
        return rows


def _squared_gaps(points: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(points), np.float32)
    for part in _parts(len(points)):
        gaps = points[part] - centers.take(labels[part], axis=0)
        squares[part] = np.einsum("nd,nd->n", gaps, gaps)
    return squares


def _parts(count: int) -> list[slice]:
    """Runs of rows whose temporary copies stay in the processor's cache."""
    return [slice(start, start + 2 * CHUNK) for start in range(0, count, 2 * CHUNK)]


def _power_of_two(least: int) -> int:
    return 1 << (int(least) - 1).bit_length()


def _room(count: int) -> int:
    return max(_BLOCK, _power_of_two(count))


def _deal(count: int, devices: Devices) -> Deal:
    return Deal(
        count, devices.count, devices.padded(_room(count) // CHUNK) // devices.count * CHUNK
    )


def _shares(devices: Devices, deal: Deal, entered: np.ndarray, weights: np.ndarray) -> Shares:
    chunks = np.full(devices.count, -(-deal.share // CHUNK), np.uint32)
    return Shares(*devices.split((deal.dealt(entered), deal.dealt(weights.astype("f")), chunks)))


def _in_slots(centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres padded to 32, 48, 64, 96, 128 and so on, and which of those slots they fill."""
    whole = max(_FEWEST_SLOTS, _power_of_two(len(centers)))
    slots = whole * 3 // 4 if _FEWEST_SLOTS < len(centers) <= whole * 3 // 4 else whole
    padded = np.zeros((slots, centers.shape[1]), np.float32)
    padded[: len(centers)] = centers
    return padded, np.arange(slots) < len(centers)
