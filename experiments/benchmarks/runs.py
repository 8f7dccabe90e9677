"""Runs each method on a case, scores it against the true language, and prints tables."""

import dataclasses
import pathlib
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.learners.api import extract_dfa
from lamfa_jax.results.result import Result
from lamfa_jax.teachers.language_model import LanguageModel, Params

Model = tuple[Params, LanguageModel]


@dataclasses.dataclass(frozen=True)
class Run:
    result: Result
    difference: Word | None  # A shortest word on which it differs from the true language.
    misleading: bool  # "regular", though the model sides with the true language on that word.

    @property
    def exact(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        result = self.result
        outcome = "exact" if self.exact else "MISLEADING" if self.misleading else "differs"
        return f"{outcome}, {result.dfa.num_states}, {result.verdict}, {result.seconds:.1f} s"


@dataclasses.dataclass
class Bench:
    """The benchmark's settings, and the runs that it has scored so far."""

    methods: Sequence[str]
    seed: int  # Draws the cases.
    data_dir: pathlib.Path | None
    checkpoint_dir: pathlib.Path | None
    runs: list[Run] = dataclasses.field(default_factory=list)

    def run(self, model: Model, truth: DFA, **options: Any) -> list[Run]:
        """One run for each method. The paper's two select with the true language in hand."""
        runs = []
        for method in self.methods:
            is_valid = None if method == "auto" else truth.accepts
            result = extract_dfa(*model, method=method, is_valid=is_valid, **options)
            word = result.dfa.difference(truth)
            misleading = (
                word is not None
                and result.verdict == "regular"
                and model_allows(model, word, result.cut) != result.dfa.accepts(word)
            )
            runs.append(Run(result, word, misleading))
        self.runs += runs
        return runs

    def data(self, name: str) -> pathlib.Path:
        if self.data_dir is None or not (self.data_dir / name).is_dir():
            raise ValueError(f"this table needs --data_dir, with a folder {name}/ in it")
        return self.data_dir / name


def step_log_probs(model: Model, words: Sequence[Word]) -> list[np.ndarray]:
    """The log-probability of each step of each word, stopping included, straight from the model."""
    params, apply_fn = model
    ids = {symbol: token for token, symbol in enumerate(apply_fn.symbols)}
    tokens = np.full((len(words), max(map(len, words)) + 2), apply_fn.eos_id, np.int32)
    tokens[:, 0] = apply_fn.bos_id or 0
    for row, word in zip(tokens, words, strict=True):
        row[1 : len(word) + 1] = [ids[symbol] for symbol in word]
    output = apply_fn(params, tokens[:, :-1])
    logits = np.asarray(output[0] if isinstance(output, tuple) else output, np.float64)
    log_probs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    taken = np.take_along_axis(log_probs, tokens[:, 1:, None], axis=2)[..., 0]
    return [row[: len(word) + 1] for row, word in zip(taken, words, strict=True)]


def model_allows(model: Model, word: Word, cut: float) -> bool:
    return bool((np.exp(step_log_probs(model, [word])[0]) > cut).all())


def print_heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n")
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |", flush=True)


def print_totals(label: str, blanks: int, rows: Sequence[Sequence[Run]]) -> None:
    """A last row: for each method, how many runs were exact, and how long they took."""
    cells = []
    for runs in zip(*rows, strict=True):
        seconds = [run.result.seconds for run in runs]
        times = f"median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"
        cells.append(f"{sum(run.exact for run in runs)} of {len(runs)} exact; {times}")
    print_row([f"**{label}**", *[""] * blanks, *cells])
