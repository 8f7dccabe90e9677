"""The format of a model's answers: learned from one sample, and measured on another."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterator

import numpy as np

from lamfa_jax.automata.pattern import Item, Pattern, is_wildcard, widths
from lamfa_jax.automata.text_dfa import TextDFA
from lamfa_jax.learners.formats import answer_formats
from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.options import Options
from lamfa_jax.learners.text.budget import Budget
from lamfa_jax.learners.text.survey import MAX_LEN, Prefix, Survey, Walker, anything
from lamfa_jax.progress import Progress
from lamfa_jax.teachers.huggingface.writer import Writer

COVERAGE = 0.95
_LEAST, _LEAST_IF_SHOWN = 0.5, 0.3  # A pattern that covers less is no format.
_PILOT, _MOST = 16, 1_000  # Answers.
_MARGIN = 0.005
_OUTSIDE = 12  # Answers that are listed.
_LONGEST, _LONGEST_JSON = 200, 5_000  # Characters of a pattern.
_FRAMED = 3  # The fewest characters of an answer with free text in it.
_PILOTING, _FITTING, _MEASURING, _LISTING = 0.85, 0.6, 0.88, 0.92  # Shares of the time limit.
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
    fresh: Survey | None = None  # Of those that keep to the pattern, if there was time.
    outside: tuple[Prefix, ...] = ()


def find_format(
    writer: Writer, options: Options, max_len: int | None, limits: Limits, progress: Progress
) -> Found:
    """A small sample shows whether there is a format at all, and what a larger one would cost."""
    rng, budget = np.random.default_rng(options.seed), Budget(writer, limits)
    coverage = COVERAGE if options.coverage is None else options.coverage
    least = _LEAST_IF_SHOWN if writer.examples.answers else _LEAST
    free = Walker(writer, anything(), max_len, limits.expired)
    limits.enter(_PILOTING)
    progress("sampling", 0, 2)
    most, units = (options.num_samples, math.inf) if options.num_samples else (_MOST, 1.5)
    sample = free.survey(rng, most if most < 2 * _PILOT else _PILOT, replicates=1)

    def promising(sample: Survey) -> str | None:
        by_chance = least * (1 - 2 / math.sqrt(max(sample.num_samples, _PILOT)))
        return next(_patterns(writer, sample, coverage, by_chance, limits), None)

    def wanted(larger: Survey) -> int:
        """The second sample may show that the first was lucky."""
        doubted = larger is not sample and larger.num_samples < min(most, _MOST / 4)
        return 0 if doubted and promising(larger) is None else most

    if (first := promising(sample)) is None:
        return Found(sample)
    limits.enter(_FITTING)
    progress("sampling", 1, 2)
    if max_len is None:  # Answers that drift into prose need not be heard out.
        usual = [x for x in sample.answers if re.fullmatch(first, x)]
        longest = max(map(len, [*usual, *writer.examples.answers]))
        free = dataclasses.replace(free, max_len=2 * longest + MAX_LEN // 8)
    sample = budget.grown(functools.partial(free.survey, rng, replicates=1), sample, wanted, units)
    limits.enter(_MEASURING)
    progress("checking", 0, 1)
    found = None
    for pattern in _patterns(writer, sample, coverage, least, limits):
        walker = Walker(writer, TextDFA.from_regex(pattern), max_len, limits.expired)
        fresh = budget.measure(rng, walker, _MARGIN, 1)
        enough = fresh.finished and fresh.conformance().conformance >= coverage
        if found is None or enough:
            found = pattern, fresh, walker
        if enough or not fresh.finished:
            break
    if found is None or found[1].conformance().conformance_interval[1] < least:
        return Found(sample)
    pattern, fresh, walker = found
    if not fresh.finished:
        return Found(sample, pattern)
    limits.enter(_LISTING)
    exits = [prefix for prefix, _ in fresh.exits]
    return Found(sample, pattern, fresh, tuple(walker.likeliest(exits, _OUTSIDE, 2 * _OUTSIDE)))


def _patterns(
    writer: Writer, sample: Survey, coverage: float, least: float, limits: Limits
) -> Iterator[str]:
    """The simplest format that covers `least`, then those that may cover enough."""
    ended, size = sum(sample.answers.values()), max(sample.num_samples, len(writer.starts))
    if ended < least:
        return
    counts = {text: share * size for text, share in sample.answers.items()}
    enough, seen = coverage - math.sqrt(coverage * (1 - coverage) / size), list[str]()
    examples = writer.examples.with_choices(sample.answers)
    shown = examples.answers, examples.words
    for found in answer_formats(counts, coverage, *shown, enough / ended, limits.expired):
        if found.coverage * ended < least or found.pattern in seen:
            continue
        # One more class of letters would cover more only by taking in the malformed.
        looser = seen and len(_LOOSE.findall(found.pattern)) > len(_LOOSE.findall(seen[0]))
        if looser or not _is_format(found.pattern):
            return
        if not seen or found.coverage * ended >= enough:
            seen.append(found.pattern)
            yield found.pattern
        if ended < enough:
            return


def _is_format(pattern: str) -> bool:
    """Free text needs a frame, such as quotes or a label."""
    if len(pattern) > (_LONGEST_JSON if re.search(r'\\\{.*":|^\\\[', pattern) else _LONGEST):
        return False

    def is_free(item: Item) -> bool:
        inner = (part for option in item.options for part in option)
        return is_wildcard(item.token["atom"] or "") or any(map(is_free, inner))

    bare = (
        x for x in Pattern(pattern).options if widths([x])[0] < _FRAMED and any(map(is_free, x))
    )
    return not (any(bare) or any(re.fullmatch(pattern, x) for x in _PROSE))
