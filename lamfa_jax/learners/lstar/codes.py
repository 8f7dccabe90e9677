"""Words in bulk: as compact strings, and as the rows of a padded matrix.

A code spells symbol i as `chr(i + 1)`, so it joins, slices and hashes at the speed of a
`str`. In a matrix, symbol i is i + 1 too, and 0 is padding: a step that goes nowhere.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word

Code = str

_CELLS_A_PART = 1_000_000


def letters(num_symbols: int) -> list[Code]:
    """The code of each symbol."""
    return [chr(index + 1) for index in range(num_symbols)]


def encode(indices: Iterable[int]) -> Code:
    return "".join([chr(index + 1) for index in indices])


def decode(code: Code, symbols: Sequence[str]) -> Word:
    return tuple([symbols[ord(letter) - 1] for letter in code])


def shortest_first(codes: Iterable[Code]) -> list[Code]:
    """The distinct codes by length, and then in the order of the symbols."""
    return sorted(sorted(set(codes)), key=len)


def to_rows(codes: Sequence[Code]) -> np.ndarray:
    """[N, T] int32, with T at least 1."""
    text = np.array(codes, dtype=str)
    return text.view(np.int32).reshape(len(codes), text.itemsize // 4)


def from_rows(rows: np.ndarray) -> list[Code]:
    """The inverse of `to_rows`. Padding may lie anywhere in a row."""
    text = np.ascontiguousarray(rows, np.int32).view(f"U{rows.shape[1]}")
    return [code.replace("\0", "") for code in text.ravel().tolist()]


def parts(codes: Sequence[Code], most: int = 16_384) -> Iterator[slice]:
    """Runs of at most `most` codes whose matrix is of a modest size, however long one of them."""
    start = 0
    while start < len(codes):
        size = most
        while size > 1:
            run = codes[start : start + size]
            if len(run) * max(map(len, run)) <= _CELLS_A_PART:
                break
            size = len(run) // 2
        yield slice(start, start + size)
        start += size


def paths(dfa: DFA, rows: np.ndarray) -> np.ndarray:
    """[N, T + 1]: the automaton's state after each prefix of each row."""
    delta = np.concatenate([np.arange(len(dfa.delta))[:, None], dfa.delta], axis=1)
    states = np.zeros((rows.shape[1] + 1, len(rows)), np.int32)
    for step, column in enumerate(rows.T):
        states[step + 1] = delta[states[step], column]
    return states.T


def accepted(dfa: DFA, codes: Sequence[Code]) -> np.ndarray:
    """[N] bool: whether the automaton accepts each word."""
    labels = np.zeros(len(codes), bool)
    for part in parts(codes):
        labels[part] = dfa.accepting[paths(dfa, to_rows(codes[part]))[:, -1]]
    return labels


def by_length(num_symbols: int, budget: int) -> Iterator[list[Code]]:
    """All words of length 0, 1 and so on, while they hold at most `budget` words in all."""
    alphabet, level = letters(num_symbols), [""]
    # Over one symbol, the words are so few that their length is what costs.
    for _ in range(int(budget**0.5) + 1):
        yield level
        budget -= len(level)
        if len(level) * num_symbols > budget:
            return
        level = [word + letter for word, letter in itertools.product(level, alphabet)]
