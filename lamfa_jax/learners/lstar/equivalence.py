"""The three ways to look for a word on which a hypothesis and the network differ."""

import abc
import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.abstraction import Abstraction, bisector, svm
from lamfa_jax.learners.lstar.batching import OutOfTimeError
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.conformance import ConformanceTests, shrink
from lamfa_jax.learners.lstar.far_states import far_counterexample
from lamfa_jax.learners.lstar.membership import MembershipOracle
from lamfa_jax.learners.lstar.state_graph import StateGraph
from lamfa_jax.results.summary import counted

# What the default spends on a hypothesis, at an effort of 1.
SHORT_WORDS = 4_096
MORE_SHORT_WORDS = 100_000  # For a Classifier, once a hypothesis has passed all else.
TESTS_A_STATE, FEWEST_TESTS, LONGEST_MIDDLE = 60, 300, 16
FAR_ROUNDS_A_SYMBOL, MOST_FAR_ROUNDS = 2, 64
WALK_VISITS_A_STATE, STATES_A_SPLIT = 8, 16
WHOLE_WORD_EFFORT = 4  # A Classifier's tests show less, so it gets this many times as much.
# The same for random sampling.
SAMPLES_A_LENGTH, LONGEST_SAMPLE = 200, 30
_CONFIRMED = 4  # Wrong words of a batch that are asked about again, in case of rounding.
_LOOK_AHEAD = 400  # About the words of the first few tables.
_VARIED = 8  # The latest counterexamples.

Check = Callable[[DFA], Code | None]


class EquivalenceOracle(abc.ABC):
    """Runs its checks in order, until one gives a counterexample."""

    def __init__(
        self, teacher: MembershipOracle, examples: Sequence[Code], seed: int, effort: int
    ) -> None:
        self._teacher, self._effort = teacher, effort
        self._rng = np.random.default_rng(seed)
        self._examples = codes.shortest_first(examples)
        self.doubtful: set[Code] = set()  # Words whose label turned out to hang on rounding.

    @functools.cached_property
    def _labels(self) -> np.ndarray:
        return self._teacher.labels(self._examples)

    def counterexample(self, dfa: DFA) -> tuple[Code, str] | None:
        """The word, and the name of the check that found it."""
        for name, check in self.checks():
            word = check(dfa)
            if word is not None and word not in self.doubtful:
                return word, name
        return None

    def exhaustive(self) -> bool:
        """Whether every word was tried, of every length that a test had."""
        return False

    @abc.abstractmethod
    def evidence(self) -> str:
        """What the last hypothesis has passed, if there was no counterexample."""

    @abc.abstractmethod
    def checks(self) -> Iterable[tuple[str, Check]]: ...

    def _first_wrong(self, dfa: DFA, words: Sequence[Code], labels: np.ndarray) -> Code | None:
        for part in codes.parts(words):
            self._teacher.clock.check()
            if (wrong := labels[part] != codes.accepted(dfa, words[part])).any():
                return words[part][int(wrong.argmax())]
        return None

    def _starting_examples(self, dfa: DFA) -> Code | None:
        """The paper's: the shortest example that the network accepts, and that it rejects."""
        firsts = np.sort(np.unique(self._labels, return_index=True)[1])
        return self._first_wrong(dfa, [self._examples[i] for i in firsts], self._labels[firsts])


class PaperOracle(EquivalenceOracle):
    def __init__(
        self, teacher: StateGraph, examples: Sequence[Code], seed: int, effort: int
    ) -> None:
        super().__init__(teacher, examples, seed, effort)
        self._abstraction = Abstraction(teacher, svm)

    def evidence(self) -> str:
        splits = counted(self._abstraction.partition.refinements, "refinement")
        return f"the abstraction agrees with it after {splits}; nothing else was tested"

    def checks(self) -> Iterable[tuple[str, Check]]:
        yield "examples", self._starting_examples
        yield "abstraction", self._abstraction.counterexample


class SamplingOracle(EquivalenceOracle):
    def evidence(self) -> str:
        count = SAMPLES_A_LENGTH * self._effort
        return f"the network agrees on {count:,} random words of each length to {LONGEST_SAMPLE}"

    def checks(self) -> Iterable[tuple[str, Check]]:
        yield "examples", self._starting_examples
        yield "random words", self._sample

    def _sample(self, dfa: DFA) -> Code | None:
        size = len(dfa.symbols)
        for length in np.repeat(np.arange(1, LONGEST_SAMPLE + 1), self._effort):
            words = codes.from_rows(self._rng.integers(1, size + 1, (SAMPLES_A_LENGTH, length)))
            if (word := self._first_wrong(dfa, words, self._teacher.labels(words))) is not None:
                return word
        return None


