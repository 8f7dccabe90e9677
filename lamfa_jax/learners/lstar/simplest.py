"""Picks the small hypothesis that fits nearly everything, when no language is intended."""

import math
from collections.abc import Sequence
from itertools import chain, compress, islice

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.conformance import ConformanceTests
from lamfa_jax.learners.lstar.membership import MembershipOracle

MIN_FIT = 0.9
PRICE_OF_DOUBLING = 0.02  # The fit that twice the states must gain.
_TESTS_A_HYPOTHESIS, _LONGEST_MIDDLE, _MOST_EXAMPLES = 96, 10, 1_000
_RIVAL_WORDS, _RIVAL_AGREEMENT = 400, 0.95
_SHORT = 4
_LONGEST = 200  # Choosing cannot be interrupted, so it must be brief.
_MOST_CANDIDATES, _FEWEST_ACCEPTED, _ENOUGH_EXAMPLES = 60, 3, 100


def has_rival(hypotheses: Sequence[DFA]) -> bool:
    """Whether an earlier one is close to the last on short words. If not, no sample is needed."""
    *earlier, last = hypotheses
    words = list(chain(*codes.by_length(len(last.symbols), _RIVAL_WORDS)))
    labels = codes.accepted(last, words)
    agreements = ((codes.accepted(dfa, words) == labels).mean() for dfa in earlier)
    return any(agreement >= _RIVAL_AGREEMENT for agreement in islice(agreements, _MOST_CANDIDATES))


class Sample:
    """Words to measure hypotheses on: the examples, and random tests of some hypotheses.

    Uniform random words would not do, since a sparse language fits them by rejecting all.
    Long tests and those of a large hypothesis dwell on the network's faults, so they weigh
    less. A hundred examples or more weigh as much as all the tests.
    """

    def __init__(self, teacher: MembershipOracle, examples: Sequence[Code], seed: int) -> None:
        self._teacher = teacher
        self._rng = np.random.default_rng([seed, 2])
        examples = [word for word in examples if len(word) <= _LONGEST]
        self._words = list(examples[:: len(examples) // _MOST_EXAMPLES + 1])
        self._num_examples = len(self._words)
        self._weights: list[float] = []  # Of the tests.
        self._labels: list[bool] = []

    def add_tests(self, hypotheses: Sequence[DFA]) -> None:
        for dfa in hypotheses:
            self._teacher.clock.check()
            words = ConformanceTests(dfa, self._rng, _LONGEST_MIDDLE).sample(_TESTS_A_HYPOTHESIS)
            words = [word for word in words if len(word) <= _LONGEST]
            self._words += words
            self._weights += [1 / (len(dfa.delta) * max(len(word), _SHORT)) for word in words]
        new = self._words[len(self._labels) :]
        self._labels += self._teacher.test(hypotheses[-1], new)[0].tolist()

    def misfits(self, dfa: DFA) -> list[Code]:
        """The words labelled so far that `dfa` gets wrong."""
        words = self._words[: len(self._labels)]
        return list(compress(words, codes.accepted(dfa, words) != self._labels))

    def choose(self, hypotheses: Sequence[DFA]) -> tuple[int, float] | None:
        """A hypothesis and its fit: the mean of its accuracy on accepted and on rejected words."""
        if not (count := len(self._labels)):
            return None
        words, labels = self._words[:count], np.array(self._labels)
        each = (sum(self._weights) or 1) / max(self._num_examples, _ENOUGH_EXAMPLES)
        weights = np.array(([each] * self._num_examples + self._weights)[:count])
        weights /= np.bincount(labels, weights)[labels.astype(int)]
        scored, last = [], len(hypotheses) - 1
        for index in {*range(min(last, _MOST_CANDIDATES)), last}:
            accepted = codes.accepted(hypotheses[index], words)
            # A few words, each drawn many times, can pass for half of the sample.
            if index == last or len(set(compress(words, accepted))) >= _FEWEST_ACCEPTED:
                fit = 1 - float(weights[accepted != labels].sum() / weights.sum())
                price = PRICE_OF_DOUBLING * math.log2(len(hypotheses[index].delta))
                scored.append((fit - price, index, fit))
        _, index, fit = max(scored)
        return (index, fit) if fit >= MIN_FIT else None
