"""Draws words on both sides of a language's border, at every length."""

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.data.walk import draw_columns

MAX_EDITS = 3
_LONGEST_COPY = 4


def draw_words(rng: np.random.Generator, dfa: DFA, count: int, max_len: int) -> list[Word]:
    """Up to `count` distinct words, shortest first.

    A quarter are drawn from the language and a quarter from its complement, evenly over
    the lengths that each has. The other half are those words with a few random edits.
    Most of these start from a member, since few edits of anything else reach the border.
    """
    inside = _by_length(rng, dfa, dfa.accepting, count // 4, max_len)
    outside = _by_length(rng, dfa, ~dfa.accepting, count // 4, max_len)
    words = inside + outside
    for sources, share in ((inside, 3 / 8), (outside, 1 / 8)):
        picks = rng.integers(len(sources), size=int(share * count)).tolist() if sources else []
        words += [_mutated(rng, sources[pick], dfa.symbols) for pick in picks]
    distinct = dict.fromkeys(word for word in words if len(word) <= max_len)
    return sorted(distinct, key=len)


def _by_length(
    rng: np.random.Generator, dfa: DFA, final: np.ndarray, count: int, max_len: int
) -> list[Word]:
    """Words that end in a `final` state, with repeats.

    Half are uniform over the words of their length. Those seldom take an edge that has
    one symbol where its rival has many, so the other half are uniform over paths of states.
    """
    pairs = dfa.delta + len(dfa.delta) * np.arange(len(dfa.delta))[:, None]
    _, pair, parallel = np.unique(pairs.ravel(), return_inverse=True, return_counts=True)
    by_path = -np.log(parallel[pair]).reshape(pairs.shape)
    return [
        *_weighted(rng, dfa, final, by_path, count - count // 2, max_len),
        *_weighted(rng, dfa, final, np.zeros_like(by_path), count // 2, max_len),
    ]


def _weighted(
    rng: np.random.Generator,
    dfa: DFA,
    final: np.ndarray,
    log_weights: np.ndarray,
    count: int,
    max_len: int,
) -> list[Word]:
    """Among words of one length, the odds of each are the product of its edges' weights."""
    # Entry n: each state's total weight of paths that are in a final state after n steps.
    log_totals = [np.where(final, 0.0, -np.inf)]
    for _ in range(max_len):
        log_totals.append(np.logaddexp.reduce(log_weights + log_totals[-1][dfa.delta], axis=1))
    possible = np.flatnonzero([np.isfinite(totals[0]) for totals in log_totals])
    if not len(possible) or not count:
        return []
    lengths = np.resize(possible, count)
    columns, states = np.zeros((count, max_len), np.int32), np.zeros(count, np.int64)
    for left in range(lengths.max(), 0, -1):  # The words end together.
        rows = np.flatnonzero(lengths >= left)
        drawn = draw_columns(rng, log_weights + log_totals[left - 1][dfa.delta], states[rows])
        columns[rows, max_len - left], states[rows] = drawn, dfa.delta[states[rows], drawn]
    return [
        tuple(dfa.symbols[column] for column in row[max_len - length :].tolist())
        for row, length in zip(columns, lengths.tolist(), strict=True)
    ]


def _mutated(rng: np.random.Generator, word: Word, symbols: tuple[str, ...]) -> Word:
    """The word after a few substitutions, insertions, deletions, swaps or repeats of a piece."""
    for kind, place, choice in rng.random((min(rng.geometric(0.6), MAX_EDITS), 3)).tolist():
        at = int(place * (len(word) + 1))
        before, after, symbol = word[:at], word[at:], symbols[int(choice * len(symbols))]
        edits = (
            (symbol, *after[1:]),
            (symbol, *after),
            after[1:],
            (*after[1::-1], *after[2:]),
            after[: 1 + int(choice * _LONGEST_COPY)] + after,
        )
        word = before + edits[int(kind * len(edits))]
    return word
