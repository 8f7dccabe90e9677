"""Picks the small hypothesis that fits nearly everything, when no language is intended."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.extraction.lstar.conformance import Tests
from lamfa_jax.extraction.lstar.equivalence import LONGEST_MIDDLE

MIN_FIT = 0.9
PRICE_OF_DOUBLING = 0.02  # The fit that twice the states must gain.
_TESTS_A_HYPOTHESIS, _TESTED_HYPOTHESES = 64, 5
_MOST_CANDIDATES = 60


def sample_words(hypotheses: Sequence[DFA], seed: int) -> list[Code]:
    """Random tests of a few hypotheses, for a run that made none of its own.

    Uniform random words would not do, since a sparse language fits them by rejecting all.
    """
    rng = np.random.default_rng([seed, 2])
    chosen = np.unique(np.geomspace(1, len(hypotheses), _TESTED_HYPOTHESES).round().astype(int))
    tests = (Tests(hypotheses[number - 1], rng, LONGEST_MIDDLE) for number in chosen)
    return [word for each in tests for word in each.sample(_TESTS_A_HYPOTHESIS)]


def choose(hypotheses: Sequence[DFA], sample: Mapping[Code, bool]) -> tuple[int, float] | None:
    """A hypothesis and its fit: the mean of its accuracy on accepted and on rejected words."""
    if not sample:
        return None
    rows, labels = codes.to_rows(list(sample)), np.array(list(sample.values()), bool)
    sides = [side for side in (labels, ~labels) if side.any()]
    scored = []
    for index in sorted({*range(len(hypotheses))[:_MOST_CANDIDATES], len(hypotheses) - 1}):
        right = codes.accepted(hypotheses[index], rows) == labels
        fit = sum(int(right[side].sum()) / int(side.sum()) for side in sides) / len(sides)
        price = PRICE_OF_DOUBLING * math.log2(len(hypotheses[index].delta))
        scored.append((fit - price, index, fit))
    _, index, fit = max(scored)
    return (index, fit) if fit >= MIN_FIT else None
