"""A benchmark case: a model, how to extract from it, and how to score the result."""

import dataclasses
import json
import pathlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from experiments import program
from lamfa_jax import DFA, LanguageModel, Result, extract_dfa

Word = tuple[str, ...]
Model = tuple[Any, LanguageModel]
Record = dict[str, Any]  # Of one method on one case, as JSON.


@dataclasses.dataclass(frozen=True)
class Bench:
    """Where the cases come from."""

    checkpoint_dir: pathlib.Path
    data_dir: pathlib.Path | None = None
    seed: int = 0

    def data(self, name: str) -> pathlib.Path:
        return program.data_folder(self.data_dir, name)


@dataclasses.dataclass(frozen=True)
class Case:
    """`extract_dfa(params, apply_fn, **kwargs)` should find `truth`, where there is one."""

    params: Any
    apply_fn: LanguageModel
    truth: DFA | None = None
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    facts: dict[str, float] = dataclasses.field(default_factory=dict)  # About the model alone.
    score: Callable[[Result], Record] = lambda result: {}  # Adds to a record, or overrides it.

    def extract(self, method: str) -> Result:
        """The paper's two methods select with the true language in hand."""
        is_valid = self.truth.accepts if self.truth and method != "auto" else None
        return extract_dfa(
            self.params, self.apply_fn, method=method, is_valid=is_valid, **self.kwargs
        )

    def run(self, method: str) -> Record:
        began = time.process_time()
        result = self.extract(method)
        seconds = time.process_time() - began
        record = {"states": result.dfa.num_states, "verdict": result.verdict}
        return record | self._outcome(result) | self.score(result) | {"seconds": seconds}

    def _outcome(self, result: Result) -> Record:
        """Misleading is "regular", though the model sides with the truth where the two differ."""
        if self.truth is None:
            return {}
        word = result.dfa.difference(self.truth)
        if word is None:
            return {"outcome": "exact"}
        (steps,) = step_log_probs((self.params, self.apply_fn), [word])
        sides_with_truth = (np.exp(steps) > result.cut).all() == self.truth.accepts(word)
        misleading = result.verdict == "regular" and sides_with_truth
        return {"outcome": "misleading" if misleading else "differs", "word": " ".join(word)}


# The cases of a table by name. Each is built, and its network trained, only when it is called.
Table = dict[str, Callable[[], Case]]


def remembered(path: pathlib.Path, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    """Facts about a kept network, which are measured once."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def next_log_probs(model: Model, words: Sequence[Word]) -> tuple[np.ndarray, np.ndarray]:
    """The words' tokens [B, T], padded with the end token, and log-probabilities [B, T, V]."""
    params, apply_fn = model
    ids = {symbol: token for token, symbol in enumerate(apply_fn.symbols)}
    tokens = np.full((len(words), max(map(len, words)) + 2), apply_fn.eos_id, np.int32)
    tokens[:, 0] = apply_fn.bos_id or 0
    for row, word in zip(tokens, words, strict=True):
        row[1 : len(word) + 1] = [ids[symbol] for symbol in word]
    output = apply_fn(params, tokens[:, :-1])
    logits = np.asarray(output[0] if isinstance(output, tuple) else output, np.float64)
    return tokens[:, 1:], logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def step_log_probs(model: Model, words: Sequence[Word]) -> list[np.ndarray]:
    """The log-probability of each step of each word, stopping included."""
    tokens, log_probs = next_log_probs(model, words)
    taken = np.take_along_axis(log_probs, tokens[..., None], axis=2)[..., 0]
    return [row[: len(word) + 1] for row, word in zip(taken, words, strict=True)]
