"""Greedy k-means++, on the host: each choice waits for the last, and is too small for a device."""

from collections.abc import Iterator

import numpy as np

CANDIDATES = 16  # For each seed. More lower the inertia by about 1% at most.
# Squared distances below this share of the points' variance count as 0.
_RESOLUTION = 1e-10
# Below this share of a point's squared norm, a distance by ‖x‖² − 2x·c + ‖c‖² has few digits left.
_CANCELLED = 1e-3
_BELOW_ONE = 0.99999


class Seeding:
    """One run on centred [N, D] points, with [N] weights that sum to 1.

    Each row of `draws` picks candidates for a seed, and the one that leaves least inertia wins.
    """

    def __init__(self, points: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> None:
        self._chosen: list[int] = []
        self._choices = _choices(points, weights, draws)

    def first(self, k: int) -> list[int]:
        """The indices of k points, or fewer if no other differs from these. Any k may follow."""
        while len(self._chosen) < k and (index := next(self._choices, None)) is not None:
            self._chosen.append(index)
        return self._chosen[:k]


def _choices(points: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> Iterator[int]:
    columns, shares = np.ascontiguousarray(points.T), weights.astype(np.float32)
    norms = np.einsum("dn,dn->n", columns, columns)
    negligible = float(_RESOLUTION * (weights * norms).sum())
    unsure = _CANCELLED * norms + negligible
    nearest, odds = np.full(len(points), np.inf, np.float32), weights
    for row in draws.astype(np.float64) * _BELOW_ONE:
        ladder = odds.cumsum()
        if not ladder[-1] > 0:
            return
        candidates = ladder.searchsorted(row * ladder[-1], side="right")
        table = (-2 * points[candidates]) @ columns
        table += norms
        table += norms[candidates, None]
        best = np.einsum("cn,n->c", np.minimum(table, nearest), shares).argmin()
        yield (index := int(candidates[best]))
        distances = table[best]
        (close,) = (distances <= unsure).nonzero()
        exact = np.square(points[close] - points[index]).sum(axis=1)
        distances[close] = exact * (exact > negligible)
        odds = weights * np.minimum(nearest, distances, out=nearest)
