"""L* beside other methods, on the classifiers of Muškardin et al.

    python -m experiments.classifiers --tables=large
    python -m experiments.classifiers --data_dir=FOLDER

Counts are of networks. States, seconds, queries and steps are medians. The last columns are the
mean agreement with the network, on its training words and on 500 random words of each length.
"Or an earlier hypothesis" also counts a run that had the target, and refuted it by a real error of
the network. "Error found" counts the runs with such a counterexample. Both leave out the empty
string.
"""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from experiments import program
from experiments.classifiers import checks, comparison, faults, networks
from experiments.classifiers.methods import METHODS

TABLES = ("large", "zoo", "tomita", "parentheses", "faults", "checks")


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, TABLES)
    program.add_list(parser, "--methods", METHODS)
    parser.add_argument("--data_dir", type=Path, help="Holds rnn_zoo/ and weiss_rnns/.")
    parser.add_argument("--time_limit", type=program.at_least(0.01), default=1.0, help="Of a run.")
    parser.add_argument("--seed", type=program.at_least(0), default=0)
    flags = parser.parse_args(args)
    limit, seed = flags.time_limit, flags.seed
    zoo = cache(lambda: [*networks.clean_zoo(program.data_folder(flags.data_dir, "rnn_zoo"))])
    weiss = cache(lambda: [*networks.weiss(program.data_folder(flags.data_dir, "weiss_rnns"))])
    for name in flags.tables:
        if name == "large":
            faults.print_large(seed)
        elif name == "faults":
            faults.print_faults(weiss(), limit, seed)
        elif name == "checks":
            checks.print_checks(zoo(), seed)
        else:
            chosen = (
                zoo()
                if name == "zoo"
                else [x for x in weiss() if bool(x.target) == (name == "tomita")]
            )
            comparison.compare(chosen[0], flags.methods, limit, seed)  # Imports and compiles.
            scores = comparison.print_comparison(name, chosen, flags.methods, limit, seed)
            if name == "zoo":  # Elsewhere the default goes on after faults that AALpy misses.
                comparison.print_ratio(scores)


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
