"""Prints the tables of docs/benchmarks.md, with `auto` beside the paper's two methods.

    python -m experiments.benchmark --tables=divisibility,uhl
    python -m experiments.benchmark --data_dir=FOLDER --checkpoint_dir=FOLDER

A cell gives the outcome against the true language, the states, the verdict and the time.
"""

import pathlib
import resource
import sys
from collections.abc import Callable, Sequence

from absl import app, flags, logging

from experiments.benchmarks import known, mlregtest, pautomac, trained
from experiments.benchmarks.runs import Bench, print_heading, print_row
from lamfa_jax.learners.options import METHODS

TABLES: dict[str, Callable[[Bench], None]] = {
    "divisibility": known.divisibility,
    "random": known.random_automata,
    "uhl": known.uhl,
    "faults": known.planted_faults,
    "paper": trained.paper_languages,
    "regexes": trained.regexes,
    "no_rule": trained.no_rule,
    "mlregtest": mlregtest.mlregtest,
    "pautomac": pautomac.pautomac,
}

_TABLES = flags.DEFINE_list("tables", list(TABLES), "Which tables to print.")
_METHODS = flags.DEFINE_list("methods", list(METHODS), "Which methods to compare.")
_SEED = flags.DEFINE_integer("seed", 0, "Draws the cases.", lower_bound=0)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Folder that holds mlregtest/ and pautomac/.")
_CHECKPOINT_DIR = flags.DEFINE_string("checkpoint_dir", None, "Keeps networks for the next run.")


def print_verdicts(bench: Bench) -> None:
    print_heading("Verdicts, over all the runs above", ["", *bench.methods])
    by_method = [[r for r in bench.runs if r.result.settings.method == m] for m in bench.methods]
    for label, exact in (("exact", True), ("not exact", False)):
        groups = [[run for run in runs if run.exact == exact] for runs in by_method]
        counts = [f"{sum(r.result.verdict == 'regular' for r in g)} of {len(g)}" for g in groups]
        print_row([f'{label}, and "regular"', *counts])
    counts = [str(sum(run.misleading for run in runs)) for runs in by_method]
    print_row(["of the latter, the model sides with the true language", *counts])


def main(argv: Sequence[str]) -> None:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected arguments: {' '.join(argv[1:])}")
    for flag, choices in ((_TABLES, TABLES), (_METHODS, METHODS)):
        if not flag.value or set(flag.value) - set(choices):
            raise app.UsageError(f"--{flag.name} takes some of {', '.join(choices)}")
    data, checkpoints = (
        pathlib.Path(flag.value) if flag.value else None for flag in (_DATA_DIR, _CHECKPOINT_DIR)
    )
    logging.set_verbosity(logging.WARNING)  # Orbax logs every save at length.
    bench = Bench(_METHODS.value, _SEED.value, data, checkpoints)
    try:
        for name in {"mlregtest", "pautomac"}.intersection(_TABLES.value):
            bench.data(name)
        for name in _TABLES.value:
            TABLES[name](bench)
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
    if bench.runs:
        print_verdicts(bench)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"\nPeak memory of the whole process: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    app.run(main)