class DefaultOracle(EquivalenceOracle):
    """Short words come first, so that the early hypotheses are the rule without its faults.

    Detours and random tests follow, as the checks that refute most, from the cheaper. The names
    are those of a result's `found_by`.
    """

    def __init__(
        self, teacher: MembershipOracle, examples: Sequence[Code], seed: int, effort: int
    ) -> None:
        super().__init__(teacher, examples, seed, effort)
        self._abstraction = None
        if isinstance(teacher, StateGraph):
            self._abstraction = Abstraction(teacher, bisector)
            with teacher.clock.until():
                teacher.look_ahead(_LOOK_AHEAD)
        else:
            self._effort *= WHOLE_WORD_EFFORT
        self._length = self._tested = self._longest = 0
        self._cut_short = False
        self._proved = False  # Whether the last hypothesis is known to be right on every word.
        self._tests: tuple[DFA, ConformanceTests] | None = None
        self._earlier: list[Code] = []
        self._earlier_labels: list[bool] = []

    def counterexample(self, dfa: DFA) -> tuple[Code, str] | None:
        found = super().counterexample(dfa)
        if found and found[0] not in self._earlier:
            self._earlier.append(found[0])
            self._earlier_labels.append(not codes.accepted(dfa, found[:1])[0])
        return found

    def exhaustive(self) -> bool:
        return self._proved or self._length >= self._longest

    def evidence(self) -> str:
        if self._proved:
            return "the network agrees on every word: all the states that it can reach were visited"
        return (
            f"the network agrees on all words up to length {self._length}, "
            f"and on {self._tested:,} tests of up to {self._longest:,} symbols"
        ) + "; time ran out before all words of a greater length were tried" * self._cut_short

    def checks(self) -> Iterable[tuple[str, Check]]:
        yield "short words", self._short_words
        if self._proved:
            return
        yield "earlier counterexamples", self._repeat
        yield "examples", lambda dfa: self._first_wrong(dfa, self._examples, self._labels)
        yield "detours", self._detours
        yield "random tests", self._random_tests
        yield "far states", self._far_states
        yield "abstraction", self._walk
        yield "variations", self._variations
        yield "more short words", self._more_short_words

    def _short_words(self, dfa: DFA) -> Code | None:
        sweep = self._teacher.sweep(dfa, max(SHORT_WORDS * self._effort, 4 * dfa.delta.size))
        self._length, self._proved = sweep.length, sweep.complete
        self._tested = len(self._examples)
        self._longest = max(map(len, self._examples[-1:]), default=0)
        return sweep.wrong

    def _more_short_words(self, dfa: DFA) -> Code | None:
        """With no vector to give it away, a lone wrong word shows only when it is asked about."""
        if isinstance(self._teacher, StateGraph):
            return None
        try:
            sweep = self._teacher.sweep(dfa, MORE_SHORT_WORDS)
        except OutOfTimeError:  # A slow network must not lose its verdict to this extra.
            self._cut_short = True
            return None
        self._length = max(self._length, sweep.length)
        return sweep.wrong

    def _variations(self, dfa: DFA) -> Code | None:
        """A hypothesis may make a rule of a lone word, whose neighbours are not short words."""
        long = [word for word in self._earlier if len(word) >= self._length - 1]
        return self._run(dfa, map(self._tests_of(dfa).variations, long[-_VARIED:]))

    def _repeat(self, dfa: DFA) -> Code | None:
        return self._first_wrong(dfa, self._earlier, np.array(self._earlier_labels, bool))

    def _tests_of(self, dfa: DFA) -> ConformanceTests:
        if self._tests is None or self._tests[0] is not dfa:
            self._tests = dfa, ConformanceTests(dfa, self._rng, LONGEST_MIDDLE * self._effort)
        return self._tests[1]

    def _detours(self, dfa: DFA) -> Code | None:
        return self._run(dfa, self._tests_of(dfa).detours())

    def _random_tests(self, dfa: DFA) -> Code | None:
        def still_wrong(words: Sequence[Code]) -> list[Code]:
            return self._confirmed(dfa, self._teacher.test(dfa, words)[1])

        count = max(TESTS_A_STATE * len(dfa.delta), FEWEST_TESTS) * self._effort
        word = self._run(dfa, self._tests_of(dfa).random(count))
        return word and shrink(word, still_wrong)

    def _run(self, dfa: DFA, batches: Iterable[list[Code]]) -> Code | None:
        for words in batches:
            wrong = self._teacher.test(dfa, words)[1]
            self._tested += len(words)
            self._longest = max(self._longest, *map(len, words))
            if confirmed := self._confirmed(dfa, wrong):
                return confirmed[0]
        return None

    def _confirmed(self, dfa: DFA, wrong: Sequence[Code]) -> list[Code]:
        """The shortest word that is still wrong in the cache, which is what the table will see."""
        words = codes.shortest_first(set(wrong) - self.doubtful)[:_CONFIRMED]
        word = self._first_wrong(dfa, words, self._teacher.labels(words))
        return [] if word is None else [word]

    def _far_states(self, dfa: DFA) -> Code | None:
        if not isinstance(self._teacher, StateGraph):
            return None
        # The more symbols, the less the other checks reach.
        rounds = min(FAR_ROUNDS_A_SYMBOL * len(dfa.symbols), MOST_FAR_ROUNDS) * self._effort
        return far_counterexample(dfa, self._teacher, rounds)

    def _walk(self, dfa: DFA) -> Code | None:
        if self._abstraction is not None:
            size = len(dfa.delta) * self._effort
            with contextlib.suppress(StateLimitError):
                visits, splits = WALK_VISITS_A_STATE * size, 1 + size // STATES_A_SPLIT
                return self._abstraction.counterexample(dfa, visits, splits)
        return None
