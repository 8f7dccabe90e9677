"""Trains acceptors, and learns their automata by L*.

    python -m experiments.acceptors
    python -m experiments.acceptors --tables=email --checkpoint_dir=FOLDER

Each fault is confirmed here a second time, on the Flax network, which L* never calls.
"""

import dataclasses
import statistics
import sys
from collections.abc import Sequence

import numpy as np

from experiments import markdown, program
from lamfa_jax.cli import run_classifier
from lamfa_jax.data.labelled import LabelledConfig, make_labelled
from lamfa_jax.learners.lstar.api import extract_lstar
from lamfa_jax.models.acceptor_api import Figures, fit_acceptor
from lamfa_jax.models.config import ModelConfig, TrainConfig
from lamfa_jax.models.labels import BEGIN, acceptor_network
from lamfa_jax.models.networks import Architecture
from lamfa_jax.results.result import Fault, LStarResult
from lamfa_jax.results.summary import percent

SMALL = (*(f"tomita{number}" for number in range(1, 8)), "a_star", "ab_plus", "first_equals_last")
MODELS = ("lstm", "gru")
TABLES = ("small", "email", "parentheses")
_SHOWN = {"email": 6, "parentheses": 2}  # Faults of each kind.


@dataclasses.dataclass(frozen=True)
class Run:
    figures: Figures
    result: LStarResult
    score: run_classifier.Score
    faults: list[Fault]  # Those that the Flax network and the true rule bear out.


def run(language: str, model: str, seed: int, time_limit: float, folder: str | None) -> Run:
    """What `lamfa run --method=lstar` does."""
    data, config = make_labelled(LabelledConfig(language, seed=seed)), ModelConfig(model)
    assert data.rule is not None
    acceptor = fit_acceptor(data, config, TrainConfig(seed=seed), folder)
    result = extract_lstar(
        acceptor,
        examples=acceptor.examples,
        intended=data.rule.intended,
        time_limit=time_limit,
        seed=seed,
    )
    faults = []
    if result.faults:
        words = [fault.word for fault in result.faults]
        tokens = np.full((max(map(len, words)) + 1, len(words)), BEGIN)
        for column, word in enumerate(words):
            tokens[1 : len(word) + 1, column] = [data.symbols.index(x) + 1 for x in word]
        network = acceptor_network(Architecture(model, 32, 1, data.symbols))
        logits = np.asarray(network.apply(acceptor.params, tokens.T)[0])[..., 0].T
        for fault, column in zip(result.faults, logits.T, strict=True):
            if fault.accepted == (column[len(fault.word)] > 0) != data.rule.accepts(fault.word):
                faults.append(fault)
    score = run_classifier.score(result, acceptor, data, data.rule.exact)
    return Run(acceptor.figures, result, score, faults)


def small_languages(seeds: int, time_limit: float, folder: str | None) -> None:
    columns = ["Language", "Exact", "Else a confirmed fault", "Neither", "Lowest test accuracy"]
    markdown.show(
        f"Small languages: an LSTM and a GRU for each of {seeds} seeds",
        [*columns, "Median training", "Median L*"],
    )
    faulty = []
    for language in SMALL:
        cases = [(language, model, seed) for model in MODELS for seed in range(seeds)]
        runs = [run(*case, time_limit, folder) for case in cases]
        exact = sum(bool(each.score.exact) for each in runs)
        explained = sum(not each.score.exact and bool(each.faults) for each in runs)
        accuracy = percent(min(each.score.network_accuracy or 0 for each in runs))
        training = statistics.median(each.figures.seconds for each in runs)
        learning = statistics.median(each.result.seconds for each in runs)
        counts = [f"{exact} of {len(runs)}", explained, len(runs) - exact - explained]
        markdown.show_row(
            [f"`{language}`", *counts, accuracy, f"{training:.1f} s", f"{learning:.2f} s"]
        )
        faulty += [(case, each) for case, each in zip(cases, runs, strict=True) if each.faults]
    if faulty:
        markdown.show(
            "Their faults",
            ["Language", "Model", "Seed", "Shortest fault", "The true language is", "States"],
        )
    for (language, model, seed), each in faulty:
        fault, index = each.faults[0], each.score.exact_hypothesis
        found = "the result" if each.score.exact else f"hypothesis {index}"
        shortest = f"{_verb(fault)} a word of {len(fault.word)} symbols"
        where = "no hypothesis" if index is None else found
        markdown.show_row(
            [f"`{language}`", model, seed, shortest, where, each.result.dfa.num_states]
        )


def wrong_strings(language: str, time_limit: float, folder: str | None) -> None:
    each = run(language, "lstm", 0, time_limit, folder)
    figures, result = each.figures, each.result
    markdown.show(f"`{language}`, an LSTM with seed 0", ["String", "The network", "Found after"])
    for label in (True, False):
        for fault in [fault for fault in each.faults if fault.accepted == label][
            : _SHOWN[language]
        ]:
            word = "".join(fault.word)
            markdown.show_row([f"`{word}`", f"wrongly {_verb(fault)}", f"{fault.seconds:.2f} s"])
    print(
        f"\nTrained in {figures.seconds:.0f} s, the network is right on "
        f"{percent(each.score.network_accuracy or 0)} of {figures.test_size:,} test strings.\n"
        f"L* ends by `{result.stop_reason}` after {result.seconds:.0f} s, with "
        f"{result.dfa.num_states} states that are right on "
        f"{percent(each.score.automaton_accuracy or 0)}.\n"
        f"Of the {len(result.faults)} faults that it lists, {len(each.faults)} are confirmed."
    )


def _verb(fault: Fault) -> str:
    return "accepts" if fault.accepted else "rejects"


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, TABLES)
    parser.add_argument("--seeds", type=program.at_least(1), default=3, help="For small languages.")
    parser.add_argument("--time_limit", type=float, default=50, help="Seconds for each run of L*.")
    parser.add_argument("--checkpoint_dir", help="Keeps networks for the next run.")
    flags = parser.parse_args(args)
    for table in flags.tables:
        if table == "small":
            small_languages(flags.seeds, flags.time_limit, flags.checkpoint_dir)
        else:
            wrong_strings(table, flags.time_limit, flags.checkpoint_dir)


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
