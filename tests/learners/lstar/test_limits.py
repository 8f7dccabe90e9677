"""Bad teachers, bad arguments, and limits. Time is a fake clock that the network moves on."""

import dataclasses
import itertools
import time
import types

import numpy as np
import pytest

from lamfa_jax import DFA, Acceptor, Classifier, extract_lstar
from lamfa_jax.learners.lstar.batching import Clock
from lamfa_jax.learners.lstar.equivalence import DefaultOracle
from lamfa_jax.learners.lstar.learning import Learner
from lamfa_jax.learners.lstar.state_graph import StateGraph
from tests.acceptors_playing import brackets, drifting, exact, whole_words
from tests.automata.oracles import multiples_of

RULE = multiples_of(3)
GOOD = drifting(RULE)


def changed(**fields):
    return dataclasses.replace(GOOD, **fields)


@pytest.mark.parametrize(
    "network, message",
    [
        (
            changed(step=lambda h, a: h[:, :2]),
            r"step must return states of shape \(1, 3\).*\(1, 2\)",
        ),
        (changed(step=lambda h, a: GOOD.step(h, a)[:1]), r"step must return states of shape"),
        (changed(step=lambda h, a: (h, h[:, :1])), "step must return states"),
        (changed(step=lambda h, a: None), "step must return states .* not None"),
        (changed(step=lambda h, a: h * np.nan), "step returned NaN"),
        (changed(step=lambda h, a: (h + 1) * 1e99 - (h + 1) * 1e98), "step returned NaN"),
        (changed(accepts=lambda h: h[:, :1] > 0), r"labels of shape \(1,\).*shape \(1, 1\)"),
        (changed(accepts=lambda h: True), "accepts must return labels"),
        (changed(accepts=lambda h: h[:, 0] * np.nan), "accepts returned NaN"),
        (changed(accepts=lambda h: h[:, 0] / 4), "not 0.25; compare a probability with 0.5"),
        (Classifier("01", lambda words: [True]), r"classify must return labels of shape \(2,\)"),
        (Classifier("01", lambda words: ["yes"] * len(words)), "classify must return labels"),
        (Classifier("01", lambda ws: [np.nan if len(w) == 6 else 1 for w in ws]), "returned NaN"),
    ],
)
def test_a_bad_answer_is_named(network, message):
    with pytest.raises(ValueError, match=message):
        extract_lstar(network)


@pytest.mark.parametrize(
    "accepts",
    [
        lambda word: word.endswith("1"),
        lambda word: word[0] == word[-1],
    ],
)
def test_a_function_for_text_or_for_longer_words_is_told_what_it_gets(accepts):
    for run in (
        lambda: extract_lstar(Classifier("01", lambda words: [*map(accepts, words)])),
        lambda: extract_lstar(GOOD, intended=accepts),
    ):
        with pytest.raises((ValueError, AttributeError, IndexError), match="may be empty; a word"):
            run()


def test_a_function_that_searches_a_tuple_for_text_is_not_called_regular():
    result = extract_lstar(Classifier("01", lambda words: ["01" in word for word in words]))
    assert result.verdict == "approximate" and "tuple of symbols" in result.verdict_reason


def test_a_word_may_be_searched_for_a_symbol_or_for_a_stranger():
    def accepts(word):
        return "ab" in word and "<pad>" not in word and word.count("a") == 0

    dfa = extract_lstar(Classifier(["a", "b", "ab"], lambda words: [*map(accepts, words)])).dfa
    assert dfa.accepts(["b", "ab"]) and not dfa.accepts(["a", "b"])


def noisy(rate):
    rng = np.random.default_rng(0)
    return whole_words("01", lambda word: RULE.accepts(word) != (rng.random() < rate))


def fickle(after):
    count = itertools.count()
    return whole_words("01", lambda word: RULE.accepts(word) != (next(count) > after))


