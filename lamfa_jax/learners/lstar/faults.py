"""Adversarial inputs: words on which the network leaves a language.

The search has its own cache and its own random numbers, and the learner never hears of it.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lamfa_jax.automata.compare import differences
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.table import Word
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.batching import GETS_WORDS
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.conformance import ConformanceTests, shrink
from lamfa_jax.learners.lstar.membership import MembershipOracle
from lamfa_jax.results.result import Fault

MAX_FAULTS = 10  # Of each kind: wrongly accepted, and wrongly rejected.
SHORT_WORDS, LONGEST_MIDDLE = 10_000, 48
_TESTS_OF_THE_LANGUAGE, _TESTS_OF_A_HYPOTHESIS = 8_000, 700
_SHRUNK = 2
_MAX_PAIR_EDGES = 100_000  # Comparing two automata cannot be interrupted, so it must be brief.

Language = DFA | Callable[[Word], bool]


class FaultSearch:
    """Keeps the shortest faults of each kind, each confirmed on the network."""

    def __init__(
        self, teacher: MembershipOracle, language: Language, seed: int, effort: int
    ) -> None:
        """A DFA must be minimal, and over the teacher's symbols."""
        self._teacher, self._language, self._effort = teacher, language, effort
        self._rng = np.random.default_rng([seed, 1])
        self._found: dict[Code, Fault] = {}
        self._apart: list[Code] = []  # Where the latest hypothesis leaves the language.

    def faults(self) -> tuple[Fault, ...]:
        """Shortest first. The first to be found is among them, however long."""
        kept = [*self._shortest(True), *self._shortest(False), *list(self._found)[:1]]
        return tuple(self._found[word] for word in codes.shortest_first(kept))

    def try_short_words(self) -> None:
        for words in codes.by_length(len(self._teacher.symbols), SHORT_WORDS * self._effort):
            self.try_words(words, shorten=False)

    def try_the_language(self) -> None:
        """Tests the network as if the language were a hypothesis."""
        if isinstance(self._language, DFA):
            self._try_tests(self._language, _TESTS_OF_THE_LANGUAGE)

    def try_hypothesis(self, dfa: DFA) -> None:
        """Where a hypothesis leaves the language, the network probably does."""
        if not isinstance(self._language, DFA):
            self._try_tests(dfa, _TESTS_OF_A_HYPOTHESIS)
        elif dfa.delta.size * len(self._language.delta) <= _MAX_PAIR_EDGES:
            try:
                found = differences(dfa, self._language, 2 * MAX_FAULTS)
            except StateLimitError:
                return
            index = {symbol: index for index, symbol in enumerate(dfa.symbols)}
            words = (*found.only_first, *found.only_second)
            self._apart = [codes.encode(map(index.__getitem__, word)) for word in words]
            self.try_words(self._apart)

    def refuting(self, dfa: DFA) -> Iterator[Code]:
        """Words met here that refute the latest hypothesis. The first need no further call.

        A fault may do so, and so may a word that the network gets right.
        """
        words = codes.shortest_first(self._found)
        labels = [self._found[word].accepted for word in words]
        yield from itertools.compress(words, codes.accepted(dfa, words) != labels)
        wrong = self._teacher.fresh_labels(self._apart) != codes.accepted(dfa, self._apart)
        yield from itertools.compress(self._apart, wrong)

    def try_words(
        self, words: Sequence[Code], *, shorten: bool = True, seconds: Sequence[float] = ()
    ) -> None:
        """Keeps those that are faults. `seconds` tells when each was met, if not just now."""
        met = dict(zip(words, seconds, strict=False))
        new = []
        for part in codes.parts(words):
            new += self._keep(self._wrong_among(words[part]), met)
        for label in (True, False) if shorten else ():
            for word in [word for word in new if self._found[word].accepted == label][:_SHRUNK]:
                self._keep([shrink(word, self._wrong_among)], {})

    def _try_tests(self, dfa: DFA, count: int) -> None:
        tests = ConformanceTests(dfa, self._rng, LONGEST_MIDDLE)
        for batches in (tests.detours(), tests.random(count * self._effort)):
            for words in batches:
                self.try_words(words)

    def _wrong_among(self, words: Sequence[Code]) -> list[Code]:
        if isinstance(self._language, DFA):
            return self._teacher.test(self._language, words)[1]
        wrong = self._teacher.labels(words) != self._members(words)
        return list(itertools.compress(words, wrong))

    def _members(self, words: Sequence[Code]) -> np.ndarray:
        if isinstance(self._language, DFA):
            return codes.accepted(self._language, words)
        members = []
        for word in words:
            self._teacher.clock.check()
            try:
                members.append(bool(self._language(codes.decode(word, self._teacher.symbols))))
            except Exception as error:
                error.add_note(f"Raised by intended. {GETS_WORDS}.")
                raise
        return np.array(members, bool)

    def _keep(self, wrong: Sequence[Code], met: dict[Code, float]) -> list[Code]:
        """Confirms and records those that are shorter than the faults so far."""
        words = codes.shortest_first(word for word in wrong if word not in self._found)
        members, new = self._members(words), []
        for label in (True, False):
            kept = self._shortest(label)
            limit = len(kept[-1]) if len(kept) == MAX_FAULTS else math.inf
            ours = [words[i] for i in np.flatnonzero(members != label)[:MAX_FAULTS]]
            ours = [word for word in ours if len(word) < limit]
            for word, again in zip(ours, self._teacher.fresh_labels(ours), strict=True):
                if again == label:
                    self._found[word] = Fault(
                        word=codes.decode(word, self._teacher.symbols),
                        accepted=label,
                        seconds=met.get(word, self._teacher.clock.seconds),
                    )
                    new.append(word)
        return new

    def _shortest(self, label: bool) -> list[Code]:
        words = (word for word, fault in self._found.items() if fault.accepted == label)
        return codes.shortest_first(words)[:MAX_FAULTS]
