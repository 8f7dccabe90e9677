"""The audit of a Hugging Face model, over characters, whichever way its tokens split them."""

import collections
import math
import string
from typing import Any

import numpy as np

from lamfa_jax.auditing.options import AuditOptions
from lamfa_jax.auditing.rule import as_regex, make_rule
from lamfa_jax.auditing.tally import MAX_EDGES, MISSING
from lamfa_jax.auditing.violations import LISTED
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.text_dfa import TextDFA
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.text.budget import Budget
from lamfa_jax.learners.text.survey import MAX_BRACKETED, TRIED, Prefix, Survey, Walker
from lamfa_jax.progress import Progress
from lamfa_jax.results.audit import Audit, AuditSettings, FalseEdge, MissingEdge, Violation
from lamfa_jax.teachers.huggingface.writer import Writer

_MARGIN, _SMALL_MARGIN = 0.01, 0.002  # Of conformance, by the size of the model.
_WORK = 8  # Units of the budget.
_ENDINGS = 24  # Violations that are completed, but for a small model.


def audit_answers(
    writer: Writer,
    intended: tuple[Any, Any, Any],
    options: AuditOptions,
    max_len: int | None,
    limits: Limits,
    progress: Progress,
) -> Audit:
    """`intended` is the rule, its start and its accepting states."""
    rule, names, notes = _text_rule(writer, *intended)
    rng, before = np.random.default_rng(options.seed), writer.reader.tokens_read
    walker = Walker(writer, rule, max_len or MAX_BRACKETED, limits.expired)
    limits.enter(0.8)
    progress("conformance", 0, 1)
    if options.num_samples is None:
        margin = _SMALL_MARGIN if writer.is_small else _MARGIN
        survey = Budget(writer, limits).measure(rng, walker, margin, _WORK)
    else:
        survey = walker.survey(rng, options.num_samples)
    tokens = {"conformance": writer.reader.tokens_read - before}
    limits.enter(0.9)
    progress("violations", 0, 1)
    visits = collections.defaultdict[int, float](float)
    for (state, _), share in survey.flows.items():
        visits[state] += share
    firsts = _false_edges(survey, options.min_prob)
    exits = [prefix for prefix, _ in survey.exits if prefix.step in firsts]
    words = walker.likeliest(exits, LISTED, LISTED if writer.is_small else _ENDINGS)
    shown = {word.step for word in words}
    words += [x for x in [*firsts.values()][:LISTED] if x.step not in shown]
    tokens["violations"] = writer.reader.tokens_read - before - tokens["conformance"]
    dfa = rule.table("".join(x.text for x in (*words, *firsts.values())))
    missing = _missing_edges(survey, visits, dfa) if survey.finished else []
    used: dict[str, Any] = {"num_samples": survey.num_samples, "max_len": walker.max_len}
    return Audit(
        **vars(survey.conformance()),
        violations=tuple(
            Violation(
                word=tuple(x.text),
                position=x.broken_at or 0,
                log_prob=math.log(max(x.reach, 1e-300)),
                state=x.state,
                ended=x.ended,
            )
            for x in sorted(words, key=lambda word: -word.reach)
        ),
        false_edges=tuple(
            FalseEdge(
                state=x.state,
                symbol=step[1],
                probability=survey.flows[step] / visits[x.state],
                share=survey.flows[step],
                prefix=tuple(x.text[: x.broken_at]),
            )
            for step, x in [*firsts.items()][:MAX_EDGES]
        ),
        num_false_edges=len(firsts),
        missing_edges=tuple(missing[:MAX_EDGES]),
        num_missing_edges=len(missing),
        state_tests=None,
        next_steps=(),
        probes=(),
        states_reached=len(visits),
        notes=notes,
        stop_reason=limits.stop_reason,
        settings=AuditSettings(**vars(options) | used),
        tokens=tokens,
        seconds=limits.seconds,
        state_names=(*names, *map(str, range(len(names), len(dfa.delta)))),
        intended=dfa,
        by_prompt=survey.by_prompt(writer),
    )


def _text_rule(
    writer: Writer, intended: Any, start: Any, accepting: Any
) -> tuple[TextDFA, tuple[str, ...], tuple[str, ...]]:
    """With the names of its states, and notes."""
    regex = as_regex(intended) if start is None and accepting is None else None
    if regex is not None:
        text, notes = (regex, ()) if isinstance(regex, str) else (regex.pattern, regex.notes)
        found = TextDFA.from_regex(text)
        if not found.table("").num_states:
            raise ValueError(f"the intended regex {text!r:.60} has an empty language")
        return found, (), notes
    written = {*b" ".join(writer.spelling.texts).decode(errors="ignore"), *string.printable}
    rule = make_rule(intended, sorted(written), start, accepting, whole=False)
    return TextDFA(rule.dfa), rule.names, rule.notes


def _false_edges(survey: Survey, least: float) -> dict[Any, Prefix]:
    """The likeliest way into each, the heaviest first."""
    firsts: dict[Any, Prefix] = {}
    for prefix, _ in sorted(survey.exits, key=lambda found: -found[0].reach):
        if prefix.last > least:
            firsts.setdefault(
                prefix.step, prefix._replace(reach=prefix.reach / len(survey.certain))
            )
    return dict(sorted(firsts.items(), key=lambda item: -survey.flows[item[0]]))


def _missing_edges(survey: Survey, visits: dict[int, float], dfa: DFA) -> list[MissingEdge]:
    """Of the states that were tried often enough to tell, the least likely first.

    A loop is left out: it is free text or white space, of which nobody expects every character.
    """
    found = []
    for state, share in visits.items():
        steps: list[str | None] = [
            x for x, to in dfa.steps(state).items() if dfa.live[to] and to != state
        ]
        steps += [None] * bool(dfa.accepting[state])
        if share * survey.num_samples * TRIED * MISSING >= 3 * len(steps):
            means = {step: survey.flows.get((state, step), 0) / share for step in steps}
            found += [
                MissingEdge(state=state, symbol=step, probability=mean)
                for step, mean in means.items()
                if mean * len(steps) < MISSING
            ]
    return sorted(found, key=lambda edge: edge.probability)
