"""A verdict of "regular" never hides a sizeable part of what the model does."""

import datetime

import numpy as np
import pytest

from lamfa_jax import DFA, extract_dfa, train_model
from tests.playing import names, table_model, walk_tables


def test_a_branch_longer_than_max_len_is_not_ignored():
    truth = DFA.from_regex("x|[ab]{100}")
    delta, probs = walk_tables(truth)
    probs[0, 2:] = 0.1, 0.1, 0.8
    model = table_model(delta, probs)
    assert extract_dfa(None, model, symbols=names(truth)).verdict == "approximate"
    assert extract_dfa(None, model, symbols=names(truth), max_len=120).dfa.difference(truth) is None


def test_the_verdict_says_to_what_length_it_holds():
    truth = DFA.from_regex("a{0,100}")
    model = table_model(*walk_tables(truth))
    result = extract_dfa(None, model, symbols=names(truth))
    assert (result.regex, result.bounds.length) == ("a*", 88)
    assert "up to length 88" in result.verdict_reason
    assert extract_dfa(None, model, symbols=names(truth), max_len=120).regex == "a{0,100}"


@pytest.mark.parametrize("masked", [0, 1e-30])
def test_a_masked_model_keeps_a_step_of_one_in_100_000(masked):
    probs = [[0.3, masked, 0.7, 1e-5], [0.5, masked, masked, 0.5]]
    result = extract_dfa(
        None, table_model([[0, 0, 0, 1], [1] * 4], probs), symbols=[None, None, *"ab"]
    )
    assert (result.regex, result.verdict) == ("a*b*", "regular")


def test_a_min_prob_that_forbids_everything_is_named():
    result = extract_dfa(None, table_model([[0] * 4], [[0.3, 0, 0.4, 0.3]]), min_prob=0.5)
    assert result.verdict == "approximate"
    assert "min_prob=0.5 forbids every first step" in result.verdict_reason


def blurred_map(floor):
    """Walks on a map of 40 crossings, whose false streets are likelier after some prefixes."""
    rng = np.random.default_rng(0)
    edges = {(q, "n"): (q + 1) % 40 for q in range(40)}
    edges |= {(q, s): int(rng.integers(40)) for q in range(40) for s in "esw" if rng.random() < 0.5}
    truth = DFA.from_edges("nesw", edges, range(40))
    delta, probs = walk_tables(truth, floor)
    probs[:, 0], probs[:, 1] = 0.06, 1e-7
    plain = table_model(delta, probs)

    def apply_fn(params, tokens):
        logits, mix = (
            plain(params, tokens),
            np.cumsum(tokens * np.arange(tokens.shape[1]) ** 2, axis=1),
        )
        noise = np.sin(mix[..., None] * np.arange(1, 7))
        return logits + noise * np.where(logits < np.log(floor) + 0.5, 2, 0.1)

    return truth, extract_dfa(None, apply_fn, symbols=names(truth), max_len=40)


def test_a_map_that_is_well_learned_is_exact():
    truth, result = blurred_map(1e-3)
    assert result.dfa.difference(truth) is None
    assert result.verdict == "regular"


def test_a_map_that_is_half_learned_is_right_or_approximate():
    truth, result = blurred_map(0.02)
    assert result.verdict == "approximate" or result.dfa.difference(truth) is None


@pytest.mark.parametrize("steps", [30, 100])
def test_an_undertrained_network_is_right_or_approximate(steps):
    pattern = "(a{0,2}b)*a{0,2}"
    result = extract_dfa(*train_model(regex=pattern, model="gru", steps=steps), max_len=32)
    assert result.verdict == "approximate" or result.dfa.difference(DFA.from_regex(pattern)) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_hold(seed):
    """One state stands for the three of a model, and the errors of that can be worked out."""
    truth = DFA.from_regex("(b|ab|aab)*a{0,2}")
    model = table_model(*walk_tables(truth, floor=0))
    result = extract_dfa(None, model, symbols=names(truth), max_states=1, seed=seed)
    extra = np.mean([not truth.accepts(word) for word in result.pdfa.sample(20_000)])
    assert result.regex == "[ab]*"
    assert 0.01 < extra < result.bounds.extra < extra + 0.06
    assert result.bounds.missed < 0.02


def test_a_network_trained_on_dates():
    result = extract_dfa(*train_model("mdY", "lstm_small", steps=1500))
    shape = DFA.from_regex("[01][0-9]/[0-3][0-9]/[12][09][0-9]{2}")
    assert all(map(shape.accepts, result.pdfa.sample(2_000)))
    days = (datetime.date(1990, 1, 1) + datetime.timedelta(n) for n in range(7_000))
    assert all(result.dfa.accepts(f"{day:%m/%d/%Y}") for day in days)
    for wrong in ("13/01/2000", "00/10/2000", "01/00/2000", "01/32/2000", "1/1/2000"):
        assert not result.dfa.accepts(wrong)


@pytest.mark.parametrize(
    "pattern", ["a{0,16}b*", "a{0,20}b{0,20}", "x(yz){0,25}w*", "a{0,8}b{0,8}c{0,8}"]
)
def test_counters_that_no_sample_exhausts(pattern):
    truth = DFA.from_regex(pattern)
    result = extract_dfa(None, table_model(*walk_tables(truth, floor=0)), symbols=names(truth))
    assert result.dfa.difference(truth) is None
    assert (result.verdict, result.notes) == ("regular", ())


@pytest.mark.parametrize("rare", [0.05, 0.01])
def test_the_rarest_step_of_a_masked_model_is_no_floor(rare):
    model = table_model([[0, 0, 0, 1], [1] * 4], [[0.5, 0, 0.5, rare], [0.3, 0, 0.35, 0.35]])
    assert extract_dfa(None, model, symbols=[None, None, *"ab"]).regex == "[ab]*"


@pytest.mark.parametrize("select", ["simple", "faithful"])
@pytest.mark.parametrize(("floor", "regex"), [(1e-15, "[01]*"), (0, "(1|01*0)*")])
def test_a_min_prob_of_zero_forbids_only_the_impossible(floor, regex, select):
    truth = DFA.from_regex("(1|01*0)*")
    model = table_model(*walk_tables(truth, floor))
    result = extract_dfa(None, model, symbols=names(truth), min_prob=0, select=select, max_states=2)
    assert (result.regex, result.stop_reason, result.cut) == (regex, "converged", 0)
    assert not result.disagreements


def test_a_fault_behind_a_rare_prefix_that_seems_to_end_the_word():
    truth = DFA.from_regex("[abc]*d|abcabcabcdd")
    result = extract_dfa(None, table_model(*walk_tables(truth)), symbols=names(truth))
    assert result.dfa.difference(truth) is None


def test_the_scope_of_a_stream_is_its_length():
    model = table_model([[0] * 4], [[0, 0, 0.5, 0.5]])
    assert extract_dfa(None, model, eos_id=None, length=5).bounds.length == 5
