"""Anomalies in HDFS logs, found as a user would: by `lamfa run` and `lamfa check`.

The data is DeepLog's hdfs_train and hdfs_test_abnormal: event sequences of Hadoop file blocks,
labelled by Xu et al. (2009). Each seed trains on a random 80% of the normal blocks. False alarms
are counted on the other 20%, and no threshold sees those or an abnormal block.
"""

import contextlib
import dataclasses
import io
import json
import math
import pathlib
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from experiments.benchmarks.cases import Bench, Case, Model, Record, Table, Word, step_log_probs
from lamfa_jax import Result, load_result, train_model
from lamfa_jax.cli.main import main

TRAIN_SHARE = 0.8
SPLITS = 3
# The aim is at most 1% of false alarms. A rate that is set on 777 lines and measured on 971
# strays by about 0.4 points, so the first rate leaves that room.
RATES = (0.005, 0.01)
NGRAMS = (2, 4)


def lamfa(*args: object) -> str:
    """What the command prints."""
    output, errors = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        if main(list(map(str, args))) not in (0, 1):
            raise ValueError(errors.getvalue())
    output.seek(0)
    return output.read()


def read_blocks(path: pathlib.Path) -> list[Word]:
    return [tuple(line.split()) for line in path.read_text().splitlines() if line.strip()]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Split(Case):
    """Its folder holds train.txt, test.txt, the network, and the last result in run/."""

    folder: pathlib.Path
    abnormal: pathlib.Path

    def extract(self, method: str) -> Result:
        flags = self.kwargs | {"method": method, "data": self.folder / "train.txt"}
        flags |= {"out_dir": self.folder / "run", "checkpoint_dir": self.folder}
        lamfa("run", *(f"--{name}={value}" for name, value in flags.items()))
        return cast(Result, load_result(self.folder / "run"))

    def run(self, method: str) -> Record:
        record = super().run(method)
        for rate in (None, *RATES):
            flags, suffix = (
                ([f"--false_alarm_rate={rate}"], f"@{rate}") if rate else (["--strict"], "")
            )
            caught, false_alarms = (
                lamfa("check", self.folder / "run", file, *flags).count("\n")
                / len(read_blocks(file))
                for file in (self.abnormal, self.folder / "test.txt")
            )
            record |= {f"missed{suffix}": 1 - caught, f"false_alarms{suffix}": false_alarms}
        return record

    def other_detectors(self) -> dict[str, list[float]]:
        """The shares of abnormal and of normal blocks that each flags. It needs run/."""
        lines = (self.folder / "run" / "held_out.jsonl").read_text().splitlines()
        model = self.params, self.apply_fn
        held_out = np.sort(network_peaks(model, [tuple(json.loads(line)) for line in lines]))
        train, *tests = map(
            read_blocks, (self.folder / "train.txt", self.abnormal, self.folder / "test.txt")
        )
        peaks, shares = [network_peaks(model, words) for words in tests], {}
        for rate in RATES:
            threshold = held_out[-math.floor(rate * (len(held_out) + 1))]
            shares[f"The network, at a rate of {rate}"] = [np.mean(p > threshold) for p in peaks]
        for n in NGRAMS:
            shares[f"Any unseen {n}-gram"] = [unseen_ngram_share(train, x, n) for x in tests]
        return shares


def split(bench: Bench, seed: int, select: str = "simple") -> Split:
    normal = read_blocks(bench.data("hdfs") / "hdfs_train")
    lines = [
        " ".join(normal[i]) + "\n" for i in np.random.default_rng(seed).permutation(len(normal))
    ]
    folder, size = bench.checkpoint_dir / "hdfs" / f"seed{seed}", round(TRAIN_SHARE * len(lines))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "train.txt").write_text("".join(lines[:size]))
    (folder / "test.txt").write_text("".join(lines[size:]))
    model = train_model(data=folder / "train.txt", seed=seed, checkpoint_dir=folder)
    abnormal = bench.data("hdfs") / "hdfs_test_abnormal"
    return Split(*model, kwargs={"seed": seed, "select": select}, folder=folder, abnormal=abnormal)


def hdfs(bench: Bench) -> Table:
    bench.data("hdfs")
    return {f"seed{bench.seed + n}": partial(split, bench, bench.seed + n) for n in range(SPLITS)}


def unseen_ngram_share(train: Sequence[Word], words: Sequence[Word], n: int) -> float:
    """The start and the end count as symbols."""

    def ngrams(word: Word) -> set[tuple[str | None, ...]]:
        padded = (None,) * (n - 1) + word + (None,)
        return {padded[start : start + n] for start in range(len(word) + 1)}

    seen = set().union(*map(ngrams, set(train)))
    return float(np.mean([not ngrams(word) <= seen for word in words]))


def network_peaks(model: Model, words: Sequence[Word]) -> np.ndarray:
    """The surprisal of each word's most surprising step; infinite for an unknown symbol."""
    known = [word for word in set(words) if set(word) <= set(model[1].symbols)]
    peaks = {w: -steps.min() for w, steps in zip(known, step_log_probs(model, known), strict=True)}
    return np.array([peaks.get(word, math.inf) for word in words])
