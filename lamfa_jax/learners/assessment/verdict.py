"""Says whether an automaton explains the model, and why."""

import numpy as np
from scipy.special import xlogy

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.learners.assessment.trials import Trials
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.hypothesis import access, is_cyclic, minimized, normalized, to_end
from lamfa_jax.results.result import Fit, Verdict
from lamfa_jax.results.summary import percent

MOST_ERROR = 0.05  # For either bound. With no error found, they are about 0.01.
MOST_UNEXPLAINED = 0.05  # Nats per step: what logits that are off by 0.3 at random would lose.
_LIMITS = {
    "time_limit": "time ran out before the search and its checks were done",
    "state_limit": "the model needs more states than max_states allows",
    "sample_limit": "the budget of prefixes ran out before the search was done",
}


def judge(
    run: Extraction, answer: Answer, dfa: DFA, fit: Fit, trials: Trials
) -> tuple[Verdict, str]:
    """The verdict on an answer whose words are those of `dfa`, with its reason in one sentence."""
    rule, scope = minimized(answer.pdfa), f"up to length {trials.bounds.length:,}"
    doubt = _doubt(run, answer, rule, dfa, fit, trials)
    if rule.allowed[:, : -1 if run.teacher.endless else None].all() and not trials.conflicts:
        if not doubt and fit.outside_mass > 1e-4:
            doubt = (
                "even tokens outside the alphabet keep some probability, as in an untrained model"
            )
        if doubt:
            return "approximate", f"the model forbids nothing, and {doubt}"
        return "regular", f"{scope}, the model forbids nothing: it allows every string"
    if doubt:
        return "approximate", doubt
    return "regular", f"{scope}, the model follows every edge on fresh tests"


def _doubt(
    run: Extraction, answer: Answer, rule: PDFA, dfa: DFA, fit: Fit, trials: Trials
) -> str | None:
    bounds, max_len = trials.bounds, run.teacher.max_len
    if run.limits.stop_reason in _LIMITS:
        return _LIMITS[run.limits.stop_reason]
    if not (run.sample.tree.probs[0] > run.oracle.cuts).any() and run.options.min_prob:
        cut, likeliest = run.options.min_prob, run.sample.tree.probs[0].max()
        return f"min_prob={cut:g} forbids every first step: the likeliest has {likeliest:.2g}"
    if fit.truncated > 0.5:
        return f"{fit.truncated:.0%} of the samples never stop within max_len symbols"
    if not dfa.num_states:
        cause = (
            f": min_prob={run.options.min_prob:g} may be too high" if run.options.min_prob else ""
        )
        return f"the automaton accepts no string{cause}"
    if answer.doubt:
        return answer.doubt
    finish = np.nan_to_num(to_end(rule), posinf=0)
    if is_cyclic(rule) and max(len(w) + finish[q] for q, w in access(rule).items()) > max(
        max_len * 3 / 4, 2
    ):
        return (
            f"the rule keeps growing with the length of the strings: it has {rule.num_states} "
            f"states at max_len={max_len}, as a language that is not regular would"
        )
    if bounds.missed > MOST_ERROR:
        return f"the automaton rejects up to {percent(bounds.missed)} of the model's strings"
    if bounds.extra > MOST_ERROR:
        return f"the model forbids up to {percent(bounds.extra)} of the automaton's strings"
    if trials.contradicted is not None:
        return (
            f"the model contradicts an edge of the automaton after {trials.contradicted} "
            "symbols, so more states would change the rule"
        )
    if trials.gap < np.log(2):
        return (
            "some forbidden step is over half as likely as an allowed one, so the cut is in doubt"
        )
    if _unexplained(run, answer.pdfa) > MOST_UNEXPLAINED:
        return "the model's probabilities vary widely within states, so it may hold a finer rule"
    return None


def _unexplained(run: Extraction, pdfa: PDFA) -> float:
    """The divergence per step that is left once a prefix's state and length are both known."""
    tree = run.legal
    cells = np.unique(tree.depth * pdfa.num_states + tree.states(pdfa.delta), return_inverse=True)[
        1
    ]
    probs = normalized(tree.probs.astype(np.float64))
    means = normalized(sum_rows(cells, probs, cells.max() + 1, tree.visits))[cells]
    return float(
        np.average((xlogy(probs, probs) - xlogy(probs, means)).sum(1), weights=tree.visits)
    )
