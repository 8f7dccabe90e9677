"""`extract_lstar`: from a network that accepts or rejects words to an automaton."""

import importlib
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.table import Word
from lamfa_jax.learners.lstar import arguments
from lamfa_jax.learners.lstar.abstraction import NoSplitError
from lamfa_jax.learners.lstar.batching import Clock, OutOfTimeError
from lamfa_jax.learners.lstar.equivalence import (
    DefaultOracle,
    EquivalenceOracle,
    PaperOracle,
    SamplingOracle,
)
from lamfa_jax.learners.lstar.faults import FaultSearch, Language
from lamfa_jax.learners.lstar.learning import Learner
from lamfa_jax.learners.lstar.membership import CACHE_BYTES, ClassifierOracle, MembershipOracle
from lamfa_jax.learners.lstar.simplest import Sample, has_rival
from lamfa_jax.learners.lstar.state_graph import StateGraph
from lamfa_jax.progress import Progress
from lamfa_jax.results.result import Fault, LStarResult, LStarSettings, StopReason
from lamfa_jax.results.summary import show_word
from lamfa_jax.teachers.acceptor import Acceptor, Classifier

_FIRST_SEARCH = 0.3  # The share of the time limit that faults may take before learning starts.
_GRACE = 0.3  # Seconds past the limit in which faults are still confirmed.
_MILESTONE_GROWTH = 1.25  # A hypothesis that has grown this much is worth tests of its own.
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
    settings = arguments.settings(acceptor, method, seed, time_limit, max_states, effort)
    if method == "paper":
        importlib.import_module("sklearn.svm")  # Slow, so it comes before the clock starts.
    clock = Clock(settings.time_limit)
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
        self._teacher = self._fault_teacher = _teacher(network, clock, CACHE_BYTES)
        self._accepts_empty = bool(self._teacher.labels([""])[0])
        as_in_paper = settings.method != "auto"
        self._learner = Learner(self._teacher, settings.max_states, as_in_paper=as_in_paper)
        self._search = None
        if language is not None:
            # With another cache, so that not even rounding passes from there to the learner.
            self._fault_teacher = _teacher(network, clock, CACHE_BYTES // 4)
            self._search = FaultSearch(
                self._fault_teacher, language, settings.seed, settings.effort
            )
        self._sample = Sample(self._teacher, examples, settings.seed)
        self._milestones: list[DFA] = []

    def result(self) -> LStarResult:
        learner, symbols = self._learner, self._teacher.symbols
        if self._search:
            with self._clock.until(_FIRST_SEARCH):
                self._search.try_short_words()
                self._search.try_words(self._examples)
                self._search.try_the_language()
        stop_reason, regular, reason = self._learn()
        if not learner.hypotheses:  # Not even the first table was filled.
            delta = np.zeros((1, len(symbols)), int)
            learner.hypotheses.append(DFA(symbols, delta, np.array([self._accepts_empty])))
        has_intended = self._search is not None
        index, fit, faults = self._faults(stop_reason == "converged")
        if stop_reason == "converged" and (word := self._late_counterexample()) is not None:
            regular, reason = False, self._refuted_by(word)
        teachers = {self._teacher, self._fault_teacher}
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

    def _learn(self) -> tuple[StopReason, bool, str]:
        """Why learning stopped, whether the last hypothesis counts as regular, and why."""
        learner = self._learner
        try:
            oracle = self._oracle()
            learner.learn(oracle, self._on_refuted)
        except OutOfTimeError:
            refuted = len(learner.counterexamples) == len(learner.hypotheses) > 0
            state = "has a counterexample" if refuted else "is not fully tested"
            return "time_limit", False, f"time ran out, and the last hypothesis {state}"
        except StateLimitError as error:
            return "state_limit", False, f"the network needs {error}; it may not be regular"
        except NoSplitError:
            return (
                "state_limit",
                False,
                "the abstraction cannot split states that differ by rounding",
            )
        finally:
            with self._clock.until(grace=_GRACE / 3):
                self._teacher.audit()
        dfa = learner.hypotheses[-1]
        if len(dfa.delta) > 1 or oracle.proved:
            return "converged", True, oracle.evidence()
        # Tests that all got one answer say nothing of where the language's border lies.
        verb, other = ("accept", "reject") if dfa.accepting[0] else ("reject", "accept")
        reason = (
            f"no {other}ed word was found: the network {verb}s every word that was tried; "
            f"if it {other}s some word, give that as an example"
        )
        if isinstance(self._teacher, ClassifierOracle):  # As `"ab" in word` is never true.
            reason += ", and mind that classify gets each word as a tuple of symbols"
        return "converged", False, reason

    def _late_counterexample(self) -> Code | None:
        """A word that refutes the result, among those that its own tests never looked at."""
        dfa, found = self._learner.hypotheses[-1], []
        with self._clock.until(grace=_GRACE):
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

    def _oracle(self) -> EquivalenceOracle:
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
        if self._milestones and len(dfa.delta) < _MILESTONE_GROWTH * len(
            self._milestones[-1].delta
        ):
            return
        self._milestones.append(dfa)
        if self._search:
            self._seek_faults(self._search)
        elif len(self._milestones) % _SAMPLED_AT_ONCE == 0:
            self._sample.add_tests(self._milestones[-_SAMPLED_AT_ONCE:])

    def _seek_faults(self, search: FaultSearch) -> None:
        """A table with more states than the language must hold a fault."""
        search.try_words(self._learner.table.some_words(_TABLE_WORDS))
        search.try_hypothesis(self._learner.hypotheses[-1])

    def _faults(self, converged: bool) -> tuple[int | None, float | None, tuple[Fault, ...]]:
        """The simplest hypothesis and its fit, unless a language is intended, and the faults."""
        learner = self._learner
        if self._search:
            with self._clock.until(grace=_GRACE):
                self._search.try_words(learner.counterexamples)
                self._seek_faults(self._search)
            return None, None, self._search.faults()
        if converged and not has_rival(learner.hypotheses):
            return len(learner.hypotheses) - 1, 1.0, ()
        with self._clock.until(grace=_GRACE * 2 / 3):
            sampled = len(self._milestones) - len(self._milestones) % _SAMPLED_AT_ONCE
            self._sample.add_tests([*self._milestones[sampled:], learner.hypotheses[-1]])
        if (chosen := self._sample.choose(learner.hypotheses)) is None:
            return None, None, ()
        index, fit = chosen
        if not (later := learner.counterexamples[index:]):
            return index, fit, ()
        simplest = learner.hypotheses[index]
        search = self._search = FaultSearch(self._teacher, simplest, self._settings.seed, 1)
        with self._clock.until(grace=_GRACE):
            times = [refutation.seconds for refutation in learner.refutations[index:]]
            search.try_words(later[::-1], shorten=False, seconds=times[::-1])
            self._seek_faults(search)
        return index, fit, search.faults()


def _teacher(network: Acceptor | Classifier, clock: Clock, cache_bytes: int) -> MembershipOracle:
    if isinstance(network, Acceptor):
        return StateGraph(network, clock, cache_bytes)
    return ClassifierOracle(network, clock, cache_bytes)
