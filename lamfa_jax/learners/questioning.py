"""Drives the learner with conflicts: from the sample first, then from probes."""

import dataclasses
import math
from collections.abc import Iterator

from lamfa_jax.learners import probes
from lamfa_jax.learners.candidates import Candidates
from lamfa_jax.learners.learner import Learner
from lamfa_jax.learners.rule import Conflict, Rule
from lamfa_jax.learners.study import Study

_BUDGET_IN_PROBES = 3  # The learner may read this many times the tokens of a batch of probes.
_SPARE_STATES = 12
_WORTH_MORE = 0.005  # A knee with this much mismatch may only be a ledge.
_MOST_NOISY_STATES = 96


@dataclasses.dataclass(frozen=True)
class Outcome:
    rule: Rule  # The last hypothesis, minimal.
    exact: bool  # No sample and no probe conflicts with it.
    out_of_states: bool = False


def outgrows(study: Study, rule: Rule) -> bool:
    """Whether telling the states apart takes words nearly as long as the model was asked."""
    suffixes = probes.separating_suffixes(rule)
    needed = max(
        len(prefix) + 1 + max(map(len, [(), rule.ending(state) or (), *suffixes[state]]))
        for state, prefix in rule.access.items()
    )
    return rule.cyclic and len(rule) > 4 and needed > 0.9 * study.teacher.max_len


def learn_from_sample(study: Study, candidates: Candidates) -> Rule:
    """Offers a rule for each conflict in the sample, likeliest first, and returns the last.

    The likeliest prefixes are the ones that a network knows best, so its rule comes
    out before its noise does.
    """
    budget = study.teacher.tokens_read + _BUDGET_IN_PROBES * study.examiner.budget
    learner = Learner(study, study.horizon)
    while True:
        conflict = candidates.add(learner.rule).mismatch.conflict
        knee = candidates.knee()
        room = 2 * len(knee.rule) + _SPARE_STATES if knee else _MOST_NOISY_STATES
        if knee and knee.mismatch.total > _WORTH_MORE:
            room = max(room, _MOST_NOISY_STATES // 2)
        room = min(room, study.options.max_states)
        study.progress("questioning", len(learner.rule), room)
        if conflict is None or len(learner.rule) >= room or learner.recall.tokens_asked > budget:
            return learner.rule
        if study.limits.expired() or not learner.refine(conflict):
            return learner.rule


def learn_exactly(study: Study, candidates: Candidates) -> Outcome | None:
    """Learns the model's language down to its rarest state, if the model is clear about it.

    Gives None on meeting a probability near the cut: from there on, which strings
    the model allows is an accident of its noise. It does so too when its budget is spent.
    """
    if study.cut.undecided(study.votes.tree.probs).any():
        return None
    learner = Learner(study, horizon=math.inf)
    budget = _BUDGET_IN_PROBES * study.examiner.budget
    last_probe = learner.recall.tokens_asked + 3 * budget
    while True:
        rule, size = learner.rule.minimize(), len(learner.rule)
        study.progress("questioning", size, study.options.max_states)
        conflicts = next(filter(lambda found: found != [], _conflicts(study, rule)), [])
        if conflicts is None or study.limits.stop_reason == "time_limit":
            return None
        if not conflicts:
            return Outcome(rule, exact=True)
        for conflict in conflicts:
            while learner.contradicts(conflict):
                candidates.add(learner.rule)
                if len(learner.rule) >= study.options.max_states:
                    return Outcome(learner.rule.minimize(), exact=False, out_of_states=True)
                before = learner.recall.tokens_asked
                if learner.met_undecided or budget < 0 or before > last_probe:
                    return None
                if study.limits.expired() or not learner.refine(conflict):
                    break
                budget -= learner.recall.tokens_asked - before
        if len(learner.rule) == size:
            return Outcome(rule, exact=False)


def _conflicts(study: Study, rule: Rule) -> Iterator[list[Conflict] | None]:
    """Conflicts from each source in turn, cheapest first; None if the model is undecided."""
    conflict = study.votes.mismatch(rule).conflict
    yield [conflict] if conflict else []
    for ask in (study.examiner.edges, study.examiner.walks, study.examiner.sweep):
        findings = ask(rule)
        yield None if findings.undecided else findings.conflicts
