"""The PAutomaC competition (Verwer, Eyraud and de la Higuera, 2012): perplexity above optimal."""

import csv
import pathlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks.cases import Bench, Case, Model, Record, Table, Word, step_log_probs
from experiments.benchmarks.known import wobbling
from experiments.benchmarks.trained import frozen_network
from lamfa_jax import PDFA, Result
from lamfa_jax.data.dataset import dataset_from_words
from lamfa_jax.models.api import ModelConfig, TrainConfig

# One setting for all the problems.
NETWORK = ModelConfig("lstm_medium", width=64)
TRAINING = TrainConfig(steps=3_000, batch_size=128, learning_rate=0.015, weight_decay=0.03)
NUM_SAMPLES = 50_000
WOBBLE = 0.2


def networks(bench: Bench) -> Table:
    """A network is trained on each problem's strings."""

    def model(name: str, symbols: list[str]) -> tuple[Model, dict[str, Any]]:
        words = read_words(bench.data("pautomac") / f"{name}.pautomac.train")
        # With nothing held out, training runs to the end of its schedule. An earlier step may
        # validate better, but its errors do not cancel over a state's prefixes.
        dataset = partial(dataset_from_words, words, symbols=symbols, validation_share=0)
        folder = bench.checkpoint_dir / "pautomac" / name
        kwargs = {"max_len": max(map(len, words)), "num_samples": NUM_SAMPLES}
        return frozen_network(folder, dataset, NETWORK, TRAINING), kwargs

    return _table(bench.data("pautomac"), model)


def sources(bench: Bench) -> Table:
    """The automaton that generated each problem plays the network."""

    def model(name: str, symbols: list[str]) -> tuple[Model, dict[str, Any]]:
        source = read_source(bench.data("pautomac") / f"{name}.pautomac_model.txt", symbols)
        return wobbling(source, WOBBLE), {}

    return _table(bench.data("pautomac"), model)


def _table(folder: pathlib.Path, build: Callable[..., tuple[Model, dict[str, Any]]]) -> Table:
    def case(problem: dict[str, str]) -> Case:
        name = problem["problem"]
        model, kwargs = build(name, [str(symbol) for symbol in range(int(problem["symbols"]))])
        test = read_words(folder / f"{name}.pautomac.test")
        truth = np.loadtxt(folder / f"{name}.pautomac_solution.txt")[1:]
        optimal = perplexity(truth, np.log(truth).tolist())

        def score(result: Result) -> Record:
            ours = perplexity(truth, [result.pdfa.log_prob(word) for word in test])
            return {"states": result.pdfa.num_states, "excess": ours / optimal - 1}

        own = perplexity(truth, [steps.sum() for steps in step_log_probs(model, test)])
        facts = {
            "true_states": int(problem["reachable_states"]),
            "winner_excess": float(problem["winner_perplexity"]) / optimal - 1,
            "model_excess": own / optimal - 1,
        }
        return Case(*model, kwargs=kwargs | {"select": "faithful"}, facts=facts, score=score)

    problems = csv.DictReader((folder / "problems.tsv").read_text().splitlines(), delimiter="\t")
    return {problem["problem"]: partial(case, problem) for problem in problems}


def read_words(path: pathlib.Path) -> list[Word]:
    """A header line, then rows of a length and that many symbols."""
    return [tuple(row.split()[1:]) for row in path.read_text().splitlines()[1:] if row.strip()]


def read_source(path: pathlib.Path, symbols: Sequence[str]) -> PDFA:
    """Blocks I (start), F (stop), S (symbol, given no stop) and T (successor), if deterministic."""
    blocks = {
        letter: {
            tuple(map(int, key.split(","))): float(value)
            for key, value in re.findall(r"\(([\d,]+)\)\s+(\S+)", body)
        }
        for letter, body in re.findall(r"([IFST]):([^IFST]*)", path.read_text())
    }
    ((start,),) = blocks["I"]
    states = list(dict.fromkeys([start, *(target for _, _, target in blocks["T"])]))
    delta = np.zeros((len(states), len(symbols)), int)
    probs = np.zeros((len(states), len(symbols) + 1))
    for row, state in enumerate(states):
        probs[row, -1] = stop = blocks["F"].get((state,), 0)
        for source, symbol, target in blocks["T"]:
            if source == state:
                delta[row, symbol] = states.index(target)
                probs[row, symbol] = (1 - stop) * blocks["S"].get((state, symbol), 0)
    return PDFA(tuple(symbols), delta, probs / probs.sum(axis=1, keepdims=True), probs > 0)


def perplexity(truth: np.ndarray, log_probs: Sequence[float]) -> float:
    """The competition's score, with both distributions normalised over the test set."""
    normalized = np.array(log_probs) - np.logaddexp.reduce(log_probs)
    return float(np.exp(-(truth / truth.sum()) @ normalized))
