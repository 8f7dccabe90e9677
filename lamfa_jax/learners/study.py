"""What every method starts from: a sample, the model's cut, and a way to ask for more."""

import dataclasses
import functools
import math

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.kernels.sampler import Sample, sample_tree
from lamfa_jax.learners import ablation
from lamfa_jax.learners.cut import Cut, find_cut
from lamfa_jax.learners.examiner import Examiner
from lamfa_jax.learners.limits import FRESH_SAMPLING, SAMPLING, SEARCH, Limits
from lamfa_jax.learners.options import Options
from lamfa_jax.learners.rule import Votes
from lamfa_jax.progress import Progress
from lamfa_jax.teachers.teacher import Teacher

_FEWEST_FRESH, _MOST_FRESH = 1_000, 20_000
_VOTING_CELLS = 400_000  # Nodes times symbols on which rules are compared.
_LONG_TAIL = 0.001
_COMMON_LENGTH = 0.02
_BLUR = 0.1
_BULK = 0.6  # The horizon is never below this quantile of the lengths.


@dataclasses.dataclass(frozen=True)
class Study:
    teacher: Teacher
    options: Options
    limits: Limits
    progress: Progress
    rng: np.random.Generator
    sample: Sample  # To fit on.
    fresh: Sample  # To score on.
    cut: Cut

    @functools.cached_property
    def examiner(self) -> Examiner:
        return Examiner(self.rng, self.teacher, self.cut, self.limits.expired)

    @functools.cached_property
    def legal(self) -> PrefixTree:
        """The sample, less what follows a step that the model itself forbids."""
        return self._legal_part(self.sample.tree)

    @functools.cached_property
    def votes(self) -> Votes:
        return self._votes_on(self.legal)

    @functools.cached_property
    def fresh_votes(self) -> Votes:
        return self._votes_on(self._legal_part(self.fresh.tree))

    @functools.cached_property
    def longest(self) -> float:
        """The longest word that the model produces with any regularity."""
        return math.inf if self.sample.truncated > _LONG_TAIL else self._length_at(1 - _LONG_TAIL)

    @functools.cached_property
    def horizon(self) -> float:
        """The length up to which the model is expected to allow every word of its rule.

        A model trained on short strings learns their length limit along with their
        rule. Its refusal of a longer word is therefore no evidence against a rule.
        """
        if math.isinf(self.longest):
            return math.inf
        rare = self.legal.ends[self.legal.depth == self.longest].sum() < _COMMON_LENGTH
        # A network blurs its limit, the more so the longer that is.
        return max(self.longest - max(int(_BLUR * self.longest), int(rare)), self._length_at(_BULK))

    def _legal_part(self, tree: PrefixTree) -> PrefixTree:
        return tree.subtree(tree.along_paths(np.logical_and, tree.step_probs > self.cut.value))

    def _votes_on(self, tree: PrefixTree) -> Votes:
        size = max(_VOTING_CELLS // (tree.num_symbols + 1), 5_000)
        return Votes(tree.thinned(self.rng, size), self.cut, self.teacher.endless)

    def _length_at(self, quantile: float) -> float:
        ended = np.cumsum(np.bincount(self.legal.depth, self.legal.ends))
        return int(np.searchsorted(ended, quantile * ended[-1])) if ended[-1] else math.inf


def begin_study(teacher: Teacher, options: Options, limits: Limits, progress: Progress) -> Study:
    """Samples twice, and finds the cut."""
    rng = np.random.default_rng(options.seed)
    draw = functools.partial(
        sample_tree, rng, teacher, max_nodes=options.max_nodes, expired=limits.expired
    )
    fresh_samples = min(
        options.num_samples, max(options.num_samples // 5, _FEWEST_FRESH), _MOST_FRESH
    )
    limits.enter(FRESH_SAMPLING)
    progress("sampling", 0, teacher.max_len)
    fresh = draw(fresh_samples)
    limits.enter(SAMPLING)
    sample = draw(options.num_samples, progress=progress, known=fresh.tree)
    if len(sample.tree) < len(fresh.tree) and limits.stop_reason == "time_limit":
        sample, fresh = fresh, sample
    if sample.out_of_nodes:
        limits.reached("sample_limit")
    limits.enter(SEARCH)
    progress("finding the cut", 0, 1)
    if not ablation.runs("gap"):
        cut = Cut(ablation.FIXED_CUT, margin=1.5)
    elif options.min_prob is None:
        outside = teacher.vocabulary.num_outside
        cut = find_cut(sample.tree, endless=teacher.endless, num_outside=outside)
    else:
        cut = Cut(float(options.min_prob), margin=1.5)
    return Study(teacher, options, limits, progress, rng, sample, fresh, cut)