def wrong_once(planted):
    count = itertools.count()
    return whole_words("01", lambda w: RULE.accepts(w) != (w == planted and not next(count)))


def with_dropout():
    rng = np.random.default_rng(0)
    return changed(step=lambda h, a: GOOD.step(h, a) * (rng.random(h.shape) < 0.9))


def swayed_by_its_batch():
    return Classifier("01", lambda ws: [RULE.accepts(w) != (len(ws) > 9 < len(w)) for w in ws])


@pytest.mark.parametrize(
    "make",
    [
        lambda: noisy(0.3),
        lambda: noisy(0.0005),
        lambda: fickle(40),
        lambda: fickle(9_000),
        lambda: wrong_once("011010010"),
        with_dropout,
        swayed_by_its_batch,
    ],
)
def test_a_teacher_that_changes_its_answer_is_an_error(make):
    with pytest.raises(ValueError, match="changed its answer"):
        extract_lstar(make())


def test_rounding_that_varies_with_the_batch_is_no_error():
    network = changed(step=lambda h, a: (GOOD.step(h, a) + 0.004 * (len(a) % 3)).astype("float16"))
    assert extract_lstar(network).dfa.difference(RULE) is None


def test_rounding_is_no_error_even_if_the_cache_forgets():
    network = changed(step=lambda h, a: (GOOD.step(h, a) + 0.004 * (len(a) % 3)).astype("float16"))
    teacher = StateGraph(network, Clock(), cache_bytes=20_000)
    learner = Learner(teacher, 1000, as_in_paper=False)
    learner.learn(DefaultOracle(teacher, [], seed=0, effort=1), lambda: None)
    teacher.audit()
    assert learner.hypotheses[-1].difference(RULE) is None


def test_a_step_may_overwrite_its_argument_or_reuse_its_output():
    buffer = np.zeros((5_000, 3))

    def step(h, a):
        buffer[: len(h)] = GOOD.step(h, a)
        h[:], a[:] = 0, 0
        return buffer[: len(h)]

    assert extract_lstar(changed(step=step)).dfa.difference(RULE) is None


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"method": "lamfa"}, "unknown method 'lamfa'"),
        ({"time_limit": 0}, "time_limit must be a number above 0"),
        ({"time_limit": float("nan")}, "time_limit must be"),
        ({"max_states": 0}, "max_states must be"),
        ({"seed": -1}, "seed must be"),
        ({"effort": 1.5}, "effort must be"),
        ({"examples": "0101"}, "examples must be a list of words"),
        ({"examples": ["012"]}, "'012' has the unknown symbol '2'"),
        ({"examples": [("01", True)]}, "without a label"),
        ({"examples": [5]}, "5 is no word"),
        ({"examples": ["0" * 10_001]}, "more than 10,000 symbols"),
        ({"intended": 5}, "intended must be a DFA, a regex or a function"),
        ({"intended": "(0"}, "position"),
        ({"intended": "[ab]*b"}, "matches no word over the symbols"),
        ({"intended": DFA.from_regex("ab")}, "none of the network's symbols"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        extract_lstar(GOOD, **arguments)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: changed(symbols=[]), "from 1 to 50,000 symbols"),
        (lambda: changed(symbols=["0", "0"]), "distinct"),
        (lambda: changed(symbols={"0", "1"}), "symbols must list"),
        (lambda: changed(initial_state=np.zeros((2, 3))), r"shape \[D\], not float64 of shape"),
        (lambda: changed(initial_state=([0], [0, 1])), "one vector"),
        (lambda: changed(initial_state=[np.nan]), "holds NaN"),
        (lambda: changed(step=None), "step must be a function"),
        (lambda: extract_lstar(RULE), "takes an Acceptor or a Classifier, not a DFA"),
        (lambda: extract_lstar(noisy(0), method="paper"), "a Classifier has none"),
    ],
)
def test_a_bad_network_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("a_call, a_row", [(0.0, 0.01), (0.002, 1e-4), (0.4, 0.0), (0.0, 0.3)])
@pytest.mark.parametrize("kind", ["auto", "paper", "random", "classifier", "intended"])
def test_a_slow_teacher_ends_within_a_second_of_the_limit(monkeypatch, a_call, a_row, kind):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def slow(function):
        def call(rows, *rest):
            now[0] += a_call + a_row * len(rows)
            return function(rows, *rest)

        return call

    network = brackets()
    network = dataclasses.replace(network, step=slow(network.step), accepts=slow(network.accepts))
    options = {"intended": r"(x|\(x*\))*"} if kind == "intended" else {"method": kind}
    if kind == "classifier":
        network, options = Classifier("ab", slow(lambda ws: [w == w[::-1] for w in ws])), {}
    result = extract_lstar(network, time_limit=2.5, examples=[network.symbols[:2]], **options)
    assert result.seconds == now[0] <= 3.5
    if result.stop_reason != "converged" or kind not in ("paper", "random"):
        assert (result.stop_reason, result.verdict) == ("time_limit", "approximate")
        assert result.seconds >= 2 and "time ran out" in result.summary()
    assert result.dfa.accepts("") and result.dfa is result.hypotheses[-1]
    course = zip(result.hypotheses, result.counterexamples, result.refutations, strict=False)
    assert all(dfa.accepts(word) != how.accepted for dfa, word, how in course)


