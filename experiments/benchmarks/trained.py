"""Tables of trained networks whose true language is known."""

import numpy as np

from experiments.benchmarks import targets
from experiments.benchmarks.runs import Bench, Model, print_heading, print_row, print_totals
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.data.dataset import DataConfig, Dataset, make_dataset, walk_dataset
from lamfa_jax.data.languages import LANGUAGES
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.models.api import ModelConfig, TrainConfig, fit
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.known import play
from lamfa_jax.teachers.vocabulary import OMITTED, resolve_framing

# Made up after the method was written, and never used to tune it.
REGEXES = {
    r"-?(0|[1-3][0-3]*)(\.[0-3]+)?": "lstm_small",
    "(on(,on)*;|off;)+!": "gru",
    "(x(yz|zy)*x|w)*": "lstm",
    "[A-C]{2}[0-4]{2,3}(/[pq])?": "gpt_nano",
    "([ab]c?)*(dd|e)[ab]?": "gpt_tiny",
}
_VALID_RATE_SAMPLES = 10_000


def train(
    bench: Bench, dataset: Dataset, model: str | ModelConfig, config: TrainConfig | None = None
) -> Model:
    model = ModelConfig(model) if isinstance(model, str) else model
    trained = fit(dataset, model, config or TrainConfig(), bench.checkpoint_dir)
    return trained.params, trained.apply_fn


def network_valid_rate(model: Model, truth: DFA) -> float:
    """Of the network's non-empty samples, the share in `truth`. One cut short is not."""
    teacher = make_teacher(*model, None, resolve_framing(model[1], OMITTED, OMITTED, ()), None)
    rng = np.random.default_rng(0)
    tree = sample_tree(rng, teacher, _VALID_RATE_SAMPLES, max_nodes=1_000_000).tree
    columns = [truth.symbols.index(symbol) for symbol in teacher.vocabulary.symbols]
    valid = truth.accepting[tree.states(truth.delta[:, columns])]
    return float(tree.ends[1:] @ valid[1:] / max(1 - tree.ends[0], 1e-12))


def paper_languages(bench: Bench) -> None:
    columns = ["language", "network", "valid", *bench.methods]
    print_heading("The paper's languages and models", columns)
    rows = []
    for name in LANGUAGES:
        dataset = make_dataset(DataConfig(dataset=name, seed=bench.seed))
        assert dataset.truth
        for network in ("lstm", "gpt_tiny", "gpt_nano"):
            model = train(bench, dataset, network, TrainConfig(seed=bench.seed))
            rows.append(bench.run(model, dataset.truth, seed=bench.seed))
            print_row([name, network, f"{network_valid_rate(model, dataset.truth):.2%}", *rows[-1]])
    print_totals("all", 2, rows)


def regexes(bench: Bench) -> None:
    print_heading("Other languages", ["regex", "network", "valid", *bench.methods])
    for pattern, network in REGEXES.items():
        dataset = make_dataset(DataConfig(regex=pattern, seed=bench.seed))
        assert dataset.truth
        model = train(bench, dataset, network, TrainConfig(seed=bench.seed))
        valid = f"{network_valid_rate(model, dataset.truth):.2%}"
        print_row([f"`{pattern}`", network, valid, *bench.run(model, dataset.truth)])


def no_rule(bench: Bench) -> None:
    """Languages that are not regular, and networks that failed to learn one that is."""
    print_heading("No small rule", ["language", "model", "valid", *bench.methods])

    def report(language: str, label: str, model: Model, truth: DFA) -> None:
        valid = f"{network_valid_rate(model, truth):.2%}"
        print_row([language, label, valid, *bench.run(model, truth)])

    # No word of max_len symbols tells these automata from the languages that they stand for.
    unbounded = {"brackets": targets.brackets(100), "anbn": targets.equal_runs(100)}
    for name, truth in unbounded.items():
        report(name, "automaton", play(truth), truth)
        dataset = walk_dataset(truth, name=name, num_strings=10_000, seed=bench.seed)
        for network in ("lstm", "lstm_small"):
            report(name, network, train(bench, dataset, network), truth)
    for name in ("parity0", "div3"):
        dataset = make_dataset(DataConfig(dataset=name, seed=bench.seed))
        assert dataset.truth
        for network, steps in (("lstm", 0), ("lstm", 40), ("gpt_tiny", 100), ("gpt_tiny", 300)):
            model = train(bench, dataset, network, TrainConfig(steps=steps, restarts=0))
            report(name, f"{network}, {steps} steps", model, dataset.truth)
