"""From the format of a model's answers to a result."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.text_dfa import TextDFA
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.options import Options
from lamfa_jax.learners.text.extraction import COVERAGE, Found, find_format
from lamfa_jax.learners.text.survey import MAX_LEN
from lamfa_jax.progress import Progress
from lamfa_jax.results.answers import Answer, Answers, AnswersResult
from lamfa_jax.results.result import Disagreement, Fit, Settings
from lamfa_jax.results.summary import percent
from lamfa_jax.teachers.huggingface.writer import Writer

_TYPICAL = 12
_SMOOTHING = 1e-3  # Of the answers' share, spread over the steps of each state.
_RANKS = 5


def extract_answers(
    writer: Writer, options: Options, max_len: int | None, limits: Limits, progress: Progress
) -> AnswersResult:
    calls, wanted = writer.reader.calls, options.coverage or COVERAGE
    found = find_format(writer, options, max_len, limits, progress)
    sample, pattern, fresh = found.sample, found.pattern, found.fresh
    rule = TextDFA.from_regex(r"[^\s\S]" if pattern is None else pattern)
    kept = {
        x: p for x, p in sample.answers.items() if pattern is not None and re.fullmatch(pattern, x)
    }
    dfa = rule.table("".join([" ", *kept, *(x.text for x in found.outside)])).minimize()
    covered, interval = min(sum(kept.values()), 1.0), (0.0, float(pattern is not None))
    if fresh:
        covered, interval = (
            fresh.conformance().conformance,
            fresh.conformance().conformance_interval,
        )
    pdfa, fit = _weighted(dfa, kept)
    answers = [Answer(*item, ended=True) for item in sample.answers.items()]
    answers += [Answer(*item, ended=False) for item in sample.cut_off.items()]
    truncated = min(sum(sample.cut_off.values()), 1.0)
    reason = _reason(found, covered, wanted, truncated)
    longest = max_len or max(MAX_LEN, *map(len, kept), 0)
    settings: dict[str, Any] = (
        vars(options) | vars(writer.framing) | {"num_samples": sample.num_samples}
    )
    del settings["coverage"]
    return AnswersResult(
        dfa=dfa,
        pdfa=pdfa,
        regex=pattern,
        regex_reason=reason if pattern is None else None,
        verdict="approximate",
        verdict_reason="no rule was found" if pattern is None else reason,
        stop_reason=limits.stop_reason,
        answers=Answers(
            coverage=wanted,
            interval=interval,
            typical=tuple(sorted(answers, key=lambda answer: -answer.probability)[:_TYPICAL]),
            outside=tuple(Answer(x.text, x.reach, x.ended) for x in found.outside),
            by_prompt=fresh.by_prompt(writer) if fresh else (),
            decoding=writer.decoding.describe(),
        ),
        disagreements=tuple(
            Disagreement(
                word=tuple(x.text),
                position=x.broken_at or 0,
                model_allows=True,
                model_log_prob=math.log(max(x.reach, 1e-300)),
            )
            for x in sorted(found.outside, key=lambda prefix: len(prefix.text))
            if x.ended
        ),
        fit=Fit(**fit, coverage=covered, cut_mass=0.0, outside_mass=0.0, truncated=truncated),
        frontier=(),
        agreement=(),
        cut=0.0,
        notes=(),
        settings=Settings(**settings, max_len=longest, length=None, used_is_valid=False),
        model_calls=writer.reader.calls - calls,
        seconds=limits.seconds,
    )


def _reason(found: Found, covered: float, wanted: float, truncated: float) -> str:
    if found.pattern is not None:
        if found.fresh is None:
            return "time ran out before this format was tried on fresh answers"
        if covered >= wanted:
            return (
                "a language model forbids nothing outright, so this is the format of most answers"
            )
        return (
            f"no format covers {100 * wanted:g}% of the answers, and this is the commonest; "
            "more examples or a lower temperature may help"
        )
    if not found.sample.finished:
        return "time ran out before enough answers had ended"
    if truncated > 0.5:
        return (
            f"there is no format, as {percent(truncated)} of the answers go on and on: "
            "show examples, give a stop that comes sooner, or raise max_len"
        )
    return "there is no format that many of the answers share: examples in the prompt may help"


def _weighted(dfa: DFA, answers: Mapping[str, float]) -> tuple[PDFA, dict[str, float]]:
    """The automaton with the odds of these answers, and how well it predicts them."""
    column = {symbol: index for index, symbol in enumerate(dfa.symbols)}
    flows = np.zeros((len(dfa.delta), len(column) + 1))
    for text, share in answers.items():
        steps = [*map(column.__getitem__, text)]
        states = list(itertools.accumulate(steps, lambda x, step: dfa.delta[x, step], initial=0))
        np.add.at(flows, (states, [*steps, -1]), share)
    allowed = np.column_stack([dfa.live[dfa.delta], dfa.accepting])
    probs = flows + _SMOOTHING * (allowed + _SMOOTHING) / flows.shape[1]
    probs /= probs.sum(axis=1, keepdims=True)
    shares, total = np.array([*answers.values()]), max(sum(answers.values()), 1e-300)
    ranked = -np.sort(-flows, axis=1).sum(axis=0)[:_RANKS] / max(flows.sum(), 1e-300)
    return PDFA(dfa.symbols, dfa.delta, probs, allowed), {
        "kl": float(shares @ np.log(shares / total) - (flows * np.log(probs)).sum()) / total,
        "wer": float(1 - ranked[0]),
        "ndcg": float(ranked @ (1 / np.log2(np.arange(len(ranked)) + 2))),
    }
