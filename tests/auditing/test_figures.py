"""An audit's figures, against brute force on models whose every word can be listed."""

import functools
import itertools
import math
import re
import zlib

import numpy as np
import pytest

from experiments.audits import with_false_edge
from experiments.benchmarks.targets import random_dfa
from lamfa_jax import DFA, audit, train_model
from lamfa_jax.auditing import world_model
from lamfa_jax.auditing.rule import make_rule
from lamfa_jax.auditing.subject import Subject
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.known import play, uniform_walk
from lamfa_jax.teachers.vocabulary import resolve_framing
from tests.playing import names, table_model, walk_tables

SYMBOLS = [None, None, "a", "b"]
RULES = ["(ab|b)*", "a*b*", "(b|ab*a)*", "[ab]*aab", "ab{1,3}"]


class Arbitrary:
    """A model with no states at all: each prefix has probabilities of its own."""

    def __init__(self, seed, longest=math.inf, kinds=None):
        self.seed, self.longest, self.kinds = seed, longest, kinds
        self.probs = functools.cache(self._probs)

    def _probs(self, text):
        """Of stopping, the start token, a and b."""
        if len(text) >= self.longest:
            return np.array([1.0, 0, 0, 0])
        rng = np.random.default_rng([self.seed, zlib.crc32(text.encode())])
        weights = rng.choice(self.kinds, 4) if self.kinds else rng.random(4) + 0.05
        weights *= [0.3, 0.01, 1, 1]
        return weights / weights.sum()

    def __call__(self, params, tokens):
        texts = ["".join(" _ab"[x] for x in row[1:]) for row in np.asarray(tokens)]
        with np.errstate(divide="ignore"):
            return np.log([[self.probs(x[:n]) for n in range(len(x) + 1)] for x in texts])

    def steps(self, text, after=""):
        return [self.probs(after + text[:n])["$ ab".index(x)] for n, x in enumerate(text)]

    def chance(self, text):
        return math.prod(self.steps(text))


def words(longest, letters="ab"):
    return ["".join(x) for n in range(longest + 1) for x in itertools.product(letters, repeat=n)]


@functools.cache
def legal(pattern, text):
    """Whether a word that ends in "$" is in the language, or a prefix can still get there."""
    if text.endswith("$"):
        return bool(re.fullmatch(pattern, text[:-1]))
    return any(re.fullmatch(pattern, text + rest) for rest in words(4))


def state_of(dfa, text):
    return functools.reduce(lambda q, x: dfa.delta[q, dfa.symbols.index(x)], text, 0)


@pytest.mark.parametrize(("seed", "pattern"), list(enumerate(RULES)))
def test_conformance_violations_and_edges_equal_brute_force(seed, pattern):
    model = Arbitrary(seed, longest=7)
    result = audit(None, model, pattern, symbols=SYMBOLS, max_len=7)
    obeying = sum(model.chance(x + "$") for x in words(7) if legal(pattern, x + "$"))
    assert result.conformance == pytest.approx(obeying, rel=1e-5)
    low, high = result.conformance_bounds
    assert low <= obeying <= high < low + 1e-5

    broken = sorted((-model.chance(x + "$"), x) for x in words(7) if not legal(pattern, x + "$"))
    assert ["".join(x.word) for x in result.violations[:100]] == [x for _, x in broken[:100]]
    for found in result.violations:
        text = "".join(found.word) + "$"
        assert found.log_prob == pytest.approx(math.log(model.chance(text)), abs=1e-4)
        assert legal(pattern, text[: found.position])
        assert not legal(pattern, text[: found.position + 1])

    shares = {}
    for text, step in itertools.product(words(7), "ab$"):
        if legal(pattern, text) and not legal(pattern, text + step) and model.chance(text + step):
            key = state_of(result.intended, text), step.strip("$") or None
            shares[key] = shares.get(key, 0) + model.chance(text + step)
    found = {(edge.state, edge.symbol): edge.share for edge in result.false_edges}
    assert found == pytest.approx(shares, rel=1e-4)
    assert set(result.examples()) == set(shares)
    assert result.conformance + sum(shares.values()) + result.outside == pytest.approx(1)


