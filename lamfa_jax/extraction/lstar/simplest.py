"""Picks the small hypothesis that fits nearly everything, when no language is intended."""

import math
from collections.abc import Sequence

import numpy as np

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.extraction.lstar.conformance import Tests
from lamfa_jax.teachers.membership import Membership

MIN_FIT = 0.9
PRICE_OF_DOUBLING = 0.02  # The fit that twice the states must gain.
_TESTS_A_HYPOTHESIS, _MOST_EXAMPLES = 64, 1_000
_MOST_CANDIDATES = 60


class Jury:
    """Words that the network has labelled: examples, and random tests of some hypotheses.

    Uniform random words would not do, since a sparse language fits them by rejecting all.
    """

    def __init__(self, teacher: Membership, examples: Sequence[Code], seed: int) -> None:
        self._teacher = teacher
        self._rng = np.random.default_rng([seed, 2])
        chosen = self._rng.permutation(len(examples))[:_MOST_EXAMPLES]
        self._words = [examples[index] for index in chosen]
        self._labels: list[bool] = []

    def add_tests(self, dfa: DFA) -> None:
        self._words += Tests(dfa, self._rng).sample(_TESTS_A_HYPOTHESIS)

    def label(self) -> None:
        """Asks the network about the words that are new."""
        self._labels += self._teacher.labels(self._words[len(self._labels) :]).tolist()

    def choose(self, hypotheses: Sequence[DFA]) -> tuple[int, float] | None:
        """A hypothesis and its fit: the mean of its accuracy on accepted and rejected words."""
        labels = np.array(self._labels, bool)
        if not len(labels):
            return None
        rows = codes.to_rows(self._words[: len(labels)])
        sides = [side for side in (labels, ~labels) if side.any()]
        scored = []
        for index in sorted({*range(len(hypotheses))[:_MOST_CANDIDATES], len(hypotheses) - 1}):
            right = codes.accepted(hypotheses[index], rows) == labels
            fit = float(np.mean([right[side].mean() for side in sides]))
            price = PRICE_OF_DOUBLING * math.log2(len(hypotheses[index].delta))
            scored.append((fit - price, index, fit))
        _, index, fit = max(scored)
        return (index, fit) if fit >= MIN_FIT else None
