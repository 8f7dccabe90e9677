import tracemalloc

import numpy as np
import pytest
from automata.fa.dfa import DFA as LibraryDFA
from automata.fa.nfa import NFA as LibraryNFA

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.nfa import NFA
from lamfa_jax.automata.subsets import EPSILON
from tests.automata.oracles import to_library, words_up_to


def nth_from_the_end(n):
    edges = [(0, 0, 0), (0, 1, 0), (0, 0, 1)]
    edges += [(state, column, state + 1) for state in range(1, n) for column in (0, 1)]
    return NFA(("a", "b"), edges, (0,), np.arange(n + 1) == n)


@pytest.mark.parametrize("seed", range(40))
def test_subset_construction_agrees_with_automata_lib(seed):
    rng = np.random.default_rng(seed)
    edges = rng.integers([0, EPSILON, 0], [7, 2, 7], size=(16, 3))
    nfa = NFA(("a", "b"), edges, (0, 3), rng.random(7) < 0.3)
    transitions = {state: {} for state in range(7)} | {"start": {"": {0, 3}}}
    for source, column, target in edges.tolist():
        transitions[source].setdefault(["a", "b", ""][column], set()).add(target)
    expected = LibraryNFA(
        states=set(transitions),
        input_symbols={"a", "b"},
        transitions=transitions,
        initial_state="start",
        final_states=set(np.flatnonzero(nfa.accepting).tolist()),
    )
    assert to_library(nfa.determinize()) == LibraryDFA.from_nfa(expected)


@pytest.mark.parametrize("seed", range(10))
def test_edges_are_read_as_source_symbol_target(seed):
    rng = np.random.default_rng(seed)
    edges, accepting = rng.random((5, 3, 5)) < 0.3, rng.random(5) < 0.4
    dfa = NFA("abc", np.argwhere(edges), (np.int32(2),), accepting).determinize()
    for word in words_up_to("abc", 4):
        states = np.arange(5) == 2
        for symbol in word:
            states = states @ edges[:, "abc".index(symbol)]
        assert dfa.accepts(word) == (states & accepting).any()


def test_the_state_limit_is_exact():
    nfa = nth_from_the_end(5)
    assert nfa.determinize(max_states=32).difference(DFA.from_regex("[ab]*a[ab]{4}")) is None
    with pytest.raises(StateLimitError, match="more than 31 states"):
        nfa.determinize(max_states=31)


def test_a_blow_up_stops_in_bounded_memory():
    tracemalloc.start()
    try:
        with pytest.raises(StateLimitError, match="20,000 states"):
            nth_from_the_end(25).determinize()
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_only_reachable_states_count_towards_the_limit():
    assert NFA(("a",), [], (0,), np.ones(30_000, bool)).determinize().num_states == 1


def test_corner_cases():
    assert NFA(("a",), [], (), [True]).determinize().num_states == 0
    assert NFA((), [(0, EPSILON, 1)], (0,), [False, True]).determinize().accepts("")
    assert not nth_from_the_end(1).determinize().accepts("ca")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NFA(("a",), [(0, 0, 1)], (0,), [True]), "no state 1"),
        (lambda: NFA(("a",), [], (-1,), [True]), "no state -1"),
        (lambda: NFA(("a",), [(0, 1, 0)], (0,), [True]), "no symbol 1"),
        (lambda: NFA(("a",), [(0, "a", 0)], (0,), [True]), "must hold integers"),
        (lambda: NFA(("a",), [(0, 0)], (0,), [True]), "edges has shape"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
