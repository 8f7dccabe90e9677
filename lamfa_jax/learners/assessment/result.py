"""From a method's answer to a result, with the evidence for it."""

import dataclasses

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import RegexResult, to_regex
from lamfa_jax.learners.assessment.disagreements import find_disagreements
from lamfa_jax.learners.assessment.fit import divergence, measure_fit
from lamfa_jax.learners.assessment.projection import project_hidden_states
from lamfa_jax.learners.assessment.trials import run_trials
from lamfa_jax.learners.assessment.verdict import judge
from lamfa_jax.learners.auto.covering import covered, unpruned
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.hypothesis import ending_at
from lamfa_jax.learners.limits import CHECKING
from lamfa_jax.learners.oracle import LOWEST_CUT
from lamfa_jax.results.result import FrontierPoint, Result, Settings
from lamfa_jax.results.summary import percent

_FRONTIER_STATES = 2_000  # With `length`, frontier automata that would be larger are left out.


def assess(run: Extraction, answer: Answer, settings: Settings, all_symbols: int) -> Result:
    """Tests the answer afresh. The model has `all_symbols`, of which the teacher may follow few."""
    teacher, length = run.teacher, settings.length
    run.limits.enter(CHECKING)
    run.progress("checking", 0, 1)
    pdfa = answer.pdfa if length is None else ending_at(answer.pdfa, length)
    dfa, trials = pdfa.to_dfa(), run_trials(run, answer)
    if length is not None and trials.bounds.length == teacher.max_len:  # One more is predicted.
        bounds = dataclasses.replace(trials.bounds, length=length)
        trials = dataclasses.replace(trials, bounds=bounds)
    cuts = np.where(run.oracle.cuts > LOWEST_CUT, run.oracle.cuts, 0)
    disagreements = find_disagreements(run, dfa, trials.conflicts, length)
    fit, notes = measure_fit(run, answer.pdfa), (*teacher.notes, *answer.notes)
    verdict, verdict_reason = judge(run, answer, dfa, fit, trials)
    if teacher.spells_text or all_symbols > teacher.num_symbols:
        whole = unpruned(run.fresh.tree)
        fit = dataclasses.replace(fit, coverage=covered(whole, answer.pdfa))
        notes += (_pruning_note(run, all_symbols, float(whole.visits @ whole.outside)),)
    regex = to_regex(dfa) if answer.pattern is None else RegexResult(answer.pattern)
    frontier = _frontier(run, [answer.pdfa, *answer.frontier], length)
    run.progress("checking", 1, 1)
    return Result(
        dfa=dfa,
        pdfa=pdfa,
        regex=regex.pattern,
        regex_reason=regex.reason,
        verdict=verdict,
        verdict_reason=verdict_reason,
        stop_reason=run.limits.stop_reason,
        frontier=frontier,
        disagreements=disagreements,
        agreement=trials.agreement,
        bounds=trials.bounds,
        fit=fit,
        cut=float(cuts.max()),
        cuts=tuple(cuts.tolist()),
        notes=notes,
        settings=settings,
        model_calls=teacher.calls,
        hidden_states=project_hidden_states(run.legal, dfa),
        seconds=run.limits.seconds,
    )


def _pruning_note(run: Extraction, all_symbols: int, lost: float) -> str:
    if text := run.teacher.text:
        ends = f"{text.stop!r} or the end of the text" if text.stop else "the end of the text"
        kept = f"words end at {ends}; rare characters and tokenisations are not followed"
    else:
        kept = f"only {run.teacher.num_symbols:,} of the {all_symbols:,} tokens are followed"
    share = percent(min(lost, 1.0))
    return f"{kept}, which leaves out {share} of the model's samples; they count as not accepted"


def _frontier(run: Extraction, found: list[PDFA], length: int | None) -> tuple[FrontierPoint, ...]:
    """The automata that fit fresh samples better than every smaller one, as far as time allows."""
    points: list[FrontierPoint] = []
    for pdfa in sorted(found, key=lambda pdfa: pdfa.num_states):
        too_large = length is not None and pdfa.num_states * length > _FRONTIER_STATES
        if points and (too_large or run.limits.overdue):
            break
        kl = divergence(run.fresh.tree, pdfa)
        if not points or kl < points[-1].kl:
            pdfa = pdfa if length is None else ending_at(pdfa, length)
            points = [point for point in points if point.num_states < pdfa.num_states]
            size = pdfa.num_states
            points.append(FrontierPoint(num_states=size, kl=kl, dfa=pdfa.to_dfa(), pdfa=pdfa))
    return tuple(points)
