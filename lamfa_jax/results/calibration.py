"""Sets a threshold on a step's surprisal from a false-alarm rate on held-out sequences."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word
from lamfa_jax.results.checker import Checker, step_surprisals, symbol_columns

# The false alarms that `lamfa check` aims at unasked. A few thousand held-out sequences set a
# threshold only roughly, and this leaves room below 1%.
SAFE_RATE = 0.005
FEWEST_HELD_OUT = 20  # Fewer set no threshold: one odd pair of lines would let anything pass.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """A checker, and what it does to the sequences that set its threshold."""

    checker: Checker
    threshold: float  # Nats. Infinite if unknown symbols alone use up the false alarms.
    relaxed: bool  # The rule flagged too many, so its steps up to the threshold now pass.
    flagged: int
    total: int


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
    dfa: DFA,
    pdfa: PDFA,
    words: Sequence[Word],
    rate: float,
    *,
    allow_unfinished: bool = False,
    trials: Sequence[float] | None = None,
    novelty: ArrayLike = (),
) -> Calibration:
    """Tightens or relaxes the rule until it flags `rate` of normal sequences like `words`.

    If the rule has seen the words, `trials` are the `forbidden_peaks` of rules that had not.
    """
    checker_of = functools.partial(Checker, allow_unfinished=allow_unfinished)
    counts = collections.Counter(words)

    def peaks(checker: Checker) -> list[float]:
        walks = ((checker.check(word), count) for word, count in counts.items())
        return [math.inf if walk.fault else walk.peak for walk, n in walks for _ in range(n)]

    if trials is None:
        trials = forbidden_peaks(pdfa, words, novelty, allow_unfinished)
    if threshold := threshold_for(trials, rate):
        if relaxes := math.isfinite(threshold):
            dfa = relaxed(pdfa, threshold, novelty)
        flagged = sum(peak > (threshold if relaxes else 0) for peak in trials)
        return Calibration(checker_of(dfa, pdfa), threshold, relaxes, flagged, len(trials))
    # The words that would be rejected if they were new are taken to be the most surprising ones.
    lost = np.count_nonzero(trials) * len(words) // len(trials)
    scores = [math.inf] * lost + sorted(peaks(checker_of(dfa, pdfa)), reverse=True)[lost:]
    threshold = threshold_for(scores, rate)
    checker = checker_of(dfa, pdfa, max_surprisal=threshold)
    return Calibration(checker, threshold, False, sum(x > threshold for x in scores), len(words))


def forbidden_peaks(
    pdfa: PDFA, words: Iterable[Word], novelty: ArrayLike = (), unfinished: bool = False
) -> list[float]:
    """The surprisal of each word's most surprising forbidden step, or 0 if it takes none.

    Here and below, a table of `novelty` may stand in for the surprisal of forbidden steps.
    """
    costs = np.where(pdfa.allowed, 0, _costs(pdfa, novelty)).tolist()
    delta, columns = pdfa.delta.tolist(), symbol_columns(pdfa.symbols)

    @functools.cache
    def peak(word: Word) -> float:
        state, most = 0, 0.0
        for column in map(columns.get, word):
            if column is None:
                return math.inf
            state, most = delta[state][column], max(most, costs[state][column])
        return most if unfinished or pdfa.stream_length else max(most, costs[state][-1])

    return list(map(peak, words))


def safe_tolerance(
    peaks: Iterable[float],
    total: int,
    outliers: Iterable[float],
    rate: float = SAFE_RATE,
    margin: float = 0.0,
) -> float:
    """The surprisal up to which forbidden steps must pass for few false alarms, or 0.

    `peaks` are those of the rejected among `total` normal held-out sequences. One of them may
    always stay flagged, as no threshold should rest on one alone. So do all `outliers`.
    Where that one is more than `rate`, the threshold is raised by `margin`.
    """
    ranked = sorted(filter(math.isfinite, peaks), reverse=True)
    wanted = math.floor(rate * (total + 1))
    if (rank := max(wanted, 2)) > len(ranked) or total < FEWEST_HELD_OUT:
        return 0.0
    highest = math.nextafter(min(outliers, default=math.inf), 0)
    return min(ranked[rank - 1] + margin * (wanted < rank), highest)


def relaxed(pdfa: PDFA, threshold: float, novelty: ArrayLike = ()) -> DFA:
    """The rule, with the forbidden steps that are no more surprising than `threshold`."""
    likely = (_costs(pdfa, novelty) <= threshold) & (pdfa.probs > 0)
    return dataclasses.replace(pdfa, allowed=pdfa.allowed | likely).to_dfa()


def _costs(pdfa: PDFA, novelty: ArrayLike) -> np.ndarray:
    """[Q, V + 1] above 0."""
    table = np.asarray(novelty, float)
    return np.maximum(
        table.reshape(pdfa.probs.shape) if table.size else step_surprisals(pdfa), 1e-9
    )
