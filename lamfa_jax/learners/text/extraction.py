"""The format of a model's answers: learned from one sample, and measured on another."""

import dataclasses
import functools
import math
import re

import numpy as np

from lamfa_jax.automata.text_dfa import TextDFA
from lamfa_jax.learners.formats import learn_answer_format
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.options import Options
from lamfa_jax.learners.text.budget import Budget
from lamfa_jax.learners.text.survey import MAX_LEN, Prefix, Survey, Walker, anything
from lamfa_jax.progress import Progress
from lamfa_jax.teachers.huggingface.writer import Writer

COVERAGE = 0.95
LEAST_COVERAGE = 0.5  # A pattern that covers less is no format.
_PILOT, _MOST = 16, 1_000  # Answers.
_MARGIN = 0.005
_OUTSIDE = 12  # Answers that are listed.
_LONGEST = 200  # Characters of a pattern, unless it is of JSON.
_PILOTING, _FITTING, _MEASURING, _LISTING = 0.5, 0.6, 0.85, 0.92  # Shares of the time limit.
_LOOSE = re.compile(r"(?i)a-[fz]|\\[wS]|\[\^|(?<!\\)\.[*+]")
# A pattern that takes one of these takes most prose.
_PROSE = (
    "This is one of many things that could be said.",
    "Well, it is 42 (or so), but who knows?",
    "some words, then more - and no end",
)


@dataclasses.dataclass(frozen=True)
class Found:
    sample: Survey  # Of all answers.
    pattern: str | None = None
    fresh: Survey | None = None  # Of those that keep to the pattern.
    outside: tuple[Prefix, ...] = ()


def find_format(
    writer: Writer, options: Options, max_len: int | None, limits: Limits, progress: Progress
) -> Found:
    """A small sample shows whether there is a format at all, and what a larger one would cost."""
    rng, budget = np.random.default_rng(options.seed), Budget(writer, limits)
    coverage = COVERAGE if options.coverage is None else options.coverage
    free = Walker(writer, anything(), max_len, limits.expired)
    limits.enter(_PILOTING)
    progress("sampling", 0, 2)
    most, units = (options.num_samples, math.inf) if options.num_samples else (_MOST, 1.5)
    sample = free.survey(rng, most if most < 2 * _PILOT else _PILOT, replicates=1)

    def promising(sample: Survey) -> list[str]:
        least = LEAST_COVERAGE - 1 / math.sqrt(max(sample.num_samples, _PILOT))
        return _patterns(writer, sample, coverage, least, limits)

    def wanted(larger: Survey) -> int:
        return most * (larger is sample or larger.num_samples >= most or bool(promising(larger)))

    if not (patterns := promising(sample)):
        return Found(sample)
    limits.enter(_FITTING)
    progress("sampling", 1, 2)
    if max_len is None:  # Answers that drift into prose need not be heard out.
        usual = [x for x in sample.answers if re.fullmatch(patterns[-1], x)]
        longest = max(map(len, [*usual, *writer.examples.answers]))
        free = dataclasses.replace(free, max_len=2 * longest + MAX_LEN // 8)
    sample = budget.grown(functools.partial(free.survey, rng, replicates=1), sample, wanted, units)
    limits.enter(_MEASURING)
    progress("checking", 0, 1)
    found = None
    for pattern in _patterns(writer, sample, coverage, LEAST_COVERAGE, limits):
        walker = Walker(writer, TextDFA.from_regex(pattern), max_len, limits.expired)
        fresh = budget.measure(rng, walker, _MARGIN, 1)
        enough = fresh.finished and fresh.conformance().conformance >= coverage
        if found is None or enough:
            found = pattern, fresh, walker
        if enough or not fresh.finished:
            break
    if found is None:
        return Found(sample)
    pattern, fresh, walker = found
    limits.enter(_LISTING)
    exits = [prefix for prefix, _ in fresh.exits]
    return Found(sample, pattern, fresh, tuple(walker.likeliest(exits, _OUTSIDE, 2 * _OUTSIDE)))


def _patterns(
    writer: Writer, sample: Survey, coverage: float, least: float, limits: Limits
) -> list[str]:
    """The simplest format, or those that may cover enough, from the simplest on."""
    ended, size = sum(sample.answers.values()), max(sample.num_samples, len(writer.starts))
    if ended < least:
        return []
    error = math.sqrt(coverage * (1 - coverage) / size)
    formats = learn_answer_format(
        {text: share * size for text, share in sample.answers.items()},
        coverage,
        (coverage + error) / ended,
        writer.examples.answers,
        writer.examples.words,
        limits.expired,
    )
    shares = {
        found.pattern: found.coverage * ended
        for found in formats
        if found.coverage * ended >= least and _is_format(found.pattern)
    }
    # One more class of letters would cover more only by taking in the malformed.
    loosest = min((len(_LOOSE.findall(x)) for x in [*shares][:1]), default=0)
    tight = [x for x in shares if len(_LOOSE.findall(x)) <= loosest]
    return [x for x in tight if shares[x] >= coverage - error] or tight[:1]


def _is_format(pattern: str) -> bool:
    is_json = bool(re.search(r'\\\{.*":|^\\\[', pattern))
    return (is_json or len(pattern) <= _LONGEST) and not any(
        re.fullmatch(pattern, x) for x in _PROSE
    )
