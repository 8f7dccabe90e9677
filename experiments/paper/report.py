"""Writes the tables as Markdown and CSV, the figures, and the measured regions of a page."""

import csv
import io
import re
from pathlib import Path

from experiments import markdown
from experiments.paper import figures
from experiments.paper.results import Results
from experiments.paper.tables import TABLES, Table, every_run
from lamfa_jax.results.atomic import write_file

REGIONS = ("runs", *TABLES)
_KEY = """Figures are means over the seeds, ± their standard deviation. Those in brackets are from
"Recovering Knowledge by Hardening Language Models"; beside auto and faithful stands its LaMFA.
A * marks a method that selects with the true regex in hand, and an ε an automaton that is exact
but for the empty string."""
_MEASURES = """\
- Out of distribution (OOD) is the longest fifth of the strings; for mdY, the fifth with the
  largest digit sum. Held-out strings in distribution are a fresh draw.
- Valid rate is the share of non-empty samples that match the regex: of 10,000 for a network, and
  exactly for an automaton. OOD, it is that of completions of the first half of each string.
- Recall is the share of held-out strings accepted. One string alone is 100% valid, so read both.
- Cross-entropy counts stopping, under smoothed probabilities. Its floor is the strings' entropy.
- Real dates fill only a part of mdY's regex, so no method should be exact there.
- Each string of alter occurs once, so its held-out cross-entropy is a matter of the split. Its OOD
  halves are prefixes of training strings: there only OOD recall reaches the long strings.
- In accuracy_by_length, a network accepts where it stops with a probability above 1%."""


def write(results: Results, out_dir: Path, page: Path | None) -> str:
    """Returns a summary for the terminal."""
    tables = {name: make(results) for name, (_, make) in TABLES.items()}
    regions = {"runs": _runs(results)} | {name: _markdown(table) for name, table in tables.items()}
    pictures = figures.draw_all(results)
    sections = [f"## {title}\n\n{regions[name]}" for name, (title, _) in TABLES.items()]
    sections += [f"![{name}](figures/{name})" for name in pictures]
    text = "\n\n".join(["# The paper's grid", regions["runs"], _KEY, _MEASURES, *sections])
    write_file(out_dir / "tables.md", f"{text}\n".encode())
    for name, table in (tables | {"runs": every_run(results)}).items():
        write_file(out_dir / "csv" / f"{name}.csv", _csv(table))
    for name, picture in pictures.items():
        write_file(out_dir / "figures" / name, picture)
        if page and f"(figures/{name})" in page.read_text("utf-8"):
            write_file(page.parent / "figures" / name, picture)
    if page:
        markdown.rewrite_page(page, regions)
    shown = [regions[name] for name in ("exactness", "valid", "summary", "runs")]
    return "\n\n".join([_KEY, *shown, f"Wrote {out_dir / 'tables.md'}, csv/ and figures/."])


def _markdown(table: Table) -> str:
    rows = [list(map(_escaped, row.values())) for row in table]
    return markdown.table(list(map(_escaped, table[0])), rows) if table else "Not run."


def _escaped(text: str) -> str:
    """For Markdown. An underscore within a word is no markup."""
    return re.sub(r"[\\`*\[\]<&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _csv(table: Table) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([*table[:1], *(row.values() for row in table)])
    return text.getvalue().encode()


def _runs(results: Results) -> str:
    """What the tables rest on."""
    seeds = ", ".join(map(str, sorted({cell.seed for cell in results.cells()})))
    machines = " or ".join(sorted({r.machine for r in results.records.values()} - {""}))
    extent = f"Networks: {len(results.cells())}. Seeds: {seeds}. Measured on: {machines}."
    return "\n\n".join([extent, *(f"**{_escaped(line)}**" for line in results.caveats())])
