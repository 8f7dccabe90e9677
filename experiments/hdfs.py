"""Anomalies in HDFS logs by `lamfa run` and `lamfa check`, and how checking and reading scale.

python -m experiments.hdfs --data_dir=DIR, where DIR/hdfs holds DeepLog's hdfs_train and
hdfs_test_abnormal: event sequences of Hadoop file blocks, labelled by Xu et al. (2009).
The tables of speed read a process's peak memory from /proc, so they need Linux.
"""

import argparse
import collections
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.benchmarks.runs import Model, print_heading, print_row, step_log_probs
from lamfa_jax.automata.table import Word
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import read_sequences
from lamfa_jax.learners.options import SELECTIONS, Options
from lamfa_jax.models.api import train_model
from lamfa_jax.results.calibration import threshold_for

TRAIN_SHARE = 0.8
# The aim is at most 1% of false alarms. A rate that is set on 777 lines and measured on 971
# strays by about 0.4 points, so the first rate leaves that room.
RATES = (0.005, 0.01)
NGRAMS = (2, 4)
CHECKED_LINES = (100_000, 1_000_000)
READ_SEQUENCES = (20_000, 200_000)
TABLES = ("anomalies", "checking", "reading")

_MEASURED = """
import json, re, sys, time
from lamfa_jax.cli.main import main
from lamfa_jax.data.sequences import Reading, read_sequences
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
before = time.process_time(), peak()
{statement}
print(json.dumps([*before, time.process_time(), peak()]), file=sys.stderr)
"""


class Cost(NamedTuple):
    """Of one process. The first two figures are those after its imports."""

    cpu_before: float
    megabytes_before: float
    cpu: float
    megabytes: float
    seconds: float


def measured(statement: str, output: Path) -> Cost:
    """Runs the statement in a process of its own."""
    began = time.monotonic()
    with output.open("wb") as file:
        command = [sys.executable, "-c", _MEASURED.format(statement=statement)]
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost._make([*json.loads(done.stderr.splitlines()[-1]), time.monotonic() - began])


def lamfa(args: Sequence[object], output: Path) -> Cost:
    """Runs the program as a user does."""
    return measured(f"assert main({list(map(str, args))}) in (0, 1)", output)


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)
    return path


def ngrams(word: Word, n: int) -> set[tuple[str | None, ...]]:
    """With the start and the end as symbols."""
    padded = (None,) * (n - 1) + word + (None,)
    return {padded[start : start + n] for start in range(len(word) + 1)}


def unseen_ngram_share(train: Sequence[Word], words: Sequence[Word], n: int) -> float:
    seen = set().union(*(ngrams(word, n) for word in set(train)))
    return float(np.mean([not ngrams(word, n) <= seen for word in words]))


def network_peaks(model: Model, words: Sequence[Word]) -> np.ndarray:
    """The surprisal of each word's most surprising step; infinite for an unknown symbol."""
    known = [word for word in set(words) if set(word) <= set(model[1].symbols)]
    peaks = collections.defaultdict(lambda: math.inf)
    for word, steps in zip(known, step_log_probs(model, known), strict=True):
        peaks[word] = -steps.min()
    return np.array([peaks[word] for word in words])


def run_on_split(normal: Sequence[Word], seed: int, work: Path, select: str) -> tuple[Path, Cost]:
    """Trains on a random 80%. The folder gets train.txt, test.txt and the result, run/."""
    folder = work / f"seed{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    lines = [" ".join(normal[i]) for i in np.random.default_rng(seed).permutation(len(normal))]
    size = round(TRAIN_SHARE * len(lines))
    train = write_lines(folder / "train.txt", lines[:size])
    write_lines(folder / "test.txt", lines[size:])
    flags = [f"--data={train}", f"--out_dir={folder / 'run'}", f"--checkpoint_dir={work}"]
    return folder, lamfa(
        ["run", *flags, f"--seed={seed}", f"--select={select}"], folder / "run.log"
    )


def detectors(folder: Path, abnormal: Path, seed: int) -> Iterator[tuple[str, list[float]]]:
    """Each detector's name, and the share that it flags of the abnormal and the other 20%."""
    files = [abnormal, folder / "test.txt"]
    train, held_out, *tests = (
        read_sequences(path, Reading()).words
        for path in (folder / "train.txt", folder / "run" / "held_out.jsonl", *files)
    )

    def flagged(file: Path, flags: Sequence[str]) -> int:
        lamfa(["check", folder / "run", file, *flags], folder / "flagged.txt")
        return (folder / "flagged.txt").read_bytes().count(b"\n")

    for flags in ([], *([f"--false_alarm_rate={rate}"] for rate in RATES)):
        shares = [flagged(f, flags) / len(words) for f, words in zip(files, tests, strict=True)]
        yield f"`{' '.join(['lamfa check', *flags])}`", shares
    model = train_model(data=folder / "train.txt", seed=seed, checkpoint_dir=folder.parent)
    held_peaks, *peaks = (network_peaks(model, words) for words in (held_out, *tests))
    for rate in RATES:
        threshold = threshold_for(held_peaks, rate)
        yield f"The network, at a rate of {rate}", [(p > threshold).mean() for p in peaks]
    for n in NGRAMS:
        yield f"Any unseen {n}-gram", [unseen_ngram_share(train, words, n) for words in tests]


