"""Samples from a model level by level, with one model row for each distinct prefix."""

import dataclasses
from collections.abc import Callable

import numpy as np

from lamfa_jax.kernels.levels import LevelReader
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.teacher import Teacher

MAX_FEATURE_VALUES = 2**25  # Features are kept for the shortest prefixes, up to 128 MB.
MAX_PROBABILITIES = 2**27  # Nodes times symbols: 512 MB.
EXACT_DEPTH = 12
_NARROWEST = 512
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
    """Draws `num_samples` strings as a tree. A node splits its visits by one multinomial draw.

    That is distributed exactly as independent strings, given that they keep to the
    alphabet. Where a level would pass `_width` or use up `max_nodes`, a random share
    of the strings goes on and stands for the rest, which keeps every sum unbiased.
    The model need not be asked again about the prefixes of a `known` tree.
    """
    max_nodes = min(max_nodes, MAX_PROBABILITIES // (teacher.num_symbols + 2))
    reader = LevelReader(teacher, expired, known)
    words = np.zeros((1, 0), np.int32)
    parents, counts = np.zeros(1, np.intp), np.array([num_samples])
    weight = 1 / num_samples
    levels: list[tuple[np.ndarray, ...]] = []
    features: list[np.ndarray] = []
    total = previous_start = feature_values = 0
    truncated, out_of_nodes = 0.0, False
    while len(counts):
        depth = words.shape[1]
        probs, level_features = reader.read(words, parents)
        done = len(probs)
        truncated += counts[done:].sum() * weight
        words, parents, counts = words[:done], parents[:done], counts[:done]
        drawn = _split_visits(rng, counts, probs[:, :-1])
        truncated += (counts.sum() - drawn.sum()) * weight  # At a dead end.
        symbols: np.ndarray = words[:, -1] if depth else np.zeros(1, np.int32)
        ends = drawn[:, -1] * weight
        depths = np.full(done, depth)
        levels.append((previous_start + parents, symbols, depths, counts * weight, ends, probs))
        if level_features is not None and feature_values < MAX_FEATURE_VALUES:
            room = -((feature_values - MAX_FEATURE_VALUES) // level_features.shape[1])
            features.append(level_features[:room])
            feature_values += features[-1].size
        previous_start, total = total, total + done
        progress("sampling", depth, teacher.max_len)

        parents, symbols = np.nonzero(drawn[:, :-1])
        counts = drawn[parents, symbols]
        if depth == teacher.max_len or (len(counts) and (total == max_nodes or expired())):
            out_of_nodes |= depth < teacher.max_len and total == max_nodes
            truncated += counts.sum() * weight
            break
        width = _width(num_samples, depth + 1, teacher.num_symbols)
        if teacher.batcher.reads_once:
            width = min(width, _affordable_width(num_samples, counts.sum() * weight, teacher))
        if min(width, len(counts)) > (max_nodes - total + 1) // 2:
            width, out_of_nodes = max(1, (max_nodes - total) // 4), True
        if len(counts) > width:
            kept = _thin(rng, counts, width)
            weight *= counts.sum() / kept.sum()
            parents, symbols, counts = parents[kept > 0], symbols[kept > 0], kept[kept > 0]
        words = np.column_stack([words[parents], symbols.astype(np.int32)])
    parent, symbol, depths, visits, ends, probs = map(np.concatenate, zip(*levels, strict=True))
    tree = PrefixTree(
        parent=parent,
        symbol=symbol,
        depth=depths,
        visits=visits,
        ends=ends,
        probs=probs[:, :-1],
        outside=probs[:, -1],
        features=np.concatenate(features) if features else None,
    )
    return Sample(tree, min(float(truncated), 1.0), out_of_nodes)


def _width(num_samples: int, depth: int, num_symbols: int) -> int:
    """The most nodes on a level. Long prefixes cost most and tell least; wide rows take memory."""
    share = (1 if depth <= EXACT_DEPTH else 4 / depth) * min(1, 64 / num_symbols)
    return max(int(num_samples * share), _NARROWEST, 2 * num_symbols)


def _affordable_width(num_samples: int, going: float, teacher: Teacher) -> int:
    """The same for a costly model of text, whose few long words would take most of the time."""
    nodes = num_samples * _FLOPS_PER_TEXT / teacher.flops_per_token
    return max(int(going * nodes / teacher.max_len), _NARROWEST // 2 if going > 0.5 else 64)


def _split_visits(rng: np.random.Generator, counts: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """[B, S + 1] visits of each next step. A node that allows nothing passes none on."""
    totals = probs.sum(axis=1, keepdims=True, dtype=np.float64)
    shares = probs / np.where(totals > 0, totals, 1)
    return rng.multinomial(counts, shares) * (probs > 0)


def _thin(rng: np.random.Generator, counts: np.ndarray, width: int) -> np.ndarray:
    """The counts of a random subset of the strings that has at most `width` distinct prefixes."""
    while (distinct := np.count_nonzero(counts)) > width:
        strings = max(1, int(counts.sum() * min(width / distinct, 0.98)))
        counts = rng.multivariate_hypergeometric(counts, strings)
    return counts
