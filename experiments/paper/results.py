"""A set of records, looked up by cell and part."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from experiments.paper.grid import LANGUAGES, MODELS
from experiments.paper.plan import METHODS
from experiments.paper.records import NETWORK, OURS, Cell, Record


class Results:
    def __init__(self, found: Iterable[Record]) -> None:
        self.records = {(r.cell, r.part): r for r in sorted(found, key=_place)}
        for key, record in self.records.items():
            network = self.records.get((record.cell, NETWORK), record)
            if record.settings.get("training") != network.settings.get("training"):
                error = "it was measured on a network with other settings"
                self.records[key] = dataclasses.replace(record, error=error)
        self.dependency = {cell.language: r.dependency for (cell, _), r in self.records.items()}
        self.failures = [record for record in self.records.values() if record.error]

    def cells(self, recipe: str = OURS, **fields: Any) -> list[Cell]:
        """Those with these fields, local languages first."""
        every = dict.fromkeys(cell for cell, _ in self.records if cell.recipe == recipe)
        return [cell for cell in every if fields.items() <= vars(cell).items()]

    def get(self, cell: Cell, part: str) -> Any:
        """The part's `Network`, `Automaton` or `Curves`; None if it failed or was not run."""
        record = self.records.get((cell, part))
        if record is None or record.error:
            return None
        return record.network or record.automaton or record.curves

    def over(self, cells: Iterable[Cell], part: str) -> list[Any]:
        return [figures for cell in cells if (figures := self.get(cell, part))]

    def caveats(self) -> list[str]:
        """What keeps the tables from being those of one whole run."""
        records, seeds = self.records.values(), sorted({cell.seed for cell in self.cells()})
        wanted = dict.fromkeys(dataclasses.replace(c, seed=s) for c in self.cells() for s in seeds)
        parts = (NETWORK, *METHODS)
        missing = [c for c in wanted if any((c, part) not in self.records for part in parts)]
        first: dict[tuple[Cell, str], Any] = {}
        mixed = []
        for record in records:
            cell, settings = dataclasses.replace(record.cell, seed=0), _unseeded(record.settings)
            if not record.error and first.setdefault((cell, record.part), settings) != settings:
                mixed.append(f"{cell.language} {cell.model}")
        found: dict[str, Iterable[object]] = {
            "A trial, and not the paper's grid": (
                f"--steps={r.steps}" for r in records if r.steps is not None
            ),
            "Records are missing, and left out of the means": missing,
            "Seeds with different settings or releases share a mean": mixed,
            "FAILED": (f"{r.cell} ({r.error})" for r in self.failures),
            "Stopped by the time limit": (
                f"{r.cell} {r.part}"
                for r in records
                if r.automaton and r.automaton.stop_reason == "time_limit"
            ),
        }
        named = {what: ", ".join(dict.fromkeys(map(str, items))) for what, items in found.items()}
        return [f"{what}: {names}" for what, names in named.items() if names]


def _place(record: Record) -> tuple[Any, ...]:
    def rank(name: str, known: Iterable[str]) -> tuple[int, str]:
        return [*known, name].index(name), name

    cell, part = record.cell, rank(record.part, (NETWORK, *METHODS))
    language = record.dependency != "local", rank(cell.language, LANGUAGES)
    return language, rank(cell.model, MODELS), cell.recipe, cell.seed, part


def _unseeded(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    return {key: _unseeded(value) for key, value in settings.items() if key != "seed"}
