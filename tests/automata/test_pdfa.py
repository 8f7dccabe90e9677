import collections
import math

import numpy as np
import pytest

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from tests.automata.oracles import words_up_to


def random_pdfa(seed, stream_length=None):
    rng = np.random.default_rng(seed)
    allowed = rng.random((5, 3)) < 0.7
    allowed[0, 0] = allowed[:2, -1] = True
    probs = rng.dirichlet([2, 2, 4], size=5)
    return PDFA(("a", "b"), rng.integers(5, size=(5, 2)), probs, allowed, stream_length)


def assert_frequencies_match(pdfa, words, hardened):
    draws = 10_000
    counts = collections.Counter(pdfa.sample(draws, seed=1, hardened=hardened))
    for word in words:
        expected = draws * math.exp(pdfa.log_prob(word, hardened))
        assert abs(counts[word] - expected) <= 5 * math.sqrt(expected) + 2 * (expected > 0), word


@pytest.mark.parametrize("hardened", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_sampled_frequencies_match_log_prob(seed, hardened):
    assert_frequencies_match(random_pdfa(seed), words_up_to("ab", 4), hardened)


@pytest.mark.parametrize("seed", range(20))
def test_the_hardened_reading_is_a_distribution_over_the_dfa(seed):
    pdfa = random_pdfa(seed)
    dfa = pdfa.to_dfa()
    np.testing.assert_allclose(pdfa.hardened_probs.sum(axis=1), 1)
    assert all(map(dfa.accepts, pdfa.sample(200)))
    for word in words_up_to("ab", 5):
        assert math.isfinite(pdfa.log_prob(word))
        assert math.isfinite(pdfa.log_prob(word, hardened=True)) == dfa.accepts(word)


def test_hardening_drops_steps_into_dead_ends():
    probs = [[0.2, 0.5, 0.3], [0.5, 0.25, 0.25]]
    pdfa = PDFA(("a", "b"), [[0, 1], [1, 1]], probs, [[1, 1, 1], [1, 1, 0]])
    assert pdfa.log_prob("ab") == pytest.approx(math.log(0.2 * 0.5 * 0.25))
    assert pdfa.log_prob("a", hardened=True) == pytest.approx(math.log(0.4 * 0.6))
    assert pdfa.log_prob("c") == -math.inf
    assert pdfa.to_dfa().difference(DFA.from_regex("a*")) is None


@pytest.mark.parametrize("hardened", [False, True])
def test_a_stream_never_stops_whatever_its_last_column_holds(hardened):
    probs = [[0.5, 0.3, 0.2], [0.6, 0.1, 0.3]]
    pdfa = PDFA(("a", "b"), [[0, 1], [0, 1]], probs, [[1, 1, 1], [1, 0, 1]], np.int64(3))
    words = [word for word in words_up_to("ab", 3) if len(word) == 3]
    assert {len(word) for word in pdfa.sample(100, hardened=hardened)} == {3}
    assert sum(math.exp(pdfa.log_prob(word, hardened)) for word in words) == pytest.approx(1)
    assert_frequencies_match(pdfa, words, hardened)
    assert pdfa.to_dfa().difference(DFA.from_regex("(a|ba)*b?")) is None


def test_a_stream_ends_early_where_nothing_is_allowed():
    pdfa = PDFA(("a",), [[1], [1]], [[1, 0], [1, 0]], [[1, 0], [0, 0]], stream_length=5)
    assert pdfa.sample(2) == [("a",), ("a",)]


def test_the_seed_decides_the_sample():
    pdfa = PDFA(("a",), [[0]], [[0.5, 0.5]], [[True, True]])
    assert pdfa.sample(50, seed=3) == pdfa.sample(50, seed=3) != pdfa.sample(50, seed=4)
    assert pdfa.sample(0) == []


def test_long_symbols_stay_whole():
    probs = [[0, 1, 0], [0, 0, 1]]
    assert PDFA(("a", "a\n字"), [[1, 1], [1, 1]], probs, probs).sample(1) == [("a\n字",)]


def test_an_automaton_that_never_stops_cannot_be_sampled():
    pdfa = PDFA(("a",), [[0]], [[1, 0]], [[True, False]])
    with pytest.raises(ValueError, match="accepts no word"):
        pdfa.sample(1)
    with pytest.raises(ValueError, match="rarely stops"):
        pdfa.sample(50_000, hardened=False)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: PDFA(("a",), [[0]], [[0.5, 0.6]], [[1, 1]]), "state 0 are not a distribution"),
        (lambda: PDFA(("a",), [[0]], [[np.nan, 1]], [[1, 1]]), "not a distribution"),
        (lambda: PDFA(("a",), [[0]], [[-1, 2]], [[1, 1]]), "not a distribution"),
        (lambda: PDFA(("a",), [[0]], [[1]], [[1]]), "probs has shape"),
        (lambda: PDFA(("a",), [[0]], [[0, 1]], [[1, 1]]), "probability 0"),
        (lambda: random_pdfa(0, stream_length=-1), "stream_length"),
        (lambda: random_pdfa(0).sample(-1), "cannot draw -1"),
        (lambda: random_pdfa(0).sample(1.5), "cannot draw 1.5"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
