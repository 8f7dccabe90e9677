"""How far a model is from its intended rule. docs/audit.md explains each figure."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from lamfa_jax import views
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.results import records, storage
from lamfa_jax.results.answers import PromptShare, prompt_rows
from lamfa_jax.results.base import StopReason
from lamfa_jax.results.summary import Row, counted, first_rows, format_rows, percent, show_word

PICTURE, REPORT = "audit.svg", "report.html"
_SHOWN = 5
_NOTABLE = 0.001  # A share that the summary mentions.
_LENGTH_BANDS = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Violation:
    """A word that the model writes and the rule forbids."""

    word: Word
    position: int  # Of the first illegal step, from 0. At `len(word)`, it stops too soon.
    log_prob: float  # The model's, in nats.
    state: int  # The rule's, before that step.
    ended: bool  # If not, it is a prefix, and `log_prob` is that of all words that begin so.

    @property
    def symbol(self) -> str | None:
        """The illegal step; None is stopping."""
        return self.word[self.position] if self.position < len(self.word) else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class MissingEdge:
    """A legal step that the model all but never takes."""

    state: int
    symbol: str | None  # None is stopping.
    probability: float  # The model's mean, in that state.


@dataclasses.dataclass(frozen=True, kw_only=True)
class FalseEdge:
    """An illegal step that the model takes."""

    state: int
    symbol: str | None
    probability: float
    share: float  # Of all samples: those that leave the rule here.
    prefix: Word  # After which the most do.


@dataclasses.dataclass(frozen=True, kw_only=True)
class StateTests:
    """Those of Vafa et al. (2024). A figure is None if no pair defines it."""

    compression: float | None
    precision: float | None  # Of distinction.
    recall: float | None
    pairs: int
    threshold: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class NextSteps:
    """The model's next step, after legal prefixes of one length."""

    length: int
    prefixes: int
    top_legal: float  # The share of them after which its likeliest step is legal.
    legal_mass: float  # Its mean probability of a legal step.


