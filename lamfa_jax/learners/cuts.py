"""Finds, for each symbol, the probability that parts a model's legal steps from its noise.

A mask or label smoothing leaves a *flat* floor, and whatever stands clear of it is legal, however
rare. Training leaves a *ragged* floor, which is higher for common symbols, and ends in a valley.
All levels here are log-probabilities.
"""

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners import ablation

MASKED = 1e-12  # As good as 0: float32 loses it beside any step that is ever taken.
BLUR = 0.25  # In nats. Probabilities that lie closer than this count as one level.
MOST_CUT = 0.15  # A model with more of its mass on forbidden steps holds no rule.
HIGHEST_CUT = 0.06  # Twice the floor that the usual smoothing, 0.1, leaves over three tokens.
DEEPEST = 6  # In nats under a typical step. The gaps that training leaves below mean nothing.

_GRID = np.arange(np.log(MASKED), 3, BLUR / 5)
_BLURRING = np.exp(-np.abs(_GRID[:, None] - _GRID) / BLUR)


def find_cuts(
    rng: np.random.Generator, tree: PrefixTree, num_outside: int
) -> tuple[np.ndarray, bool]:
    """[S + 1] cuts, of which the last is for stopping, and whether the floor is flat."""
    # Prefixes are drawn by the root of their visits, so that rare states have a say. One that
    # follows a very faint step is likely a slip, after which a model is lost.
    faintest = tree.along_paths(np.minimum, tree.step_probs)
    weights = np.sqrt(tree.visits) * np.minimum(faintest / np.quantile(faintest, 0.1), 1) ** 2
    nodes = rng.choice(len(tree), max(2**17 // tree.probs.shape[1], 256), p=weights / weights.sum())
    levels = _log(tree.probs[nodes])
    tops, means = levels.max(axis=0), _log(tree.visits @ tree.probs / tree.visits.sum())
    # A token outside the alphabet shows where a symbol sinks to that is never legal.
    outside = _log(tree.outside[nodes] / max(num_outside, 1))
    used = tops > np.quantile(outside, 0.99) + 1
    if np.exp(means[~used]).sum() > MOST_CUT:
        if levels[:, tops > _GRID[0]].min() > outside.min() - 2:  # As in an untrained model.
            return np.full(len(used), MASKED), False
        used, outside = (
            tops > _GRID[0],
            np.full_like(outside, _GRID[0]),
        )  # The model does use those tokens.
    flat = _above_flat_floor(levels[:, used], outside) if ablation.runs("flat") else None
    if flat is not None and num_outside and outside.max() <= _GRID[0]:
        # Smoothing would lift the masked tokens too, and training never leaves one high level.
        floor = levels[:, used][levels[:, used] < flat]
        flat = _GRID[0] + 2 if floor.min() > max(floor.max() - BLUR, -DEEPEST) else flat
    if flat is None:
        slopes = np.linspace(0, 1, 5) if ablation.runs("symbols") else [0.0]
        offsets = [slope * (means - means.max()) * used for slope in slopes]
        found = [(*_valley(levels[:, used] - o[used], np.exp(levels[:, used])), o) for o in offsets]
        _, valley, offset = min(found, key=lambda option: option[0])
        cuts = np.maximum(valley + offset, _GRID[0])
    else:
        cuts = np.full(len(used), flat)
    if tree.ends.sum() > 0.5:  # However unlikely stopping is, a model that stops allows it.
        tops[-1] = np.log(np.median(tree.probs[tree.ends > 0, -1]))
    # A symbol that is in use is legal somewhere.
    return np.exp(np.where(used, np.minimum(cuts, tops - 1), cuts)), flat is not None


def _log(probs: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probs, MASKED, dtype=np.float64))


def _above_flat_floor(levels: np.ndarray, outside: np.ndarray) -> float | None:
    """A cut just above the lowest band of levels, if at each prefix that band is one level."""
    cells = np.column_stack([levels, outside]) if (outside > _GRID[0]).any() else levels
    ordered = np.sort(cells, axis=None)
    gaps = np.diff(ordered)
    if not (gaps > 1).any():
        return None
    top, gap = ordered[(gaps > 1).argmax()], gaps[(gaps > 1).argmax()]
    band = np.ma.masked_greater(cells, top)
    if top <= _GRID[0]:  # Training can sink that deep too, but leaves levels all the way down.
        flat = gap > DEEPEST
    elif cells is levels:  # A ragged floor has a lowest band too, with little of the floor in it.
        flat = band.ptp() < 3 * BLUR and band.count() >= (cells < -DEEPEST).sum() / 2
    elif (levels <= top).any():  # It may rise at a few prefixes, such as dead ends.
        flat = np.quantile(outside, 0.9) <= top and band.ptp(axis=1).max() < 4 * BLUR
    else:  # Outside tokens alone sink below a ragged floor too, but never to one level.
        flat = (outside <= top).all() and band.ptp() < 3 * BLUR
    return top + min(gap / 2, 2) if flat and top < np.log(HIGHEST_CUT) else None


def _valley(levels: np.ndarray, probs: np.ndarray) -> tuple[float, float]:
    """The cost and the place of the cut where levels are sparsest.

    The density is divided by the shares on its two sides, as in a normalised cut, or else
    the sparsest place would be the tail.
    """
    lowest = np.average(levels, weights=probs + MASKED) - DEEPEST
    bins = np.digitize(np.maximum(levels, lowest), _GRID[1:]).ravel()
    shares = np.bincount(bins, minlength=len(_GRID)) / max(len(bins), 1)
    mass, below = np.bincount(bins, probs.ravel(), len(_GRID)).cumsum(), shares.cumsum()
    usable = (mass <= MOST_CUT * mass[-1]) & (below > 0.01) & (np.log(HIGHEST_CUT) > _GRID)
    density = _BLURRING @ shares
    costs = np.where(usable, density / (below * (1 - below) + 1e-30), np.inf)
    return costs.min(), _GRID[costs.argmin()]
