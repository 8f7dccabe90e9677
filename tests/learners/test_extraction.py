"""`extract_dfa` with known automata playing the network."""

import dataclasses
import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.benchmarks import targets
from lamfa_jax import DFA, PDFA, LanguageModel, PaperOptions, extract_dfa, load_result
from lamfa_jax.learners import limits
from lamfa_jax.teachers.known import play
from tests.playing import names, step_probs, table_model, walk_tables

PARITY = DFA.from_regex("(1|01*0)*")


def extract(dfa, floor=1e-5, smoothing=0.0, **options):
    model = table_model(*walk_tables(dfa, floor, smoothing))
    return extract_dfa(None, model, **{"symbols": names(dfa), "num_samples": 2_000} | options)


@pytest.mark.parametrize(
    "pattern",
    [
        "a{2,4}b",
        "[a-c]{3,8}",
        "a{1,20}",
        "[a-z]{1,16}",
        "cat|cart|dog|dodo|door",
        "(a{13})*",
        "[ab]*a[ab]{3}",
        "[01]{2}:[0-5]{2}(am|pm)?",
        "x",
        "x?",
    ],
)
def test_exact_on_a_regex(pattern):
    truth = DFA.from_regex(pattern)
    result = extract(truth)
    assert result.dfa.difference(truth) is None
    assert (result.verdict, result.stop_reason, result.disagreements) == (
        "regular",
        "converged",
        (),
    )


@pytest.mark.parametrize("modulus", [7, 13])
def test_states_that_differ_only_later(modulus):
    result = extract_dfa(*play(targets.divisible_by(modulus)), num_samples=2_000, max_len=32)
    assert result.dfa.num_states == modulus
    for number in range(500):
        assert result.dfa.accepts(f"{number:b}") == (number % modulus == 0)


@pytest.mark.parametrize("seed", range(100, 104))
def test_random_automata(seed):
    truth = targets.random_dfa(np.random.default_rng(seed), (10, 40), (2, 5))
    assert extract(truth, num_samples=500).dfa.difference(truth) is None


@pytest.mark.parametrize("floor", [1e-5, 0])
def test_a_rare_symbol_stays(floor):
    delta = [[0, 0, 0, 1, 0], [1, 1, 1, 1, 1]]
    probs = [[0.3, floor, 0.696, 0.004, floor], [0.5, floor, floor, floor, 0.5]]
    result = extract_dfa(None, table_model(delta, probs), symbols=[None, None, *"abc"])
    assert result.dfa.difference(DFA.from_regex("a*(bc*)?")) is None
    assert result.fit.cut_mass == pytest.approx(floor, rel=0.1)
    assert result.fit.outside_mass == pytest.approx(floor, rel=0.1)


def test_min_prob_overrides_the_cut():
    model = table_model([[0] * 4], [[0.3, 1e-5, 0.696, 0.004]])
    result = extract_dfa(None, model, symbols=[None, None, *"ab"], min_prob=0.01)
    assert (result.regex, result.cut) == ("a*", 0.01)
    assert result.fit.cut_mass == pytest.approx(0.004, rel=0.01)


def test_three_hundred_equally_likely_symbols_stay():
    truth = DFA.from_regex("([\u4e00-\u4f2b]-)+")
    assert len(truth.symbols) == 301
    assert extract(truth, max_len=24).dfa.difference(truth) is None


@pytest.mark.parametrize("smoothing", [0.02, 0.1])
def test_label_smoothing_keeps_the_rule(smoothing):
    result = extract(PARITY, floor=0, smoothing=smoothing)
    assert result.dfa.difference(PARITY) is None
    assert result.verdict == "regular"


def test_unlikely_stopping_is_not_taken_for_a_floor():
    model = table_model([[0] * 3], [[0.05, 0.5, 0.45]])
    result = extract_dfa(None, model, symbols=[None, *"ab"], bos_id=0, eos_id=0, num_samples=500)
    assert result.regex == "[ab]*"
    assert result.verdict == "regular"
    assert "forbids nothing" in result.verdict_reason