@dataclasses.dataclass(frozen=True)
class Probe:
    """Accuracies on `held_out` prefixes, of telling the rule's state from one layer."""

    layer: int
    accuracy: float
    control: float  # The same probe, with the states shuffled.
    last_symbol: float  # A guess from the last symbol alone.
    held_out: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditSettings:
    """The arguments as used."""

    max_len: int
    num_samples: int
    seed: int
    min_prob: float
    threshold: float
    time_limit: float | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Conformance:
    """The probability that a sample ends within `max_len` and obeys the rule."""

    conformance: float
    conformance_bounds: tuple[float, float]  # Certain. If words end, at any greater `max_len` too.
    conformance_interval: tuple[float, float]  # With 95% confidence.
    unfinished: float  # Still legal, but cut off.
    outside: float  # Leaves the rule by a token that is no symbol.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Figures(Conformance):
    """What a timeline keeps of an audit."""

    num_false_edges: int
    num_missing_edges: int
    state_tests: StateTests | None  # This and the next two are empty if time or samples were short.
    next_steps: tuple[NextSteps, ...]
    probes: tuple[Probe, ...]

    @property
    def top_legal(self) -> float | None:
        """The share of legal top steps, over all lengths."""
        return _pooled(self.next_steps) if self.next_steps else None


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Figures, storage.Stored):
    """A state is a row of `intended`, and has a name in `state_names`."""

    INDEX = storage.RESULT
    FORMAT = "lamfa-audit"

    violations: tuple[Violation, ...]  # Likeliest first.
    false_edges: tuple[FalseEdge, ...]  # By `share`.
    missing_edges: tuple[MissingEdge, ...]  # Least likely first.
    states_reached: int
    notes: tuple[str, ...]
    stop_reason: StopReason
    settings: AuditSettings
    tokens: dict[str, int]  # That the model read, by stage.
    seconds: float
    state_names: tuple[str, ...]
    intended: DFA
    by_prompt: tuple[PromptShare, ...] = ()  # For a Hugging Face model.

    def __post_init__(self, origin: storage.Origin) -> None:
        super().__post_init__(origin)
        places: tuple[Any, ...] = (*self.violations, *self.false_edges, *self.missing_edges)
        states = [place.state for place in places]
        size = len(self.intended.delta)
        if len(self.state_names) != size or not all(0 <= state < size for state in states):
            raise ValueError(f"states and state_names must be those of intended, which has {size}")

    def __repr__(self) -> str:
        edges = f"{self.num_false_edges} false and {self.num_missing_edges} missing edges"
        return f"Audit(conformance={self.conformance:.6g}, {edges})"

    def _repr_html_(self) -> str:
        return views.renderer().to_notebook_html(self)

    @property
    def undecided(self) -> bool:
        """Whether time ran out before conformance was estimated."""
        low, high = self.conformance_interval
        return (
            self.stop_reason != "converged"
            and (low, high) == self.conformance_bounds
            and high - low > _NOTABLE
        )

    def figures(self) -> Figures:
        return Figures(**{x.name: getattr(self, x.name) for x in dataclasses.fields(Figures)})

    def summary(self) -> str:
        """A few lines for a person: how often the rule holds, where it breaks, and the states."""
        low, high = map(percent, self.conformance_bounds)
        least, most = map(percent, self.conformance_interval)
        likely = f"{least} to {most} with 95% confidence, and " * (least != most)
        certain = "for certain" if low == high else f"{likely}{low} to {high} for certain"
        obeys = f"{percent(self.conformance)} of samples ({certain})"
        obeys = f"undecided: {low} to {high} of samples" if self.undecided else obeys
        rows = [("obeys", obeys), *self._edge_rows(), *self._state_rows(), *self.detail_rows()]
        return format_rows(rows)

    def examples(self) -> dict[tuple[int, str | None], Violation]:
        """The likeliest violation at each state and step that has one."""
        return {(x.state, x.symbol): x for x in reversed(self.violations)}

    def detail_rows(self) -> Iterator[Row]:
        """The scope of the figures, and what they cost."""
        yield from prompt_rows(self.by_prompt)
        if self.unfinished >= _NOTABLE:
            cause = f"undecided within {counted(self.settings.max_len, 'symbol')}"
            yield "cut short", f"{percent(self.unfinished)} of samples are {cause}, and not counted"
        if self.outside >= _NOTABLE:
            yield "outside", f"{percent(self.outside)} leave the rule by a token that is no symbol"
        states = counted(self.intended.num_states, "state")
        yield (
            "scope",
            (
                f"it reached {self.states_reached:,} of the rule's {states}, "
                f"in words of up to {counted(self.settings.max_len, 'symbol')}"
            ),
        )
        yield from (("note", note) for note in self.notes)
        if self.stop_reason != "converged":
            yield "stopped", "at the time limit, so some figures are rough or left out"
        yield "cost", f"{counted(sum(self.tokens.values()), 'token')} in {self.seconds:.1f} s"

    def _edge_rows(self) -> Iterator[Row]:
        floor, examples = f"above {self.settings.min_prob:g} after some prefix", self.examples()
        yield "false", f"{counted(self.num_false_edges, 'illegal step')}, of probability {floor}"
        for edge in self.false_edges[:_SHOWN]:
            text = (
                f"{self._step(edge)}: p = {edge.probability:.2g}, {percent(edge.share)} of samples"
            )
            if found := examples.get((edge.state, edge.symbol)):
                word = show_word(found.word, self.intended.symbols) + "..." * (not found.ended)
                text += f", as in {word} (p = {math.exp(found.log_prob):.2g})"
            yield "", text
        yield "missing", f"{counted(self.num_missing_edges, 'legal step')} all but never taken"
        texts = [f"{self._step(x)}: p = {x.probability:.2g}" for x in self.missing_edges[:_SHOWN]]
        yield from first_rows("", texts, _SHOWN)

    def _state_rows(self) -> Iterator[Row]:
        if steps := self.next_steps:
            size = -(-len(steps) // _LENGTH_BANDS)
            bands = (steps[at : at + size] for at in range(0, len(steps), size))
            texts = (f"{percent(_pooled(x))} at {x[0].length}-{x[-1].length}" for x in bands)
            yield "top step", f"legal, by length: {', '.join(texts)}"
        if tests := self.state_tests:
            same, precision, recall = map(share, (tests.compression, tests.precision, tests.recall))
            yield (
                "states",
                f"compression {same}; distinction precision {precision}, recall {recall}",
            )
        if probes := self.probes:
            texts = (f"layer {x.layer} {x.accuracy:.0%} (control {x.control:.0%})" for x in probes)
            yield "probes", f"{', '.join(texts)}; the last symbol alone {probes[0].last_symbol:.0%}"

    def _step(self, edge: FalseEdge | MissingEdge) -> str:
        return f"{step_name(edge.symbol)} in state {self.state_names[edge.state]}"

    @classmethod
    def file_names(cls) -> list[str]:
        """The files that `save` writes beside result.json."""
        return [PICTURE, REPORT]

    def index_fields(self) -> dict[str, Any]:
        return records.encode({x.name: getattr(self, x.name) for x in dataclasses.fields(self)})

    def data_files(self) -> dict[str, Any]:
        return {}

    def pictures(self) -> dict[str, str]:
        return {PICTURE: views.renderer().to_svg(self), REPORT: views.renderer().to_html(self)}


def step_name(symbol: str | None) -> str:
    return "stopping" if symbol is None else repr(symbol)


def share(value: float | None) -> str:
    """A figure that may be undefined."""
    return "n/a" if value is None else percent(value)


def _pooled(steps: tuple[NextSteps, ...]) -> float:
    return sum(x.top_legal * x.prefixes for x in steps) / sum(x.prefixes for x in steps)
