import numpy as np
import pytest

from lamfa_jax import DFA, extract_dfa
from lamfa_jax.learners.candidates import Candidates
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.objective import Objective
from lamfa_jax.learners.options import Options
from lamfa_jax.learners.repairs import repaired
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.study import begin_study
from lamfa_jax.progress import silent
from tests.playing import table_model
from tests.teachers.teaching import teacher_of


def repair(model, symbols, delta, allowed, *, max_len, num_samples):
    teacher = teacher_of(model, symbols=[None, None, *symbols], max_len=max_len)
    options = Options(num_samples=num_samples, min_prob=0.005)
    study = begin_study(teacher, options, Limits(None), silent)
    rule = Rule(np.array(delta), np.array(allowed, bool), endless=False)
    found = repaired(study, Candidates(study), Objective(study.legal), rule)
    return found.to_dfa(tuple(symbols))


@pytest.mark.parametrize(("after_c", "language"), [(1, "[ac]ba"), (4, "aba")])
def test_an_edge_that_no_sample_takes_goes_where_the_model_says(after_c, language):
    # After its rare c, the model either goes on as after a, or is lost in state 4.
    delta = [[0, 0, 1, 4, after_c], [0, 0, 4, 2, 4], [0, 0, 3, 4, 4], [4] * 5, [4] * 5]
    probs = [[0, 0, 0.99, 0, 0.01], [0, 0, 0, 1, 0], [0, 0, 1, 0, 0], [1, 0, 0, 0, 0]]
    model = table_model(delta, [*probs, [0.4, 0, 0.2, 0.2, 0.2]])
    guessed = [[1, 0, 2], [0, 2, 0], [3, 0, 0], [0, 0, 0]]
    allowed = [[1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
    dfa = repair(model, "abc", guessed, allowed, max_len=5, num_samples=5)
    assert dfa.difference(DFA.from_regex(language)) is None


def test_states_that_explain_a_little_of_much_noise_are_merged_away():
    """Words have 8 letters, and a tenth of the prefixes of 7, at random, forbid b."""
    forbids = np.random.default_rng(0).random(2**7) < 0.1
    nodes = np.arange(2**9 - 1)  # A binary tree, in heap order.
    children = np.minimum(2 * nodes[:, None] + [1, 2], nodes[-1])
    probs = np.where((nodes < 2**8 - 1)[:, None], [0, 0, 0.5, 0.5], [1, 0, 0, 0])
    probs[2**7 - 1 + np.flatnonzero(forbids)] = [0, 0, 1, 0]
    model = table_model(np.column_stack([nodes, nodes, children]), probs)
    # A chain of 9 states, and 7 more that spell out one of those prefixes.
    prefix = [int(bit) for bit in f"{forbids.argmax():07b}"]
    delta = [[min(state + 1, 8)] * 2 for state in range(9)] + [[n + 2] * 2 for n in range(7)]
    for source, symbol, target in zip([0, *range(9, 15)], prefix, range(9, 16), strict=True):
        delta[source][symbol] = target
    allowed = [[1, 1, 0]] * 8 + [[0, 0, 1]] + [[1, 1, 0]] * 6 + [[1, 0, 0]]
    dfa = repair(model, "ab", delta, allowed, max_len=8, num_samples=10_000)
    assert dfa.difference(DFA.from_regex("[ab]{8}")) is None


def test_a_glitch_beside_much_noise_gets_no_states_and_stays_a_disagreement():
    """Words have 8 letters. Prefixes of 7 forbid b at random, and one of 3 may stop, rarely."""
    nodes = np.arange(2**9 - 1)
    children = np.minimum(2 * nodes[:, None] + [1, 2], nodes[-1])
    probs = np.where((nodes < 2**8 - 1)[:, None], [0, 0, 0.5, 0.5], [1, 0, 0, 0])
    probs[2**7 - 1 + np.flatnonzero(np.random.default_rng(0).random(2**7) < 0.3)] = [0, 0, 1, 0]
    probs[2**3 - 1] = [0.08, 0, 0.46, 0.46]
    model = table_model(np.column_stack([nodes, nodes, children]), probs)
    result = extract_dfa(None, model, symbols=[None, None, *"ab"], min_prob=0.05, max_states=20)
    assert result.dfa.difference(DFA.from_regex("[ab]{8}")) is None
    assert result.verdict == "approximate"
    assert result.disagreements[0].word == tuple("aaa")


def repair_a_rare_c(*, model_goes_on, guess, stops_at_once=False):
    """Words have 8 letters, and prefixes of 7 forbid b at random. Those of 3 rarely take a c.

    It leads where an a does, or else back to the same prefix. The rule sends it to `guess`.
    """
    nodes = np.arange(2**9 - 1)
    children = np.minimum(2 * nodes[:, None] + [1, 2], nodes[-1])
    probs = np.where((nodes < 2**8 - 1)[:, None], [0, 0, 0.5, 0.5, 0], [1, 0, 0, 0, 0])
    probs[2**7 - 1 + np.flatnonzero(np.random.default_rng(0).random(2**7) < 0.3)] = [0, 0, 1, 0, 0]
    probs[2**3 - 1 : 2**4 - 1] = [0, 0, 0.496, 0.496, 0.008]
    if stops_at_once:
        probs[0] = [0.006, 0, 0.497, 0.497, 0]
    after_c = children[:, 0] if model_goes_on else nodes
    model = table_model(np.column_stack([nodes, nodes, children, after_c]), probs)
    delta = [[min(state + 1, 8)] * 2 + [guess] for state in range(9)]
    allowed = [[1, 1, state == 3, 0] for state in range(8)] + [[0, 0, 0, 1]]
    return repair(model, "abc", delta, allowed, max_len=12, num_samples=10_000)


def test_a_faint_edge_that_only_makes_words_too_long_is_a_glitch():
    dfa = repair_a_rare_c(model_goes_on=False, guess=3)
    assert dfa.difference(DFA.from_regex("[ab]{8}")) is None


@pytest.mark.parametrize("stops_at_once", [False, True])
@pytest.mark.parametrize("guess", [4, 8])
def test_a_faint_edge_of_usual_words_gets_its_target_whatever_conflicts_before_it(
    guess, stops_at_once
):
    dfa = repair_a_rare_c(model_goes_on=True, guess=guess, stops_at_once=stops_at_once)
    assert dfa.difference(DFA.from_regex("[ab]{3}[abc][ab]{4}")) is None