def test_the_length_limit_of_the_training_data_is_left_out_of_the_rule():
    short = DFA.from_regex("|".join(w for w in words_up_to("01", 8) if w.count("0") % 2 == 0))
    result = extract(short)
    assert result.dfa.difference(PARITY) is None
    assert {len(d.word) for d in result.disagreements} >= {9}
    assert not any(d.model_allows for d in result.disagreements)
    assert [row.share for row in result.agreement[:7]] == [1] * 7
    assert result.agreement[9].share == 0
    assert extract(short, select="faithful").dfa.difference(short) is None


@pytest.mark.parametrize("longest", [7, 8])
def test_prefixes_past_the_scope_put_no_cut_in_doubt(longest):
    words = (w for w in words_up_to("01", longest) if w.count("0") % 2 == 0)
    result = extract(DFA.from_regex("|".join(words)), num_samples=100_000)
    assert result.dfa.difference(PARITY) is None
    assert result.verdict == "regular"
    assert result.bounds.length < longest


def words_up_to(alphabet, longest):
    return ["".join(w) for n in range(longest + 1) for w in itertools.product(alphabet, repeat=n)]


@pytest.mark.parametrize("truth", [targets.brackets(50), targets.equal_runs(50)], ids=["()", "ab"])
def test_a_language_that_is_not_regular(truth):
    result = extract(truth, max_len=40)
    assert result.verdict == "approximate"
    assert "keeps growing" in result.verdict_reason
    assert len(result.dfa.difference(truth)) > 40


@pytest.mark.parametrize("truth", [targets.brackets(50), targets.equal_runs(50)], ids=["()", "ab"])
def test_disagreements_are_short_and_real(truth):
    result = extract(truth, max_len=40, max_states=8)
    assert len(result.disagreements[0].word) <= len(result.dfa.difference(truth)) + 2
    model = table_model(*walk_tables(truth))
    for found in result.disagreements:
        steps = step_probs(model, names(truth), found.word)
        assert found.model_allows == (steps > result.cut).all() != result.dfa.accepts(found.word)
        assert found.model_log_prob == pytest.approx(np.log(steps).sum(), abs=1e-3)
        forbidder = result.dfa if found.model_allows else truth
        assert found.position == first_forbidden_step(forbidder, found.word)


def first_forbidden_step(dfa, word):
    state = 0
    for position, symbol in enumerate(word):
        state = dfa.delta[state, dfa.symbols.index(symbol)]
        if not dfa.live[state]:
            return position
    return len(word)


@pytest.mark.parametrize("seed", range(100, 103))
def test_a_planted_fault_is_found(seed):
    rng, planted = np.random.default_rng(seed), None
    while planted is None:
        planted = targets.plant_fault(rng, targets.random_dfa(rng, (5, 12), (2, 3)))
    assert extract(planted[0]).dfa.difference(planted[0]) is None


@pytest.mark.parametrize(("number", "states"), [(1, 9), (2, 5), (3, 4)])
def test_faithful_keeps_states_that_differ_in_probability_alone(number, states):
    target = targets.uhl(number)
    result = extract_dfa(*play(target), select="faithful", num_samples=1_000, max_len=32)
    assert (result.pdfa.num_states, result.dfa.num_states) == (states, 1)
    for word in target.sample(20):
        assert result.pdfa.log_prob(word) == pytest.approx(target.log_prob(word), abs=0.3)


def test_fit_measures_against_values_worked_by_hand():
    # Two states alternate, and a one-state automaton must average them.
    probs = np.array([[0.2, 0, 0.7, 0.1], [0.2, 0, 0.3, 0.5]])
    result = extract_dfa(
        None, table_model([[1] * 4, [0] * 4], probs), max_states=1, num_samples=50_000
    )
    visits = np.array([1, 0.8]) / (1 - 0.8**2)
    rows = probs[:, [0, 2, 3]]
    mean = visits @ rows / visits.sum()
    assert result.fit.kl == pytest.approx(visits @ (rows * np.log(rows / mean)).sum(1), rel=0.05)
    assert result.fit.wer == pytest.approx(0.8 / 1.8, abs=0.01)
    discounts = 1 / np.log2([2, 3, 4])
    ndcg = rows[:, np.argsort(-mean)] @ discounts / (-np.sort(-rows) @ discounts)
    assert result.fit.ndcg == pytest.approx(visits @ ndcg / visits.sum(), abs=0.005)


