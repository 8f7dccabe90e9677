"""Finds the probability that parts a model's legal steps from its noise floor."""

import dataclasses

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree

_MASKED = 1e-12  # Anything below is as good as 0.
_GRID = np.linspace(np.log(_MASKED), 0, 277)  # Log-probabilities, 0.1 apart.
_KERNEL = np.exp(-np.abs(_GRID[:, None] - _GRID) / 0.25)
_SHALLOWEST_GAP = 2.5  # In nats of density, below the peaks on both sides.
_MOST_MASS = 0.3
_HIGH_CUT = 0.02
_FAINT = 1e-3
_ISOLATED = 3
_RAREST_LEGAL = 3e-5
_TYPICAL_STEP = 0.1
_NOTICEABLE_SHARE = 2e-4  # Per step.


@dataclasses.dataclass(frozen=True)
class _Prior:
    """Where a cut is expected, for a model whose legal steps are not themselves unlikely."""

    usual: float
    lowest: float  # Gaps below this mean nothing: training pushes some steps far below others.
    spread: float = 1.4  # In nats, around `usual`.


_FLAT_FLOOR = _Prior(usual=1e-3, lowest=1e-6)
# Training leaves a ragged floor, whose top is often as high as 0.5%.
_RAGGED_FLOOR = _Prior(usual=1e-2, lowest=4e-4)


@dataclasses.dataclass(frozen=True)
class Cut:
    """The model allows a step whose probability is above `value`."""

    value: float
    margin: float = 1.0  # Within this factor of the cut, the model is undecided.
    lower: float | None = None  # Another gap, if the steps between the two might be legal.
    optional_below: float = 0.0  # A rule may allow or forbid a step between the cut and this.

    def undecided(self, probs: np.ndarray) -> np.ndarray:
        highest = max(self.value * self.margin, self.optional_below)
        return (probs > self.value / self.margin) & (probs < highest)


def find_cut(tree: PrefixTree, *, endless: bool, num_outside: int) -> Cut:
    """The deepest gap in the density of log-probabilities, or 0 if there is no gap.

    Of several gaps, one near the usual place is preferred: a trained model leaves
    gaps within its floor too, and a rare legal step leaves one above it.
    """
    spectrum = _Spectrum(tree, endless, num_outside)
    if not spectrum.shares.any():
        return Cut(0.0)
    cut = spectrum.deepest_gap(_FLAT_FLOOR)
    if cut.value and (under := spectrum.gap_under_rare_steps(cut.value)):
        return under
    if not cut.value or spectrum.is_flat_below(cut.value):
        return cut
    ragged = spectrum.deepest_gap(_RAGGED_FLOOR)
    if ragged.value <= cut.value:
        return cut
    faint = np.count_nonzero((tree.probs > cut.value) & (tree.probs < ragged.value))
    if 0 < faint <= _ISOLATED:
        # Noise shows on many prefixes. A few faint steps are read as the simpler rule has it.
        return dataclasses.replace(cut, optional_below=ragged.value)
    between = spectrum.shares[(np.log(cut.value) < _GRID) & (np.log(ragged.value) > _GRID)].sum()
    return dataclasses.replace(ragged, lower=cut.value if between > _NOTICEABLE_SHARE else None)


