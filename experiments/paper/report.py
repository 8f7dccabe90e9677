"""Writes the tables as Markdown and CSV, the figures, and the measured regions of a page."""

import csv
import importlib.util
import io
import pathlib
import re
from collections.abc import Callable, Mapping

from experiments import pages
from experiments.paper import comparisons, diagrams, tables, targets
from experiments.paper.plan import ABLATIONS, CURVES
from experiments.paper.records import OURS, SGD, Cell
from experiments.paper.results import Results, Table
from lamfa_jax.results import atomic

TABLES: dict[str, tuple[str, Callable[[Results], Table]]] = {
    "exactness": ("Exactness and verdict", tables.exactness),
    "valid": ("Valid rate, %", tables.valid),
    "valid_ood": ("Valid rate out of distribution, %", tables.valid_ood),
    "recall": ("Recall in / out of distribution, %", tables.recall),
    "cross_entropy": ("Cross-entropy, nats per string", tables.cross_entropy),
    "cross_entropy_ood": ("Cross-entropy out of distribution", tables.cross_entropy_ood),
    "states": ("States of the minimal DFA / clusters or states with probabilities", tables.states),
    "cost": ("Size and time", tables.cost),
    "finding": ("Networks' valid rate on local and global languages", comparisons.finding),
    "lead": ("Training and extraction, on average", comparisons.lead),
    "sgd": ("Training and extraction, cell by cell: valid % / recall %", comparisons.sgd),
    "ablations": ("Ablations", comparisons.ablations),
}
_TITLES = {"runs": "Runs", "targets": "Targets", "misses": "Misses"}
REGIONS = (*_TITLES, *TABLES)
FIGURES = "figures"
_NAMED = 5  # Cells, in a caveat.
_KEY = (
    "Figures are means over the seeds, ± their standard deviation. Those in brackets are from "
    '"Recovering Knowledge by Hardening Language Models"; beside auto and faithful stands its '
    "LaMFA. A * marks a method that selects with the true regex in hand, and an ε an "
    "automaton that is exact but for the empty string."
)
_NO_MATPLOTLIB = 'the plots need matplotlib: pip install "lamfa-jax[paper]"'


def check_page(page: pathlib.Path) -> None:
    """Raises what `write` would, before the long work begins."""
    pages.check_regions(page, REGIONS)
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError(_NO_MATPLOTLIB)


def write(results: Results, out_dir: pathlib.Path, page: pathlib.Path | None) -> str:
    """Returns a summary for the terminal."""
    checks = targets.check_all(results)
    made = {"targets": targets.table(checks)} | {n: f(results) for n, (_, f) in TABLES.items()}
    regions = {name: _markdown(table) for name, table in made.items()}
    regions |= {"runs": _runs(results), "misses": _misses(results, checks)}
    titles = _TITLES | {name: title for name, (title, _) in TABLES.items()}
    sections = [f"## {title}\n\n{regions[name]}" for name, title in titles.items()]
    pictures = _pictures(results)
    images = [f"![{name}]({FIGURES}/{name})" for name in pictures]
    text = "\n\n".join(["# The paper's grid", _KEY, *sections, *images]) + "\n"
    sheets = made | {"runs": tables.every_run(results)}
    _replace(out_dir, {"tables.md": text.encode()})
    _replace(out_dir / "csv", {f"{name}.csv": _csv(table) for name, table in sheets.items()})
    _replace(out_dir / FIGURES, pictures)
    if page:
        _replace(page.parent / FIGURES, pictures)
        pages.rewrite_regions(page, regions)
    lines = [regions[name] for name in ("exactness", "valid", "targets", "misses")]
    lines += [f"{caveat}." for caveat in _caveats(results)]
    lines.append(f"Wrote {out_dir / 'tables.md'}, with csv/ and {FIGURES}/ beside it.")
    if not importlib.util.find_spec("matplotlib"):
        lines.append(f"Note: {_NO_MATPLOTLIB}, then add --tables_only.")
    return "\n\n".join([_KEY, *lines])


def _replace(folder: pathlib.Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with atomic.opened(folder):
        atomic.replace_files(folder, files)


def _markdown(table: Table) -> str:
    if not table.rows:
        return "Not run."
    rows = [list(map(_escaped, row)) for row in (table.columns, *table.rows)]
    return pages.markdown_table(rows[0], rows[1:])


def _escaped(text: str) -> str:
    """For Markdown. An underscore within a word is no markup."""
    return re.sub(r"[\\`*\[\]<&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _csv(table: Table) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([table.columns, *table.rows])
    return text.getvalue().encode()


def _pictures(results: Results) -> dict[str, bytes]:
    """Of the seed for which most cells have curves."""
    cells = [cell for cell in results.cells(OURS, CURVES) if results.get(cell, CURVES)]
    if not cells:
        return {}
    seeds = sorted(cell.seed for cell in cells)
    cells = [cell for cell in cells if cell.seed == max(seeds, key=seeds.count)]
    pictures = {"automata.svg": diagrams.side_by_side(results, cells).encode()}
    if importlib.util.find_spec("matplotlib"):
        from experiments.paper import figures

        pictures |= figures.draw_all(results, cells)
    return pictures


def _runs(results: Results) -> str:
    """What the tables rest on."""

    def extent(cells: list[Cell]) -> str:
        models = _escaped(", ".join(dict.fromkeys(cell.model for cell in cells)))
        seeds = sorted({cell.seed for cell in cells})
        named = f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
        return (
            f"{len(cells)} network{'s' * (len(cells) > 1)} ({models}; {named})"
            if cells
            else "not run"
        )

    ablated = list(dict.fromkeys(r.cell for r in results.records if r.part in ABLATIONS))
    machines = sorted({record.machine for record in results.records} - {""})
    lines = [
        f"Grid: {extent(results.cells())}",
        f"Figures: {extent(results.cells(OURS, CURVES))}",
        f"SGD: {extent(results.cells(SGD))}",
        f"Ablations: {extent(ablated)}",
        f"Extracted and scored on {' or '.join(machines) or 'no machine'}",
    ]
    return "\n".join(f"- {line}." for line in (*lines, *_caveats(results)))


def _caveats(results: Results) -> list[str]:
    """What keeps the tables from being those of one whole run."""

    def some(names: list[str]) -> str:
        rest = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        return _escaped(", ".join(names[:_NAMED])) + rest

    lines = []
    if steps := sorted({record.steps for record in results.records if record.steps is not None}):
        lines.append(f"A trial, and not the paper's grid: --steps={', '.join(map(str, steps))}")
    if cells := results.incomplete():
        lines.append(f"Records are missing, and left out of the means: {some([*map(str, cells)])}")
    if rows := results.mixed():
        names = some([" ".join(row) for row in rows])
        lines.append(f"Seeds with different settings or releases share a mean: {names}")
    return [f"**{line}**" for line in lines]


def _misses(results: Results, checks: list[targets.Check]) -> str:
    lines = [miss for check in checks for miss in check.misses]
    failed: dict[tuple[Cell, str | None], list[str]] = {}
    for record in results.failures:
        failed.setdefault((record.cell, record.error), []).append(record.part)
    for (cell, error), parts in failed.items():
        quoted = str(error).replace("`", "'")
        lines.append(f"{_escaped(str(cell))}: {', '.join(parts)} FAILED: `{quoted}`")
    for record in results.records:
        if record.automaton and record.automaton.stop_reason == "time_limit":
            lines.append(f"{_escaped(str(record.cell))}: {record.part} ran into its time limit")
    return "\n".join(f"- {line}." for line in lines) or "No run misses a target."
