"""Last repairs to the rule of a model that no small rule explains well.

Such a rule can owe states to the order in which they were found, and edges to a guess.
"""

import numpy as np

from lamfa_jax.extraction import probes
from lamfa_jax.extraction.candidates import Candidate, Candidates
from lamfa_jax.extraction.challenges import decisive_conflicts
from lamfa_jax.extraction.objective import Objective
from lamfa_jax.extraction.probes import Words
from lamfa_jax.extraction.rule import Prefix, Rule
from lamfa_jax.extraction.study import Study
from lamfa_jax.kernels.prefix_tree import sum_rows

_POORLY_EXPLAINED = 0.02
_GLITCH = 0.1
_CHEAP_MERGE = 0.1  # Nats per string.
_MOST_MERGES = 64
_ALIKE = 1.5
_RARE_EDGE = 10  # Sampled strings.
_MOST_MENDS = 8
_TARGETS = 8
_WALKS = 4
_FAINT = 4  # Times the cut.


def repaired(study: Study, candidates: Candidates, objective: Objective, rule: Rule) -> Rule:
    """The rule, unless it leaves much unexplained or the model contradicts one of its edges."""
    chosen = candidates.add(rule)
    # Beside much that is unexplained, a small part of it is a glitch and no part of the rule.
    glitch = _GLITCH * chosen.mismatch.total if chosen.mismatch.total > _POORLY_EXPLAINED else 0
    if glitch:
        chosen = _without_glitches(candidates, chosen, glitch)
        chosen = _without_idle_states(study, candidates, objective, chosen)
    return _with_rare_edges_mended(study, candidates, chosen, glitch).rule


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


def _with_rare_edges_mended(
    study: Study, candidates: Candidates, chosen: Candidate, glitch: float
) -> Candidate:
    """Asks the model where an edge leads, if the sample hardly takes it and it goes astray."""
    tried: set[Prefix] = set()
    while len(tried) < _MOST_MENDS and not study.limits.expired():
        suspects = _suspects(study, candidates, chosen, glitch)
        if (path := next((path for path in suspects if path not in tried), None)) is None:
            break
        tried.add(path)
        trial = candidates.add(_aimed(study, chosen.rule, path, probes.TAIL if glitch else 1))
        if trial.error <= _ALIKE * chosen.error:
            chosen = trial
    return chosen


def _suspects(
    study: Study, candidates: Candidates, chosen: Candidate, glitch: float
) -> list[Prefix]:
    """For each conflict on an edge, its prefix up to the least used edge, if that one is rare.

    Where the rule explains the model well, only decisive conflicts count.
    """
    rule, tree = chosen.rule, study.votes.tree
    found = study.examiner.edges(rule).conflicts if glitch else []
    conflicts = [c for c in (*decisive_conflicts(study, candidates, chosen), *found) if c.prefix]
    if not conflicts:
        return []
    traffic = np.zeros(rule.delta.shape)
    edges = tree.states(rule.delta)[tree.parent[1:]], tree.symbol[1:]
    np.add.at(traffic, edges, tree.visits[1:] * study.options.num_samples)
    paths = []
    for conflict in conflicts:
        strings = traffic[rule.run(conflict.prefix)[:-1], list(conflict.prefix)]
        if strings.min() < max(_RARE_EDGE, glitch * study.options.num_samples):
            paths.append(conflict.prefix[: strings.argmin() + 1])
    return paths


def _aimed(study: Study, rule: Rule, path: Prefix, steps: int) -> Rule:
    """Sends the path's last edge to the state that the model follows furthest from there.

    If it follows none for that many `steps`, and the edge is faint, the edge is forbidden.
    """
    teacher, source, symbol = study.teacher, rule.run(path)[-2], path[-1]
    asked = Words.of([path], teacher.max_len)
    _, (probs,) = next(teacher.read(asked.symbols, asked.lengths))
    unlike = (rule.allowed != (probs[-1, :-1] > study.cut.value)).sum(axis=1)
    nearest = np.argsort(unlike, kind="stable")[:_TARGETS].tolist()

    def towards(target: int) -> Rule:
        delta = rule.delta.copy()
        delta[source, symbol] = target
        return Rule(delta, rule.allowed, rule.endless)

    def followed(target: int) -> float:
        """The mean number of steps that the model agrees on, past the edge."""
        tails = probes.walks(study.rng, towards(target), _WALKS, probes.TAIL, start=target)
        rows = zip(tails.symbols.tolist(), tails.lengths, strict=True)
        words = Words.of([(*path, *tail[:length]) for tail, length in rows], teacher.max_len)
        first = study.examiner.compare(towards(target), words).first_conflict - len(path)
        return float(np.minimum(first, probes.TAIL + 1).mean())

    scores = {t: followed(t) for t in dict.fromkeys([int(rule.delta[source, symbol]), *nearest])}
    best = max(scores, key=scores.__getitem__)
    if scores[best] >= steps or probs[-2, symbol] > _FAINT * study.cut.value:
        return towards(best)
    allowed = rule.allowed.copy()
    allowed[source, symbol] = False
    return Rule(rule.delta, allowed, rule.endless)
