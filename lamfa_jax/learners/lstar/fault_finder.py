"""When faults are sought, and against which language: the intended one, or the simplest guess."""

import itertools
from collections.abc import Iterator, Sequence

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.faults import FaultSearch
from lamfa_jax.learners.lstar.learning import Learner
from lamfa_jax.learners.lstar.simplest import Sample, has_rival
from lamfa_jax.results.result import Fault

GRACE = 0.3  # Seconds past the limit in which faults are still confirmed.
_FIRST_SEARCH = 0.3  # The share of the time limit that faults may take before learning starts.
_MILESTONE_GROWTH = 1.25  # A hypothesis that has grown this much is worth tests of its own.
# A short run seldom needs the sample, and a long one would have no time left to draw it.
_SAMPLED_AT_ONCE = 8
_TABLE_WORDS, _SUSPECTS = 2_000, 8


class FaultFinder:
    """Watches a learner, which never hears of it."""

    def __init__(
        self, learner: Learner, examples: Sequence[Code], intended: FaultSearch | None, seed: int
    ) -> None:
        self._learner, self._examples, self._search, self._seed = learner, examples, intended, seed
        self._clock = learner.teacher.clock
        self._sample = Sample(learner.teacher, examples, seed)
        self._unsampled: list[DFA] = []
        self._milestone = 0  # The states of the latest.

    def start(self) -> None:
        """Most faults of an intended language show without any hypothesis."""
        if self._search:
            with self._clock.until(_FIRST_SEARCH):
                self._search.try_short_words()
                self._search.try_words(self._examples)
                self._search.try_the_language()

    def on_refuted(self) -> None:
        dfa = self._learner.hypotheses[-1]
        if self._search:
            self._search.try_words(self._learner.counterexamples[-1:])
        if len(dfa.delta) < _MILESTONE_GROWTH * self._milestone:
            return
        self._milestone = len(dfa.delta)
        if self._search:
            self._try_learner(self._search)
            return
        self._unsampled.append(dfa)
        if len(self._unsampled) == _SAMPLED_AT_ONCE:
            hypotheses, self._unsampled = self._unsampled, []
            self._sample.add_tests(hypotheses)

    def finish(self, converged: bool) -> tuple[int | None, float | None, tuple[Fault, ...]]:
        """The simplest hypothesis and its fit, unless a language is intended, and the faults."""
        learner = self._learner
        if self._search:
            with self._clock.until(grace=GRACE):
                self._search.try_words(learner.counterexamples)
                self._try_learner(self._search)
            return None, None, self._search.faults()
        if converged and not has_rival(learner.hypotheses):
            return len(learner.hypotheses) - 1, 1.0, ()
        with self._clock.until(grace=GRACE * 2 / 3):
            self._sample.add_tests([*self._unsampled, learner.hypotheses[-1]])
        index, fit = self._sample.choose(learner.hypotheses) or (None, None)
        if index is None or not (later := learner.counterexamples[index:]):
            return index, fit, ()
        self._search = FaultSearch(learner.teacher, learner.hypotheses[index], self._seed, 1)
        with self._clock.until(grace=GRACE):
            times = [refutation.seconds for refutation in learner.refutations[index:]]
            self._search.try_words(later[::-1], shorten=False, seconds=times[::-1])
            self._try_learner(self._search)
        return index, fit, self._search.faults()

    def late_counterexample(self) -> Code | None:
        """A word that refutes the result, among those that its own tests never looked at."""
        found = []
        with self._clock.until(grace=GRACE):
            for word in self._refuting(self._learner.hypotheses[-1]):
                found.append(word)  # One by one, since time may run out.
        return next(iter(codes.shortest_first(found)), None)

    def _refuting(self, dfa: DFA) -> Iterator[Code]:
        teacher = self._learner.teacher
        if self._search:
            yield from self._search.refuting(dfa)
        suspects = self._sample.misfits(dfa)
        if self._learner.as_in_paper:  # It tried just two examples.
            suspects += teacher.test(dfa, self._examples)[1]
        if suspects := codes.shortest_first(suspects)[:_SUSPECTS]:
            wrong = teacher.fresh_labels(suspects) != codes.accepted(dfa, suspects)
            yield from itertools.compress(suspects, wrong)

    def _try_learner(self, search: FaultSearch) -> None:
        """A table with more states than the language must hold a fault."""
        search.try_words(self._learner.table.some_words(_TABLE_WORDS))
        search.try_hypothesis(self._learner.hypotheses[-1])