def anomalies(
    normal: Sequence[Word], abnormal: Path, seeds: range, work: Path, select: str
) -> None:
    rows = collections.defaultdict(list)
    for seed in seeds:
        folder, cost = run_on_split(normal, seed, work, select)
        for name, (found, false_alarms) in detectors(folder, abnormal, seed):
            rows[name].append(f"{found:.1%} at {false_alarms:.2%}")
        result = json.loads((folder / "run" / "result.json").read_bytes())
        rows["States"].append(result["num_states"])
        origin = result["training"]["origin"]
        rows["`lamfa run`"].append(f"{cost.seconds:.0f} s, {cost.cpu:.0f} s of CPU ({origin})")
    title = "HDFS: abnormal blocks flagged, at normal ones flagged"
    print_heading(title, ["", *(f"Seed {seed}" for seed in seeds)])
    for name, cells in rows.items():
        print_row([name, *cells])


def checking(normal: Sequence[Word], abnormal: Path, work: Path) -> None:
    result = work / "seed0" / "run"
    if not result.exists():
        run_on_split(normal, 0, work, Options.select)
    print_heading("lamfa check", ["Input", "Lines", "Seconds", "Of CPU", "Peak MB"])
    cases = {
        "None": ([""], [1], []),
        "Normal": ([" ".join(word) for word in normal], CHECKED_LINES, []),
        "Abnormal, as JSON": (abnormal.read_text().splitlines(), CHECKED_LINES, ["--output=jsonl"]),
    }
    for name, (pool, sizes, flags) in cases.items():
        for size in sizes:
            file = write_lines(work / "many.txt", (pool[n % len(pool)] for n in range(size)))
            cost = lamfa(["check", result, file, *flags], work / "flagged.txt")
            figures = f"{cost.seconds:.1f}", f"{cost.cpu:.1f}", f"{cost.megabytes:.0f}"
            print_row([name, f"{size:,}", *figures])


def reading(normal: Sequence[Word], work: Path) -> None:
    """On shuffled blocks, which are nearly all distinct, so that repeats save no memory."""
    rng = np.random.default_rng(0)
    words = [rng.permutation(normal[n % len(normal)]).tolist() for n in range(READ_SEQUENCES[-1])]
    formats: dict[str, tuple[str, str, Callable[[int, list[str]], str]]] = {
        "lines": ("", "", lambda n, word: " ".join(word)),
        "jsonl": ("", "", lambda n, word: json.dumps(word)),
        "csv": ("id,events", "column='events'", lambda n, word: f"{n},{' '.join(word)}"),
        "log.csv": ("id,event", "group_by='id'", lambda n, w: "\n".join(f"{n},{e}" for e in w)),
        "pautomac": ("{size} 14", "", lambda n, word: f"{len(word)} {' '.join(word)}"),
    }
    print_heading("Reading: CPU and memory", ["Format", *(f"{n:,}" for n in READ_SEQUENCES)])
    for name, (header, options, render) in formats.items():
        cells = []
        for size in READ_SEQUENCES:
            rows = [header.format(size=size), *map(render, range(size), words)]
            file = write_lines(work / f"corpus.{name}", rows)
            cost = measured(f"read_sequences({str(file)!r}, Reading({options}))", work / "read.txt")
            grown = cost.megabytes - cost.megabytes_before
            cells.append(f"{cost.cpu - cost.cpu_before:.2f} s, {grown:.1f} MB")
        print_row([name, *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True, help="Holds the folder hdfs/.")
    parser.add_argument("--work_dir", type=Path, help="Keeps models and results for a rerun.")
    parser.add_argument("--seeds", type=int, default=3, help="How many splits to try.")
    parser.add_argument("--select", choices=SELECTIONS, default=Options.select)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    args = parser.parse_args()
    train, abnormal = (args.data_dir / "hdfs" / n for n in ("hdfs_train", "hdfs_test_abnormal"))
    if not (train.is_file() and abnormal.is_file()):
        parser.error(f"{train} and {abnormal} must both exist")
    normal = read_sequences(train, Reading()).words
    with tempfile.TemporaryDirectory() as scratch:
        work = (args.work_dir or Path(scratch)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        if "anomalies" in args.tables:
            anomalies(normal, abnormal, range(args.seeds), work, args.select)
        if "checking" in args.tables:
            checking(normal, abnormal, work)
        if "reading" in args.tables:
            reading(normal, work)


if __name__ == "__main__":
    main()