class _Spectrum:
    """Visit-weighted histograms of a model's log-probabilities."""

    def __init__(self, tree: PrefixTree, endless: bool, num_outside: int) -> None:
        # A prefix that follows a step of the floor shows arbitrary behaviour, so it counts less.
        weakest = tree.along_paths(np.minimum, tree.step_probs)
        weakest[0] = weakest[1:].max(initial=_MASKED)
        weights = tree.visits * weakest / (tree.visits @ weakest)
        columns = tree.probs.T[: -1 if endless else None]
        self._by_step = np.stack([_histogram(column, weights) for column in columns])
        self._steps = self._by_step.sum(axis=0)
        self.shares = self._steps * np.exp(_GRID) * (np.log(_MASKED) < _GRID)
        # Where a step is sometimes possible and sometimes exactly 0, the model itself forbids it.
        self._zeros = sum(weights @ (column == 0) for column in columns if column.any())
        # Tokens that can never be right show where the floor is, unless they are masked.
        each = tree.outside / max(num_outside, 1)
        self._outside = _histogram(each, weights * (each > _MASKED))
        self._likeliest = _histogram(tree.probs.max(axis=1), tree.visits * tree.probs.any(axis=1))
        self._endings = _histogram(tree.probs[:, -1], tree.ends)

    def deepest_gap(self, prior: _Prior) -> Cut:
        # Over a wide alphabet every legal step is unlikely, and the whole scale moves down.
        typical = np.exp(np.average(_GRID, weights=self.shares))
        scale = min(1, typical / _TYPICAL_STEP)
        mass = self._steps + self._outside
        lowest = np.searchsorted(_GRID, np.log(prior.lowest * scale))
        mass[lowest] += max(mass[:lowest].sum() - self._zeros, 0)
        mass[:lowest] = 0
        mass[0] = self._zeros

        density = np.log(_KERNEL @ mass)
        left, right = np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        depth = np.minimum(left, right) - density
        usable = (depth > _SHALLOWEST_GAP) & self._plausible(mass)
        if not usable.any():
            return Cut(0.0)
        cost = density + ((_GRID - np.log(prior.usual * scale)) / prior.spread) ** 2 / 2
        best = np.where(usable, cost, np.inf).argmin()
        # Two digits, so that the value that a person reads is the one that was used.
        return Cut(float(f"{np.exp(_GRID[best]):.2g}"), float(np.exp(min(depth[best] / 8, 1.2))))

    def is_flat_below(self, cut: float) -> bool:
        """Whether the floor is one level, as after masking or smoothing, and not after training."""
        below = np.log(cut) > _GRID
        steps, outside = self._steps * below, self._outside * below
        if steps.sum() < 1e-3:
            return _spread(outside) < 0.35
        return _spread(steps) < 0.5 or _spread(steps + outside) < 2.3

    def gap_under_rare_steps(self, cut: float) -> Cut | None:
        """A lower cut, if only a few steps lie between this one and a flat floor far beneath."""
        # A token that is never possible says nothing of where the model puts forbidden steps.
        used = self._by_step[:, np.log(_RAREST_LEGAL) < _GRID].any(axis=1)
        below = self._by_step[used].sum(axis=0) * (np.log(cut) > _GRID)
        rare = below * (np.log(_RAREST_LEGAL) < _GRID)
        floor = below - rare
        if not 0 < rare.sum() <= floor.sum() or _spread(floor) > 0.5:
            return None
        top, bottom = _GRID[np.flatnonzero(floor)[-1]], _GRID[np.flatnonzero(rare)[0]]
        return Cut(float(f"{np.exp(bottom - 3):.2g}"), 3.0) if bottom - top > 6 else None

    def _plausible(self, mass: np.ndarray) -> np.ndarray:
        """[grid] bool: where a cut would leave a model that makes sense."""
        plausible = np.cumsum(self.shares) <= _MOST_MASS * self.shares.sum()
        plausible &= np.cumsum(self._likeliest) <= 0.05 * self._likeliest.sum()  # No way on.
        if self._endings.sum() > 0.5:
            # However unlikely stopping is, a model that does stop has not forbidden it.
            plausible &= np.cumsum(self._endings) < 0.5 * self._endings.sum()
        for index in np.flatnonzero(plausible & (np.log(_HIGH_CUT) < _GRID)):
            # Only label smoothing makes a floor this high, and it makes a flat one.
            plausible[index] = _spread(mass[:index]) < 1.2
        if self._outside.any():
            # A symbol that is never legal sinks as low as the outside tokens. One that is
            # faint at best, yet far above those, is a rare symbol.
            floor = _quantile(self._outside, 0.5)
            for histogram in self._by_step:
                best = _quantile(histogram, 0.999)
                if max(np.log(_FAINT), floor + np.log(100)) < best < np.log(_HIGH_CUT):
                    plausible &= best - 1 > _GRID
        return plausible


def _histogram(probs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    steps = (np.log(np.clip(probs, _MASKED, 1)) - _GRID[0]) / (_GRID[1] - _GRID[0])
    return np.bincount(np.rint(steps).astype(np.intp), weights, len(_GRID))


def _quantile(histogram: np.ndarray, share: float) -> float:
    below = np.cumsum(histogram)
    return float(_GRID[np.searchsorted(below, share * below[-1])]) if len(below) else 0.0


def _spread(histogram: np.ndarray) -> float:
    """In nats, from the first decile to the last."""
    return _quantile(histogram, 0.9) - _quantile(histogram, 0.1)
