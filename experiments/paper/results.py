"""A set of records, looked up by cell, and the way that their figures are printed."""

import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from experiments.paper.grid import LANGUAGES, MODELS
from experiments.paper.plan import CURVES, METHODS, NETWORK
from experiments.paper.records import OURS, Automaton, Cell, Record

ABSENT = "–"
MAIN_PARTS = (NETWORK, *METHODS, CURVES)  # Those of a run with no flags.
Row = tuple[str, str]  # (language, model)


@dataclasses.dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


class Results:
    def __init__(self, found: Iterable[Record]) -> None:
        self._by_key = {(record.cell, record.part): record for record in found}
        for key, record in self._by_key.items():
            network = self._by_key.get((record.cell, NETWORK), record)
            if record.settings.get("training") != network.settings.get("training"):
                error = "it was measured on a network with other settings"
                self._by_key[key] = dataclasses.replace(record, error=error)
        self.dependency = {r.cell.language: r.dependency for r in self._by_key.values()}
        self.records = sorted(self._by_key.values(), key=self._place)
        self.failures = [record for record in self.records if record.error]
        self.languages = list(dict.fromkeys(r.cell.language for r in self.records))
        self.models = sorted({r.cell.model for r in self.records}, key=lambda m: _rank(m, MODELS))

    def _place(self, record: Record) -> tuple[Any, ...]:
        cell = record.cell
        language = self.dependency[cell.language] != "local", _rank(cell.language, LANGUAGES)
        part = _rank(record.part, MAIN_PARTS)
        return language, _rank(cell.model, MODELS), cell.recipe, cell.seed, part

    def cells(self, recipe: str = OURS, part: str | None = None) -> list[Cell]:
        """Local languages first."""
        chosen = (r for r in self.records if r.cell.recipe == recipe and part in (None, r.part))
        return list(dict.fromkeys(record.cell for record in chosen))

    def rows(self, recipe: str = OURS) -> list[Row]:
        return list(dict.fromkeys((cell.language, cell.model) for cell in self.cells(recipe)))

    def seeds(self, recipe: str = OURS) -> list[int]:
        return sorted({cell.seed for cell in self.cells(recipe)})

    def record(self, cell: Cell, part: str) -> Record | None:
        return self._by_key.get((cell, part))

    def get(self, cell: Cell, part: str) -> Any:
        """The part's `Network`, `Automaton` or `Curves`; None if it failed or was not run."""
        record = self.record(cell, part)
        if record is None or record.error:
            return None
        return record.network or record.automaton or record.curves

    def over_seeds(self, row: Row, part: str, recipe: str = OURS) -> list[Any]:
        found = (self.get(Cell(*row, recipe, seed), part) for seed in self.seeds(recipe))
        return [figures for figures in found if figures]

    def failed_seeds(self, row: Row, part: str) -> list[int]:
        cells = (record.cell for record in self.failures if record.part == part)
        return [c.seed for c in cells if (c.language, c.model, c.recipe) == (*row, OURS)]

    def incomplete(self) -> list[Cell]:
        """Those of the rows and seeds in the tables that lack a record, as after a kill."""
        cells = (Cell(*row, OURS, seed) for row in self.rows() for seed in self.seeds())
        return [c for c in cells if not all(self.record(c, x) for x in (NETWORK, *METHODS))]

    def mixed(self) -> list[Row]:
        """The rows in which the seeds of a part differ in more than their seed."""
        first: dict[tuple[str, ...], Any] = {}
        rows = []
        for record in self.records:
            cell, settings = record.cell, _without_seeds(record.settings)
            key = cell.language, cell.model, cell.recipe, record.part
            if not record.error and first.setdefault(key, settings) != settings:
                rows.append((cell.language, cell.model))
        return list(dict.fromkeys(rows))

    def total_seconds(self, cell: Cell) -> float | None:
        """Training, and every part of a run with no flags."""
        if not (network := self.get(cell, NETWORK)):
            return None
        parts = (self.record(cell, part) for part in MAIN_PARTS)
        return network.training_seconds + sum(record.seconds for record in parts if record)


def _without_seeds(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _without_seeds(value) for key, value in settings.items() if key != "seed"}


def _rank(name: str, known: Iterable[str]) -> tuple[int, str]:
    return [*known, name].index(name), name


def rate(value: float) -> str:
    """A percentage. Only all is "100"."""
    return "100" if value >= 100 else f"{min(value, 99.99):.2f}"


def spread(values: Sequence[float], digits: int = 2, *, percent: bool = False) -> str:
    """The mean, and the standard deviation where the values differ."""
    if not values:
        return ABSENT
    if not all(map(math.isfinite, values)):
        return str(sum(values))
    mean = statistics.fmean(values)
    text = rate(mean) if percent else f"{mean:.{digits}f}"
    if len(set(values)) == 1:
        return text
    return f"{text}±{statistics.stdev(values):.{digits}f}"


def exact_count(found: Sequence[Automaton]) -> str:
    """With those that the empty string alone keeps from being exact, as in "3+1ε/5"."""
    nearly = sum(x.only_empty for x in found)
    return f"{sum(x.exact for x in found)}{f'+{nearly}ε' * bool(nearly)}/{len(found)}"


def span(values: Sequence[int]) -> str:
    """A whole number, or the range of several."""
    if not values:
        return ABSENT
    return f"{values[0]:,}" if len(set(values)) == 1 else f"{min(values):,}–{max(values):,}"
