"""Runs the methods on each case, and lists every loss and gain against a baseline.

    python -m experiments.benchmark --tables=divisibility,uhl --methods=auto
    python -m experiments.benchmark --data_dir=FOLDER --checkpoint_dir=FOLDER --out=FILE

A row gives the outcome against the true language, the states, the verdict and the CPU seconds,
compiling included. The exit code is 1 after a loss. Training rounds differently on other
hardware, so compare trained networks only with a baseline from the same --checkpoint_dir.
"""

import json
import statistics
import sys
import traceback
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from experiments import markdown, program
from experiments.benchmarks import baseline, hdfs, known, mlregtest, pautomac, protocols, trained
from experiments.benchmarks.cases import Bench, Case, Record, Table
from lamfa_jax.learners import ablation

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
METHODS = ("auto", "lamfa", "kmeans", "kv")  # AALpy's KV learner runs on protocols alone.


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
    markdown.show(title, [*columns, "figures"])
    records = []
    for name, build in cases.items():
        case = build()
        for method in methods:
            records.append(record := run_case(title, name, case, method))
            figures = ", ".join(
                f"{k} {v}" for k, v in record.items() if k not in ["table", *columns]
            )
            markdown.show_row([*(record.get(column, "") for column in columns), figures])
            if out:
                with open(out, "a", encoding="utf-8") as file:
                    print(json.dumps(record), file=file)
    return records


def print_totals(records: Sequence[Record]) -> None:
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
    markdown.show("Totals", ["table", "method", *columns, "median s", "longest s"], rows)


def print_changes(old: Sequence[Record], records: Sequence[Record]) -> bool:
    """Whether there is a loss."""
    pairs = baseline.paired(old, records)
    rows = [
        (kind, baseline.label(b), what) for a, b in pairs for kind, what in baseline.changes(a, b)
    ]
    title = f"Changes in the {len(pairs)} of {len(records)} records that the baseline has"
    markdown.show(title, ["", "case", "change"], sorted(rows))
    was, now = (sum(pair[side]["seconds"] for pair in pairs) for side in (0, 1))
    print(f"\nThese took {now:.0f} CPU seconds, and {was:.0f} on the baseline's machine.")
    return any(kind == "loss" for kind, _, _ in rows)


def main(args: Sequence[str]) -> int:
    parser = program.parser(__doc__, TABLES)
    program.add_list(parser, "--methods", METHODS)
    add = parser.add_argument
    add("--cases", type=program.listed, default="*", help="Which cases, as in 'mdY-*,seed7'.")
    add("--seed", type=program.at_least(0), default=0, help="Draws the cases.")
    add("--data_dir", type=Path, help="Holds mlregtest/, pautomac/, protocols/ and hdfs/.")
    add("--checkpoint_dir", type=Path, help="Keeps networks for the next run.")
    add("--out", help="A file to add the records to, as JSON Lines.")
    add("--baseline", default=baseline.STORED, help="An earlier --out, or empty.")
    add("--ablate", type=program.listed, default=[], help="Parts of the default method to omit.")
    flags, records = parser.parse_args(args), []
    old = baseline.read_records(Path(flags.baseline)) if flags.baseline else []
    with program.kept_or_temporary(flags.checkpoint_dir) as folder, ablation.without(*flags.ablate):
        bench = Bench(folder, flags.data_dir, flags.seed)
        for title, table in {title: TABLES[title](bench) for title in flags.tables}.items():
            cases = {n: table[n] for n in table if any(fnmatchcase(n, p) for p in flags.cases)}
            methods = [m for m in flags.methods if m != "kv" or title == "protocols"]
            records += run_table(title, cases, methods, flags.out) if cases and methods else []
    if not records:
        raise ValueError("--cases and --methods select nothing in these tables")
    print_totals(records)
    lost = bool(old) and print_changes(old, records)
    return int(lost or any(record.get("outcome") == "error" for record in records))


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
