"""From the format of a model's answers to a result."""

import math
import re
from collections.abc import Mapping
from typing import Any

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.table import Word
from lamfa_jax.automata.text_dfa import TextDFA
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.options import Options
from lamfa_jax.learners.passive.corpus import Corpus
from lamfa_jax.learners.passive.fit import fit_to
from lamfa_jax.learners.text.extraction import COVERAGE, Found, find_format
from lamfa_jax.learners.text.survey import MAX_LEN
from lamfa_jax.progress import Progress
from lamfa_jax.results.answers import Answer, Answers, AnswersResult
from lamfa_jax.results.result import Disagreement, Settings
from lamfa_jax.results.summary import percent
from lamfa_jax.teachers.huggingface.writer import Writer

_TYPICAL = 12
_SMOOTHING = 1e-3  # Of the answers' share, spread over the steps of each state.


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
        measured = fresh.conformance()
        covered, interval = measured.conformance, measured.conformance_interval
    words = {tuple(text): share for text, share in kept.items()}
    pdfa = _weighted(dfa, words)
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
        fit=fit_to(pdfa, words, covered, truncated),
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


def _weighted(dfa: DFA, answers: Mapping[Word, float]) -> PDFA:
    """The automaton with the odds of these answers."""
    corpus = Corpus.of(answers, dfa.symbols)
    flows = corpus.tally(corpus.states(dfa.delta), len(dfa.delta))
    probs = flows + _SMOOTHING * (dfa.allowed + _SMOOTHING) / flows.shape[1]
    return PDFA(dfa.symbols, dfa.delta, probs / probs.sum(axis=1, keepdims=True), dfa.allowed)
