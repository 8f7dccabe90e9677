import dataclasses

import numpy as np
import pytest

from lamfa_jax.automata.compare import differences
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import (
    Budget,
    OutOfStepsError,
    StateLimitError,
    access_words,
    distance_to,
)
from lamfa_jax.automata.partition import equivalence_classes
from lamfa_jax.automata.product import witnesses
from tests.automata.oracles import multiples_of, random_dfa, to_library, up_to_length, words_up_to


def test_a_missing_edge_differs_from_a_present_one():
    dfa = DFA.from_edges("ab", {(0, "a"): 1, (0, "b"): 2, (1, "a"): 1}, [1, 2]).minimize()
    assert dfa.num_states == 3
    assert dfa.accepts("aa") and dfa.accepts("b")
    assert not dfa.accepts("ba")


def test_languages_are_compared_across_alphabets():
    narrow, wide = DFA.from_regex("a*", "a"), DFA.from_regex("a*", "ba")
    assert narrow.difference(wide) is None
    assert not narrow.accepts("ab")
    assert narrow.difference(DFA.from_regex("a*|ab")) == ("a", "b")


@pytest.mark.parametrize("seed", range(60))
def test_minimisation_agrees_with_automata_lib(seed):
    dfa = random_dfa(seed, max_states=40, symbols="abc"[: 1 + seed % 3])
    if seed % 2:
        dfa = up_to_length(dfa, 9)  # Deep enough to outlast Moore's rounds.
    small, expected = dfa.minimize(), to_library(dfa).minify().to_complete()
    assert to_library(small) == expected
    assert len(small.delta) == len(expected.states)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("shared", [0, 0.4])
def test_equivalence_classes_agree_with_pair_marking(seed, shared):
    rng = np.random.default_rng(seed)
    size = 60
    delta = np.minimum(np.arange(size)[:, None] + rng.integers(3, size=(size, 2)), size - 1)
    delta[rng.random(delta.shape) < shared] = seed  # A common target that is no sink.
    delta = delta[:, [0, 1, 0]]
    labels = rng.choice(3, size=size, p=[0.92, 0.04, 0.04])
    differ = labels[:, None] != labels
    for _ in range(size):
        differ = differ | differ[delta[:, None], delta[None]].any(axis=-1)
    block = equivalence_classes(delta, labels)
    np.testing.assert_array_equal(block[:, None] != block, differ)


@pytest.mark.parametrize("seed", range(20))
def test_equal_languages_give_equal_tables_with_the_sink_last(seed):
    dfa, rng = random_dfa(seed, max_states=12), np.random.default_rng(seed)
    doubled = np.tile(dfa.delta, (2, 1))
    doubled += len(dfa.delta) * rng.integers(2, size=doubled.shape)
    order = np.append(0, 1 + rng.permutation(len(doubled) - 1))
    other = DFA(dfa.symbols, np.argsort(order)[doubled[order]], np.tile(dfa.accepting, 2)[order])
    one, two = dfa.minimize(), other.minimize()
    np.testing.assert_array_equal(one.delta, two.delta)
    np.testing.assert_array_equal(one.accepting, two.accepting)
    assert one.live[: one.num_states].all()


@pytest.mark.parametrize("seed", range(60))
def test_the_witness_is_a_shortest_one(seed):
    one = random_dfa(seed, max_states=12)
    accepting = one.accepting.copy()
    accepting[1 + seed % (len(accepting) - 1)] ^= True
    two = DFA(one.symbols, one.delta, accepting)
    witness, expected = one.difference(two), to_library(one) ^ to_library(two)
    if expected.isempty():
        assert witness is None
    else:
        assert len(witness) == expected.minimum_word_length()
        words = words_up_to("ab", len(witness))
        assert witness == next(word for word in words if one.accepts(word) != two.accepts(word))


def test_the_empty_word_is_a_witness():
    assert DFA.from_regex("a*").difference(DFA.from_regex("a+")) == ()


