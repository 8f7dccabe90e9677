"""Rules straight from files: anomalies in HDFS logs, PAutomaC beside AALpy's Alergia, and scale.

    python -m experiments.files --data_dir=DIR

DIR holds hdfs/, with DeepLog's hdfs_train and hdfs_test_abnormal, and pautomac/ and
pautomac_hidden/, with the competition's files. `scaling` needs none. Every setting is the default.
"""

import collections
import math
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from experiments import markdown, program
from experiments.benchmarks import hdfs, pautomac
from experiments.benchmarks.cases import Word
from lamfa_jax import extract_from_data

Scorer = Callable[[Word], float]
SIZES = (20_000, 200_000, 2_000_000)
FLOOR = 1e-3  # Alergia leaves steps at 0, so this share of its mass goes to the symbols' own odds.


def anomalies(data: Path, folder: Path, seeds: range) -> Iterator[list[str]]:
    """Each seed learns from a random 80% of the normal blocks, and never sees the others."""
    normal, rows = hdfs.read_blocks(data / "hdfs_train"), []
    for seed in seeds:
        blocks = [normal[i] for i in np.random.default_rng(seed).permutation(len(normal))]
        size = round(hdfs.TRAIN_SHARE * len(blocks))
        for name, part in (("train", blocks[:size]), ("test", blocks[size:])):
            (folder / name).write_text("".join(" ".join(block) + "\n" for block in part))
        flags = f"--data={folder / 'train'}", f"--out_dir={folder / 'run'}", f"--seed={seed}"
        row, tests = (
            [float(program.cost_of_lamfa("run", *flags)[1])],
            (data / "hdfs_test_abnormal", folder / "test"),
        )
        for more in ([], ["--strict"]):
            for file in tests:
                flagged = hdfs.lamfa("check", folder / "run", file, *more).count("\n")
                row.append(flagged / len(hdfs.read_blocks(file)))
        row += [hdfs.unseen_ngram_share(blocks[:size], hdfs.read_blocks(x), 4) for x in tests]
        rows.append(row)
    for label, (seconds, *shares) in [*zip(seeds, rows, strict=True), ("mean", np.mean(rows, 0))]:
        pairs = zip(shares[::2], shares[1::2], strict=True)
        yield [str(label), *(f"{a:.1%} at {b:.2%}" for a, b in pairs), f"{seconds:.1f}"]


def ours(words: list[Word]) -> Scorer:
    return extract_from_data(words).pdfa.log_prob


def alergia(words: list[Word]) -> Scorer:
    from aalpy.learning_algs import run_Alergia

    chain = run_Alergia([["start", *word, "end"] for word in words], "mc")
    counts = collections.Counter(step for word in words for step in (*word, "end"))

    def log_prob(word: Word) -> float:
        state, prob = chain.initial_state, 1 - FLOOR
        for step in (*word, "end"):
            state, odds = next((x for x in state.transitions if x[0].output == step), (state, 0))
            prob *= odds
        floor = math.prod(counts[step] / counts.total() for step in (*word, "end"))
        return math.log(max(prob + FLOOR * floor, sys.float_info.min))

    return log_prob


def problems(folder: Path, methods: Sequence[str]) -> Iterator[list[str]]:
    """The perplexity above that of the source itself, and the CPU seconds."""
    rows = []
    for name in sorted(int(file.name.split(".")[0]) for file in folder.glob("*.train")):
        train, test = (
            pautomac.read_words(folder / f"{name}.pautomac.{x}") for x in ("train", "test")
        )
        truth, row = np.loadtxt(folder / f"{name}.pautomac_solution.txt")[1:], []
        optimal = pautomac.perplexity(truth, np.log(truth).tolist())
        for method in methods:
            began, log_prob = (
                time.process_time(),
                {"lamfa": ours, "alergia": alergia}[method](train),
            )
            seconds = time.process_time() - began
            row.append(
                (pautomac.perplexity(truth, list(map(log_prob, test))) / optimal - 1, seconds)
            )
        rows.append(row)
        yield [str(name), *(f"{excess:.3%} in {seconds:.1f} s" for excess, seconds in row)]
    yield [
        "median",
        *(f"{excess:.3%} in {seconds:.1f} s" for excess, seconds in np.median(rows, 0)),
    ]


def scaling(folder: Path) -> Iterator[list[str]]:
    """The whole command, on lines that are nearly all distinct."""
    rng, events = random.Random(0), [f"read{n:02}" for n in range(20)] + ["write sync"]
    kinds = {
        "codes": lambda: f"{''.join(rng.choices('ABCDEFGHJKLMN', k=2))}-{rng.randrange(10**6):06}",
        "sessions": lambda: " ".join(["open", *rng.choices(events, k=rng.randint(3, 9)), "close"]),
    }
    for kind, line in kinds.items():
        for size in SIZES:
            (file := folder / "lines").write_text("".join(line() + "\n" for _ in range(size)))
            flags = f"--data={file}", f"--out_dir={folder / 'run'}"
            yield [kind, f"{size:,}", *program.cost_of_lamfa("run", *flags)]


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, ("hdfs", "pautomac", "pautomac_hidden", "scaling"))
    program.add_list(parser, "--methods", ("lamfa", "alergia"))
    parser.add_argument("--data_dir", type=Path)
    parser.add_argument("--seeds", type=program.at_least(1), default=5, help="How many, for HDFS.")
    flags = parser.parse_args(args)
    with tempfile.TemporaryDirectory() as folder:
        for table in flags.tables:
            if table == "scaling":
                markdown.show("lamfa run", ["kind", "lines", *program.COSTS], scaling(Path(folder)))
                continue
            data = program.data_folder(flags.data_dir, table)
            if table == "hdfs":
                columns = ["seed", "check", "check --strict", "unseen 4-gram", "CPU s to learn"]
                rows = anomalies(data, Path(folder), range(flags.seeds))
                markdown.show("Abnormal blocks flagged, at normal ones flagged", columns, rows)
            else:
                markdown.show(table, ["problem", *flags.methods], problems(data, flags.methods))


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