@pytest.mark.parametrize("method", ["auto", "lamfa", "kmeans"])
def test_a_result_is_consistent_and_repeatable(method, tmp_path):
    truth = DFA.from_regex("a(b|cd)*e")
    result, again = (extract(truth, method=method, seed=3) for _ in range(2))
    assert result.dfa.difference(truth) is None
    assert result.verdict == "regular"
    np.testing.assert_array_equal(result.pdfa.probs, again.pdfa.probs)
    for word in words_up_to("abcde", 4):
        assert bool(re.fullmatch(result.regex, word)) == truth.accepts(word)
        assert np.isfinite(result.pdfa.log_prob(word))
    assert all(map(truth.accepts, result.pdfa.sample(200)))
    assert result.pdfa.log_prob("abe") == pytest.approx(np.log(1 / 9), abs=1e-3)
    sizes, kls = zip(*((point.num_states, point.kl) for point in result.frontier), strict=True)
    assert list(sizes) == sorted(set(sizes))
    assert list(kls) == sorted(kls, reverse=True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.regex = ""
    result.save(tmp_path)
    assert load_result(tmp_path).summary() == result.summary()


def test_the_papers_selection_follows_the_validity_test():
    truth = DFA.from_regex("ab*c")
    asked = []
    by_test = extract(truth, method="lamfa", is_valid=lambda word: asked.append(word) or True)
    assert by_test.pdfa.num_states == 1  # Every step is 100% valid, and ties go to fewer clusters.
    assert by_test.settings.used_is_valid
    assert "abc" in asked
    assert "" not in asked
    assert extract(truth, method="lamfa", is_valid=truth.accepts).dfa.difference(truth) is None
    assert extract(truth, method="kmeans", paper=PaperOptions(k=1)).regex == "[abc]*"


def test_the_papers_selection_does_not_favour_stopping_early():
    """Of two valid automata it keeps the smaller, although more of its strings pass max_len."""
    probs = np.array([[1, 0, 0], [0, 0.1, 0.9], [1, 0, 0], [0, 0.95, 0.05]])
    model = play(PDFA("ab", [[1, 1], [2, 2], [3, 3], [2, 2]], probs, probs > 0), jitter=0)
    is_valid = re.compile("a(ba)*").fullmatch
    result = extract_dfa(
        *model, method="lamfa", max_len=8, paper=PaperOptions(k=3), is_valid=is_valid
    )
    assert "method lamfa kept 2 of 3 clusters" in result.notes


def test_several_end_tokens_a_prompt_and_no_start_token():
    # The prompt's second token selects the rule: b* after token 0, and a* after token 1.
    delta = [[2, 1, 0, 0], [1] * 4, [2] * 4]
    model = table_model(delta, [[0.25] * 4, [0.6, 0, 0.3, 0.1], [0, 0.6, 0.1, 0.3]])
    options = {"symbols": ["a", "b", ".", "!"], "bos_id": None, "eos_id": [2, 3]}
    result = extract_dfa(None, model, prompt=np.array([0, 1]), **options)
    assert result.regex == "a*"
    assert result.pdfa.log_prob("") == pytest.approx(np.log(0.4))
    assert extract_dfa(None, model, prompt=[0, 0], **options).regex == "b*"


@pytest.mark.parametrize("method", ["auto", "lamfa"])
def test_a_model_that_never_stops(method):
    model = table_model([[0, 0, 1, 0], [1, 1, 0, 0]], [[1e-6, 1e-6, 0.5, 0.5], [1e-6] * 3 + [1]])
    result = extract_dfa(None, model, num_samples=300, method=method)
    assert (result.verdict, result.dfa.num_states) == ("approximate", 0)
    assert result.fit.truncated > 0.99
    assert result.fit.coverage == 0
    assert all(text in result.summary() for text in ("eos_id=None", "length", "assumed"))
    stream = extract_dfa(None, model, num_samples=300, method=method, eos_id=None)
    assert stream.dfa.difference(DFA.from_regex("(3|23)*2?")) is None
    assert extract_dfa(None, model, method=method, eos_id=None, length=1).regex == "[23]"


def test_a_variable_that_the_model_reads_from_outside_is_not_frozen():
    def apply_fn(_, tokens):
        return jnp.broadcast_to(logits, (*tokens.shape, 4))

    for token in (2, 3):
        logits = np.where(np.isin(np.arange(4), [0, token]), 0, -np.inf).astype("f")
        assert extract_dfa(None, apply_fn, max_len=8, num_samples=100).regex == f"{token}*"


@pytest.mark.parametrize("method", ["auto", "lamfa"])
@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"max_nodes": 40}, "sample_limit"),
        ({"max_nodes": 1}, "sample_limit"),
        ({"time_limit": 1e-9}, "time_limit"),
    ],
)
def test_a_limit_gives_the_best_so_far(method, limit, reason):
    result = extract(targets.divisible_by(7), method=method, **limit)
    assert (result.stop_reason, result.verdict) == (reason, "approximate")
    assert np.isfinite(result.pdfa.log_prob("111"))


