"""The tables that compare: local with global, the paper's training with ours, and the ablations."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from experiments.paper import published
from experiments.paper.grid import DEPENDENCIES, LANGUAGES
from experiments.paper.plan import ABLATIONS, NETWORK, SGD_PARTS
from experiments.paper.records import OURS, SGD, Cell
from experiments.paper.results import ABSENT, Results, Table, exact_count, rate
from experiments.paper.tables import HEADINGS

FAR_MORE = 5  # Points of valid rate by which the local languages must lead.
RECIPE_NAMES = {SGD: "SGD", OURS: "AdamW"}
_MEANS = ("valid", "valid OOD", "recall", "recall OOD", "CE")


def _mean(found: Sequence[Any], field: str) -> float | None:
    values: list[Any] = [getattr(x, field, None) for x in found]
    return statistics.fmean(values) if values and None not in values else None


def _means(found: Sequence[Any]) -> list[str]:
    """The columns of `_MEANS`."""
    rates = (_mean(found, field) for field in ("valid", "valid_ood", "recall", "recall_ood"))
    loss = _mean(found, "cross_entropy")
    return [*(ABSENT if x is None else rate(x) for x in rates), f"{loss:.2f}" if loss else ABSENT]


def finding(results: Results) -> Table:
    """Whether networks learn the local languages far better than the global ones."""
    networks: dict[tuple[str, str], list[tuple[str, Any]]] = {}
    for language, model in published.CELLS:
        if language in LANGUAGES:
            entry = LANGUAGES[language].dependency, published.figures(language, model, NETWORK)
            networks.setdefault(("published", model), []).append(entry)
    for recipe, name in RECIPE_NAMES.items():
        for cell in results.cells(recipe):
            if network := results.get(cell, NETWORK):
                entry = results.dependency[cell.language], network
                networks.setdefault((name, cell.model), []).append(entry)
    rows = []
    for key, entries in networks.items():
        groups = [[x for kind, x in entries if kind == wanted] for wanted in DEPENDENCIES]
        if all(groups):
            row = list(key)
            for field in ("valid", "valid_ood"):
                near, far = (_mean(group, field) or 0 for group in groups)
                row += [
                    rate(near),
                    rate(far),
                    "holds" if near - far >= FAR_MORE else "does not hold",
                ]
            rows.append(row)
    kinds = ["local", "global", "the finding"]
    return Table(["training", "model", *kinds, *(f"{kind}, OOD" for kind in kinds)], rows)


def _twins(results: Results) -> list[dict[str, Cell]]:
    """The cells that were run under both recipes."""
    ours = set(results.cells())
    twins = ({SGD: c, OURS: dataclasses.replace(c, recipe=OURS)} for c in results.cells(SGD))
    return [twin for twin in twins if twin[OURS] in ours]


def sgd(results: Results) -> Table:
    """Valid rate and recall in each cell, under each recipe."""

    def text(cell: Cell, part: str) -> str:
        if not (found := results.get(cell, part)):
            return "FAILED" if results.record(cell, part) else ABSENT
        if part == NETWORK:
            return rate(found.valid)
        if found.exact or found.only_empty:
            return "exact" if found.exact else "ε"
        recall = found.recall if found.recall >= 100 else min(found.recall, 99)  # 100 is all.
        return f"{rate(found.valid)} / {recall:.0f}"

    rows = []
    for twin in _twins(results):
        row = twin[SGD].language, twin[SGD].model
        theirs = (published.figures(*row, part).valid for part in (NETWORK, "lamfa"))
        ours = (text(twin[recipe], part) for recipe in RECIPE_NAMES for part in SGD_PARTS)
        rows.append([*row, *(ABSENT if x is None else rate(x) for x in theirs), *ours])
    runs = [f"{name}: {HEADINGS.get(p, p)}" for name in RECIPE_NAMES.values() for p in SGD_PARTS]
    return Table(["language", "model", "published: network", "published: LaMFA", *runs], rows)


def lead(results: Results) -> Table:
    """The means of those cells, as one and then both of training and extraction become ours."""
    twins = [
        twin
        for twin in _twins(results)
        if all(results.get(cell, part) for cell in twin.values() for part in SGD_PARTS)
    ]
    names = [(twin[SGD].language, twin[SGD].model) for twin in twins]
    rows = []
    if twins and set(names) <= set(published.CELLS):
        exact = f"{sum(name in published.EXACT for name in names)}/{len(names)}"
        for part, label, count in ((NETWORK, NETWORK, ABSENT), ("lamfa", "LaMFA*", exact)):
            theirs = [published.figures(*name, part) for name in names]
            rows.append(["published", label, count, *_means(theirs)])
    for recipe, name in RECIPE_NAMES.items() if twins else ():
        for part in SGD_PARTS:
            found = [results.get(twin[recipe], part) for twin in twins]
            count = ABSENT if part == NETWORK else exact_count(found)
            rows.append([name, HEADINGS.get(part, part), count, *_means(found)])
    return Table(["training", "extraction", "exact", *_MEANS], rows)


def ablations(results: Results) -> Table:
    """Means over the cells that were ablated, and the cells whose language a change alters."""
    cells = list(dict.fromkeys(r.cell for r in results.records if r.part in ABLATIONS))
    variants = [("lamfa", "lamfa", "nothing"), ("lamfa", "kmeans", "merging")]
    for base in ("lamfa", "auto", "faithful"):
        variants += [(base, base, "nothing")] if base != "lamfa" else []
        variants += [(base, part, x.left_out) for part, x in ABLATIONS.items() if x.base == base]
    rows = []
    for base, part, left_out in variants if cells else ():
        pairs = [(results.get(cell, base), results.get(cell, part)) for cell in cells]
        found = [variant for _, variant in pairs if variant]
        changed = sum(a.dfa.difference(b.dfa) is not None for a, b in pairs if a and b)
        means = (_mean(found, field) for field in ("pdfa_states", "extraction_seconds"))
        rest = [ABSENT if x is None else f"{x:.1f}" for x in means]
        label = HEADINGS.get(base, base)
        rows.append([label, left_out, exact_count(found), str(changed), *_means(found), *rest])
    return Table(["method", "left out", "exact", "changed", *_MEANS, "states", "seconds"], rows)
