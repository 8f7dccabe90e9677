"""The records that an extraction returns."""

import dataclasses
import functools
import os
from typing import Literal

from lamfa_jax import views
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import RegexResult, to_regex
from lamfa_jax.automata.table import Word

Verdict = Literal["regular", "approximate"]
StopReason = Literal["converged", "time_limit", "state_limit", "sample_limit"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrontierPoint:
    """The best automaton found with `num_states` probabilistic states."""

    num_states: int
    kl: float  # From the model, in nats per string, on the samples it was fitted to.
    dfa: DFA
    pdfa: PDFA


@dataclasses.dataclass(frozen=True, kw_only=True)
class Disagreement:
    """A word that just one of the model and the automaton allows."""

    word: Word
    position: int  # Index of the first step that one of them forbids; len(word) is stopping.
    model_allows: bool
    model_log_prob: float  # Nats, stopping included; may be -inf.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Agreement:
    """Of the walks on the automaton that reach `length` symbols, how many the model follows."""

    length: int
    walks: int
    share: float  # Up to here, the model allowed just the steps that the automaton allows.


@dataclasses.dataclass(frozen=True, kw_only=True)
class HiddenState:
    """The model's features after one prefix, on their first two principal components."""

    x: float
    y: float
    state: int  # Of the result's DFA, after that prefix.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fit:
    """How close the automaton is to the model, on fresh samples from the model."""

    kl: float  # Nats per string.
    wer: float  # Share of prefixes at which the two likeliest next steps differ.
    ndcg: float  # NDCG of the automaton's five likeliest next steps; 1 is best.
    coverage: float  # Share of the samples that the automaton accepts.
    cut_mass: float  # The model's mean probability, per step, of what hardening forbade.
    outside_mass: float  # The same for tokens outside the alphabet.
    truncated: float  # Share of the samples cut short at `max_len`; never counted as accepted.


@dataclasses.dataclass(frozen=True)
class Bounds:
    """Upper confidence bounds on the rule's errors, on fresh strings up to `length` symbols."""

    missed: float  # Share of the model's strings that the rule rejects, cut-short ones included.
    extra: float  # Share of the rule's strings that the model forbids.
    length: int
    confidence: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of an extraction, with the omitted ones filled in."""

    method: str
    select: str
    seed: int
    num_samples: int
    max_len: int
    length: int | None
    prompt: tuple[int, ...]
    bos_id: int | None
    eos_ids: tuple[int, ...]  # Empty for a model with no end token.
    assumed: tuple[str, ...]  # Which of "bos_id" and "eos_id" neither caller nor model gave.
    min_prob: float | None
    time_limit: float | None
    max_states: int
    max_nodes: int
    used_is_valid: bool  # The paper's selection rule saw the true language.


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """An automaton extracted from a model, with the evidence for it."""

    dfa: DFA
    pdfa: PDFA
    regex: str | None
    regex_reason: str | None  # Why there is no regex, or how it spells long symbols.
    verdict: Verdict
    verdict_reason: str
    stop_reason: StopReason
    frontier: tuple[FrontierPoint, ...]  # By size.
    disagreements: tuple[Disagreement, ...]  # Shortest first.
    agreement: tuple[Agreement, ...]  # By length.
    fit: Fit
    cut: float  # The model allows a step whose probability is above this: the largest of `cuts`.
    notes: tuple[str, ...]  # Further sentences for the summary.
    settings: Settings
    model_calls: int  # Batches sent to the model.
    seconds: float
    hidden_states: tuple[HiddenState, ...] = ()  # A few hundred, for a picture.
    cuts: tuple[float, ...] = ()  # For each of `dfa.symbols`, then for stopping; or all are `cut`.
    bounds: Bounds | None = None

    def __repr__(self) -> str:
        return f"Result(regex={self.regex!r}, states={self.dfa.num_states}, {self.verdict})"

    def _repr_html_(self) -> str:
        return views.renderer().to_notebook_html(self)

    def summary(self) -> str:
        """A few lines for a person."""
        from lamfa_jax.results.summary import summarize  # That module reads results.

        return summarize(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the result, its diagram and its report to `folder`, whole or not at all."""
        from lamfa_jax.results.storage import save_result  # That module builds results.

        save_result(self, folder)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Refutation:
    """How a counterexample was found."""

    accepted: bool  # By the network. The hypothesis says the opposite.
    found_by: str  # The name of the check.
    seconds: float  # Since the start.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fault:
    """A word that the network gets wrong, confirmed by running it again."""

    word: Word
    accepted: bool  # By the network.
    seconds: float  # From the start until it was found.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LStarSettings:
    """The arguments of `extract_lstar` that describe the search."""

    method: str
    seed: int
    time_limit: float | None
    max_states: int
    effort: int


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class LStarResult:
    """An automaton learned from a classifier, with every hypothesis on the way to it."""

    dfa: DFA  # The last hypothesis.
    verdict: Verdict
    verdict_reason: str
    stop_reason: StopReason
    hypotheses: tuple[DFA, ...]  # In order, and each minimal.
    counterexamples: tuple[Word, ...]  # Number i refutes hypothesis i.
    refutations: tuple[Refutation, ...]  # One for each counterexample.
    faults: tuple[Fault, ...]  # Against the intended language, or else the simplest hypothesis.
    has_intended: bool
    simplest: int | None  # With no intended language: the small hypothesis that fits nearly all.
    simplest_fit: float | None  # The mean of its accuracy on accepted and on rejected words.
    settings: LStarSettings
    queries: int  # Words whose label was asked for, of the network or of the cache.
    model_calls: int  # Batches sent to the network.
    seconds: float

    @functools.cached_property
    def _regex(self) -> RegexResult:
        return to_regex(self.dfa)

    @property
    def regex(self) -> str | None:
        """Worked out when first read, since that can take longer than the learning."""
        return self._regex.pattern

    @property
    def regex_reason(self) -> str | None:
        """Why there is no regex, or how it spells long symbols."""
        return self._regex.reason

    def __repr__(self) -> str:
        return f"LStarResult(regex={self.regex!r}, states={self.dfa.num_states}, {self.verdict})"

    def _repr_html_(self) -> str:
        return views.renderer().to_notebook_html(self)

    def summary(self) -> str:
        """A few lines for a person."""
        from lamfa_jax.results.lstar_summary import summarize  # That module reads results.

        return summarize(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the result, its diagram and its report to `folder`, whole or not at all."""
        from lamfa_jax.results.storage import save_result  # That module builds results.

        save_result(self, folder)
