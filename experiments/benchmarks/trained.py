"""Tables of trained networks whose true language is known."""

import collections
import dataclasses
import pathlib
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from experiments.benchmarks import known, targets
from experiments.benchmarks.cases import (
    Bench,
    Case,
    Model,
    Record,
    Table,
    Word,
    next_log_probs,
    remembered,
)
from experiments.paper.grid import real_dates
from lamfa_jax import DFA, Result
from lamfa_jax.automata.compare import differences
from lamfa_jax.data.dataset import DataConfig, Dataset, make_dataset, walk_dataset
from lamfa_jax.data.languages import LANGUAGES
from lamfa_jax.models.api import ModelConfig, TrainConfig, fit, load

# Made up after the first method was written, and not used to tune it.
REGEXES = {
    "number": (r"-?(0|[1-3][0-3]*)(\.[0-3]+)?", "lstm_small"),
    "switch": ("(on(,on)*;|off;)+!", "gru"),
    "nested": ("(x(yz|zy)*x|w)*", "lstm"),
    "code": ("[A-C]{2}[0-4]{2,3}(/[pq])?", "gpt_nano"),
    "suffix": ("([ab]c?)*(dd|e)[ab]?", "gpt_tiny"),
}
LEAST_DATES = 0.99
BATCH = 2_000


def frozen_network(
    folder: pathlib.Path, dataset: Callable[[], Dataset], model: ModelConfig, config: TrainConfig
) -> Model:
    """The network kept in `folder`, even if today's recipe would train another."""
    finished = min(folder.glob("*/finished"), default=None)
    trained = load(finished.parent) if finished else fit(dataset(), model, config, folder)
    return trained.params, trained.apply_fn


def trained_case(
    folder: pathlib.Path, truth: DFA, dataset: Callable[[], Dataset], network: str, **training: int
) -> Case:
    dataset = cache(dataset)
    config = TrainConfig(**training)  # type: ignore[arg-type]
    model = frozen_network(folder, dataset, ModelConfig(network), config)

    def measure() -> dict[str, float]:
        return {"true_states": truth.num_states, "margin": margin(model, truth, dataset().train)}

    facts = remembered(folder / "facts.json", measure)
    return Case(*model, truth, {"seed": config.seed}, facts)


def margin(model: Model, truth: DFA, words: Sequence[Word]) -> float:
    """Whether a network holds its rule, as it does from about 2.

    Over the prefixes of `words`, take the median probability of each step in each true state,
    and divide the faintest legal step by the likeliest illegal one. Do it again with each step
    over the root of its symbol's mean probability, and keep the wider of the two. The margin is
    0 if the words never visit some state.
    """
    apply_fn = model[1]
    steps = np.array([*map(apply_fn.symbols.index, truth.symbols), apply_fn.eos_id])
    visits = collections.defaultdict(list)
    for start in range(0, len(words), BATCH):
        batch = words[start : start + BATCH]
        probs = np.exp(next_log_probs(model, batch)[1][..., steps])
        for word, rows in zip(batch, probs, strict=True):
            state = 0
            visits[state].append(rows[0])
            for symbol, row in zip(word, rows[1:], strict=False):
                state = truth.delta[state, truth.symbols.index(symbol)]
                visits[state].append(row)
    if len(visits) < truth.num_states:
        return 0.0
    medians = np.array([np.median(rows, axis=0) for rows in visits.values()])
    means = np.concatenate(list(visits.values())).mean(axis=0)
    legal = truth.allowed[list(visits)]
    scaled = medians, medians / np.sqrt(means)
    return max(float(m[legal].min() / m[~legal].max(initial=1e-12)) for m in scaled)


def _built_in(
    folder: pathlib.Path, language: str, seed: int, network: str, **training: int
) -> Case:
    dataset = partial(make_dataset, DataConfig(dataset=language, seed=seed))
    truth = DFA.from_regex(LANGUAGES[language].regex)
    case = trained_case(folder, truth, dataset, network, seed=seed, **training)

    def score_dates(result: Result) -> Record:
        """Real dates fill only a part of their regex, so an automaton is at best "close"."""
        recall = float(np.mean([result.dfa.accepts(date) for date in real_dates()]))
        malformed = differences(result.dfa, truth, 1).only_first
        outcome = "close" if recall >= LEAST_DATES and not malformed else "differs"
        return {
            "outcome": outcome,
            "missed": 1 - recall,
            "word": "".join(next(iter(malformed), "")),
        }

    return dataclasses.replace(case, score=score_dates) if language == "mdY" else case


def paper_languages(bench: Bench) -> Table:
    table: Table = {}
    for language in LANGUAGES:
        for network in ("lstm", "gpt_tiny", "gpt_nano"):
            name = f"{language}-{network}-seed{bench.seed}"
            folder = bench.checkpoint_dir / "paper" / name
            table[name] = partial(_built_in, folder, language, bench.seed, network)
    return table


def regexes(bench: Bench) -> Table:
    table: Table = {}
    for label, (pattern, network) in REGEXES.items():
        name = f"{label}-{network}-seed{bench.seed}"
        folder, truth = bench.checkpoint_dir / "regexes" / name, DFA.from_regex(pattern)
        dataset = partial(make_dataset, DataConfig(regex=pattern, seed=bench.seed))
        table[name] = partial(trained_case, folder, truth, dataset, network, seed=bench.seed)
    return table


def no_rule(bench: Bench) -> Table:
    """Languages that are not regular, and networks that failed to learn one that is."""
    table: Table = {}
    root, seed = bench.checkpoint_dir / "no_rule", bench.seed
    # No word of max_len symbols tells these automata from the languages that they stand for.
    for language, truth in {
        "brackets": targets.brackets(100),
        "anbn": targets.equal_runs(100),
    }.items():
        table[f"{language}-automaton"] = partial(known.played, truth)
        dataset = partial(walk_dataset, truth, name=language, num_strings=10_000, seed=seed)
        for network in ("lstm", "lstm_small"):
            name = f"{language}-{network}-seed{seed}"
            table[name] = partial(trained_case, root / name, truth, dataset, network, seed=seed)
    for language in ("parity0", "div3"):
        for network, steps in (("lstm", 0), ("lstm", 40), ("gpt_tiny", 100), ("gpt_tiny", 300)):
            name = f"{language}-{network}-{steps}steps-seed{seed}"
            table[name] = partial(
                _built_in, root / name, language, seed, network, steps=steps, restarts=0
            )
    return table
