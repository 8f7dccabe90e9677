"""`extract_lstar`: from a network that accepts or rejects words to an automaton."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.table import Word
from lamfa_jax.learners.lstar import arguments
from lamfa_jax.learners.lstar.abstraction import NoSplitError
from lamfa_jax.learners.lstar.equivalence import (
    DefaultOracle,
    Oracle,
    PaperOracle,
    SamplingOracle,
)
from lamfa_jax.learners.lstar.faults import FaultSearch, Language
from lamfa_jax.learners.lstar.learning import Learner
from lamfa_jax.learners.lstar.simplest import Sample, has_rival
from lamfa_jax.progress import Progress
from lamfa_jax.results.result import Fault, LStarResult, LStarSettings, StopReason
from lamfa_jax.results.summary import show_word
from lamfa_jax.teachers.acceptor import Acceptor, Classifier
from lamfa_jax.teachers.calls import Clock, OutOfTimeError
from lamfa_jax.teachers.membership import CACHE_BYTES, Membership, WholeWords
from lamfa_jax.teachers.state_graph import StateGraph

_FIRST_SEARCH = 0.3  # The share of the time limit that faults may take before learning starts.
_GRACE = 0.3  # Seconds past the limit in which faults are still confirmed.
_NOTABLE_GROWTH = 1.25  # A hypothesis that has grown this much is worth tests of its own.
_SAMPLED_AT_ONCE = 8
_TABLE_WORDS, _SUSPECTS = 2_000, 8


def extract_lstar(
    acceptor: Acceptor | Classifier,
    *,
    examples: Iterable[Sequence[str]] = (),
    time_limit: float | None = 50.0,
    max_states: int = 1000,
    seed: int = 0,
    method: str = "auto",
    intended: DFA | str | Callable[[Word], bool] | None = None,
    effort: int = 1,
    progress: Progress | None = None,
) -> LStarResult:
    """Learns the automaton of a classifier by asking it about words.

    Args:
      acceptor: The network, as an `Acceptor` or a `Classifier`.
      examples: Words to try, such as the training set. The network gives their labels. If it
        accepts few words, at least one of them is needed here.
      time_limit: Wall-clock seconds, or None. The result is then the last full hypothesis.
      max_states: The same for the size of a hypothesis.
      seed: Short of the time limit, the same seed gives the same result.
      method: "auto", "paper" (Weiss, Goldberg and Yahav's) or "random" (random sampling).
      intended: The language that the network should accept: a DFA, a regex, or a function of
        a word. It serves to list the network's faults, and never steers the learning. If
        that search meets a word that refutes the result, the verdict is "approximate".
      effort: Multiplies the number of words that a hypothesis is tested on, and their length.
      progress: Called with ("learning", states, max_states) after each counterexample.

    Raises:
      ValueError: For a bad argument, or a network that returns NaN or a wrong shape, or
        changes its answer.
    """
    clock = Clock()
    settings = arguments.settings(acceptor, method, seed, time_limit, max_states, effort)
    clock.deadline = math.inf if time_limit is None else time_limit
    words = arguments.example_codes(examples, acceptor.symbols)
    language = arguments.language(intended, acceptor.symbols)
    # Warnings of overflow would bury the error about NaN, and a saturated gate is harmless.
    with np.errstate(over="ignore", invalid="ignore"):
        return _Run(acceptor, words, language, settings, clock, progress).result()


class _Run:
    """Learning, with the search for faults before, beside and after it."""

    def __init__(
        self,
        network: Acceptor | Classifier,
        examples: list[Code],
        language: Language | None,
        settings: LStarSettings,
        clock: Clock,
        progress: Progress | None,
    ) -> None:
        self._examples, self._settings = examples, settings
        self._clock, self._progress = clock, progress
        self._teacher = self._witness = _teacher(network, clock, CACHE_BYTES)
        self._accepts_empty = bool(self._teacher.labels([""])[0])
        as_in_paper = settings.method != "auto"
        self._learner = Learner(self._teacher, settings.max_states, as_in_paper=as_in_paper)
        self._search = None
        if language is not None:
            # With another cache, so that not even rounding passes from there to the learner.
            self._witness = _teacher(network, clock, CACHE_BYTES // 4)
            self._search = FaultSearch(self._witness, language, settings.seed, settings.effort)
        self._sample = Sample(self._teacher, examples, settings.seed)
        self._notable: list[DFA] = []

    def result(self) -> LStarResult:
        learner, symbols = self._learner, self._teacher.symbols
        if self._search:
            with self._until(self._clock.deadline * _FIRST_SEARCH):
                self._search.try_short_words()
                self._search.try_words(self._examples)
                self._search.try_the_language()
        stop_reason, reason = self._learn()
        if not learner.hypotheses:  # Not even the first table was filled.
            delta = np.zeros((1, len(symbols)), int)
            learner.hypotheses.append(DFA(symbols, delta, np.array([self._accepts_empty])))
        has_intended = self._search is not None
        index, fit, faults = self._faults(stop_reason == "converged")
        regular = stop_reason == "converged"
        if regular and (word := self._late_counterexample()) is not None:
            regular, reason = False, self._refuted_by(word)
        teachers = {self._teacher, self._witness}
        return LStarResult(
            dfa=learner.hypotheses[-1],
            verdict="regular" if regular else "approximate",
            verdict_reason=reason,
            stop_reason=stop_reason,
            hypotheses=tuple(learner.hypotheses),
            counterexamples=tuple(codes.decode(x, symbols) for x in learner.counterexamples),
            refutations=tuple(learner.refutations),
            faults=faults,
            has_intended=has_intended,
            simplest=index,
            simplest_fit=fit,
            settings=self._settings,
            queries=sum(teacher.queries for teacher in teachers),
            model_calls=sum(teacher.calls for teacher in teachers),
            seconds=self._clock.seconds,
        )

    def _learn(self) -> tuple[StopReason, str]:
        learner = self._learner
        try:
            oracle = self._oracle()
            learner.learn(oracle, self._on_refuted)
        except OutOfTimeError:
            refuted = len(learner.counterexamples) == len(learner.hypotheses) > 0
            state = "has a counterexample" if refuted else "is not fully tested"
            return "time_limit", f"time ran out, and the last hypothesis {state}"
        except StateLimitError as error:
            return "state_limit", f"the network needs {error}; it may not be regular"
        except NoSplitError:
            return "state_limit", "the abstraction cannot split two states that differ by rounding"
        finally:
            with self._until(self._clock.deadline + _GRACE / 3):
                self._teacher.audit()
        dfa = learner.hypotheses[-1]
        if len(dfa.delta) > 1:
            return "converged", oracle.evidence()
        verb, other = ("accepts", "rejects") if dfa.accepting[0] else ("rejects", "accepts")
        advice = f"if it {other} some word, give that as an example"
        return "converged", f"the network {verb} every word that was tried; {advice}"

    def _late_counterexample(self) -> Code | None:
        """A word that refutes the result, among those that its own tests never looked at."""
        dfa, found = self._learner.hypotheses[-1], []
        with self._until(self._clock.deadline + _GRACE):
            for word in self._search.refuting(dfa) if self._search else ():
                found.append(word)  # One by one, since time may run out.
            suspects = self._sample.misfits(dfa)
            if self._settings.method != "auto":  # It tried just two examples.
                suspects += self._teacher.test(dfa, self._examples)[1]
            if suspects := codes.shortest_first(suspects)[:_SUSPECTS]:
                wrong = self._teacher.fresh_labels(suspects) != codes.accepted(dfa, suspects)
                found += itertools.compress(suspects, wrong)
        return next(iter(codes.shortest_first(found)), None)

    def _refuted_by(self, code: Code) -> str:
        """The learner is not told of the word, since an intended language must not steer it."""
        dfa = self._learner.hypotheses[-1]
        word = codes.decode(code, dfa.symbols)
        ours, theirs = ("accepts", "rejects") if dfa.accepts(word) else ("rejects", "accepts")
        advice = "" if self._settings.method == "auto" else ' to method "auto"'
        return (
            f"it passed the learner's tests, but {ours} {show_word(word, dfa.symbols)}, which the "
            f"network {theirs}; to learn it, give it as an example{advice}"
        )

    def _oracle(self) -> Oracle:
        rest = self._examples, self._settings.seed, self._settings.effort
        if self._settings.method == "paper" and isinstance(self._teacher, StateGraph):
            return PaperOracle(self._teacher, *rest)
        kind = SamplingOracle if self._settings.method == "random" else DefaultOracle
        return kind(self._teacher, *rest)

    def _on_refuted(self) -> None:
        dfa = self._learner.hypotheses[-1]
        if self._progress:
            self._progress("learning", dfa.num_states, self._settings.max_states)
        if self._search:
            self._search.try_words(self._learner.counterexamples[-1:])
        if self._notable and len(dfa.delta) < _NOTABLE_GROWTH * len(self._notable[-1].delta):
            return
        self._notable.append(dfa)
        if self._search:
            self._seek_faults(self._search)
        elif len(self._notable) % _SAMPLED_AT_ONCE == 0:
            self._sample.add_tests(self._notable[-_SAMPLED_AT_ONCE:])

    def _seek_faults(self, search: FaultSearch) -> None:
        """A table with more states than the language must hold a fault."""
        search.try_words(self._learner.table.some_words(_TABLE_WORDS))
        search.try_hypothesis(self._learner.hypotheses[-1])

    def _faults(self, converged: bool) -> tuple[int | None, float | None, tuple[Fault, ...]]:
        """The simplest hypothesis and its fit, unless a language is intended, and the faults."""
        learner, end = self._learner, self._clock.deadline + _GRACE
        if self._search:
            with self._until(end):
                self._search.try_words(learner.counterexamples)
                self._seek_faults(self._search)
            return None, None, self._search.faults()
        if converged and not has_rival(learner.hypotheses):
            return len(learner.hypotheses) - 1, 1.0, ()
        with self._until(end - _GRACE / 3):
            sampled = len(self._notable) - len(self._notable) % _SAMPLED_AT_ONCE
            self._sample.add_tests([*self._notable[sampled:], learner.hypotheses[-1]])
        if (chosen := self._sample.choose(learner.hypotheses)) is None:
            return None, None, ()
        index, fit = chosen
        if not (later := learner.counterexamples[index:]):
            return index, fit, ()
        simplest = learner.hypotheses[index]
        search = self._search = FaultSearch(self._teacher, simplest, self._settings.seed, 1)
        with self._until(end):
            times = [refutation.seconds for refutation in learner.refutations[index:]]
            search.try_words(later[::-1], shorten=False, seconds=times[::-1])
            self._seek_faults(search)
        return index, fit, search.faults()

    @contextlib.contextmanager
    def _until(self, deadline: float) -> Iterator[None]:
        """Runs a block that may be cut short without harm."""
        usual, self._clock.deadline = self._clock.deadline, deadline
        try:
            with contextlib.suppress(OutOfTimeError):
                yield
        finally:
            self._clock.deadline = usual


def _teacher(network: Acceptor | Classifier, clock: Clock, cache_bytes: int) -> Membership:
    if isinstance(network, Acceptor):
        return StateGraph(network, clock, cache_bytes)
    return WholeWords(network, clock, cache_bytes)