@pytest.mark.parametrize(("sizes", "width"), [((71, 73), 1), ((11, 13), 500)])
def test_comparison_has_a_limit(sizes, width):
    symbols = tuple(map(str, range(width)))

    def no_multiple(size):
        edges = {(q, symbol): (q + 1) % size for q in range(size) for symbol in symbols}
        return DFA.from_edges(symbols, edges, range(1, size))

    first, second = map(no_multiple, sizes)
    assert first.difference(second) == ("0",) * sizes[0]
    with pytest.raises(StateLimitError, match="4,000 pairs of states, or 40,000 edges"):
        witnesses(first.language(), second.language(), symbols, 1_000, max_pairs=4_000)


def test_large_automata_that_differ_in_one_edge_are_compared():
    rng = np.random.default_rng(0)
    delta, accepting = rng.integers(20_000, size=(20_000, 4)), rng.random(20_000) < 0.5
    first = DFA(tuple("abcd"), delta, accepting)
    delta[delta[delta[0, 1], 2], 3] = 0
    second = DFA(tuple("abcd"), delta, accepting)
    words = [word for word in words_up_to("abcd", 6) if first.accepts(word) != second.accepts(word)]
    found = differences(first, second, 3)
    assert first.difference(second) == words[0] and first.difference(first.minimize()) is None
    assert list(found.only_first) == [word for word in words if first.accepts(word)][:3]
    assert list(found.only_second) == [word for word in words if second.accepts(word)][:3]


def test_only_live_states_are_counted():
    dfa = DFA(("a",), [[1], [2], [2], [1]], [False, True, False, True])
    assert dfa.live.tolist() == [True, True, False, False]
    assert DFA.from_edges("a", {}, []).minimize().num_states == 0
    assert DFA.from_edges("", {}, [0]).minimize().num_states == 1


def test_a_long_chain_keeps_every_state():
    edges = {(state, "a"): state + 1 for state in range(3_000)}
    assert DFA.from_edges("ab", edges, [3_000]).minimize().num_states == 3_001


def test_a_dfa_is_immutable_and_owns_its_table():
    delta = np.zeros((1, 1), np.int32)
    dfa = DFA(("a",), delta, [True])
    delta[0, 0] = 7
    assert dfa.accepts("aa")
    with pytest.raises(ValueError, match="read-only"):
        dfa.delta[0, 0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        dfa.symbols = ("b",)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DFA(("a",), [[1]], [True]), "leads to state 1"),
        (lambda: DFA(("a",), [[-1]], [True]), "leads to state -1"),
        (lambda: DFA(("a",), [[0.5]], [True]), "must hold integers"),
        (lambda: DFA(("a",), [0], [True]), "table"),
        (lambda: DFA(("a", "b"), [[0]], [True]), r"expected \(1, 2\)"),
        (lambda: DFA(("a",), [[0]], [True, False]), "accepting has shape"),
        (lambda: DFA(("a",), [[1], [2], [0]], [0, 1, 2]), "accepting must hold booleans"),
        (lambda: DFA(("a", "a"), [[0, 0]], [True]), "'a' appears more than once"),
        (lambda: DFA(("",), [[0]], [True]), "non-empty string"),
        (lambda: DFA.from_edges("a", {(0, "b"): 0}, []), "unknown symbol 'b'"),
        (lambda: DFA.from_edges("a", {(0, "a"): -1}, []), "-1 is not one"),
        (lambda: multiples_of(3).difference("0*"), "from_regex"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_walks_take_only_usable_edges():
    delta = np.array([[1, 2], [1, 2], [2, 2]])
    usable = np.array([[True, False], [True, True], [True, True]])
    assert access_words(delta) == {0: (), 1: (0,), 2: (1,)}
    assert access_words(delta, usable)[2] == (0, 1)
    assert distance_to(np.arange(3) == 2, delta, usable).tolist() == [2, 1, 0]
    assert distance_to(np.arange(3) == 1, delta).tolist() == [1, 0, np.inf]


def test_a_share_of_a_budget_leaves_the_rest():
    budget = Budget(100)
    with pytest.raises(OutOfStepsError), budget.share(0.25):
        budget.spend(26)
    assert budget.left == 75
