"""The grid's tables. Each is a list of rows, and a row maps its columns to their text."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from experiments.paper import published
from experiments.paper.grid import DEPENDENCIES, LANGUAGES
from experiments.paper.plan import METHODS, SGD_PARTS
from experiments.paper.records import CURVES, NETWORK, OURS, SGD, Automaton, Cell, Network
from experiments.paper.results import Results

Table = list[dict[str, Any]]
ABSENT = "–"
HEADINGS = {"kmeans": "kmeans*", "lamfa": "lamfa*"}  # These select by the true regex.
RECIPES = {SGD: "SGD", OURS: "AdamW"}
FAR_MORE = 5  # Points of valid rate by which local languages must lead, as in all the paper's.
_RATES = ("valid", "valid_ood", "recall", "recall_ood", "recall_members")


def rate(value: float) -> str:
    """A percentage. Only all is "100"."""
    return "100" if value >= 100 else f"{min(value, 99.99):.2f}"


def mean(found: Sequence[Any], field: str, *, spread: bool = False) -> str:
    """Of those that have the field, and with `spread` the standard deviation if they differ."""
    values = [value for x in found if (value := getattr(x, field, None)) is not None]
    if not values or not all(map(math.isfinite, values)):
        return str(sum(values)) if values else ABSENT
    if spread and all(isinstance(value, int) for value in values):
        return "–".join(f"{value:,}" for value in sorted({min(values), max(values)}))
    text = (rate if field in _RATES else "{:.2f}".format)(statistics.fmean(values))
    return f"{text}±{statistics.stdev(values):.2f}" if spread and len(set(values)) > 1 else text


def exact_count(found: Sequence[Automaton]) -> str:
    """With those that the empty string alone keeps from being exact, as in "3+1ε/5"."""
    nearly = sum(x.only_empty for x in found)
    return f"{sum(x.exact for x in found)}{f'+{nearly}ε' * bool(nearly)}/{len(found)}"


def _means(found: Sequence[Any], part: str) -> dict[str, str]:
    exact = ABSENT if part == NETWORK else exact_count(found)
    return {"exact": exact} | {x: mean(found, x) for x in (*_RATES[:4], "cross_entropy")}


def _by_row(
    results: Results,
    columns: dict[str, tuple[str, Callable[[list[Any]], str]]],
    theirs: Callable[[str, str, str], object] = lambda language, model, column: None,
) -> Table:
    """A column gives a figure of one part over the seeds, with the published one in brackets."""
    table = []
    for language, model in dict.fromkeys((c.language, c.model) for c in results.cells()):
        cells = results.cells(language=language, model=model)
        row = {"dependency": results.dependency[language], "language": language, "model": model}
        for name, (part, describe) in columns.items():
            found, beside = results.over(cells, part), theirs(language, model, name)
            failed = [
                str(r.cell.seed) for r in results.failures if r.cell in cells and r.part == part
            ]
            texts = [describe(found)] if found else [] if failed else [ABSENT]
            texts += [f"FAILED with seed {', '.join(failed)}"] if failed else []
            row[HEADINGS.get(name, name)] = " ".join(texts + [f"({beside})"] * bool(beside))
        table.append(row)
    return table


def _spreads(*fields: str) -> Callable[[list[Any]], str]:
    return lambda found: " / ".join(mean(found, field, spread=True) for field in fields)


def _published(field: str) -> Callable[[str, str, str], str]:
    return lambda *key: mean([published.figures(*key)], field, spread=True).replace(ABSENT, "")


def score(field: str, results: Results) -> Table:
    floor = field.replace("cross_entropy", "floor")
    columns = {"floor": (NETWORK, _spreads(floor))} if floor != field else {}
    columns |= {part: (part, _spreads(field)) for part in (NETWORK, *METHODS)}
    return _by_row(results, columns, _published(field))


def reproduction(results: Results) -> Table:
    def medians(found: list[Automaton]) -> str:
        return rate(statistics.median(x.valid for x in found))

    return _by_row(results, {part: (part, medians) for part in HEADINGS}, _published("valid"))


def recall(results: Results) -> Table:
    columns = {part: (part, _spreads("recall", "recall_ood")) for part in METHODS}
    return _by_row(
        results, columns | {"auto, of all members": ("auto", _spreads("recall_members"))}
    )


def exactness(results: Results) -> Table:
    def counts(found: list[Automaton]) -> str:
        return f"{exact_count(found)} exact, {sum(x.verdict == 'regular' for x in found)} regular"

    def theirs(language: str, model: str, column: str) -> str | None:
        known = column == "lamfa" and (language, model) in published.CELLS
        return ("exact" if (language, model) in published.EXACT else "no") if known else None

    return _by_row(results, {part: (part, counts) for part in METHODS}, theirs)


def states(results: Results) -> Table:
    def sizes(found: list[Automaton]) -> str:
        return _spreads("states", "clusters" if found[0].clusters else "pdfa_states")(found)

    columns = {"true": (NETWORK, lambda found: str(found[0].truth.num_states))}
    return _by_row(results, columns | {p: (p, sizes) for p in METHODS}, _published("clusters"))


def cost(results: Results) -> Table:
    columns = {
        "parameters": (NETWORK, _spreads("num_params")),
        "training loss / floor": (NETWORK, _spreads("train_loss", "train_floor")),
        "training s": (NETWORK, _spreads("training_seconds")),
        # The last extraction, which finds the sampler compiled.
        "sampling s": ("faithful", _spreads("sampling_seconds")),
        **{part: (part, _spreads("extraction_seconds")) for part in METHODS},
    }
    theirs: dict[str, Any] = {"parameters": published.PARAMETERS, "sampling s": published.SAMPLING}
    return _by_row(results, columns, lambda _, model, name: theirs.get(name, {}).get(model))


def summary(results: Results) -> Table:
    found = {part: results.over(results.cells(), part) for part in METHODS}
    return [
        {"method": HEADINGS.get(part, part), "exact": exact_count(runs)}
        | {field: mean(runs, field) for field in ("valid", "recall")}
        for part, runs in found.items()
    ]


def finding(results: Results) -> Table:
    """Whether networks learn the local languages far better than the global ones."""
    networks: dict[tuple[str, str], dict[str, list[Any]]] = {}

    def add(training: str, model: str, dependency: str, figures: list[Any]) -> None:
        networks.setdefault((training, model), {x: [] for x in DEPENDENCIES})[dependency] += figures

    for language, model in published.CELLS:
        if language in LANGUAGES:
            theirs = published.figures(language, model, NETWORK)
            add("published", model, LANGUAGES[language].dependency, [theirs])
    for recipe, name in RECIPES.items():
        for cell in results.cells(recipe):
            add(name, cell.model, results.dependency[cell.language], results.over([cell], NETWORK))
    table = []
    for (training, model), groups in networks.items():
        if all(groups.values()):
            table.append(row := {"training": training, "model": model})
            for field, tail in (("valid", ""), ("valid_ood", ", OOD")):
                near, far = (mean(group, field) for group in groups.values())
                holds = "holds" if float(near) - float(far) >= FAR_MORE else "does not hold"
                row |= {f"local{tail}": near, f"global{tail}": far, f"the finding{tail}": holds}
    return table


def _twins(results: Results) -> list[dict[str, Cell]]:
    """The cells that were run under both recipes."""
    twins = ({SGD: c, OURS: dataclasses.replace(c, recipe=OURS)} for c in results.cells(SGD))
    return [twin for twin in twins if twin[OURS] in results.cells()]


def sgd(results: Results) -> Table:
    table = []
    for twin in _twins(results):
        key = twin[SGD].language, twin[SGD].model
        table.append(row := {"language": key[0], "model": key[1]})
        for part in (NETWORK, "lamfa"):
            row[f"published: {part}"] = mean([published.figures(*key, part)], "valid")
        for recipe, name in RECIPES.items():
            for part in SGD_PARTS:
                fields = ("valid",) if part == NETWORK else ("valid", "recall")
                text = _spreads(*fields)(results.over([twin[recipe]], part))
                row[f"{name}: {HEADINGS.get(part, part)}"] = text
    return table


def lead(results: Results) -> Table:
    """From SGD to AdamW is the gain from training, and from lamfa to auto that from extraction."""
    twins = [
        twin
        for twin in _twins(results)
        if all(results.get(cell, part) for cell in twin.values() for part in SGD_PARTS)
    ]
    keys, table = [(twin[SGD].language, twin[SGD].model) for twin in twins], []
    for part in (NETWORK, "lamfa") if keys and set(keys) <= set(published.CELLS) else ():
        theirs = _means([published.figures(*key, part) for key in keys], NETWORK)
        table.append({"training": "published", "extraction": HEADINGS.get(part, part)} | theirs)
        if part != NETWORK:
            table[-1]["exact"] = f"{sum(key in published.EXACT for key in keys)}/{len(keys)}"
    for recipe, name in RECIPES.items() if twins else ():
        for part in SGD_PARTS:
            ours = _means(results.over([twin[recipe] for twin in twins], part), part)
            table.append({"training": name, "extraction": HEADINGS.get(part, part)} | ours)
    return table


def ablations(results: Results) -> Table:
    """Means over the ablated cells, and the number of those whose language a change alters."""
    keys = [key for key in results.records if "-" in key[1]]
    cells, table = list(dict.fromkeys(cell for cell, _ in keys)), []
    for part in sorted({*METHODS, *(part for _, part in keys)}) if keys else ():
        base, _, left_out = part.partition("-")
        found = results.over(cells, part)
        pairs = [results.over([cell], base) + results.over([cell], part) for cell in cells]
        changed = sum(x[0].dfa.difference(x[-1].dfa) is not None for x in pairs if x)
        row = {"method": HEADINGS.get(base, base), "left out": left_out or "nothing"}
        costs = {field: mean(found, field) for field in ("pdfa_states", "extraction_seconds")}
        table.append(row | {"changed": str(changed)} | _means(found, part) | costs)
    return table


def every_run(results: Results) -> Table:
    """Plain numbers, for a program: a row for each network and each extraction."""
    names = [field.name for cls in (Network, Automaton) for field in dataclasses.fields(cls)]
    names = [x for x in (*names, "exact") if not x.startswith(("dfa", "truth", "regex", "wrongly"))]
    table = []
    for (cell, part), record in results.records.items():
        if part != CURVES:
            row = {"dependency": record.dependency, **vars(cell), "part": part}
            row |= {name: getattr(results.get(cell, part), name, None) for name in names}
            theirs = vars(published.figures(cell.language, cell.model, part))
            row |= {f"published_{name}": value for name, value in theirs.items()}
            table.append(row | {x: getattr(record, x) for x in ("seconds", "peak_bytes", "error")})
    return table


TABLES: dict[str, tuple[str, Callable[[Results], Table]]] = {
    "summary": ("All cells", summary),
    "exactness": ("Exactness and verdict", exactness),
    "valid": ("Valid rate, %", partial(score, "valid")),
    "reproduction": ("Valid rate of the paper's methods, median %", reproduction),
    "valid_ood": ("Valid rate out of distribution, %", partial(score, "valid_ood")),
    "recall": ("Recall in / out of distribution, %", recall),
    "cross_entropy": ("Cross-entropy, nats per string", partial(score, "cross_entropy")),
    "cross_entropy_ood": ("Cross-entropy out of distribution", partial(score, "cross_entropy_ood")),
    "states": ("States of the minimal DFA / clusters or states with probabilities", states),
    "cost": ("Size, and seconds of each step", cost),
    "finding": ("Networks' valid rate on local and global languages", finding),
    "lead": ("Training and extraction, on average", lead),
    "sgd": ("Training and extraction, cell by cell: valid % / recall %", sgd),
    "ablations": ("Ablations", ablations),
}
