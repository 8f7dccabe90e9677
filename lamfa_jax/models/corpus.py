"""Lays words out as rows of one width, so that training compiles once and pads little.

A start token resets our networks, so a row can hold several words end to end.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamfa_jax.automata.table import Word
from lamfa_jax.models.tokens import END, FIRST_SYMBOL, START

OPEN_ROWS = 8  # Rows being filled at once; more would pack tighter, and mix lengths less.


class Corpus(NamedTuple):
    """The cross-entropy at each position, times `weights`, sums to nats per string."""

    tokens: np.ndarray  # [R, T]
    targets: np.ndarray  # [R, T] indices into `distributions`.
    weights: np.ndarray  # [R, T], 0 on padding.
    distributions: np.ndarray  # [M, V] of the next token. The first V are one-hot.
    depths: np.ndarray | None = None  # [R, T], where each row is a tree in depth-first order.


class Text:
    """Words as one flat run of N positions: each word's start token, then its symbols.

    A word longer than `max_len` has just that many. The symbol after them is its last
    target, so it teaches no ending.
    """

    def __init__(
        self, words: Sequence[Word], symbols: Sequence[str], max_len: int | None = None
    ) -> None:
        ids = {symbol: index for index, symbol in enumerate(symbols, FIRST_SYMBOL)}
        self.vocab_size = FIRST_SYMBOL + len(symbols)
        self.sizes = np.fromiter(map(len, words), np.int64, len(words)) + 1
        self.starts = self.sizes.cumsum() - self.sizes
        try:
            flat = np.fromiter(map(ids.__getitem__, itertools.chain.from_iterable(words)), np.int32)
        except KeyError as error:
            raise ValueError(f"the model has no symbol {error.args[0]!r}") from None
        self.tokens = np.insert(flat, self.starts - np.arange(len(words)), START)  # [N]
        following = np.roll(self.tokens, -1)
        self.next_tokens = np.where(following == START, END, following)  # [N]
        self.prefixes = self._number_prefixes()  # [N], equal where the prefixes are.
        if max_len is not None and self.sizes.max() > max_len + 1:
            self._shorten(max_len + 1)

    def _shorten(self, size: int) -> None:
        kept = np.arange(len(self.tokens)) - np.repeat(self.starts, self.sizes) < size
        self.tokens, self.next_tokens = self.tokens[kept], self.next_tokens[kept]
        self.prefixes = self.prefixes[kept]  # Numbered by depth, so no gap is left.
        self.sizes = np.minimum(self.sizes, size)
        self.starts = self.sizes.cumsum() - self.sizes

    def _number_prefixes(self) -> np.ndarray:
        prefixes = np.zeros(len(self.tokens), np.int64)
        at, count = self.starts, 1
        while len(at := at[self.next_tokens[at] != END] + 1):
            edges = prefixes[at - 1] * self.vocab_size + self.tokens[at]
            distinct, numbers = np.unique(edges, return_inverse=True)
            prefixes[at] = count + numbers
            count += len(distinct)
        return prefixes


def every_word(text: Text, width: int, *, soft: bool) -> Corpus:
    """All the words, repeats included, for minibatches.

    A `soft` target is the distribution of the next token over all the words that
    share the prefix. The expected gradient is the same, with less noise.
    """
    hard = (text.next_tokens, np.eye(text.vocab_size, dtype=np.float32))
    targets, distributions = _soft_targets(text) if soft else hard
    weights = np.full(len(text.tokens), 1 / len(text.sizes), np.float32)
    layout = _pack(text.starts, text.sizes, width)
    return _fill(layout, text.tokens, targets, weights, distributions)


def maximal_words(text: Text, width: int) -> Corpus:
    """The same loss from the fewest rows: the distinct words that no other word extends."""
    targets, distributions = _soft_targets(text)
    kept = _maximal(text, targets)
    visits = np.bincount(text.prefixes)
    copies = np.bincount(text.prefixes, weights=np.repeat(kept, text.sizes))
    weights = (visits / copies / len(kept)).astype(np.float32)[text.prefixes]
    layout = _pack(text.starts[kept], text.sizes[kept], width)
    return _fill(layout, text.tokens, targets, weights, distributions)


def prefix_trees(text: Text, tempering: float) -> Corpus:
    """The distinct prefixes, as rows that each hold the root and some neighbouring branches.

    A prefix weighs as its visits to the power `tempering`. At 1 that is the usual loss. Below,
    rare prefixes count for more, and the best prediction after each prefix is still the same.
    """
    targets, distributions = _soft_targets(text)
    kept, visits = _maximal(text, targets), np.bincount(text.prefixes)
    width = min(2 * int(text.sizes.max()), len(visits))
    words = map(range, text.starts[kept], (text.starts + text.sizes)[kept])
    rows: list[list[int]] = [[]]
    path: set[int] = set()
    for word in sorted(words, key=lambda word: text.tokens[word].tolist()):
        fresh = [at for at in word if text.prefixes[at] not in path]
        if len(rows[-1]) + len(fresh) <= width:
            rows[-1] += fresh
        else:
            rows.append(list(word))
        path = set(text.prefixes[word])
    layout = np.array([row + [-1] * (width - len(row)) for row in rows])
    shares = visits**tempering / np.sum(visits**tempering) * text.sizes.mean()
    weights = (shares / np.bincount(text.prefixes[layout[layout >= 0]])).astype(np.float32)
    depths = np.arange(len(text.tokens)) - np.repeat(text.starts, text.sizes)
    corpus = _fill(layout, text.tokens, targets, weights[text.prefixes], distributions)
    return corpus._replace(depths=np.where(layout >= 0, depths[layout], 0).astype(np.int32))


def entropy(words: Sequence[Word]) -> float:
    """The least cross-entropy that any model can have on these words, in nats per string."""
    counts = np.array(list(collections.Counter(words).values()))
    return float(counts @ np.log(len(words) / counts) / len(words))


def _maximal(text: Text, targets: np.ndarray) -> np.ndarray:
    """Marks one copy of each word that no other word extends."""
    lasts = text.starts + text.sizes - 1
    kept = np.zeros(len(lasts), bool)
    kept[np.unique(text.prefixes[lasts], return_index=True)[1]] = True
    return kept & ((targets[lasts] == END) | (text.sizes == text.sizes.max()))


def _soft_targets(text: Text) -> tuple[np.ndarray, np.ndarray]:
    """Targets [N] and distributions [M, V]. Only prefixes that branch need their own."""
    size = text.vocab_size
    edges, counts = np.unique(text.prefixes * size + text.next_tokens, return_counts=True)
    sources, tokens = np.divmod(edges, size)
    branches = np.bincount(sources) > 1
    row = np.cumsum(branches) - 1
    table = np.zeros((branches.sum(), size), np.float32)
    shared = branches[sources]
    table[row[sources[shared]], tokens[shared]] = counts[shared]
    table /= table.sum(axis=1, keepdims=True)
    targets = np.where(branches[text.prefixes], size + row[text.prefixes], text.next_tokens)
    return targets.astype(np.int32), np.vstack([np.eye(size, dtype=np.float32), table])


def _pack(starts: np.ndarray, sizes: np.ndarray, width: int) -> np.ndarray:
    """[R, width] positions in the text, or its padding as -1, by first fit."""
    cursors: list[int] = []  # The next free cell of each open row.
    ends: list[int] = []
    placed, total = [], 0
    for size in sizes.tolist():
        room = [end - cursor for cursor, end in zip(cursors, ends, strict=True)]
        slot = next((slot for slot, free in enumerate(room) if free >= size), None)
        if slot is None:
            if len(room) == OPEN_ROWS:
                fullest = room.index(min(room))
                del cursors[fullest], ends[fullest]
            cursors.append(total)
            ends.append(total := total + width)
            slot = len(cursors) - 1
        placed.append(cursors[slot])
        cursors[slot] += size
    offsets = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    layout = np.full(total, -1)
    layout[np.repeat(placed, sizes) + offsets] = np.repeat(starts, sizes) + offsets
    return layout.reshape(-1, width)


def _fill(
    layout: np.ndarray,
    tokens: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    distributions: np.ndarray,
) -> Corpus:
    used = layout >= 0
    return Corpus(
        np.where(used, tokens[layout], START),
        np.where(used, targets[layout], END),
        np.where(used, weights[layout], 0),
        distributions,
    )
