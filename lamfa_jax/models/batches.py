"""Chooses what each step trains on. A batch depends on the seed, the attempt and the step alone."""

import math
from typing import NamedTuple

import numpy as np

from lamfa_jax.models.corpus import Corpus, Text, every_word, maximal_words, prefix_trees
from lamfa_jax.models.recipe import NextTokenPlan
from lamfa_jax.models.tokens import END, START

FULL_BATCH_FACTOR = 4  # The exact gradient is worth this many minibatches.
_ROW_MULTIPLE = 4  # Batches of words are padded to it, so that few shapes are compiled.


class Batch(NamedTuple):
    """Arrays [R, S, T] for S steps, as in `Corpus`. The weights give nats per token."""

    tokens: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    depths: np.ndarray | None = None

    def padded(self, rows: int) -> "Batch":
        """With rows that weigh nothing added, to make this many."""
        extra = ((0, rows - len(self.tokens)), (0, 0), (0, 0))
        tokens = np.pad(self.tokens, extra, constant_values=START)
        depths = None if self.depths is None else np.pad(self.depths, extra)
        return Batch(tokens, np.pad(self.targets, extra), np.pad(self.weights, extra), depths)


class RowBatches:
    """Some rows of a corpus in each step, from an endless run of shuffled epochs."""

    def __init__(self, corpus: Corpus, rows: int, tokens_per_word: float) -> None:
        self._corpus, self._rows = corpus, min(rows, len(corpus.tokens))
        self._scale = np.float32(len(corpus.tokens) / self._rows / tokens_per_word)
        self.distributions = corpus.distributions
        self.positions = self._rows * corpus.tokens.shape[1]  # In a step.

    def draw(self, seed: tuple[int, ...], first: int, count: int) -> Batch:
        """The batches of `count` steps, from step `first` on."""
        corpus = self._corpus
        rows = _shuffled(seed, len(corpus.tokens), 1, first * self._rows, count * self._rows)
        rows = rows.reshape(count, -1).T
        depths = None if corpus.depths is None else corpus.depths[rows]
        weights = corpus.weights[rows] * self._scale
        return Batch(corpus.tokens[rows], corpus.targets[rows], weights, depths)


class WordBatches:
    """The paper's batches: each epoch deals the shuffled words out, and its last may be short."""

    def __init__(self, text: Text, width: int, size: int) -> None:
        self._text, self._width, self._size = text, width, min(size, len(text.sizes))
        self.distributions = np.eye(text.vocab_size, dtype=np.float32)
        self.positions = math.ceil(self._size * text.sizes.mean())

    def draw(self, seed: tuple[int, ...], first: int, count: int) -> Batch:
        """The batches of `count` steps, from step `first` on."""
        text, size = self._text, self._size
        words = _shuffled(seed, len(text.sizes), size, first * size, count * size)
        words = words.reshape(count, size)
        sizes = np.where(words < 0, 0, text.sizes[words])
        rows, columns = _first_fit(sizes, self._width)
        shape = (_ROW_MULTIPLE * (int(rows.max()) // _ROW_MULTIPLE + 1), count, self._width)
        steps = np.arange(count)[:, None]
        lengths = sizes.ravel()
        offsets = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        cells = np.repeat((rows * count + steps) * self._width + columns, lengths) + offsets
        sources = np.repeat(text.starts[words], lengths) + offsets
        tokens, targets = np.full(shape, START, np.int32), np.full(shape, END, np.int32)
        weights, totals = np.zeros(shape, np.float32), sizes.sum(axis=1)
        tokens.put(cells, text.tokens[sources])
        targets.put(cells, text.next_tokens[sources])
        weights.put(cells, np.repeat(1 / totals, totals))
        return Batch(tokens, targets, weights)


def choose_batches(text: Text, width: int, plan: NextTokenPlan) -> RowBatches | WordBatches:
    """The cheapest layout that the plan allows, for words that fit in rows of `width`."""
    if plan.recipe == "paper":
        return WordBatches(text, width, plan.batch_size)
    mean_size = float(text.sizes.mean())
    if plan.tree_prefixes:
        trees = prefix_trees(text, plan.tempering)
        rows = math.ceil(plan.tree_prefixes / trees.tokens.shape[1])
        return RowBatches(trees, rows, mean_size)
    if plan.allow_full_batch:
        whole = maximal_words(text, width)
        if whole.tokens.size <= FULL_BATCH_FACTOR * plan.batch_size * mean_size:
            return RowBatches(whole, len(whole.tokens), mean_size)
    corpus = every_word(text, width, soft=True)
    share = min(plan.batch_size / len(text.sizes), 1)
    return RowBatches(corpus, math.ceil(share * len(corpus.tokens)), mean_size)


def _shuffled(
    seed: tuple[int, ...], size: int, multiple: int, first: int, count: int
) -> np.ndarray:
    """A stretch of endless permutations of `size`, each padded with -1 to a `multiple`."""
    padding = np.full(-size % multiple, -1)
    epoch, offset = divmod(first, size + len(padding))
    parts = []
    for index in range(epoch, epoch + math.ceil((offset + count) / (size + len(padding)))):
        parts += [np.random.default_rng([*seed, index]).permutation(size), padding]
    return np.concatenate(parts)[offset : offset + count]


def _first_fit(sizes: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each of `sizes` [S, B], packing every step at once, longest first."""
    steps = np.arange(len(sizes))
    used, rows, columns = np.zeros_like(sizes), np.zeros_like(sizes), np.zeros_like(sizes)
    for word in np.argsort(-sizes, axis=1, kind="stable").T:
        size = sizes[steps, word]
        row = (used <= width - size[:, None]).argmax(axis=1)
        rows[steps, word], columns[steps, word] = row, used[steps, row]
        used[steps, row] += size
    return rows, columns
