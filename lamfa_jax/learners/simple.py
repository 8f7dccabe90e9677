"""`select="simple"`: the smallest rule that explains what the model allows."""

import math

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.learners import ablation, length_limit
from lamfa_jax.learners.answer import STATE_PRICE
from lamfa_jax.learners.candidates import Candidates
from lamfa_jax.learners.challenges import surviving
from lamfa_jax.learners.objective import Objective
from lamfa_jax.learners.outputs import fit_pdfa
from lamfa_jax.learners.repairs import repaired
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.study import Study

_NOTICEABLE = 0.01
_LENIENT_SHARES = (0.1, 0.02, 0.002)


def simple_rule(
    study: Study, candidates: Candidates, objective: Objective, by_fit: Rule, exact: Rule | None
) -> Rule:
    """The model's exact rule if it has one, or else the knee, less an incidental length limit."""
    if not ablation.runs("knee"):
        return by_fit.minimize()
    knee, tree = candidates.knee(), study.votes.tree
    if exact:
        if exact.cyclic or not knee or not knee.rule.cyclic:
            return exact
        kept = length_limit.is_part_of_rule(tree, knee.rule, exact, exact=True)
        return exact if kept else knee.rule
    if not knee:
        return _covering_most(study, by_fit).minimize()
    if knee.rule.cyclic and math.isfinite(study.horizon):
        limited = length_limit.up_to(knee.rule, int(study.longest))
        if len(limited) <= study.options.max_states:
            candidates.add(limited)
    for other in sorted(candidates.much_stricter(knee), key=lambda candidate: candidate.score):
        if length_limit.is_part_of_rule(tree, knee.rule, other.rule, exact=False):
            return other.rule
    rule = (surviving(study, candidates, knee) if ablation.runs("challenge") else knee).rule
    return repaired(study, candidates, objective, rule) if ablation.runs("repair") else rule


def _covering_most(study: Study, rule: Rule) -> Rule:
    """Where no rule explains the model, one that errs by allowing too much is the more useful."""
    for share in _LENIENT_SHARES:
        if study.votes.mismatch(rule).leak > _NOTICEABLE:
            rule = study.votes.harden(rule.delta, share)
    return rule


def length_note(study: Study, rule: Rule) -> tuple[str, ...]:
    """Says so if the rule goes on where the model, often enough to matter, does not."""
    within, whole = (study.votes.mismatch(rule, h).total for h in (study.horizon, math.inf))
    if within >= _NOTICEABLE or whole - within < _NOTICEABLE:
        return ()
    return (
        f"the model avoids words much longer than {study.longest:.0f} symbols, as after training "
        'on short ones; the rule leaves that limit out, and select="faithful" keeps it',
    )


def with_probabilities(study: Study, objective: Objective, rule: Rule, rules: list[Rule]) -> PDFA:
    """The rule's own states, or a table from the frontier with the same rule that fits better."""
    alike = [rule, *(other for other in rules if other.minimize().key() == rule.key())]
    best = min(alike, key=lambda r: objective.fit(r.delta).kl + STATE_PRICE * len(r))
    return fit_pdfa(study, best, study.legal)
