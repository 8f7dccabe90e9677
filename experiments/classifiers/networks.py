"""The acceptors of Muškardin et al., as NumPy step functions that every method calls."""

import csv
import dataclasses
import string
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.data.languages import is_balanced
from lamfa_jax.results.sources import load_automaton
from lamfa_jax.teachers.acceptor import Acceptor

Weights = Mapping[str, np.ndarray]
BRACKETS = (*string.ascii_lowercase, "(", ")")


@dataclasses.dataclass(frozen=True)
class Network:
    name: str
    acceptor: Acceptor
    target: DFA | None  # What it was trained on; None for balanced parentheses.
    training_words: tuple[Word, ...] = ()

    @property
    def intended(self) -> Callable[[Word], bool]:
        return is_balanced if self.target is None else self.target.accepts


def clean_zoo(folder: Path) -> Iterator[Network]:
    """The networks of rnn_zoo/ that made no error in either of its index's measurements."""
    with open(folder / "index.tsv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        if float(row["acc_len1_14"]) == float(row["acc_len15_50"]) == 1:
            symbols = tuple(row["one_hot_order"].split(","))
            acceptor = torch_acceptor(
                _weights(folder / "models" / row["file"]), row["cell"], symbols
            )
            target = _target(folder / "target_dfas" / row["target_dfa"], symbols)
            yield Network(row["file"].removesuffix(".npz"), acceptor, target)


def weiss(folder: Path) -> Iterator[Network]:
    """The networks of weiss_rnns/: Tomita 1 to 7, then the two sets of parentheses."""
    for language in [*(f"tomita_{n}" for n in range(1, 8)), "bp_1", "bp_2"]:
        target, symbols = None, BRACKETS
        if language.startswith("tomita"):
            symbols = ("0", "1")
            # The file for Tomita 2 leaves out the empty string, which all seven contain.
            target = with_empty(_target(folder / "target_dfas" / f"{language}.dot", symbols), True)
        name = language.replace("tomita_", "tomita").replace("bp", "balanced")
        lines = (folder / "strings" / f"{name}.txt").read_text("utf-8").split()
        words = tuple(dict.fromkeys(tuple(line.rpartition(":")[0]) for line in lines))
        for cell in ("GRU", "LSTM"):
            weights = _weights(folder / "models" / f"{language}_{cell}_layers_2_dim_50.npz")
            yield Network(f"{language} {cell}", _dynet_acceptor(weights, symbols), target, words)


def with_empty(dfa: DFA, accepted: bool) -> DFA:
    """The same language, but for the empty string."""
    delta = np.vstack([dfa.delta[:1], dfa.delta]) + 1
    return DFA(dfa.symbols, delta, np.array([accepted, *dfa.accepting])).minimize()


def torch_acceptor(weights: Weights, cell: str, symbols: tuple[str, ...]) -> Acceptor:
    """From the state dict of PyTorch's "tanh", "relu", "gru" or "lstm" with one-hot input."""
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    count = sum(name.startswith("rnn.weight_hh") for name in weights)
    layers = [[weights[f"rnn.{name}_l{n}"].T.copy() for name in names] for n in range(count)]
    size, parts = len(layers[0][1]), 1 + (cell == "lstm")
    margin = weights["fc.weight"][1] - weights["fc.weight"][0]
    bias = weights["fc.bias"][1] - weights["fc.bias"][0]

    def step(states: np.ndarray, indices: np.ndarray) -> np.ndarray:
        new: list[np.ndarray] = []
        for n, (w_in, w_own, b_in, b_own) in enumerate(layers):
            state = states[:, n * parts * size : (n + 1) * parts * size]
            h = state[:, -size:]
            x, y = (new[-1] @ w_in if n else w_in[indices]) + b_in, h @ w_own + b_own
            if cell == "lstm":
                new += _lstm(x + y, state[:, :size])
            elif cell == "gru":
                gates = _sigmoid(x[:, : 2 * size] + y[:, : 2 * size])
                candidate = np.tanh(x[:, 2 * size :] + gates[:, :size] * y[:, 2 * size :])
                new.append(candidate + gates[:, size:] * (h - candidate))
            else:
                new.append(np.tanh(x + y) if cell == "tanh" else np.maximum(x + y, 0))
        return np.concatenate(new, axis=1)

    start = np.zeros(count * parts * size, np.float32)
    return Acceptor(symbols, start, step, lambda states: states[:, -size:] @ margin + bias > 0)


def _dynet_acceptor(weights: Weights, symbols: tuple[str, ...]) -> Acceptor:
    is_lstm = "l0_c0" in weights
    gates, size = "ifco" if is_lstm else "zn", len(weights["l0_h0"])
    layers = [
        [np.concatenate([weights[f"l{n}_{x}_{gate}"] for gate in gates]).T.copy() for x in kinds]
        for n, kinds in enumerate([("Wx", "Wh", "b")] * 2)
    ]
    parts = "ch" if is_lstm else "h"
    margin, bias = weights["out_W"][0] - weights["out_W"][1], -np.diff(weights["out_b"])[0]

    def step(states: np.ndarray, indices: np.ndarray) -> np.ndarray:
        new = [weights["embed"][indices]]
        for state, (w_in, w_own, b) in zip(
            (states[:, :half], states[:, half:]), layers, strict=True
        ):
            h = state[:, -size:]
            sums = new[-1] @ w_in + h @ w_own + b
            if is_lstm:
                new += _lstm(sums, state[:, :size])
            else:
                keep = _sigmoid(sums[:, :size])
                new.append(keep * h + (1 - keep) * np.tanh(sums[:, size:]))
        return np.concatenate(new[1:], axis=1)

    start = np.concatenate([weights[f"l{n}_{part}0"] for n in range(2) for part in parts])
    half = len(start) // 2
    return Acceptor(symbols, start, step, lambda states: states[:, -size:] @ margin + bias > 0)


def _lstm(sums: np.ndarray, memory: np.ndarray) -> list[np.ndarray]:
    """[c, h], from the sums of the input gate, forget gate, candidate and output gate."""
    size = memory.shape[1]
    gates = _sigmoid(sums[:, : 2 * size])
    memory = gates[:, size:] * memory + gates[:, :size] * np.tanh(sums[:, 2 * size : 3 * size])
    return [memory, _sigmoid(sums[:, 3 * size :]) * np.tanh(memory)]


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _weights(file: Path) -> Weights:
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _target(file: Path, symbols: tuple[str, ...]) -> DFA:
    return load_automaton(file).dfa.over(symbols).minimize()