@pytest.mark.parametrize("select", ["simple", "faithful"])
def test_the_state_limit(select):
    result = extract(targets.divisible_by(13), max_states=5, select=select)
    assert (result.stop_reason, result.verdict) == ("state_limit", "approximate")
    assert max(result.pdfa.num_states, result.frontier[-1].num_states) <= 5


@pytest.mark.parametrize("time_limit", [30, 100, 200])
def test_the_time_limit_covers_sampling_and_checking(monkeypatch, time_limit):
    # The clock ticks once for each call of the model, so the test does not depend on speed.
    truth, calls = targets.divisible_by(13), []
    model = table_model(*walk_tables(truth))
    monkeypatch.setattr(limits.time, "monotonic", lambda: len(calls))
    result = extract_dfa(None, lambda p, t: calls.append(0) or model(p, t), time_limit=time_limit)
    assert result.stop_reason == "time_limit"
    assert len(calls) <= time_limit + 5


def ragged(probs, delta):
    """A table model whose small probabilities vary with position, as a trained network's do."""
    plain = table_model(delta, probs)

    def apply_fn(params, tokens):
        logits = plain(params, tokens)
        wobble = np.sin(np.cumsum(tokens, axis=1))[..., None]
        return logits + wobble * np.select([logits < -10, logits < -4], [3, 0.3], 0)

    return apply_fn


def test_the_top_of_a_ragged_floor_is_cut_unless_min_prob_is_lower():
    model = ragged(
        [[0.33, 1e-9, 0.33, 0.33], [0.003, 1e-9, 0.5, 0.5]], [[0, 0, 1, 0], [1, 1, 0, 1]]
    )
    result = extract_dfa(None, model, symbols=names(PARITY), num_samples=2_000)
    assert result.dfa.difference(PARITY) is None
    assert extract_dfa(None, model, num_samples=2_000, min_prob=1e-3).regex == "[23]*"


def test_a_symbol_that_is_always_rare_stays_above_a_ragged_floor():
    probs = [[0.3, 1e-9, 0.696, 0.004, 1e-6], [0.5, 1e-9, 1e-6, 1e-6, 0.5]]
    model = ragged(probs, [[0, 0, 0, 1, 0], [1] * 5])
    assert extract_dfa(None, model, symbols=[None, None, *"abc"]).regex == "a*(bc*)?"


def test_a_model_whose_errors_follow_no_small_rule_is_approximate():
    exact = table_model(*walk_tables(PARITY, floor=1e-4))

    def apply_fn(params, tokens):
        # Each prefix raises its floor by an arbitrary amount, up to that of a legal step.
        lift = np.sin(np.cumsum(tokens * np.arange(1, tokens.shape[1] + 1) ** 2, axis=1)) * 9
        logits = exact(params, tokens)
        logits[..., 0] = np.minimum(logits[..., 0] + lift * (logits[..., 0] < -5), -1)
        return logits

    result = extract_dfa(None, apply_fn, num_samples=2_000, max_len=24)
    assert result.verdict == "approximate"
    assert result.disagreements


def only(token):
    return np.where(np.isin(np.arange(4), [0, token]), 0, -np.inf).astype("f")


