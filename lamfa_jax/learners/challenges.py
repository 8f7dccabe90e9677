"""Conflicts that are more than noise: on a rule's own edges, and where a rival differs from it."""

from lamfa_jax.learners.answer import STATE_PRICE
from lamfa_jax.learners.candidates import Candidate, Candidates
from lamfa_jax.learners.objective import Objective
from lamfa_jax.learners.probes import Words
from lamfa_jax.learners.rule import Conflict, Prefix, Rule
from lamfa_jax.learners.study import Study


def decisive_conflicts(study: Study, candidates: Candidates, chosen: Candidate) -> list[Conflict]:
    """Shortest first. These words are as short as they can be, where a network is at its best."""
    rule, examiner = chosen.rule, study.examiner
    words = [_telling_apart(study, rule, rival.rule) for rival in candidates.rivals(chosen)]
    conflicts = [
        *examiner.edges(rule).conflicts,
        *examiner.compare(rule, Words.of(words, study.teacher.max_len)).conflicts,
    ]
    decisive = [conflict for conflict in conflicts if _is_decisive(study, rule, conflict)]
    return sorted(decisive, key=lambda conflict: len(conflict.prefix))


def surviving(study: Study, candidates: Candidates, chosen: Candidate) -> Candidate:
    """The chosen rule or, if the model contradicts it, a rival that does better.

    The sample cannot tell apart two rules that differ only where it never goes. A rival
    does better if the model does not contradict it, or if its further states pay in KL.
    """
    if not decisive_conflicts(study, candidates, chosen):
        return chosen
    objective = Objective(study.votes.tree)

    def price(candidate: Candidate) -> float:
        return objective.fit(candidate.rule.delta).kl + STATE_PRICE * len(candidate.rule)

    for rival in sorted(candidates.rivals(chosen), key=price):
        if study.limits.expired():
            break
        if price(rival) < price(chosen) or not decisive_conflicts(study, candidates, rival):
            return rival
    return chosen


def _telling_apart(study: Study, rule: Rule, rival: Rule) -> Prefix:
    """As much of a shortest word in just one of their languages as `rule` allows."""
    symbols = study.teacher.vocabulary.symbols
    word = tuple(map(symbols.index, rule.to_dfa(symbols).difference(rival.to_dfa(symbols)) or ()))
    steps = [*rule.allowed[rule.run(word)[:-1], list(word)].tolist(), False]
    return word[: steps.index(False)]


def _is_decisive(study: Study, rule: Rule, conflict: Conflict) -> bool:
    state = rule.run(conflict.prefix)[-1]
    if conflict.model_allows:
        return conflict.prob > rule.even_share[state] / 4
    return len(conflict.prefix) + rule.shortest_via[state, conflict.column] <= study.horizon
