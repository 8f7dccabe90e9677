"""The tables with a row for each language and model. Published figures are in brackets."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from experiments.paper import published
from experiments.paper.plan import METHODS, NETWORK
from experiments.paper.records import OURS, Automaton, Cell, Network, Scores
from experiments.paper.results import ABSENT, Results, Row, Table, exact_count, rate, span, spread

Column = Callable[[Row], str]
HEADINGS = {"kmeans": "kmeans*", "lamfa": "lamfa*"}  # These select by the true regex.
_SCORED = (NETWORK, *METHODS)


def _table(results: Results, columns: dict[str, Column]) -> Table:
    rows = [
        [results.dependency[row[0]], *row, *(column(row) for column in columns.values())]
        for row in results.rows()
    ]
    headings = [HEADINGS.get(name, name) for name in columns]
    return Table(["dependency", "language", "model", *headings], rows)


def _column(
    results: Results,
    part: str,
    ours: Callable[[list[Any]], str],
    theirs: Callable[[Row], str | None] = lambda row: None,
) -> Column:
    """Our figure over the seeds, the seeds that failed, and the published figure."""

    def column(row: Row) -> str:
        found, failed = results.over_seeds(row, part), results.failed_seeds(row, part)
        texts = [ours(found)] if found else [] if failed else [ABSENT]
        texts += [f"FAILED with seed {', '.join(map(str, failed))}"] if failed else []
        return " ".join(texts + ([f"({theirs(row)})"] if theirs(row) else []))

    return column


def _scores(results: Results, field: str) -> dict[str, Column]:
    percent = field.startswith("valid")

    def column(part: str) -> Column:
        def theirs(row: Row) -> str | None:
            value = getattr(published.figures(*row, part), field)
            return None if value is None else rate(value) if percent else f"{value:.2f}"

        return _column(results, part, _spread_of(field, percent=percent), theirs)

    return {part: column(part) for part in _SCORED}


def _spread_of(field: str, digits: int = 2, *, percent: bool = False) -> Callable[[list[Any]], str]:
    return lambda found: spread([getattr(x, field) for x in found], digits, percent=percent)


def valid(results: Results) -> Table:
    return _table(results, _scores(results, "valid"))


def valid_ood(results: Results) -> Table:
    return _table(results, _scores(results, "valid_ood"))


def cross_entropy(results: Results) -> Table:
    floor = _column(results, NETWORK, _spread_of("floor"))
    return _table(results, {"floor": floor} | _scores(results, "cross_entropy"))


def cross_entropy_ood(results: Results) -> Table:
    floor = _column(results, NETWORK, _spread_of("floor_ood"))
    return _table(results, {"floor": floor} | _scores(results, "cross_entropy_ood"))


def recall(results: Results) -> Table:
    def both(found: list[Automaton]) -> str:
        return " / ".join(_spread_of(x, 1, percent=True)(found) for x in ("recall", "recall_ood"))

    def members(found: list[Automaton]) -> str:
        return spread(
            [x.recall_members for x in found if x.recall_members is not None], percent=True
        )

    columns = {part: _column(results, part, both) for part in METHODS}
    return _table(results, columns | {"auto, of all members": _column(results, "auto", members)})


def exactness(results: Results) -> Table:
    def counts(found: list[Automaton]) -> str:
        return f"{exact_count(found)} exact, {sum(x.verdict == 'regular' for x in found)} regular"

    def theirs(row: Row) -> str | None:
        return "exact" if row in published.EXACT else "no" if row in published.CELLS else None

    columns = {part: _column(results, part, counts) for part in METHODS}
    columns["lamfa"] = _column(results, "lamfa", counts, theirs)
    table = _table(results, columns)
    totals = [[x for row in results.rows() for x in results.over_seeds(row, p)] for p in METHODS]
    return Table(table.columns, [*table.rows, ["all", "", "", *map(counts, totals)]])


def states(results: Results) -> Table:
    def column(part: str) -> Column:
        def ours(found: list[Automaton]) -> str:
            second = [x.pdfa_states if x.clusters is None else x.clusters for x in found]
            return f"{span([x.states for x in found])} / {span(second)}"

        def theirs(row: Row) -> str | None:
            clusters = published.figures(*row, part).clusters
            return None if clusters is None else str(clusters)

        return _column(results, part, ours, theirs)

    true = _column(results, NETWORK, lambda found: span([x.truth.num_states for x in found]))
    return _table(results, {"true": true} | {part: column(part) for part in METHODS})


def cost(results: Results) -> Table:
    def cells(row: Row) -> list[Cell]:
        return [Cell(*row, OURS, seed) for seed in results.seeds()]

    def sampling(row: Row) -> str:
        """The least of a cell's extractions, which leaves compilation out."""
        runs = ([results.get(cell, part) for part in METHODS] for cell in cells(row))
        least = [min(1000 * x.sampling_seconds for x in run if x) for run in runs if any(run)]
        theirs = published.SAMPLING_MS.get(row[1])
        return spread(least, 0) + (f" ({theirs:,})" if theirs else "")

    def total(row: Row) -> str:
        return spread([x for x in map(results.total_seconds, cells(row)) if x is not None], 0)

    def params(found: list[Network]) -> str:
        return span([x.num_params for x in found])

    def gap(found: list[Network]) -> str:
        return spread([x.train_loss - x.train_floor for x in found], 3)

    seconds = _spread_of("extraction_seconds", 1)
    columns = {
        "parameters": _column(results, NETWORK, params, lambda r: published.PARAMETERS.get(r[1])),
        "training floor": _column(results, NETWORK, _spread_of("train_floor")),
        "loss above it": _column(results, NETWORK, gap),
        "sampling ms": sampling,
        "training s": _column(results, NETWORK, _spread_of("training_seconds", 0)),
        **{f"{HEADINGS.get(p, p)} s": _column(results, p, seconds) for p in METHODS},
        "total s": total,
    }
    return _table(results, columns)


def _field_names(*classes: Any) -> Sequence[str]:
    names = (field.name for cls in classes for field in dataclasses.fields(cls))
    return [name for name in dict.fromkeys(names) if name not in ("dfa", "truth", "regex")]


def every_run(results: Results) -> Table:
    """Plain numbers, for a program: a row for each network and each extraction."""
    ours = [*_field_names(Scores, Network, Automaton), "exact"]
    ours = [name for name in ours if not name.startswith("wrongly")]
    theirs = _field_names(published.Figures)
    rows = []
    for record in results.records:
        cell, found = record.cell, results.get(record.cell, record.part)
        if record.curves is None:
            beside = published.figures(cell.language, cell.model, record.part)
            values = [record.dependency, *dataclasses.astuple(cell), record.part]
            values += [getattr(found, name, None) for name in ours]
            values += [
                *dataclasses.astuple(beside),
                record.seconds,
                record.peak_bytes,
                record.error,
            ]
            rows.append(["" if value is None else str(value) for value in values])
    columns = ["dependency", *_field_names(Cell), "part", *ours]
    columns += [*(f"published_{name}" for name in theirs), "seconds", "peak_bytes", "error"]
    return Table(columns, rows)
