"""Quantization and k-means, with known automata and counters playing the network."""

import itertools

import numpy as np
import pytest

from lamfa_jax import DFA
from lamfa_jax.learners.lstar.baselines import cluster, quantize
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


def test_more_intervals_tell_more_vectors_apart():
    wheel = np.array([[0.1], [0.6], [-0.6]])

    def step(states, symbols):
        return wheel[(np.abs(states - wheel.T).argmin(axis=1) + 1) % 3]

    acceptor = Acceptor(["a"], wheel[0], step, lambda h: np.isclose(h[:, 0], 0.1))
    assert quantize(acceptor).cells == 1
    assert quantize(acceptor, intervals=4).dfa.difference(DFA.from_regex("(aaa)*")) is None


def test_a_limit_leaves_a_partial_automaton_that_is_right_where_it_is_known():
    dfa = DFA.from_regex("[ab]*a[ab]{3}")
    found = quantize(playing(dfa), max_states=9)
    covered = [word for word in words_of(6) if found.known.accepts(word)]
    assert (found.complete, found.cells, found.queries) == (False, 9, 19)
    assert 0 < found.coverage(words_of(6)) == len(covered) / 64 < 1
    assert all(found.dfa.accepts(word) == dfa.accepts(word) for word in covered)
    assert quantize(playing(dfa), time_limit=1e-9).coverage(["", "a"]) == 0.5


def test_an_edge_that_no_word_takes_is_missing():
    found = cluster(playing(DFA.from_regex("[ab]*")), ["aa", "aaa"], k=1)
    assert (found.queries, found.coverage(["aaaa", "ab"])) == (4, 0.5)


def test_bad_words_are_refused():
    with pytest.raises(ValueError, match="'c', which is not in symbols"):
        cluster(playing(random_dfa(0)), ["abc"])
    with pytest.raises(ValueError, match="at least one word"):
        cluster(playing(random_dfa(0)), [])
