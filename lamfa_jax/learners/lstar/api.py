"""`extract_lstar`: from a network that accepts or rejects words to an automaton."""

import importlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.table import Word
from lamfa_jax.learners.lstar import arguments, codes
from lamfa_jax.learners.lstar.batching import Clock, OutOfTimeError
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.equivalence import (
    DefaultOracle,
    EquivalenceOracle,
    PaperOracle,
    SamplingOracle,
)
from lamfa_jax.learners.lstar.fault_finder import GRACE, FaultFinder
from lamfa_jax.learners.lstar.faults import FaultSearch
from lamfa_jax.learners.lstar.learning import Learner
from lamfa_jax.learners.lstar.membership import CACHE_BYTES, ClassifierOracle, MembershipOracle
from lamfa_jax.learners.lstar.state_graph import StateGraph
from lamfa_jax.progress import Progress
from lamfa_jax.results.result import LStarResult, LStarSettings, StopReason
from lamfa_jax.results.summary import show_word
from lamfa_jax.teachers.acceptor import Acceptor, Classifier


# Warnings of overflow would bury the error about NaN, and a saturated gate is harmless.
@np.errstate(over="ignore", invalid="ignore")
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
    teachers = [teacher := _teacher(acceptor, clock, CACHE_BYTES)]
    learner = Learner(teacher, settings.max_states, as_in_paper=method != "auto")
    search = None
    if language is not None:
        # With another cache, so that not even rounding passes from there to the learner.
        teachers.append(_teacher(acceptor, clock, CACHE_BYTES // 4))
        search = FaultSearch(teachers[-1], language, settings.seed, settings.effort)
    finder = FaultFinder(learner, words, search, settings.seed)

    def on_refuted() -> None:
        if progress:
            progress("learning", learner.hypotheses[-1].num_states, settings.max_states)
        finder.on_refuted()

    finder.start()
    oracle = _oracle(teacher, words, settings)
    stop_reason, doubt = _learn(learner, oracle, on_refuted)
    dfa = learner.hypotheses[-1]
    simplest, fit, faults = finder.finish(stop_reason == "converged")
    if stop_reason == "converged":
        late = finder.late_counterexample()
        doubt = _one_sided(dfa, acceptor, oracle) if late is None else _refuted(dfa, late, method)
    return LStarResult(
        dfa=dfa,
        verdict="approximate" if doubt else "regular",
        verdict_reason=doubt or oracle.evidence(),
        stop_reason=stop_reason,
        hypotheses=tuple(learner.hypotheses),
        counterexamples=tuple(codes.decode(x, dfa.symbols) for x in learner.counterexamples),
        refutations=tuple(learner.refutations),
        faults=faults,
        has_intended=language is not None,
        simplest=simplest,
        simplest_fit=fit,
        settings=settings,
        queries=sum(each.queries for each in teachers),
        model_calls=sum(each.calls for each in teachers),
        seconds=clock.seconds,
    )


def _teacher(network: Acceptor | Classifier, clock: Clock, cache_bytes: int) -> MembershipOracle:
    if isinstance(network, Acceptor):
        return StateGraph(network, clock, cache_bytes)
    return ClassifierOracle(network, clock, cache_bytes)


def _oracle(
    teacher: MembershipOracle, examples: Sequence[Code], settings: LStarSettings
) -> EquivalenceOracle:
    if settings.method == "paper" and isinstance(teacher, StateGraph):
        return PaperOracle(teacher, examples, settings.seed, settings.effort)
    kind = SamplingOracle if settings.method == "random" else DefaultOracle
    return kind(teacher, examples, settings.seed, settings.effort)


def _learn(
    learner: Learner, oracle: EquivalenceOracle, on_refuted: Callable[[], None]
) -> tuple[StopReason, str | None]:
    """Why learning stopped and, if at a limit, what that means for the last hypothesis."""
    try:
        learner.learn(oracle, on_refuted)
    except OutOfTimeError:
        refuted = len(learner.counterexamples) == len(learner.hypotheses)
        state = "has a counterexample" if refuted else "is not fully tested"
        return "time_limit", f"time ran out, and the last hypothesis {state}"
    except StateLimitError as error:
        return "state_limit", f"the network needs {error}; it may not be regular"
    finally:
        with learner.teacher.clock.until(grace=GRACE / 3):
            learner.teacher.audit()
    return "converged", None


def _one_sided(dfa: DFA, network: Acceptor | Classifier, oracle: EquivalenceOracle) -> str | None:
    """Tests that all got one answer, the empty word aside, never met the language's border."""
    labels = dfa.accepting[dfa.delta]
    if oracle.exhaustive() or labels.any() != labels.all():
        return None
    verb, other = ("accept", "reject") if labels.all() else ("reject", "accept")
    aside = " but the empty one" if dfa.accepting[0] != labels.all() else ""
    reason = (
        f"no {other}ed word was found{aside}: the network {verb}s every {'other ' * bool(aside)}"
        f"word that was tried; if it {other}s some word, give that as an example"
    )
    if isinstance(network, Classifier):  # As `"ab" in word` is never true.
        reason += ", and mind that classify gets each word as a tuple of symbols"
    return reason


def _refuted(dfa: DFA, code: Code, method: str) -> str:
    """The learner is not told of the word, since an intended language must not steer it."""
    word = codes.decode(code, dfa.symbols)
    ours, theirs = ("accepts", "rejects") if dfa.accepts(word) else ("rejects", "accepts")
    advice = "" if method == "auto" else ' to method "auto"'
    return (
        f"it passed the learner's tests, but {ours} {show_word(word, dfa.symbols)}, which the "
        f"network {theirs}; to learn it, give it as an example{advice}"
    )
