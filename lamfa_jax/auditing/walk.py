"""Walks the product of the model's prefix tree and the rule: exactly where likely, else sampled.

Only legal prefixes are read. At each, all the probability of ending well or of leaving the rule is
counted, and none is drawn, so one visit to a state shows every false edge of it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lamfa_jax.auditing.subject import Subject

REPLICATES = 16  # Independent samples of the unlikely prefixes, whose spread gives the interval.
_NEGLIGIBLE = 1e-3  # Of one sample's weight. Less than this is left unexplored.


class Level(NamedTuple):
    """Distinct legal prefixes of one length."""

    words: np.ndarray  # [B, T]
    states: np.ndarray  # [B]
    reach: np.ndarray  # [B] the probability of each.
    weights: np.ndarray  # [B, R] what each stands for, in each replicate.
    probs: np.ndarray  # [B, S + 2]
    whole: bool  # No legal prefix has been left out so far.


def walk(
    rng: np.random.Generator, subject: Subject, num_samples: int, *, exhaustive: bool = False
) -> Iterator[Level]:
    """The levels up to the horizon. Raises TimeoutError if time is up first.

    A level holds every prefix of probability 1 / `num_samples` or more, as a best-first search
    would; a sample of the others; and the likeliest way into each state that is new.
    """
    delta, legal, read = subject.rule.dfa.delta, subject.rule.legal[:, :-1], subject.level_reader()
    words, parents = np.zeros((1, 0), np.int32), np.zeros(1, np.intp)
    states, reach = np.zeros(1, np.intp), np.ones(1)
    weights, whole = np.ones((1, min(REPLICATES, num_samples))), True
    unseen = np.arange(len(delta)) > 0
    while len(words) and len(probs := read(words, parents)) == len(words):
        yield Level(words, states, reach, weights, probs, whole)
        if words.shape[1] == subject.horizon:
            return
        if subject.expired():
            break
        parents, symbols = np.nonzero(legal[states] & (probs[:, :-2] > 0))
        steps, states = probs[parents, symbols], delta[states[parents], symbols]
        reach = reach[parents] * steps
        whole &= exhaustive or len(steps) <= num_samples
        exact = whole | (reach * num_samples >= 1)
        scouts = _likeliest(states, reach, unseen[states] & (steps > subject.min_prob))
        unseen[states[scouts]] = False
        # In order of state, a systematic sample keeps each state's share all but exactly.
        rest = np.flatnonzero(~exact)
        rest = rest[np.argsort(states[rest], kind="stable")]
        drawn = [
            _systematic(rng, column[parents[rest]] * steps[rest], num_samples / weights.shape[1])
            for column in weights.T
        ]
        kept = np.unique(np.concatenate([exact.nonzero()[0], scouts, *(rest[x] for x, _ in drawn)]))
        weights = np.outer((reach * exact)[kept], np.ones(len(drawn)))
        for column, (picks, weight) in zip(weights.T, drawn, strict=True):
            np.add.at(column, kept.searchsorted(rest[picks]), weight)
        parents, states, reach = parents[kept], states[kept], reach[kept]
        words = np.column_stack([words[parents], symbols[kept].astype(np.int32)])
    if len(words):
        raise TimeoutError


def count_prefixes(subject: Subject, most: int) -> int:
    """The legal prefixes within the horizon, or some number above `most`."""
    delta = subject.rule.dfa.delta
    sources, symbols = np.nonzero(subject.rule.legal[:, :-1])
    counts, total = (np.arange(len(delta)) == 0).astype(float), 1
    for _ in range(subject.horizon):
        counts = np.bincount(delta[sources, symbols], counts[sources], len(delta))
        if (total := total + int(counts.sum())) > most:
            break
    return total


def _likeliest(states: np.ndarray, reach: np.ndarray, among: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(-reach[rows], kind="stable")]
    return rows[np.unique(states[rows], return_index=True)[1]]


def _systematic(
    rng: np.random.Generator, weights: np.ndarray, density: float
) -> tuple[np.ndarray, float]:
    """Evenly spaced draws, `density` to each unit of weight, and the weight of each."""
    sums, offset = np.cumsum(weights), rng.random()
    if not len(sums) or sums[-1] * density < _NEGLIGIBLE:
        return np.zeros(0, np.intp), 0.0
    count = int(np.ceil(sums[-1] * density))
    weight = float(sums[-1] / count)
    return sums.searchsorted((np.arange(count) + 1 - offset) * weight).clip(
        0, len(sums) - 1
    ), weight
