"""Sets a threshold on a step's surprisal from a false-alarm rate on held-out sequences."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word
from lamfa_jax.results.checker import Checker, step_surprisals


@dataclasses.dataclass(frozen=True)
class Calibration:
    """A checker, and what it does to the sequences that set its threshold."""

    checker: Checker
    threshold: float  # Nats. Infinite if unknown symbols alone use up the false alarms.
    relaxed: bool  # The rule flagged too many, so its steps up to the threshold now pass.
    flagged: int


def threshold_for(scores: Iterable[float], rate: float) -> float:
    """The lowest threshold that at most `rate` of new such scores exceed, on average.

    A new score exceeds the k-th largest of n with probability at most k / (n + 1).
    """
    ranked = sorted(scores, reverse=True)
    rank = min(math.floor(rate * (len(ranked) + 1) + 1e-9), len(ranked))
    if rank < 1:
        raise ValueError(
            f"a false-alarm rate of {rate:g} takes at least {math.ceil(1 / rate - 1):,} "
            f"held-out sequences, but there are {len(ranked):,}"
        )
    return ranked[rank - 1]


def calibrate(
    dfa: DFA, pdfa: PDFA, words: Sequence[Word], rate: float, *, allow_unfinished: bool = False
) -> Calibration:
    """Tightens or relaxes the rule until it flags `rate` of normal sequences like `words`."""
    checker_of = functools.partial(Checker, allow_unfinished=allow_unfinished)
    counts = collections.Counter(words)

    def peaks(checker: Checker) -> list[float]:
        walks = ((checker.check(word), count) for word, count in counts.items())
        return [math.inf if walk.fault else walk.peak for walk, n in walks for _ in range(n)]

    threshold = threshold_for(peaks(checker_of(dfa, pdfa)), rate)
    checker, relaxed = checker_of(dfa, pdfa, max_surprisal=threshold), False
    if math.isinf(threshold):
        anything = DFA(dfa.symbols, np.zeros((1, len(dfa.symbols)), int), np.ones(1, bool))
        threshold = threshold_for(peaks(checker_of(anything, pdfa)), rate)
        if relaxed := math.isfinite(threshold):
            likely = (step_surprisals(pdfa) <= threshold) & (pdfa.probs > 0)
            wider = dataclasses.replace(pdfa, allowed=pdfa.allowed | likely)
            checker = checker_of(wider.to_dfa(), pdfa)
    return Calibration(checker, threshold, relaxed, peaks(checker).count(math.inf))
