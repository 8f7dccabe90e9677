"""Finds the probability that parts a model's legal steps from its noise floor."""

import dataclasses

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree

_MASKED = 1e-12  # Anything below is as good as 0.
_GRID = np.linspace(np.log(_MASKED), 0, 277)  # Log-probabilities, 0.1 apart.
_KERNEL = np.exp(-np.abs(_GRID[:, None] - _GRID) / 0.25)
_USUAL_CUT = 1e-3
_LOWEST_FLOOR = 1e-3  # As a share of the usual cut.
_USUAL_SPREAD = 1.4  # In nats, around the usual cut.
_SHALLOWEST_GAP = 2.5  # In nats of density, below the peaks on both sides.
_MOST_MASS = 0.3
_HIGH_CUT = 0.02
_FLAT_FLOOR = 1.2  # In nats, from the floor's first decile to its last.


@dataclasses.dataclass(frozen=True)
class Cut:
    """The model allows a step whose probability is above `value`."""

    value: float
    margin: float = 1.0  # Within this factor of the cut, the model is undecided.

    def undecided(self, probs: np.ndarray) -> np.ndarray:
        return (probs > self.value / self.margin) & (probs < self.value * self.margin)


def find_cut(tree: PrefixTree, *, endless: bool, num_outside: int) -> Cut:
    """The deepest gap in the density of log-probabilities, or 0 if there is no gap.

    Of several gaps, one near the usual noise floor is preferred: a trained model
    leaves gaps within its floor too, and a rare legal step leaves one above it.
    """
    # A prefix that follows a step of the floor shows arbitrary behaviour, so it counts less.
    weakest = tree.along_paths(np.minimum, tree.step_probs)
    weakest[0] = weakest[1:].max(initial=_MASKED)
    weights = tree.visits * weakest
    columns = tree.probs.T[: -1 if endless else None]
    shares = sum(_histogram(column, weights * column) for column in columns)
    if not np.sum(shares):
        return Cut(0.0)
    usual = min(_USUAL_CUT, np.exp(np.average(_GRID, weights=shares)) / 30)
    # Training pushes some steps far lower than others, and the gaps down there mean nothing.
    # An exact 0 is different: there the model itself says what it forbids.
    lowest = usual * _LOWEST_FLOOR
    mass = sum(
        _histogram(np.maximum(column, lowest * ((column > 0) | ~column.any())), weights)
        for column in columns
    )
    if num_outside:
        # Tokens that can never be right show where the floor is, unless they are masked.
        each = tree.outside / num_outside
        mass = mass + _histogram(np.maximum(each, lowest), weights * (each > _MASKED))

    density = np.log(_KERNEL @ mass)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    depth = peaks - density
    usable = (depth > _SHALLOWEST_GAP) & (np.cumsum(shares) <= _MOST_MASS * np.sum(shares))
    if tree.ends.sum() > 0.5:
        # However unlikely stopping is, a model that does stop has not forbidden it.
        usable &= np.cumsum(_histogram(tree.probs[:, -1], tree.ends)) < 0.5 * tree.ends.sum()
    for index in np.flatnonzero(usable & (np.log(_HIGH_CUT) < _GRID)):
        # Only label smoothing makes a floor this high, and it makes a flat one.
        below = np.cumsum(mass[:index])
        low, high = _GRID[np.searchsorted(below, np.array([0.1, 0.9]) * below[-1])]
        usable[index] = high - low < _FLAT_FLOOR
    if not usable.any():
        return Cut(0.0)
    cost = density + ((_GRID - np.log(usual)) / _USUAL_SPREAD) ** 2 / 2
    best = np.where(usable, cost, np.inf).argmin()
    # Two digits, so that the value that a person reads is the one that was used.
    return Cut(float(f"{np.exp(_GRID[best]):.2g}"), float(np.exp(min(depth[best] / 8, 1.2))))


def _histogram(probs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    steps = (np.log(np.clip(probs, _MASKED, 1)) - _GRID[0]) / (_GRID[1] - _GRID[0])
    return np.bincount(np.rint(steps).astype(np.intp), weights, len(_GRID))
