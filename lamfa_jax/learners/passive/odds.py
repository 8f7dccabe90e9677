"""Probabilities for a rule. An edge backs off to its state, and a state to the last symbol."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.learners.passive.corpus import Corpus
from lamfa_jax.learners.passive.merging import PRICE, Limits, merged

# A light prior suits states that each take few steps, and a heavy one those of a hidden process.
PRIORS = (2.0, 16.0, 128.0)
WEIGHTS = 2.0 ** np.arange(-1, 13)  # That a back-off may have, in visits.
EDGE_PRICE = 1.0  # Nats.
MAX_CELLS = 2_000_000  # Edges that are tried as states, times symbols.
# A state's visits count against a new step to this power. In real logs, new steps die out far
# more slowly than the automaton's own probabilities have it.
SURENESS = 0.25


class Odds(NamedTuple):
    delta: np.ndarray  # [Q, S]
    probs: np.ndarray  # [Q, S + 1]
    nats: float  # That the words take while those are learned.


def learn_odds(corpus: Corpus, limits: Limits) -> Odds:
    """The automaton that describes the words in the fewest nats."""
    found: list[Odds] = []
    for prior in PRIORS:
        odds = fitted(corpus, merged(corpus, limits, by_odds=True, prior=prior))
        if found and odds.nats + PRICE * (len(odds.delta) - len(found[-1].delta)) >= found[-1].nats:
            break
        found.append(odds)
    return _with_telling_edges(corpus, found[-1])


def fitted(corpus: Corpus, delta: np.ndarray) -> Odds:
    """An edge that no word takes is led to where its symbol most often leads."""
    states, size = corpus.states(delta), len(delta)
    counts, arrivals = corpus.tally(states, size), corpus.tally(np.roll(states, -1), size)
    probs, nats = _smoothed(counts, _back_off(arrivals, _bigrams(corpus)))
    return Odds(
        np.where(counts[:, :-1] > 0, delta, arrivals[:, :-1].argmax(axis=0)), probs, nats.sum()
    )


def _with_telling_edges(corpus: Corpus, odds: Odds) -> Odds:
    """An edge gets its own copy of its target if what follows it has odds of its own.

    That is so where the source is not deterministic, and no state holds all that the past tells.
    """
    states, size = corpus.states(odds.delta), len(odds.delta)
    uses = corpus.tally(states, size)[:, :-1].ravel()
    edges = np.argsort(-uses, kind="stable")[: min((uses > 1).sum(), MAX_CELLS // corpus.stop)]
    rank = np.full(uses.size, len(edges))
    rank[edges] = np.arange(len(edges))
    rank = np.pad(rank.reshape(size, -1), ((0, 0), (0, 1)), constant_values=len(edges))
    counts = corpus.tally(np.roll(rank[states, corpus.steps], 1), len(edges) + 1)[:-1]
    targets = odds.delta.ravel()[edges]
    probs, nats = _smoothed(counts, prior := odds.probs[targets])
    saved = -(counts * np.log(prior)).sum(axis=1) - nats
    if saved.sum() < PRICE:
        return odds
    delta, kept = odds.delta.copy(), saved > EDGE_PRICE
    delta.flat[edges[kept]] = size + np.arange(kept.sum())
    table, probs = np.vstack([delta, delta[targets[kept]]]), np.vstack([odds.probs, probs[kept]])
    return Odds(table, probs, odds.nats - saved[kept].sum())


def weighted(corpus: Corpus, rule: DFA, odds: Odds) -> tuple[PDFA, np.ndarray]:
    """An automaton that allows just the words of `rule`, which accepts the corpus, with `odds`.

    Its states are the pairs of those two that the corpus visits. One more for each symbol, which
    allows nothing, goes on after a step that the rule forbids. Beside it comes each step's
    novelty, in nats: how rare it is after the last symbol, and how often its state is visited.
    """
    size = len(odds.delta)
    codes = corpus.states(rule.delta).astype(np.int64) * size + corpus.states(odds.delta)
    unvisited = np.setdiff1d(np.flatnonzero(rule.live), codes // size)
    pairs = np.union1d(codes, unvisited * size)
    (ruled, own), states = np.divmod(pairs, size), np.searchsorted(pairs, codes)
    visits = np.bincount(states, corpus.weights, len(pairs))

    # A step to a pair that no word visits goes to the most visited with that state of the rule.
    usual, rising = np.zeros(len(rule.delta), int), np.argsort(visits, kind="stable")
    usual[ruled[rising]] = rising
    targets = rule.delta[ruled].astype(np.int64)
    found = np.searchsorted(pairs, wanted := targets * size + odds.delta[own]) % len(pairs)
    onward = np.where(pairs[found] == wanted, found, usual[targets])
    after = np.broadcast_to(len(pairs) + np.arange(corpus.stop), (corpus.stop,) * 2)
    allowed = np.column_stack([rule.live[targets], rule.accepting[ruled]])
    table = np.vstack([np.where(allowed[:, :-1], onward, after[0]), after])

    bigrams, padding = _bigrams(corpus), (0, corpus.stop)
    probs, allowed = np.vstack([odds.probs[own], bigrams[:-1]]), np.pad(allowed, (padding, (0, 0)))
    usually = _back_off(corpus.tally(np.roll(states, -1), len(pairs)), bigrams)
    novelty = SURENESS * np.log1p(np.pad(np.bincount(ruled, visits)[ruled], padding))[:, None]
    novelty = novelty - np.log(np.vstack([usually, bigrams[:-1]]))
    return PDFA(corpus.symbols, table, probs, allowed), novelty.round(2)


def _bigrams(corpus: Corpus) -> np.ndarray:
    """[S + 1, S + 1] the odds after each symbol and, in the last row, at the start."""
    counts = corpus.tally(np.roll(corpus.steps, 1), corpus.stop + 1)
    # As for Kneser and Ney, a step is likely in a new place if it has often been new in one.
    novel = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0).sum(axis=0)
    return _normalized(counts + _normalized(novel + 1 / len(counts)))


def _back_off(arrivals: np.ndarray, bigrams: np.ndarray) -> np.ndarray:
    """[Q, S + 1] what follows, anywhere, the symbols by which words arrive in each state."""
    return _normalized((arrivals + 1e-9) @ bigrams)


def _smoothed(counts: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's odds, and the nats that its counts take, at the prior's best weight."""
    seen, visits = np.nonzero(counts), counts.sum(axis=1)

    def nats(weight: float) -> np.ndarray:
        cells = gammaln(counts[seen] + weight * prior[seen]) - gammaln(weight * prior[seen])
        return gammaln(visits + weight) - gammaln(weight) - np.bincount(seen[0], cells, len(counts))

    weight = min(WEIGHTS, key=lambda weight: nats(weight).sum())
    return _normalized(counts + weight * prior), nats(weight)


def _normalized(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=-1, keepdims=True)
