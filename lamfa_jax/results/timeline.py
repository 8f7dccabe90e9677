"""How a model's rule changes along a training run. docs/files.md has the format."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from lamfa_jax import views
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.results import records, storage
from lamfa_jax.results.audit import Figures
from lamfa_jax.results.result import Fit, StopReason, Verdict
from lamfa_jax.results.summary import percent, printable, show_word

PLOT = "watch.svg"
_SHOWN_REGEX = 60


@dataclasses.dataclass(frozen=True, kw_only=True)
class Moment:
    """What was extracted from one checkpoint."""

    step: int
    num_states: int  # The DFA's.
    regex: str | None
    verdict: Verdict
    verdict_reason: str
    stop_reason: StopReason
    fit: Fit
    change: Word | None  # A shortest word on which it differs from the moment before, if any.
    audit: Figures | None = None  # Against the intended rule, if one was given.
    dfa: DFA


@dataclasses.dataclass(frozen=True, repr=False)
class Timeline(storage.Stored):
    """The automata of a training run's checkpoints, by step."""

    INDEX = storage.TIMELINE
    FORMAT = "lamfa-watch"

    moments: tuple[Moment, ...]

    def __post_init__(self, origin: storage.Origin) -> None:
        super().__post_init__(origin)
        if not self.moments:
            raise ValueError("there are no checkpoints")

    def __repr__(self) -> str:
        return f"Timeline({len(self.moments)} checkpoints, last change at step {self.settled_at})"

    def _repr_svg_(self) -> str:
        return views.renderer().to_svg(self)

    @property
    def settled_at(self) -> int:
        """The first step that has the last checkpoint's language and keeps it."""
        return new_languages(self.moments)[-1].step

    def summary(self) -> str:
        """A table with a row for each checkpoint."""
        rows = [table_row(moment, first=not index) for index, moment in enumerate(self.moments)]
        return "\n".join([heading(self.moments[0]), *rows, conclusion(self)])

    def index_fields(self) -> dict[str, Any]:
        return records.encode({"settled_at": self.settled_at, "moments": self.moments})

    def data_files(self) -> dict[str, Any]:
        return {f"step-{moment.step}.json": moment.dfa for moment in new_languages(self.moments)}

    def pictures(self) -> dict[str, str]:
        return {PLOT: self._repr_svg_()}


def load_timeline(folder: storage.Folder) -> Timeline:
    """As `load_result`, for what a timeline's `save` or `lamfa watch` wrote."""
    with storage.reading(folder, storage.TIMELINE) as (data, origin):
        timeline = records.decode(Timeline, data, "")
    timeline.remember(origin)
    return timeline


def new_languages(moments: Sequence[Moment]) -> list[Moment]:
    """The first moment, and those at which the language changes."""
    return [moments[0], *(moment for moment in moments[1:] if moment.change is not None)]


def short_regex(moment: Moment, width: int = _SHOWN_REGEX) -> str:
    """The regex on one line, cut short if need be."""
    text = "(no short regex)" if moment.regex is None else printable(moment.regex)
    return text if len(text) <= width else text[: width - 3] + "..."


def change_in_words(moment: Moment) -> str:
    """How the language differs from that of the moment before; empty if it does not."""
    if moment.change is None:
        return ""
    verb = "accepts" if moment.dfa.accepts(moment.change) else "rejects"
    return f"now {verb} {show_word(moment.change, moment.dfa.symbols)}"


def heading(first: Moment) -> str:
    audited = "    obeys  false  missing  " * bool(first.audit)
    return f"   step  states        KL  accepted  {audited}verdict      language"


def table_row(moment: Moment, *, first: bool) -> str:
    """The moment's line under `heading`."""
    notes = [change_in_words(moment), moment.stop_reason * (moment.stop_reason != "converged")]
    language = short_regex(moment) if first or moment.change is not None else "same"
    if any(notes):
        language += f"  ({'; '.join(filter(None, notes))})"
    fit = f"{moment.fit.kl:>8.3g}  {percent(moment.fit.coverage):>8}"
    if audit := moment.audit:
        edges = f"{audit.num_false_edges:>5}  {audit.num_missing_edges:>7}"
        fit += f"  {percent(audit.conformance):>9}  {edges}"
    return f"{moment.step:>7}  {moment.num_states:>6}  {fit}  {moment.verdict:<11}  {language}"


def conclusion(timeline: Timeline) -> str:
    """One sentence on when the last language appeared."""
    if len(timeline.moments) == 1:
        return "There is only one checkpoint."
    if timeline.settled_at == timeline.moments[-1].step:
        return "The language changed at the last checkpoint."
    return f"The language is the same from step {timeline.settled_at} on."
