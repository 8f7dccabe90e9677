"""The grid's measures, against enumeration of the strings."""

import itertools
import math
import re

import numpy as np
import pytest

from experiments.paper import measures
from experiments.paper.measures import Strings
from lamfa_jax import DFA, PDFA

SYMBOLS = ("a", "b")
PATTERNS = ["(a|b)*a", "(b|ab*a)+", "a(ba)*", "[ab]{2,3}"]
LONGEST = 11


def words_up_to(length):
    return [w for n in range(length + 1) for w in itertools.product(SYMBOLS, repeat=n)]


def random_pdfa(rng):
    """It stops so readily that strings past LONGEST weigh next to nothing."""
    allowed = rng.random((4, 3)) < [0.8, 0.8, 1]
    allowed[0] = True, True, rng.random() < 0.5
    probs = np.column_stack([rng.uniform(0.05, 0.2, (4, 2)), np.zeros(4)])
    probs[:, -1] = 1 - probs.sum(axis=1)
    return PDFA(SYMBOLS, rng.integers(1, 4, (4, 2)), probs, allowed)


def reader(pdfa, outside=0.0):
    """A network in the form of `Teacher.read`, which gives a few rows at a time, out of order."""

    def read(words, lengths):
        for rows in np.array_split(np.argsort(-lengths), min(3, len(lengths))):
            states = np.zeros((len(rows), lengths[rows].max() + 1), int)
            for t in range(lengths[rows].max()):
                states[:, t + 1] = pdfa.delta[states[:, t], words[rows, t]]
            probs = pdfa.probs[states] * (1 - outside)
            yield rows, np.concatenate([probs, np.full((*states.shape, 1), outside)], axis=2)

    return read


def enumerated_rate(chances, pattern, prefix):
    """Of the non-empty strings that begin with `prefix`, the valid share of the probability."""
    ours = {w: p for w, p in chances.items() if w and w[: len(prefix)] == prefix}
    valid = sum(p for w, p in ours.items() if re.fullmatch(pattern, "".join(w)))
    return 100 * valid / sum(ours.values()) if any(ours.values()) else 0.0


@pytest.fixture(params=range(8))
def case(request):
    rng = np.random.default_rng(request.param)
    pattern = PATTERNS[request.param % len(PATTERNS)]
    pool = [word for word in words_up_to(5) if len(word) > 1]
    words = [pool[index] for index in rng.integers(len(pool), size=40)]
    return rng, random_pdfa(rng), pattern, DFA.from_regex(pattern, SYMBOLS), words


def test_an_automatons_valid_rates(case):
    _, pdfa, pattern, truth, words = case
    chances = {w: math.exp(pdfa.log_prob(w, hardened=True)) for w in words_up_to(LONGEST)}
    halves = [word[: len(word) // 2] for word in words]
    rates = {half: enumerated_rate(chances, pattern, half) for half in {(), *halves}}
    found = measures.automaton_valid_rates(pdfa, truth, measures.first_halves(words, SYMBOLS))
    assert found == pytest.approx((rates[()], np.mean([rates[h] for h in halves])), abs=0.02)


def test_a_networks_valid_rates(case):
    rng, pdfa, pattern, truth, words = case
    chances = {w: math.exp(pdfa.log_prob(w)) for w in words_up_to(LONGEST)}
    for prefixes in ([()], [word[: len(word) // 2] for word in words]):
        rates = {prefix: enumerated_rate(chances, pattern, prefix) for prefix in set(prefixes)}
        strings = Strings.of(prefixes, SYMBOLS)
        found = measures.network_valid_rate(rng, reader(pdfa), truth, strings, 40, 4_000_000)
        assert found == pytest.approx(np.mean([rates[prefix] for prefix in prefixes]), abs=0.1)


def test_cross_entropy_recall_and_the_floor(case):
    _, pdfa, pattern, truth, words = case
    words = [*words, ()]
    strings, expected = Strings.of(words, SYMBOLS), -np.mean(list(map(pdfa.log_prob, words)))
    assert measures.automaton_cross_entropy(pdfa, strings) == pytest.approx(expected)
    assert measures.network_cross_entropy(reader(pdfa), strings) == pytest.approx(expected)
    matched = np.mean([bool(re.fullmatch(pattern, "".join(word))) for word in words])
    assert measures.recall(truth, strings) == pytest.approx(100 * matched)
    floor = -np.mean([math.log(words.count(word) / len(words)) for word in words])
    assert strings.entropy == pytest.approx(floor)


def test_accuracy_by_length(case):
    rng, _, pattern, truth, _ = case
    walks, guess = measures.random_walks(rng, truth, 30, 6), "a[ab]*"
    texts = ["".join(SYMBOLS[i] for i in word) for word in walks.words]
    assert len(texts[0]) == (3 if pattern == "[ab]{2,3}" else 6)
    members = ["".join(w) for w in words_up_to(7) if re.fullmatch(pattern, "".join(w))]
    assert all(any(member.startswith(text) for member in members) for text in texts)
    expected = [
        100 * np.mean([bool(re.fullmatch(guess, t[:n])) == (t[:n] in members) for t in texts])
        for n in range(1, len(texts[0]) + 1)
    ]
    dfa = DFA.from_regex(guess, SYMBOLS)
    accepts = measures.automaton_accepts(dfa, walks)
    assert measures.accuracy_by_length(accepts, truth, walks) == pytest.approx(expected)
    probs = np.where(dfa.accepting[:, None], [0.49, 0.49, 0.02], [0.5, 0.495, 0.005])
    network = reader(PDFA(SYMBOLS, dfa.delta, probs, probs > 0))
    assert (measures.network_accepts(network, walks) == accepts).all()


def test_an_automaton_of_one_string_is_valid_and_nothing_else():
    truth, words = DFA.from_regex("[ab]+"), [("a",), ("a", "b"), ("b", "b"), ("a", "a", "a", "a")]
    only_a = PDFA(SYMBOLS, [[1, 1], [1, 1]], np.full((2, 3), 1 / 3), np.eye(3, dtype=bool)[[0, 2]])
    # It reads the first halves "" and "a", and neither "b" nor "aa".
    halves = measures.first_halves(words, SYMBOLS)
    assert measures.automaton_valid_rates(only_a, truth, halves) == (100, 50)
    assert measures.recall(only_a.to_dfa(), Strings.of(words, SYMBOLS)) == 25
    nothing = PDFA(SYMBOLS, only_a.delta, only_a.probs, np.zeros((2, 3), bool))
    assert measures.automaton_valid_rates(nothing, truth, halves) == (0, 0)


def test_a_string_cut_short_or_with_a_foreign_token_is_invalid():
    pdfa = PDFA(SYMBOLS, [[0, 0]], [[0.25, 0.25, 0.5]], np.ones((1, 3), bool))
    rng, truth, start = np.random.default_rng(0), DFA.from_regex("[ab]+"), Strings.of(["a"], "ab")
    cut = measures.network_valid_rate(rng, reader(pdfa), truth, start, 2, 1_000_000)
    assert cut == pytest.approx(75, abs=0.2)
    foreign = measures.network_valid_rate(rng, reader(pdfa, 0.2), truth, start, 14, 1_000_000)
    assert foreign == pytest.approx(100 * 0.4 / 0.6, abs=0.2)