@pytest.mark.parametrize("pattern", RULES)
def test_legal_next_steps_equal_brute_force(pattern):
    model = Arbitrary(1)
    result = audit(None, model, pattern, symbols=SYMBOLS, max_len=4)
    assert [row.length for row in result.next_steps] == list(range(5))
    for row in result.next_steps:
        texts = [x for x in words(4) if len(x) == row.length and legal(pattern, x)]
        allowed = np.array([[x != " " and legal(pattern, t + x) for x in "$ ab"] for t in texts])
        probs = np.array([model.probs(text) for text in texts])
        assert row.prefixes == len(texts)
        assert row.legal_mass == pytest.approx((probs * allowed).sum(axis=1).mean(), rel=1e-5)
        assert row.top_legal == pytest.approx(allowed[range(len(texts)), probs.argmax(1)].mean())


@pytest.mark.parametrize("pattern", ["(ab|b)*", "(b|ab*a)*"])
def test_compression_and_distinction_equal_brute_force(pattern):
    model, rule = Arbitrary(2, kinds=[1.0] * 40 + [1e-4]), make_rule(pattern, "ab", None, None)
    teacher = make_teacher(None, model, SYMBOLS, resolve_framing(None, 1, 0, ()), 12)
    texts = [text for text in words(3) if legal(pattern, text)]
    place = {x: (tuple(map("ab".index, x)), state_of(rule.dfa, x)) for x in texts}
    same, different = (
        [(u, v) for u, v in itertools.permutations(texts, 2) if (place[u][1] == place[v][1]) == x]
        for x in (True, False)
    )

    def by_model(prefix, suffix):
        return min(model.steps(suffix, prefix), default=1) > 0.01

    def by_rule(prefix, suffix):
        return legal(pattern, prefix + suffix)

    def boundary(accepts, u, v):
        suffixes = [x + step for x in words(4) for step in "ab$"]
        return [x for x in suffixes if accepts(u, x) and accepts(v, x[:-1]) and not accepts(v, x)]

    def agreement(one, other):
        found = [(u, v, xs) for u, v in different if (xs := boundary(one, u, v))]
        return np.mean(
            [np.mean([other(u, x) and not other(v, x) for x in xs]) for u, v, xs in found]
        )

    pairs = ([(place[u], place[v]) for u, v in kind] for kind in (same, different))
    subject = Subject(teacher, rule, 12, 1e-4, lambda: False)
    tests = world_model.run_tests(np.random.default_rng(0), subject, *pairs, 0.01, 10**12)
    passing = np.mean([not boundary(by_model, u, v) for u, v in same])
    assert tests.compression == pytest.approx(passing)
    assert tests.precision == pytest.approx(agreement(by_model, by_rule))
    assert tests.recall == pytest.approx(agreement(by_rule, by_model))
    assert 0 < tests.precision < 1


@pytest.mark.parametrize("num_samples", [1, 30, 300])
def test_a_sampled_walk_is_unbiased_and_its_bounds_always_hold(num_samples):
    model, pattern = Arbitrary(3, longest=11), "(b|ab*a)*"
    truth = sum(model.chance(x + "$") for x in words(11) if legal(pattern, x + "$"))
    results = [
        audit(None, model, pattern, symbols=SYMBOLS, max_len=11, num_samples=num_samples, seed=seed)
        for seed in range(20)
    ]
    estimates = [result.conformance for result in results]
    assert abs(np.mean(estimates) - truth) < 4 * np.std(estimates) / math.sqrt(20)
    assert all(x.conformance_bounds[0] <= truth <= x.conformance_bounds[1] for x in results)
    assert (
        sum(x.conformance_interval[0] <= truth <= x.conformance_interval[1] for x in results) > 17
    )


def test_samples_that_are_cut_short_do_not_count_but_the_bounds_allow_for_them():
    model = table_model([[0] * 4], [[0.1, 0, 0.9, 0]])
    result = audit(None, model, "a*", symbols=SYMBOLS, max_len=9)
    assert (result.conformance, result.unfinished) == pytest.approx((1 - 0.9**10, 0.9**10))
    assert result.conformance_bounds[1] == 1
    assert "cut short" in result.summary()


def test_a_model_that_never_ends_does_not_conform():
    result = audit(None, table_model([[0] * 4], [[0, 0, 0.5, 0.5]]), "a*", symbols=SYMBOLS)
    assert result.conformance == 0
    assert (result.violations[0].word, result.violations[0].ended) == (("b",), False)


