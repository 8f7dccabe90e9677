"""Prints the tables of docs/classifiers.md.

    python -m experiments.classifiers --tables=large
    python -m experiments.classifiers --data_dir=FOLDER

Counts are of networks. States, seconds, queries and steps are medians, and agreement is a mean.
"""

import pathlib
from collections.abc import Sequence

from absl import app, flags, logging

from experiments.classifiers import checks, comparison, faults, networks
from experiments.classifiers.methods import METHODS

TABLES = ("large", "zoo", "tomita", "parentheses", "faults", "checks")

_TABLES = flags.DEFINE_list("tables", list(TABLES), "Which tables to print.")
_METHODS = flags.DEFINE_list("methods", list(METHODS), "Which methods to compare.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "Folder that holds rnn_zoo/ and weiss_rnns/.")
_TIME_LIMIT = flags.DEFINE_float("time_limit", 1.0, "Seconds for each run.", lower_bound=0.01)
_SEED = flags.DEFINE_integer("seed", 0, "For the methods and the random words.", lower_bound=0)


def _data(name: str) -> pathlib.Path:
    if not _DATA_DIR.value or not (folder := pathlib.Path(_DATA_DIR.value) / name).is_dir():
        raise ValueError(f"these tables need --data_dir, with a folder {name}/ in it")
    return folder


def _print_tables(tables: Sequence[str]) -> None:
    limit, seed = _TIME_LIMIT.value, _SEED.value
    zoo = [*networks.clean_zoo(_data("rnn_zoo"))] if {"zoo", "checks"} & set(tables) else []
    weiss = (
        [*networks.weiss(_data("weiss_rnns"))] if set(tables) - {"large", "zoo", "checks"} else []
    )
    sets = {
        "zoo": ("The clean networks of the zoo", zoo),
        "tomita": ("Tomita languages", [network for network in weiss if network.target]),
        "parentheses": ("Parentheses", [network for network in weiss if not network.target]),
    }
    for name in tables:
        if name == "large":
            faults.print_large(seed)
        elif name == "faults":
            faults.print_faults(weiss, limit, seed)
        elif name == "checks":
            checks.print_checks(zoo, seed)
        else:
            title, chosen = sets[name]
            comparison.compare(chosen[0], _METHODS.value, limit, seed)  # Imports and compiles.
            scores = comparison.print_comparison(title, chosen, _METHODS.value, limit, seed)
            if name == "zoo":  # Elsewhere the default goes on after faults that AALpy misses.
                comparison.print_ratio(scores)


def main(argv: Sequence[str]) -> None:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected arguments: {' '.join(argv[1:])}")
    for flag, choices in ((_TABLES, TABLES), (_METHODS, tuple(METHODS))):
        if not flag.value or set(flag.value) - set(choices):
            raise app.UsageError(f"--{flag.name} takes some of {', '.join(choices)}")
    logging.set_verbosity(logging.WARNING)
    try:
        _print_tables(_TABLES.value)
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    app.run(main)
