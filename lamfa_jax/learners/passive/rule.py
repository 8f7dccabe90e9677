"""The automaton of the steps that words take, and the stray words that it leaves out."""

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.passive.corpus import Corpus
from lamfa_jax.learners.passive.merging import Limits, merged

MOST_STRAYS = 0.05  # Of the lines.
LIKELIEST = 1 / 50  # No step that is likelier than this is a slip.
GAP = 4  # Between the odds of a slip and those of the rule's faintest step.
ROUNDS = 3
FEW_LINES, FEW_STEPS = 5, 100  # With less, no test tells states apart, and the rule is "anything".
HABIT = 0.0025, 5, 5  # A step is no slip with this share of lines, count, and lead over the noise.


def learn_rule(corpus: Corpus, limits: Limits) -> DFA:
    """A minimal automaton, which accepts every word but for some strays."""
    spare, delta = MOST_STRAYS * corpus.counts.sum(), merged(corpus, limits, by_odds=True)
    # Strays leave states of their own, in which others can hide. The rule's larger ones show those.
    for attempt in range(ROUNDS):
        strays = _strays(corpus, delta, spare)
        if strays.any() and (corpus.lengths[~strays] > 1).any():  # More than empty lines is left.
            spare -= corpus.counts @ strays
            corpus = corpus.recounted(corpus.counts * ~strays)
        elif attempt:
            break
        simpler = merged(corpus, limits, by_odds=False)
        if limits.stop_reason == "time_limit":
            break
        delta = simpler
    if corpus.counts.sum() < FEW_LINES and corpus.weights.sum() < min(FEW_STEPS, limits.max_states):
        delta = _by_last_symbol(corpus, delta)
    taken, sink = corpus.tally(corpus.states(delta), len(delta)) > 0, len(delta)
    table = np.pad(np.where(taken[:, :-1], delta, sink), ((0, 1), (0, 0)), constant_values=sink)
    return DFA(corpus.symbols, table, np.append(taken[:, -1], False)).minimize()


def accepted(corpus: Corpus, rule: DFA) -> np.ndarray:
    """[W] bool."""
    return rule.accepting[corpus.states(rule.delta)[corpus.starts + corpus.lengths - 1]]


def _by_last_symbol(corpus: Corpus, delta: np.ndarray) -> np.ndarray:
    """The table with a copy of each state for each symbol that leads to it."""
    last = corpus.stop - np.roll(corpus.steps, 1)  # 0 at the start, which so stays state 0.
    states = np.unique(last * len(delta) + corpus.states(delta), return_inverse=True)[1]
    table = np.zeros((states.max() + 1, corpus.stop + 1), int)
    table[states, corpus.steps] = np.roll(states, -1)
    return table[:, :-1]


def _strays(corpus: Corpus, delta: np.ndarray, spare: float) -> np.ndarray:
    """[W] bool: the words, `spare` lines at most, with a step that is far rarer than the others.

    Where steps just grow ever rarer, as in a real log, there is no such gap, or many words
    above it take a step of their own too. Then there is no stray.
    """
    states = corpus.states(delta)
    counts = corpus.tally(states, len(delta))
    visits = counts.sum(axis=1, keepdims=True)
    odds = counts / np.maximum(visits, 1)
    faintest = -corpus.peaks(-odds[states, corpus.steps])
    order = np.argsort(faintest)
    rising, lines = faintest[order], corpus.counts[order].cumsum()
    below, near = (lines[np.searchsorted(rising, x, "right") - 1] for x in (rising, GAP * rising))
    clear = (rising <= LIKELIEST) & (below <= spare) & (near - below <= below / GAP)
    lone = corpus.peaks(counts[states, corpus.steps] == 1)[order].cumsum()
    clear &= lone[-1] - lone[np.searchsorted(rising, rising, "right") - 1] <= below / 2
    if not clear.any():
        return np.zeros(len(rising), bool)
    faint = odds <= rising[clear][-1]
    noise = visits * counts[faint].sum() / (visits * faint).sum()
    share, count, lead = HABIT
    slips = faint & (counts < np.maximum(lead * noise, max(count, share * lines[-1])))
    return corpus.peaks(slips[states, corpus.steps])