def test_weights_inside_a_jitted_function_are_not_frozen():
    def apply_fn(_, tokens):
        return network(tokens)

    for token in (2, 3):
        network = jax.jit(lambda tokens, table=jnp.tile(only(token), (4, 1)): table[tokens])  # noqa: B008
        assert extract_dfa(None, apply_fn, max_len=8, num_samples=100).regex == f"{token}*"


def test_parameters_that_are_not_arrays_leave_the_model_jitted():
    traced = []

    def apply_fn(params, tokens):
        traced.append(isinstance(tokens, jax.core.Tracer))
        return jnp.broadcast_to(params["logits"], (*tokens.shape, len(params["name"])))

    result = extract_dfa({"logits": only(2), "name": "four"}, apply_fn, max_len=8, progress=None)
    assert result.regex == "2*"
    assert all(traced)


@pytest.mark.parametrize(("rare", "floor"), [(3e-4, 0), (1e-4, 0), (3e-4, 1e-9)])
def test_a_very_rare_step_of_a_masked_model_stays(rare, floor):
    model = table_model([[0, 0, 1, 1], [1] * 4], [[floor, 0, 1, rare], [1, 0, floor, floor]])
    assert extract_dfa(None, model, symbols=[None, None, *"ab"]).regex == "[ab]"


def test_symbols_that_the_sample_never_draws_lead_where_their_neighbours_do():
    truth = DFA.from_regex("a{3}[\u4e00-\u51e7]")
    tables = table_model(*walk_tables(truth, floor=0))
    model = LanguageModel(tables, symbols=names(truth), bos_id=1, eos_id=0, flops_per_token=1e9)
    result = extract_dfa(None, model, num_samples=300, max_len=6)
    assert result.dfa.difference(truth) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_floor_that_rises_at_a_dead_end_is_still_flat(seed):
    """Only stopping is legal there, so the softmax lifts the floor fifty times."""
    edges = {(q, "a"): (q + 1) % 30 for q in range(30)} | {
        (q, "b"): q // 2 for q in range(0, 30, 3)
    }
    truth = DFA.from_edges("abc", edges | {(3, "c"): 30}, range(31))
    delta, probs = walk_tables(truth, floor=0)
    weights = np.column_stack([np.full(len(delta), 0.02), probs[:, 1:] > 0]) + 1e-5
    result = extract_dfa(None, table_model(delta, weights), symbols=names(truth), seed=seed)
    assert result.dfa.difference(truth) is None
    assert result.verdict == "regular"


def test_dead_ends_count_as_never_stopping():
    model = table_model([[0, 0, 1, 2], [1] * 4, [2] * 4], [[0, 0, 0.1, 0.9], [1, 0, 0, 0], [0] * 4])
    result = extract_dfa(None, model)
    assert (result.regex, result.verdict) == ("2", "approximate")
    assert result.fit.truncated == pytest.approx(0.9, abs=0.02)
    stream = extract_dfa(None, model, eos_id=None, symbols=[None, None, *"ab"], length=4)
    assert (stream.dfa.num_states, stream.verdict) == (0, "approximate")


def test_faithful_keeps_a_rule_too_rare_to_improve_the_fit():
    edges = {(n, "a"): min(n + 1, 9) for n in range(10)} | {(n, "b"): 0 for n in range(9)}
    truth = DFA.from_edges("ab", edges, range(10))
    assert extract(truth, select="faithful").dfa.difference(truth) is None


@pytest.mark.parametrize(("column", "regex"), [(0, "(23)+"), (3, "23+(23)*")])
def test_one_faint_step_far_above_the_floor_is_allowed(column, regex):
    # (23)+, except that just one prefix gives one of its steps a probability of 0.3%.
    delta = [[0, 0, 1, 0], [1, 1, 1, 2], [2, 2, 3, 2], [3, 3, 3, 4], [4, 4, 3, 4]]
    probs = np.array([[0, 0, 1, 0], [0, 0, 0, 1], [0.3, 0, 0.7, 0], [0, 0, 0, 1], [0.3, 0, 0.7, 0]])
    probs[2, column] = 0.003
    result = extract_dfa(None, ragged(np.maximum(probs, 1e-7), delta))
    assert result.regex == regex
