"""Samples a model into a prefix tree, within budgets of nodes, memory and time."""

import dataclasses
from collections.abc import Callable

import numpy as np

from lamfa_jax.kernels.levels import LevelReader, cache_may_pay
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.sampling import sample_levels
from lamfa_jax.teachers.teacher import Teacher

MAX_FEATURE_VALUES = 2**25  # Features are kept for the shortest prefixes, up to 128 MB.
MAX_PROBABILITIES = 2**27  # Nodes times symbols: 512 MB.
EXACT_DEPTH = 12
NARROWEST = 256  # No level is thinned to fewer prefixes.
_FLOPS_PER_TEXT = 5e8  # What one sample of a model of text may cost.


@dataclasses.dataclass(frozen=True)
class Sample:
    tree: PrefixTree
    truncated: float  # Share of the strings that had not stopped when sampling ended.
    out_of_nodes: bool


def sample_tree(
    rng: np.random.Generator,
    teacher: Teacher,
    num_samples: int,
    *,
    max_nodes: int,
    expired: Callable[[], bool] = lambda: False,
    progress: Progress = silent,
    known: PrefixTree | None = None,
) -> Sample:
    """Draws `num_samples` strings, as a tree of at most `max_nodes` distinct prefixes.

    The model need not be asked again about the prefixes of a `known` tree.
    """
    max_nodes = min(max_nodes, MAX_PROBABILITIES // (teacher.num_symbols + 2))
    levels: list[tuple[np.ndarray, ...]] = []
    features: list[np.ndarray] = []
    total = above = feature_values = 0
    out_of_nodes = False

    def room(wanted: int, going: float) -> int:
        nonlocal out_of_nodes
        if total == max_nodes or expired():
            out_of_nodes |= total == max_nodes
            return 0
        width = _width(num_samples, len(levels), teacher.num_symbols)
        if teacher.spells_text:
            width = min(width, _affordable_width(num_samples, going, teacher))
        if min(width, wanted) > (max_nodes - total + 1) // 2:
            width, out_of_nodes = max(1, (max_nodes - total) // 4), True
        return width

    read = LevelReader(teacher, expired, known, cache_may_pay(teacher, num_samples, known)).read
    for depth, level in enumerate(sample_levels(rng, read, num_samples, teacher.max_len, room)):
        symbols = level.words[:, -1].copy() if depth else np.zeros(1, np.int32)
        depths = np.full(len(symbols), depth)
        levels.append(
            (above + level.parents, symbols, depths, level.visits, level.ends, level.probs)
        )
        if level.features is not None and feature_values < MAX_FEATURE_VALUES:
            rows = -((feature_values - MAX_FEATURE_VALUES) // level.features.shape[1])
            features.append(level.features[:rows])
            feature_values += features[-1].size
        above, total = total, total + len(symbols)
        progress("sampling", depth, teacher.max_len)
    parent, symbol, depths, visits, ends, probs = map(np.concatenate, zip(*levels, strict=True))
    kept = np.concatenate(features) if features else None
    tree = PrefixTree(parent, symbol, depths, visits, ends, probs[:, :-1], probs[:, -1], kept)
    return Sample(tree, max(0.0, round(1 - float(ends.sum()), 12)), out_of_nodes)


def _width(num_samples: int, depth: int, num_symbols: int) -> int:
    """The most nodes on a level. Long prefixes cost most and tell least; wide rows take memory."""
    share = (1 if depth <= EXACT_DEPTH else 4 / depth) * min(1, 64 / num_symbols)
    return max(int(num_samples * share), NARROWEST, 2 * num_symbols)


def _affordable_width(num_samples: int, going: float, teacher: Teacher) -> int:
    """The same for a costly model of text, whose few long words would take most of the time."""
    nodes = num_samples * _FLOPS_PER_TEXT / teacher.flops_per_token
    return max(int(going * nodes / teacher.max_len), NARROWEST if going > 0.5 else 64)
