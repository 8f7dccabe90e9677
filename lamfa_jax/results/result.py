"""The two kinds of result, of a language model and of a classifier, and the evidence in them."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import RegexResult, to_regex
from lamfa_jax.automata.table import Word
from lamfa_jax.results.base import BaseResult
from lamfa_jax.results.base import StopReason as StopReason
from lamfa_jax.results.base import Verdict as Verdict
from lamfa_jax.results.summary import Row, counted, first_rows, percent, show_word

_NEGLIGIBLE = 0.001
_SHOWN_DISAGREEMENTS = 2
_SHOWN_FAULTS = 5  # Of each kind.
_SHOWN_SIZES = 12
_SHORT_REGEX, _FEW_STATES = 200, 30
_STOPS = {
    "time_limit": "the search ran out of time, so a longer one may do better",
    "state_limit": "the search wanted more states than max_states allows",
    "sample_limit": "more samples (num_samples, max_nodes) may change the result",
}
NDCG_RANKS = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrontierPoint:
    """The best automaton found with `num_states` probabilistic states."""

    num_states: int
    kl: float  # From the model, in nats per string, on the same fresh samples as `Fit.kl`.
    dfa: DFA
    pdfa: PDFA


@dataclasses.dataclass(frozen=True, kw_only=True)
class Disagreement:
    """A word that just one of the model and the automaton allows."""

    word: Word
    position: int  # From 0, of the first step that one of them forbids; len(word) is stopping.
    model_allows: bool
    model_log_prob: float  # Nats, stopping included; may be -inf.

    def describe(self, symbols: Sequence[str]) -> str:
        """For a person, and so with the symbols counted from 1."""
        stops = self.position == len(self.word)
        step = "stopping there" if stops else f"symbol {self.position + 1}"
        allows, forbids = ("model", "automaton") if self.model_allows else ("automaton", "model")
        word = show_word(self.word, symbols)
        return f"{word}: the {allows} allows it, the {forbids} forbids {step}"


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

    def describe(self) -> str:
        return (
            f"at most {percent(self.missed)} of the model's strings are rejected, and "
            f"{percent(self.extra)} of the rule's forbidden "
            f"(to length {self.length:,}, with {100 * self.confidence:g}% confidence)"
        )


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
    stop: str | None = None  # For a model of text, the string before which a word also ends.

    def describe_tokens(self) -> str:
        start = "no start token" if self.bos_id is None else f"start id {self.bos_id}"
        ends = ", ".join(map(str, self.eos_ids))
        end = f"end id{'s' * (len(self.eos_ids) > 1)} {ends}" if ends else "no end token"
        start += " (assumed)" * ("bos_id" in self.assumed)
        end += " (assumed)" * ("eos_id" in self.assumed)
        length = "" if self.length is None else f"; words end at length {self.length}"
        return f"{start}; {end}{length}"


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Result(BaseResult):
    """An automaton extracted from a language model, with the evidence for it."""

    FORMAT = "lamfa-result"

    pdfa: PDFA
    regex: str | None
    regex_reason: str | None  # Why there is no regex, or how it spells long symbols.
    frontier: tuple[FrontierPoint, ...]  # By size.
    disagreements: tuple[Disagreement, ...]  # Shortest first.
    agreement: tuple[Agreement, ...]  # By length.
    fit: Fit
    cut: float  # The model allows a step whose probability is above this: the largest of `cuts`.
    notes: tuple[str, ...]  # Further sentences for the summary.
    settings: Settings
    hidden_states: tuple[HiddenState, ...] = ()  # A few hundred, for a picture.
    cuts: tuple[float, ...] = ()  # For each of `dfa.symbols`, then for stopping; or all are `cut`.
    bounds: Bounds | None = None

    def _size(self) -> str:
        states, weighted = self.dfa.num_states, self.pdfa.num_states
        return f"{states:,}" + f" ({weighted:,} with probabilities)" * (states != weighted)

    def detail_rows(self) -> Iterator[Row]:
        fit, settings = self.fit, self.settings
        accepted = f"accepts {percent(fit.coverage)} of the model's samples"
        yield "fit", f"KL {fit.kl:.3g} nats per string; {accepted}"
        if self.bounds:
            yield "bounds", self.bounds.describe()
        yield "cut", self._describe_cut()
        if fit.truncated >= _NEGLIGIBLE:
            limit = f"max_len={settings.max_len}"
            yield "cut short", f"{percent(fit.truncated)} of the samples reached {limit} unfinished"
        if fit.outside_mass >= _NEGLIGIBLE:
            mass = f"{percent(fit.outside_mass)} of the model's mass per step"
            yield "outside", f"{mass} is on tokens outside the alphabet"
        found = [disagreement.describe(self.dfa.symbols) for disagreement in self.disagreements]
        yield from first_rows("disagree", found, _SHOWN_DISAGREEMENTS)
        if self.stop_reason != "converged":
            yield "stopped", f"{self.stop_reason}: {_STOPS[self.stop_reason]}"
        if settings.used_is_valid:
            yield "selection", "the paper's rule, by valid rate: it saw the true language"
        yield from (("note", note) for note in self.notes)
        yield "tokens", settings.describe_tokens()
        if settings.stop is not None:
            if fit.truncated > 0.5:
                yield "", "most words go on: raise max_len, or give a stop that comes sooner"
        elif settings.eos_ids and ("eos_id" in settings.assumed or fit.truncated > 0.5):
            yield "", "if the model has no end token, pass eos_id=None, and length=n for words of n"
        calls = counted(self.model_calls, "model call")
        yield "time", f"{self.seconds:.1f} s and {calls}, by method {settings.method}"

    def _describe_cut(self) -> str:
        cost = f"hold {percent(self.fit.cut_mass)} of the model's mass per step"
        if not self.cut > 0:
            return f"forbidden steps {cost}" if self.fit.cut_mass > 0 else "none"
        low, high = f"{min(self.cuts, default=self.cut):.2g}", f"{self.cut:.2g}"
        cut = high if low == high else f"{low} to {high}, by symbol,"
        return f"steps at or below probability {cut} are forbidden; they {cost}"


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

    def describe(self, symbols: Sequence[str]) -> str:
        verb = "accepts" if self.accepted else "rejects"
        return f"{verb} {show_word(self.word, symbols)}, after {self.seconds:.2f} s"


@dataclasses.dataclass(frozen=True, kw_only=True)
class LStarSettings:
    """The arguments of `extract_lstar` that describe the search."""

    method: str
    seed: int
    time_limit: float | None
    max_states: int
    effort: int


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class LStarResult(BaseResult):
    """An automaton learned from a classifier, with every hypothesis on the way to it."""

    FORMAT = "lamfa-lstar-result"

    hypotheses: tuple[DFA, ...]  # In order, and each minimal. The last is `dfa`.
    counterexamples: tuple[Word, ...]  # Number i refutes hypothesis i.
    refutations: tuple[Refutation, ...]  # One for each counterexample.
    faults: tuple[Fault, ...]  # Against the intended language, or else the simplest hypothesis.
    has_intended: bool  # Which of the two it is.
    simplest: int | None  # With no intended language: the small hypothesis that fits nearly all.
    simplest_fit: float | None  # The mean of its accuracy on accepted and on rejected words.
    settings: LStarSettings
    queries: int  # Words whose label was asked for, of the network or of the cache.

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

    def _regex_rows(self) -> Iterator[Row]:
        """The long regex of a hypothesis known to be unfinished would only bury the faults."""
        if self.verdict == "approximate" and (size := len(self.regex or "")) > _SHORT_REGEX:
            yield "regex", f"{size:,} characters, not shown"
        else:
            yield from super()._regex_rows()

    def fault_heading(self) -> str | None:
        """What the faults are measured against, or None if there is nothing to say."""
        if self.has_intended:
            found = "the shortest words found" if self.faults else "no word was found"
            return f"{found} on which the network leaves the intended language"
        if self.simplest is None or not self.faults:
            return None
        dfa = self.hypotheses[self.simplest]
        pattern = to_regex(dfa, _SHORT_REGEX).pattern if dfa.num_states <= _FEW_STATES else None
        rule = " ".join(filter(None, [pattern, "with", counted(dfa.num_states, "state")]))
        fit = f"fits {percent(self.simplest_fit or 0)} of a sample"
        return f"hypothesis {self.simplest}, {rule}, {fit}, but not these words"

    def _fault_rows(self) -> Iterator[Row]:
        if heading := self.fault_heading():
            yield "faults", heading
        for accepted in (True, False):
            found = [x.describe(self.dfa.symbols) for x in self.faults if x.accepted == accepted]
            yield from first_rows("", found, _SHOWN_FAULTS)

    def detail_rows(self) -> Iterator[Row]:
        if self.stop_reason != "converged":
            yield "stopped", f"{self.stop_reason}: the result is the last full hypothesis"
        sizes = [f"{dfa.num_states}" for dfa in self.hypotheses]
        count = f"{len(sizes):,} hypothes{'i' if len(sizes) == 1 else 'e'}s"
        if len(sizes) > _SHOWN_SIZES:
            sizes[_SHOWN_SIZES - 2 : -1] = ["..."]
        yield "learning", f"{count}, of {', '.join(sizes)} state{'s' * (sizes != ['1'])}"
        cost = f"{self.queries:,} queries and {self.model_calls:,} model calls"
        yield "time", f"{self.seconds:.2f} s, {cost}, by method {self.settings.method}"
