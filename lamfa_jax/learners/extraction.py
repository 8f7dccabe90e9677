"""What every method starts from, and what it hands back."""

import dataclasses
import functools

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.kernels.sampler import Sample, sample_tree
from lamfa_jax.learners.cuts import find_cuts
from lamfa_jax.learners.limits import FRESH_SAMPLING, SAMPLING, SEARCH, Limits
from lamfa_jax.learners.options import Options
from lamfa_jax.learners.oracle import LOWEST_CUT, Oracle
from lamfa_jax.progress import Progress
from lamfa_jax.teachers.teacher import Teacher


@dataclasses.dataclass(frozen=True)
class Extraction:
    teacher: Teacher
    options: Options
    limits: Limits
    progress: Progress
    rng: np.random.Generator
    sample: Sample  # To fit on.
    fresh: Sample  # To score on.
    oracle: Oracle

    @functools.cached_property
    def legal(self) -> PrefixTree:
        """The sample, less what follows a step that the model itself forbids."""
        return self.oracle.allowed_part(self.sample.tree)


@dataclasses.dataclass(frozen=True)
class Answer:
    pdfa: PDFA
    frontier: list[PDFA]  # Of other sizes, in any order.
    doubt: str | None = None  # Why the method itself holds the answer to be an approximation.
    notes: tuple[str, ...] = ()
    horizon: int | None = None  # The model has a length limit here, which the rule leaves out.
    pattern: str | None = None  # If the rule was found as a regex.


def begin(teacher: Teacher, options: Options, limits: Limits, progress: Progress) -> Extraction:
    """Samples twice, and finds the cuts."""
    rng = np.random.default_rng(options.seed)
    draw = functools.partial(
        sample_tree, rng, teacher, max_nodes=options.max_nodes, expired=limits.expired
    )
    count, fresh_count = options.sample_sizes(teacher.spells_text)
    limits.enter(FRESH_SAMPLING)
    progress("sampling", 0, teacher.max_len)
    fresh = draw(fresh_count)
    limits.enter(SAMPLING)
    sample = draw(count, progress=progress, known=fresh.tree)
    if len(sample.tree) < len(fresh.tree) and limits.stop_reason == "time_limit":
        sample, fresh = fresh, sample
    if sample.out_of_nodes:
        limits.reached("sample_limit")
    limits.enter(SEARCH)
    if options.min_prob is None:
        cuts, flat = find_cuts(rng, sample.tree, teacher.vocabulary.num_outside)
    else:
        cuts, flat = np.full(teacher.num_symbols + 1, max(options.min_prob, LOWEST_CUT)), False
    oracle = Oracle(teacher, cuts, sample, limits.expired, flat=flat)
    return Extraction(teacher, options, limits, progress, rng, sample, fresh, oracle)
