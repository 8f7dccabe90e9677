"""Anomalies in HDFS logs by a network's rule, beside other detectors, and how checking scales.

    python -m experiments.hdfs --data_dir=DIR

DIR/hdfs holds DeepLog's hdfs_train and hdfs_test_abnormal. The network is scored as the automaton
is, by its most surprising step.
"""

import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from experiments import markdown, program
from experiments.benchmarks import hdfs
from experiments.benchmarks.cases import Bench
from lamfa_jax.learners.options import SELECTIONS

CHECKED_LINES = (1, 100_000, 1_000_000)


def anomalies(split: hdfs.Split) -> dict[str, str]:
    record, shares = split.run("auto"), {}
    for rate in (None, *hdfs.RATES):
        flag, key = (f" --false_alarm_rate={rate}", f"@{rate}") if rate else ("", "")
        shares[f"`lamfa check{flag or ' --strict'}`"] = [
            1 - record[f"missed{key}"],
            record[f"false_alarms{key}"],
        ]
    shares |= split.other_detectors()
    return {name: "{:.1%} at {:.2%}".format(*x) for name, x in shares.items()} | {
        "States": record["states"]
    }


def checking(split: hdfs.Split) -> Iterator[list[str]]:
    if not (split.folder / "run").exists():
        split.extract("auto")
    inputs = {"normal": split.folder / "test.txt", "abnormal, as JSON": split.abnormal}
    for (name, source), size in itertools.product(inputs.items(), CHECKED_LINES):
        lines = itertools.islice(itertools.cycle(source.read_text().splitlines()), size)
        (file := split.folder / "many.txt").write_text("\n".join(lines))
        flags = ["--output=jsonl"] * (source == split.abnormal)
        yield [
            name,
            f"{size:,}",
            *program.cost_of_lamfa("check", split.folder / "run", file, *flags),
        ]
        file.unlink()


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, ("anomalies", "checking"))
    parser.add_argument("--data_dir", type=Path, help="Holds hdfs/.")
    parser.add_argument("--work_dir", type=Path, help="Keeps models and results for a rerun.")
    parser.add_argument("--seeds", type=program.at_least(1), default=hdfs.SPLITS, help="How many.")
    parser.add_argument("--select", choices=SELECTIONS, default="simple")
    flags = parser.parse_args(args)
    with program.kept_or_temporary(flags.work_dir) as folder:
        bench, seeds = Bench(folder, flags.data_dir), range(flags.seeds)
        if "anomalies" in flags.tables:
            found = [anomalies(hdfs.split(bench, seed, flags.select)) for seed in seeds]
            rows = ([name, *(column[name] for column in found)] for name in found[0])
            title = "Abnormal blocks flagged, at normal ones flagged"
            markdown.show(title, ["", *(f"seed {seed}" for seed in seeds)], rows)
        if "checking" in flags.tables:
            costs = checking(hdfs.split(bench, 0, flags.select))
            markdown.show("lamfa check", ["input", "lines", *program.COSTS], costs)


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
