"""From a method's answer to a result, with the evidence for it."""

import dataclasses

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.learners import covering
from lamfa_jax.learners.answer import Answer
from lamfa_jax.learners.challenges import decisive_conflicts
from lamfa_jax.learners.disagreements import find_disagreements
from lamfa_jax.learners.fit import agreement_by_length, measure_fit
from lamfa_jax.learners.limits import CHECKING
from lamfa_jax.learners.outputs import ending_at, rule_of
from lamfa_jax.learners.projection import project_hidden_states
from lamfa_jax.learners.study import Study
from lamfa_jax.learners.verdict import judge
from lamfa_jax.results.result import FrontierPoint, Result, Settings
from lamfa_jax.results.summary import percent
from lamfa_jax.teachers.language_model import TextModel

_FRONTIER_STATES = 2_000  # With `length`, frontier automata that would be larger are left out.


def checked_result(study: Study, answer: Answer, settings: Settings, notes: list[str]) -> Result:
    """Questions the model about the answer, and gathers the evidence."""
    examiner, length = study.examiner, settings.length
    study.limits.enter(CHECKING)
    study.progress("checking", 0, 1)
    pdfa = answer.pdfa if length is None else ending_at(answer.pdfa, length)
    dfa = pdfa.to_dfa()
    rule = rule_of(answer.pdfa).minimize()
    walks = examiner.walks(rule)
    conflicts = [
        *examiner.edges(rule).conflicts,
        *examiner.sweep(rule).conflicts,
        *walks.conflicts,
        *decisive_conflicts(study, answer.candidates, answer.candidates.add(rule)),
        *study.votes.shortest_conflicts(rule),
    ]
    disagreements = find_disagreements(study, dfa, conflicts, length)
    fit = measure_fit(study, answer.pdfa)
    verdict, verdict_reason = judge(study, answer, dfa, fit, disagreements)
    regex = to_regex(dfa)
    frontier = _frontier(study, answer.frontier, length)
    study.progress("checking", 1, 1)
    return Result(
        dfa=dfa,
        pdfa=pdfa,
        regex=regex.pattern,
        regex_reason=regex.reason,
        verdict=verdict,
        verdict_reason=verdict_reason,
        stop_reason=study.limits.stop_reason,
        frontier=frontier,
        disagreements=disagreements,
        agreement=agreement_by_length(walks),
        fit=fit,
        cut=study.cut.value,
        notes=(*notes, *answer.notes),
        settings=settings,
        model_calls=study.teacher.calls,
        hidden_states=project_hidden_states(study.votes.tree, dfa),
        seconds=study.limits.seconds,
    )


def counting_pruned(result: Result, study: Study, answer: Answer, all_symbols: int) -> Result:
    """The result with its coverage taken of the whole model, and a note on what was left out."""
    model, tree = study.teacher.runner.apply_fn, covering.unpruned(study.fresh.tree)
    if isinstance(model, TextModel):
        ends = f"{model.stop!r} or the end of the text" if model.stop else "the end of the text"
        kept = f"words end at {ends}; rare characters and tokenisations are not followed"
    else:
        kept = f"only {study.teacher.num_symbols:,} of the {all_symbols:,} tokens are followed"
    lost = percent(min(float(tree.visits @ tree.outside), 1.0))
    note = f"{kept}, which leaves out {lost} of the model's samples; they count as not accepted"
    rule = rule_of(answer.pdfa)
    coverage = covering.covered(tree, rule, tree.states(rule.delta))
    fit = dataclasses.replace(result.fit, coverage=coverage)
    if isinstance(model, TextModel) and model.framing.eos_ids and result.settings.eos_ids:
        settings = dataclasses.replace(result.settings, **dataclasses.asdict(model.framing))
        result = dataclasses.replace(result, settings=settings)
    return dataclasses.replace(result, fit=fit, notes=(*result.notes, note))


def _frontier(
    study: Study, found: list[tuple[float, PDFA]], length: int | None
) -> tuple[FrontierPoint, ...]:
    """The automata that fit better than every smaller one, as far as time allows."""
    points: list[FrontierPoint] = []
    for kl, pdfa in sorted(found, key=lambda point: (point[1].num_states, point[0])):
        too_large = length is not None and pdfa.num_states * length > _FRONTIER_STATES
        if points and (too_large or study.limits.overdue):
            break
        if not points or kl < points[-1].kl:
            pdfa = pdfa if length is None else ending_at(pdfa, length)
            points = [point for point in points if point.num_states < pdfa.num_states]
            size = pdfa.num_states
            points.append(FrontierPoint(num_states=size, kl=kl, dfa=pdfa.to_dfa(), pdfa=pdfa))
    return tuple(points)
