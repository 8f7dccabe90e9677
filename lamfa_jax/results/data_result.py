"""The result of learning from a user's sequences, and what any run on them says of them."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lamfa_jax.automata.table import Word
from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import Row, counted, first_rows, percent, show_word

METHOD = "passive"
HELD_OUT_FILE = "held_out.jsonl"  # A list of symbols on each line.
HELD_OUT_SHARE = 0.2
MAX_HELD_OUT = 10_000

_SHOWN_OUTLIERS, _SHOWN_LINES = 10, 5
_STOPS = {
    "time_limit": "time ran out, so rarer steps are not placed with care",
    "state_limit": "the sequences want more states than max_states allows",
}


@dataclasses.dataclass(frozen=True)
class Outlier:
    """A sequence of the data that the rule leaves out."""

    word: Word
    lines: tuple[int, ...]  # From 1. In a log, the first row of each such group.

    def describe(self, symbols: Sequence[str]) -> str:
        shown, more = self.lines[:_SHOWN_LINES], len(self.lines) - _SHOWN_LINES
        lines = ", ".join(map(str, shown)) + f" and {more:,} more" * (more > 0)
        return f"line{'s' * (len(shown) > 1)} {lines}: {show_word(self.word, symbols)}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataFigures:
    """The field `data` of result.json."""

    reading: dict[str, Any] | None  # The reading flags, with all that was worked out filled in.
    max_len: int
    trained: int
    trained_rejected: int
    held_out: int
    held_out_rejected: int
    outliers: tuple[Outlier, ...] = ()
    # Nats. For each held-out sequence that was rejected, its most surprising forbidden step...
    held_out_peaks: tuple[float, ...] = ()
    tolerance: float = 0.0  # ...and the surprisal up to which `lamfa check` lets such steps pass.
    # [Q, V + 1] for the steps of `pdfa`. If it is given, it stands for surprisal in those two.
    novelty: tuple[tuple[float, ...], ...] = ()

    def outlier_rows(self, symbols: Sequence[str]) -> Iterator[Row]:
        if self.outliers:
            count = sum(len(outlier.lines) for outlier in self.outliers)
            yield "outliers", f"the rule leaves out {counted(count, 'sequence')}"
            shown = [outlier.describe(symbols) for outlier in self.outliers]
            yield from first_rows("", shown, _SHOWN_OUTLIERS)

    def tolerance_rows(self) -> Iterator[Row]:
        if self.tolerance:
            count = sum(peak > self.tolerance for peak in self.held_out_peaks)
            passing = "lets the least surprising forbidden steps pass"
            yield (
                "check",
                f"{passing}, and so flags {percent(count / self.held_out)} of the held out",
            )


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class DataResult(Result):
    """A rule that was learned with no network. Its `fit` is to the sequences themselves."""

    data: DataFigures

    @property
    def outliers(self) -> tuple[Outlier, ...]:
        """The rule accepts every other sequence that it was learned from."""
        return self.data.outliers

    def _fault_rows(self) -> Iterator[Row]:
        return self.data.outlier_rows(self.dfa.symbols)

    def detail_rows(self) -> Iterator[Row]:
        if total := self.data.held_out:
            share = percent(self.data.held_out_rejected / total)
            yield "held out", f"rules learned without them reject {share} of {total:,} sequences"
        yield from self.data.tolerance_rows()
        if self.stop_reason in _STOPS:
            yield "stopped", f"{self.stop_reason}: {_STOPS[self.stop_reason]}"
        yield from (("note", note) for note in self.notes)
        yield "time", f"{self.seconds:.1f} s, with no network"


def held_out_file(words: Iterable[Word]) -> bytes:
    return "".join(json.dumps(word, ensure_ascii=False) + "\n" for word in words).encode()
