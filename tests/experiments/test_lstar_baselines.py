"""Quantization and k-means, with known automata and counters playing the network."""

import itertools

import numpy as np
import pytest

from experiments.classifiers.baselines import cluster, quantize
from lamfa_jax import DFA
from lamfa_jax.teachers.acceptor import Acceptor


def playing(dfa):
    """Its vector is near +1 at the automaton's state, and near -1 elsewhere."""
    codes = 2 * np.eye(len(dfa.delta)) - 1

    def step(states, symbols):
        return 0.95 * codes[dfa.delta[states.argmax(axis=1), symbols]] + 0.02 * states

    return Acceptor(dfa.symbols, codes[0], step, lambda h: dfa.accepting[h.argmax(axis=1)])


def random_dfa(seed, size=8):
    rng = np.random.default_rng(seed)
    return DFA(("a", "b"), rng.integers(size, size=(size, 2)), rng.random(size) < 0.5)


def words_of(length):
    return list(itertools.product("ab", repeat=length))


@pytest.mark.parametrize("seed", range(5))
def test_both_recover_an_automaton_whose_states_lie_apart(seed):
    dfa = random_dfa(seed)
    for found in (quantize(playing(dfa)), cluster(playing(dfa), words_of(8), seed=seed)):
        assert found.dfa.difference(dfa) is None and found.complete


def test_a_limit_leaves_a_partial_automaton_that_accepts_no_wrong_word():
    dfa = DFA.from_regex("[ab]*a[ab]{3}")
    found = quantize(playing(dfa), most=9)
    accepted = set(filter(found.dfa.accepts, words_of(6)))
    assert (found.complete, found.queries) == (False, 19)
    assert set() < accepted < set(filter(dfa.accepts, words_of(6)))
    assert quantize(playing(dfa), time_limit=0).queries == 1


def test_an_edge_that_no_word_takes_is_missing():
    found = cluster(playing(DFA.from_regex("[ab]*")), ["aa", "aaa"], k=1)
    assert (found.queries, found.complete) == (4, False)
    assert found.dfa.difference(DFA.from_regex("a*")) is None