@pytest.mark.parametrize("limit", [3, 10, 30])
def test_long_words_after_short_ones_do_not_overrun_the_limit(monkeypatch, limit):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def classify(words):
        now[0] += 1e-4 * sum(map(len, words))
        return [len(word) % 2 == 0 for word in words]

    symbols = [f"t{index}" for index in range(40)]
    examples = [[first, second] * 500 for first in symbols for second in symbols[:10]]
    result = extract_lstar(Classifier(symbols, classify), examples=examples, time_limit=limit)
    assert result.stop_reason == "time_limit" and abs(now[0] - limit) < 1


def test_time_that_ends_in_a_classifiers_last_sweep_keeps_its_verdict(monkeypatch):
    now = types.SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(time, "monotonic", lambda: now.seconds)

    def classify(words):
        now.seconds += len(words) / 1000
        return [*map(RULE.accepts, words)]

    result = extract_lstar(Classifier("01", classify), time_limit=30)
    assert result.verdict == "regular" and 29 < result.seconds < 31
    assert "length 13," in result.verdict_reason and "time ran out" in result.verdict_reason


def test_no_time_at_all_still_gives_an_automaton():
    result = extract_lstar(GOOD, time_limit=1e-9, intended="0*")
    assert (result.stop_reason, result.regex) == ("time_limit", "[01]*")


def test_max_states_does_not_count_the_sink():
    network = exact(DFA.from_regex("abc"))
    assert extract_lstar(network, max_states=4).regex == "abc"
    assert extract_lstar(network, max_states=3).stop_reason == "state_limit"
    assert extract_lstar(exact(RULE), max_states=2).dfa.num_states <= 2
    assert extract_lstar(exact(RULE), max_states=1).dfa.num_states <= 1


def test_too_large_a_table_is_a_state_limit():
    symbols = [f"t{index}" for index in range(20_000)]
    network = Acceptor(symbols, [0], lambda h, a: h + 1, lambda h: h[:, 0] == 21)
    result = extract_lstar(network, method="paper", examples=[["t0"] * 21])
    assert result.stop_reason == "state_limit" and "over 400,000 rows" in result.verdict_reason


def test_thousands_of_symbols():
    symbols = [f"t{index}" for index in range(3_000)]
    network = Acceptor(symbols, [0], lambda h, a: h ^ (a[:, None] == 2_500), lambda h: h[:, 0] == 0)
    dfa = extract_lstar(network).dfa
    assert dfa.num_states == 2 and not dfa.accepts(["t1", "t2500"])
