"""Says whether an automaton explains the model, and why."""

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.learners.answer import Answer
from lamfa_jax.learners.challenges import decisive_conflicts
from lamfa_jax.learners.objective import kl_by_node, normalized, own_loss
from lamfa_jax.learners.outputs import rule_of
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.study import Study
from lamfa_jax.results.result import Disagreement, Fit, Verdict

_MOST_MISMATCH = 0.02
_MOST_OUTSIDE = 1e-4
_MOST_UNEXPLAINED = 0.02  # Nats per step.
_LIMITS = {
    "time_limit": "time ran out before the search and its checks were done",
    "state_limit": "the model needs more states than max_states allows",
    "sample_limit": "the budget of prefixes ran out before the search was done",
}


def judge(
    study: Study, answer: Answer, dfa: DFA, fit: Fit, disagreements: tuple[Disagreement, ...]
) -> tuple[Verdict, str]:
    """The verdict on an answer whose words are those of `dfa`, with its reason in one sentence."""
    rule = rule_of(answer.pdfa).minimize()
    steps = rule.allowed[:, : -1 if rule.endless else None]
    forbids_nothing = steps.all() and not disagreements
    doubt = _doubt(study, answer, rule, dfa, fit)
    if forbids_nothing and not doubt and fit.outside_mass > _MOST_OUTSIDE:
        doubt = "even tokens outside the alphabet keep some probability, as in an untrained model"
    if forbids_nothing and not doubt and not _probabilities_settle(study, answer):
        doubt = "no small automaton explains its probabilities either, as in an untrained model"
    if doubt:
        return (
            "approximate",
            f"the model forbids nothing, and {doubt}" if forbids_nothing else doubt,
        )
    if forbids_nothing:
        return "regular", "the model forbids nothing: every string over its symbols is allowed"
    reason = "the model agrees on every edge, and more states do not change the rule"
    if disagreements:
        shortest = len(disagreements[0].word)
        reason += f"; it strays only on rare or long strings, from length {shortest}"
    return "regular", reason


def _doubt(study: Study, answer: Answer, rule: Rule, dfa: DFA, fit: Fit) -> str | None:
    if study.limits.stop_reason in _LIMITS:
        return _LIMITS[study.limits.stop_reason]
    if fit.truncated > 0.5:
        return f"{fit.truncated:.0%} of the samples never stop within max_len symbols"
    if not dfa.num_states:
        return "the automaton accepts no string"
    if answer.doubt:
        return answer.doubt
    candidate = answer.candidates.add(rule)
    share = min(study.fresh_votes.mismatch(rule, study.horizon).total, 1)
    if share > _MOST_MISMATCH:
        return f"model and automaton differ on what may come next in about {share:.0%} of strings"
    failed = decisive_conflicts(study, answer.candidates, candidate)
    if failed:
        return (
            f"the model contradicts an edge of the automaton after {len(failed[0].prefix)} "
            "symbols, so more states would change the rule"
        )
    if answer.exact:
        return None
    if smaller := answer.candidates.patched(candidate):
        return (
            f"there is no knee: {len(smaller.rule)} states explain most of the model, and "
            "every few more explain a little more"
        )
    if _unexplained(study, rule) > _MOST_UNEXPLAINED and not _probabilities_settle(study, answer):
        return (
            "the model's probabilities vary within states, in ways that no small automaton explains"
        )
    return None


def _unexplained(study: Study, rule: Rule) -> float:
    """The divergence per step that is left once a prefix's state and length are both known."""
    tree = study.votes.tree
    cells = np.unique(tree.depth * len(rule) + tree.states(rule.delta), return_inverse=True)[1]
    probs = normalized(tree.probs.astype(np.float64))
    pooled = own_loss(sum_rows(cells, probs, cells.max() + 1, tree.visits)).sum()
    return float((pooled - tree.visits @ own_loss(probs)) / tree.visits.sum())


def _probabilities_settle(study: Study, answer: Answer) -> bool:
    """Whether, past some size, twice the states hardly improve the fit on fresh samples."""
    fresh = study.fresh.tree.thinned(study.rng, 8_000)
    weights = normalized(fresh.visits**0.5)
    points = [
        (p.num_states, weights @ kl_by_node(fresh, p.delta, p.probs)) for _, p in answer.frontier
    ]
    best = min(kl for _, kl in points)
    return best < 1e-9 or any(kl < 1.1 * best and 2 * n <= points[-1][0] for n, kl in points)
