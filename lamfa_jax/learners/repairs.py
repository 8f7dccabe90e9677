"""Last repairs to the rule of a model that no small rule explains well.

Such a rule can owe states to the order in which they were found, and edges to a guess.
"""

import numpy as np

from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.learners import rare_edges
from lamfa_jax.learners.candidates import Candidate, Candidates
from lamfa_jax.learners.objective import Objective
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.study import Study

_POORLY_EXPLAINED = 0.02
_GLITCH = 0.1
_CHEAP_MERGE = 0.1  # Nats per string.
_MOST_MERGES = 64
_ALIKE = 1.5


def repaired(study: Study, candidates: Candidates, objective: Objective, rule: Rule) -> Rule:
    """The rule, unless it leaves much unexplained or the model contradicts one of its edges."""
    chosen = candidates.add(rule)
    # Beside much that is unexplained, a small part of it is a glitch and no part of the rule.
    glitch = _GLITCH * chosen.mismatch.total if chosen.mismatch.total > _POORLY_EXPLAINED else 0
    if glitch:
        chosen = _without_glitches(candidates, chosen, glitch)
        chosen = _without_idle_states(study, candidates, objective, chosen)
    return rare_edges.mended(study, candidates, chosen, glitch).rule


def _without_glitches(candidates: Candidates, chosen: Candidate, glitch: float) -> Candidate:
    """The smallest rule that leaves little more unexplained, and no conflict above a `glitch`."""
    total = chosen.mismatch.total + 2 * glitch
    alike = (
        c for c in candidates.all() if c.mismatch.total <= total and c.mismatch.heaviest <= glitch
    )
    smallest = next(alike, chosen)
    return smallest if len(smallest.rule) < len(chosen.rule) else chosen


def _without_idle_states(
    study: Study, candidates: Candidates, objective: Objective, chosen: Candidate
) -> Candidate:
    """Merges away the states that settle no likely conflict, and too few others to pay."""
    bar = _ALIKE * max(chosen.mismatch.heaviest, 1 / study.options.num_samples)
    tries = 0
    while True:
        before, rule = chosen, chosen.rule
        table = objective.fit(rule.delta)
        costs = sum_rows(table.states, objective.subtree_costs(table), len(table))
        costs = costs - np.diag(costs)[:, None] + np.diag(np.full(len(table), np.inf))
        costs[0] = np.inf
        partner, cost = costs.argmin(axis=1), costs.min(axis=1)
        for state in np.argsort(cost, kind="stable")[: np.count_nonzero(cost < _CHEAP_MERGE)]:
            if (tries := tries + 1) > _MOST_MERGES or study.limits.expired():
                return chosen
            merged = _merged(study, rule, state, partner[state])
            trial = candidates.add(merged)
            smaller = len(trial.rule) < len(chosen.rule) and trial.score < chosen.score
            if smaller and trial.mismatch.heaviest <= bar:
                chosen, rule = trial, merged
        if chosen is before:
            return chosen


def _merged(study: Study, rule: Rule, dropped: int, kept: int) -> Rule:
    """Hardened anew, though only steps that the rule allowed have a target to go to."""
    delta, known = rule.delta.copy(), rule.allowed.copy()
    delta[kept] = np.where(known[kept, :-1], delta[kept], delta[dropped])
    known[kept] |= known[dropped]
    voted = study.votes.harden(np.where(delta == dropped, kept, delta))
    unvisited = ~voted.allowed.any(axis=1, keepdims=True)
    return Rule(voted.delta, known & (voted.allowed | unvisited), rule.endless)
