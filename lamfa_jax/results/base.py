"""What every result has: an automaton and a verdict, a summary, and a folder."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from lamfa_jax import views
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.results import records, storage
from lamfa_jax.results.readable import readable
from lamfa_jax.results.summary import Row, format_rows

Verdict = Literal["regular", "approximate"]
StopReason = Literal["converged", "time_limit", "state_limit", "sample_limit"]


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class BaseResult(storage.Stored):
    """Each kind of result adds its evidence, its `settings`, and the rows that tell of them."""

    INDEX = storage.RESULT

    dfa: DFA
    verdict: Verdict
    verdict_reason: str
    stop_reason: StopReason
    settings: Any
    model_calls: int  # Batches sent to the model.
    seconds: float

    if TYPE_CHECKING:  # Fields of one kind, and worked out on demand by the other.

        @property
        def regex(self) -> str | None: ...

        @property
        def regex_reason(self) -> str | None: ...

    @functools.cached_property
    def rule(self) -> str | None:
        """`regex`, or over symbols longer than a character, the same with the symbols set apart."""
        return self.regex and (readable(self.dfa) or self.regex)

    def __repr__(self) -> str:
        rule = f"regex={self.regex!r}, states={self.dfa.num_states}, {self.verdict}"
        return f"{type(self).__name__}({rule})"

    def _repr_html_(self) -> str:
        return views.renderer().to_notebook_html(self)

    def summary(self) -> str:
        """A few lines for a person: the rule, then the evidence for it, then what it cost."""
        rule = [("states", self._size()), ("verdict", f"{self.verdict}: {self.verdict_reason}")]
        return format_rows([*self._regex_rows(), *rule, *self._fault_rows(), *self.detail_rows()])

    def detail_rows(self) -> Iterator[Row]:
        """The rows of the summary that follow the rule and the faults."""
        raise NotImplementedError

    def _regex_rows(self) -> Iterator[Row]:
        if self.regex is None:
            yield "regex", f"none: {self.regex_reason}"
        else:
            yield "regex", self.regex or "(empty: it matches only the empty string)"
            if self.regex_reason:
                yield "", self.regex_reason
            if self.rule != self.regex:
                yield "rule", self.rule or ""

    def _size(self) -> str:
        return f"{self.dfa.num_states:,}"

    def _fault_rows(self) -> Iterator[Row]:
        yield from ()

    @classmethod
    def file_names(cls) -> list[str]:
        """The files that `save` writes beside result.json."""
        data = [cls._archive() + ".npz", "settings.json", "automaton.json"]
        return [*data, "automaton.dot", "automaton.svg", "report.html"]

    @classmethod
    def _archive(cls) -> str:
        """The field that is too large for result.json."""
        return str(storage.FORMATS[cls.INDEX][cls.FORMAT]).removesuffix(".npz")

    def index_fields(self) -> dict[str, Any]:
        """The answer first, and the automata last. Of the archive, only its plain numbers."""
        fields: dict[str, Any] = {"regex": self.regex, "regex_reason": self.regex_reason}
        fields |= {"verdict": self.verdict, "num_states": self.dfa.num_states}
        fields |= {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        fields[self._archive()] = [
            {key: getattr(item, key) for key in ("num_states", "kl") if hasattr(item, key)}
            for item in fields[self._archive()]
        ]
        automata = {name: fields.pop(name) for name in ("dfa", "pdfa") if name in fields}
        return records.encode(fields | automata)

    def data_files(self) -> dict[str, Any]:
        values = (getattr(self, self._archive()), self.settings, self.dfa)
        return dict(zip(self.file_names(), values, strict=False))

    def pictures(self) -> dict[str, str]:
        renderer = views.renderer()
        return {
            "automaton.dot": renderer.to_dot(self.dfa),
            "automaton.svg": renderer.to_svg(self.dfa),
            "report.html": renderer.to_html(self),
        }
