"""The PAutomaC competition: perplexity of a network, and of the automata extracted from it."""

import csv
import pathlib
import statistics
from collections.abc import Sequence

import numpy as np

from experiments.benchmarks.runs import Bench, print_heading, print_row, step_log_probs
from experiments.benchmarks.trained import train
from lamfa_jax.automata.table import Word
from lamfa_jax.data.dataset import dataset_from_words
from lamfa_jax.learners.api import extract_dfa
from lamfa_jax.models.api import ModelConfig, TrainConfig

# One setting for all the problems.
NETWORK = ModelConfig("lstm_medium", width=64)
TRAINING = TrainConfig(steps=3_000, batch_size=128, learning_rate=0.015, weight_decay=0.03)
# With nothing held out, training runs to the end of its schedule. An earlier step may validate
# better, but its errors do not cancel over a state's prefixes.
VALIDATION_SHARE = 0
NUM_SAMPLES = 50_000


def read_words(path: pathlib.Path) -> list[Word]:
    """A header line, then rows of a length and that many symbols."""
    rows = path.read_text(encoding="utf-8").splitlines()[1:]
    return [tuple(row.split()[1:]) for row in rows if row.strip()]


def perplexity(truth: np.ndarray, log_probs: Sequence[float]) -> float:
    """The competition's score, with both distributions normalised over the test set."""
    normalized = np.array(log_probs) - np.logaddexp.reduce(log_probs)
    return float(np.exp(-(truth / truth.sum()) @ normalized))


def pautomac(bench: Bench) -> None:
    folder = bench.data("pautomac")
    with (folder / "problems.tsv").open(encoding="utf-8", newline="") as file:
        problems = list(csv.DictReader(file, delimiter="\t"))
    columns = ["problem", "states", "winner", "network", *bench.methods]
    print_heading("PAutomaC: perplexity above optimal", columns)
    excesses = []
    for problem in problems:
        name = problem["problem"]
        test = read_words(folder / f"{name}.pautomac.test")
        truth = np.loadtxt(folder / f"{name}.pautomac_solution.txt")[1:]
        dataset = dataset_from_words(
            read_words(folder / f"{name}.pautomac.train"),
            name=f"pautomac{name}",
            symbols=[str(symbol) for symbol in range(int(problem["symbols"]))],
            validation_share=VALIDATION_SHARE,
        )
        model = train(bench, dataset, NETWORK, TRAINING)
        results = [
            extract_dfa(
                *model,
                method=method,
                select="faithful",
                max_len=dataset.max_len,
                num_samples=NUM_SAMPLES,
            )
            for method in bench.methods
        ]
        scores = [
            float(problem["winner_perplexity"]),
            perplexity(truth, [steps.sum() for steps in step_log_probs(model, test)]),
            *(perplexity(truth, [r.pdfa.log_prob(word) for word in test]) for r in results),
        ]
        excesses.append(np.array(scores) / perplexity(truth, np.log(truth).tolist()) - 1)
        details = ["", "", *(f", {r.pdfa.num_states} states, {r.seconds:.0f} s" for r in results)]
        cells = [f"{excess:.3%}{more}" for excess, more in zip(excesses[-1], details, strict=True)]
        print_row([name, problem["reachable_states"], *cells])
    table = np.array(excesses)
    print_row(["**median**", "", *(f"{statistics.median(column):.3%}" for column in table.T)])
    wins = (table[:, 2:] < table[:, 1:2]).sum(axis=0)
    print_row(["**beats the network**", "", "", "", *(f"{n} of {len(table)}" for n in wins)])
