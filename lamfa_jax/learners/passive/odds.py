"""Probabilities for a rule: states that differ in their odds, backing off to the last symbol."""

import numpy as np
from scipy.special import gammaln

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.learners.passive.corpus import Corpus
from lamfa_jax.learners.passive.merging import PRICE, Limits, merged

# A light prior suits states that each take few steps, and a heavy one those of a hidden process.
PRIORS = (2.0, 16.0, 128.0)
WEIGHTS = 2.0 ** np.arange(-1, 11)  # Of the back-off, in visits.
# A state's visits count against a new step to this power. In real logs, new steps die out far
# more slowly than the automaton's own probabilities have it.
SURENESS = 0.25


def states_by_odds(corpus: Corpus, limits: Limits) -> np.ndarray:
    """The table [Q, S] that describes the words in the fewest nats."""
    best, least = np.zeros(0), np.inf
    for prior in PRIORS:
        delta = merged(corpus, limits, by_odds=True, prior=prior)
        nats = _smoothed(corpus, corpus.states(delta), len(delta))[1] + PRICE * len(delta)
        if nats >= least or limits.expired():
            return delta if nats < least else best
        best, least = delta, nats
    return best


def weighted(corpus: Corpus, rule: DFA, delta: np.ndarray) -> tuple[PDFA, np.ndarray]:
    """An automaton that allows just the words of `rule`, with the odds of the states of `delta`.

    Its states are the pairs of those two that the corpus, which the rule accepts, visits. One more
    for each symbol, which allows nothing, goes on after a step that the rule forbids.
    Beside it comes each step's novelty, in nats: how rare it is after the last symbol, and how
    often its state has gone without it.
    """
    size, fine = len(delta), corpus.states(delta)
    codes = corpus.states(rule.delta).astype(np.int64) * size + fine
    pairs, index = np.unique(codes, return_inverse=True)
    visits = np.bincount(index, corpus.weights)
    unvisited = np.setdiff1d(np.flatnonzero(rule.live), pairs // size)
    pairs, visits = np.append(pairs, unvisited * size), np.append(visits, 0 * unvisited)
    order = np.argsort(pairs)
    pairs, visits = pairs[order], visits[order]
    ruled, own = np.divmod(pairs, size)

    # A step to a pair that no word visits goes to the most visited with that state of the rule.
    usual, rising = np.zeros(len(rule.delta), int), np.argsort(visits, kind="stable")
    usual[ruled[rising]] = rising
    targets = rule.delta[ruled].astype(np.int64)
    wanted = targets * size + delta[own]
    found = np.searchsorted(pairs, wanted).clip(max=len(pairs) - 1)
    taken = corpus.tally(fine, size)[own, :-1] > 0
    onward = np.where((pairs[found] == wanted) & taken, found, usual[targets])
    after = np.broadcast_to(len(pairs) + np.arange(corpus.stop), (corpus.stop,) * 2)
    allowed = np.column_stack([rule.live[targets], rule.accepting[ruled]])
    table = np.vstack([np.where(allowed[:, :-1], onward, after[0]), after])
    bigrams, padding = _bigrams(corpus)[:-1], (0, corpus.stop)
    probs = np.vstack([_smoothed(corpus, fine, size)[0][own], bigrams])
    pdfa = PDFA(corpus.symbols, table, probs, np.pad(allowed, (padding, (0, 0))))
    rarity = -np.log(
        np.vstack([_back_off(corpus, np.searchsorted(pairs, codes), len(pairs)), bigrams])
    )
    return pdfa, (rarity + SURENESS * np.log1p(np.pad(visits, padding))[:, None]).round(2)


def _bigrams(corpus: Corpus) -> np.ndarray:
    """[S + 1, S + 1] the odds after each symbol and, in the last row, at the start."""
    counts = corpus.tally(np.roll(corpus.steps, 1), corpus.stop + 1)
    # As for Kneser and Ney, a step is likely in a new place if it has often been new in one.
    novel = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0).sum(axis=0)
    return _normalized(counts + _normalized(novel + 1 / len(counts)))


def _back_off(corpus: Corpus, states: np.ndarray, size: int) -> np.ndarray:
    """[size, S + 1] what follows, anywhere, the symbols that lead to each state."""
    return _normalized((corpus.tally(np.roll(states, -1), size) + 1e-9) @ _bigrams(corpus))


def _smoothed(corpus: Corpus, states: np.ndarray, size: int) -> tuple[np.ndarray, float]:
    """[size, S + 1] each state's odds, and the nats that the words take as those are learned."""
    counts, prior = corpus.tally(states, size), _back_off(corpus, states, size)
    seen = counts > 0

    def nats(weight: float) -> float:
        rows, cells = counts.sum(axis=1), weight * prior[seen]
        total = (gammaln(rows + weight) - gammaln(weight)).sum()
        return float(total - (gammaln(counts[seen] + cells) - gammaln(cells)).sum())

    weight = min(WEIGHTS, key=nats)
    return _normalized(counts + weight * prior), nats(weight)


def _normalized(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=-1, keepdims=True)
