"""Runs the methods on each case, and lists every loss and gain against a baseline.

    python -m experiments.benchmark --tables=divisibility,uhl --methods=auto
    python -m experiments.benchmark --data_dir=FOLDER --checkpoint_dir=FOLDER --out=FILE

A row gives the outcome against the true language, the states, the verdict and the CPU seconds,
compiling included. The exit code is 1 after a loss. Training rounds differently on other
hardware, so compare trained networks only with a baseline from the same --checkpoint_dir.
"""

import contextlib
import fnmatch
import importlib
import json
import pathlib
import statistics
import tempfile
import traceback
from collections.abc import Callable, Sequence

from absl import app, flags, logging

from experiments import markdown
from experiments.benchmarks import baseline, hdfs, known, mlregtest, pautomac, protocols, trained
from experiments.benchmarks.cases import Bench, Case, Record, Table

TABLES: dict[str, Callable[[Bench], Table]] = {
    "divisibility": known.divisibility,
    "random": known.random_automata,
    "uhl": known.uhl,
    "faults": known.planted_faults,
    "paper": trained.paper_languages,
    "regexes": trained.regexes,
    "no_rule": trained.no_rule,
    "mlregtest": mlregtest.mlregtest,
    "pautomac": pautomac.networks,
    "pautomac_sources": pautomac.sources,
    "protocols": protocols.protocols,
    "hdfs": hdfs.hdfs,  # Last, since `lamfa run` turns on the compile cache.
}
METHODS = ("auto", "lamfa", "kmeans", "kv")

_TABLES = flags.DEFINE_list("tables", list(TABLES), "Which tables to run.")
_CASES = flags.DEFINE_list("cases", ["*"], "Which of their cases, as in 'mdY-*,seed7'.")
_METHODS = flags.DEFINE_list("methods", list(METHODS), "AALpy's kv runs on protocols alone.")
_SEED = flags.DEFINE_integer("seed", 0, "Draws the cases.", lower_bound=0)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Holds mlregtest/, pautomac/, protocols/, hdfs/.")
_CHECKPOINT_DIR = flags.DEFINE_string("checkpoint_dir", None, "Keeps networks for the next run.")
_OUT = flags.DEFINE_string("out", None, "A file to add the records to, as JSON Lines.")
_BASELINE = flags.DEFINE_string("baseline", str(baseline.STORED), "An earlier --out, or empty.")
_ABLATE = flags.DEFINE_list("ablate", [], "Parts of the default method to leave out.")


def run_case(table: str, name: str, case: Case, method: str) -> Record:
    """An error is an outcome too, so that the other cases still run."""
    try:
        found = protocols.run_kv(case) if method == "kv" else case.run(method)
    except Exception as error:
        traceback.print_exc()
        found = {"outcome": "error", "error": repr(error), "seconds": 0}
    record = {"table": table, "case": name, "method": method} | case.facts | found
    return {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in record.items()}


def run_table(title: str, cases: Table, methods: Sequence[str], out: str | None) -> list[Record]:
    columns = ["case", "method", "outcome", "states", "verdict", "seconds"]
    print(markdown.table(title, [*columns, "figures"]))
    records = []
    for name, build in cases.items():
        case = build()
        for method in methods:
            records.append(record := run_case(title, name, case, method))
            figures = ", ".join(
                f"{k} {v}" for k, v in record.items() if k not in ["table", *columns]
            )
            print(
                markdown.row([*(record.get(column, "") for column in columns), figures]), flush=True
            )
            if out:
                with open(out, "a", encoding="utf-8") as file:
                    print(json.dumps(record), file=file)
    return records


def totals(records: Sequence[Record]) -> str:
    groups: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        groups.setdefault((record["table"], record["method"]), []).append(record)
    rows = []
    for key, group in groups.items():
        regular = [r.get("outcome") for r in group if r.get("verdict") == "regular"]
        wrong = [outcome for outcome in regular if outcome not in ("exact", None)]
        exact = sum(r.get("outcome") == "exact" for r in group)
        counts = len(group), exact, regular.count("exact"), len(wrong), wrong.count("misleading")
        seconds = [r["seconds"] for r in group]
        rows.append([*key, *counts, f"{statistics.median(seconds):.1f}", f"{max(seconds):.1f}"])
    columns = ["cases", "exact", "and regular", "wrong yet regular", "misleading"]
    return markdown.table("Totals", ["table", "method", *columns, "median s", "longest s"], rows)


def print_changes(old: Sequence[Record], records: Sequence[Record]) -> bool:
    """Whether there is a loss."""
    pairs = baseline.paired(old, records)
    rows = [
        (kind, baseline.label(b), what) for a, b in pairs for kind, what in baseline.changes(a, b)
    ]
    title = f"Changes in the {len(pairs)} of {len(records)} records that the baseline has"
    print(markdown.table(title, ["", "case", "change"], sorted(rows)))
    was, now = (sum(pair[side]["seconds"] for pair in pairs) for side in (0, 1))
    print(f"\nThese took {now:.0f} CPU seconds, and {was:.0f} on the baseline's machine.")
    return any(kind == "loss" for kind, _, _ in rows)


def main(argv: Sequence[str]) -> int:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected arguments: {' '.join(argv[1:])}")
    for flag, choices in ((_TABLES, TABLES), (_METHODS, METHODS)):
        if not flag.value or set(flag.value) - set(choices):
            raise app.UsageError(f"--{flag.name} takes some of {', '.join(choices)}")
    logging.set_verbosity(logging.WARNING)  # Orbax logs every save at length.
    try:
        old = baseline.read_records(pathlib.Path(_BASELINE.value)) if _BASELINE.value else []
        records = _run()
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
    print(totals(records))
    lost = bool(old) and print_changes(old, records)
    return int(lost or any(record.get("outcome") == "error" for record in records))


def _run() -> list[Record]:
    with contextlib.ExitStack() as stack:
        folder = _CHECKPOINT_DIR.value or stack.enter_context(tempfile.TemporaryDirectory())
        data = pathlib.Path(_DATA_DIR.value) if _DATA_DIR.value else None
        bench = Bench(pathlib.Path(folder), data, _SEED.value)
        if _ABLATE.value:  # Not a public interface, so only this flag depends on it.
            ablation = importlib.import_module("lamfa_jax.learners.ablation")
            stack.enter_context(ablation.without(*_ABLATE.value))
        records = []
        for title, table in {title: TABLES[title](bench) for title in _TABLES.value}.items():
            names = [n for n in table if any(fnmatch.fnmatchcase(n, p) for p in _CASES.value)]
            methods = [m for m in _METHODS.value if m != "kv" or title == "protocols"]
            if names and methods:
                records += run_table(title, {n: table[n] for n in names}, methods, _OUT.value)
    if not records:
        raise ValueError("--cases and --methods select nothing in these tables")
    return records


if __name__ == "__main__":
    app.run(main)