def test_a_stream_obeys_while_it_is_a_prefix_and_a_word_of_fixed_length_must_be_whole():
    model = table_model([[0] * 4], [[0, 0, 0.6, 0.4]])
    stream = audit(None, model, "(ab)*", symbols=SYMBOLS, eos_id=None, max_len=3)
    assert stream.conformance == pytest.approx(0.6 * 0.4 * 0.6)
    assert not stream.missing_edges
    fixed = audit(None, model, "[ab]*b", symbols=SYMBOLS, eos_id=None, length=2)
    assert fixed.conformance == pytest.approx(0.4)
    assert [(x.word, x.position) for x in fixed.violations] == [(("a", "a"), 2), (("b", "a"), 2)]


@pytest.mark.parametrize("seed", range(3))
def test_one_false_edge_among_100_states_is_named_and_a_sound_model_has_none(seed):
    rng = np.random.default_rng(seed)
    rule = random_dfa(rng, (100, 130), (4, 4))
    faulty, state, symbol = with_false_edge(rng, uniform_walk(rule), rule.live)
    result = audit(*play(faulty), rule, num_samples=200)
    (edge,) = result.false_edges
    assert (edge.state, edge.symbol) == (state, rule.symbols[symbol])
    assert edge.probability == pytest.approx(0.001, rel=0.2)
    assert set(result.examples()) == {(edge.state, edge.symbol)}
    sound = audit(*play(rule), rule, num_samples=200)
    assert not (sound.violations or sound.false_edges or sound.missing_edges)
    tests = sound.state_tests
    assert (tests.compression, tests.precision, tests.recall, sound.top_legal) == (1, 1, 1, 1)


def test_a_false_edge_past_the_usual_max_len_is_found():
    model = DFA.from_regex("a{150}b?", "ab")
    result = audit(None, table_model(*walk_tables(model, floor=0)), "a{150}", symbols=SYMBOLS)
    assert [(x.word[-1], x.position) for x in result.violations] == [("b", 150)]


def test_legal_top_steps_do_not_hide_that_the_states_are_missing():
    rule = "(b|ab*a)*"
    result = audit(None, table_model([[0] * 4], [[0.1, 0, 0.4, 0.5]]), rule, symbols=SYMBOLS)
    assert result.top_legal == 1
    assert (result.state_tests.recall, result.state_tests.precision) == (0, None)


def test_a_legal_step_that_is_never_taken_is_missing_and_what_lies_behind_is_not_reached():
    model = DFA.from_regex("a+", "ab")
    result = audit(None, table_model(*walk_tables(model, floor=0)), "a+|bb", symbols=SYMBOLS)
    assert [(x.state, x.symbol, x.probability) for x in result.missing_edges] == [(0, "b", 0)]
    assert (result.states_reached, result.intended.num_states) == (2, 4)
    assert result.conformance == pytest.approx(1)


def test_probes_find_the_layer_that_holds_the_state():
    rule = DFA.from_regex("(0|1(01*0)*1)*")
    delta, probs = walk_tables(rule)
    logits_of, states_of = table_model(delta, probs), table_model(delta, np.exp(np.eye(len(delta))))

    def model(params, tokens):
        return logits_of(params, tokens), [np.eye(4)[np.asarray(tokens)], states_of(params, tokens)]

    tokens, states = audit(None, model, rule, symbols=names(rule)).probes
    assert states.accuracy == 1
    assert max(tokens.accuracy, states.control, states.last_symbol) < 0.5
    assert not audit(None, logits_of, rule, symbols=names(rule)).probes


def test_each_block_of_our_gpt_is_probed():
    result = audit(*train_model("end0", "gpt_nano", steps=2), "[01]*0", num_samples=100, max_len=8)
    assert [probe.layer for probe in result.probes] == [0, 1, 2]


def test_out_of_time_the_bounds_still_hold():
    model = table_model([[0] * 4], [[0.2, 0, 0.7, 0.1]])
    result = audit(None, model, "a*", symbols=SYMBOLS, time_limit=1e-9)
    assert result.stop_reason == "time_limit"
    assert result.conformance_interval == result.conformance_bounds
    assert result.conformance_bounds[0] <= 2 / 3 <= result.conformance_bounds[1]
    assert "time limit" in result.summary()
