"""Labelled words, packed end to end into batches of one shape, so that one compilation serves."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from lamfa_jax.data.labelled import Labels
from lamfa_jax.models.acceptor_network import BEGIN

_FILL = 0.8  # About this much of a row holds words, and the rest is too short for the next one.


@dataclasses.dataclass(frozen=True)
class Words:
    """Words as tokens, each with `BEGIN` before it."""

    tokens: np.ndarray  # All of them, end to end.
    sizes: np.ndarray  # [N] tokens in each.
    labels: np.ndarray  # [N] bool.

    @classmethod
    def of(cls, labels: Labels, symbols: Sequence[str]) -> "Words":
        ids = {symbol: token for token, symbol in enumerate(symbols, 1)}
        tokens = [token for word in labels for token in (BEGIN, *map(ids.__getitem__, word))]
        sizes = np.array([len(word) + 1 for word in labels], np.int64)
        return cls(np.array(tokens, np.int32), sizes, np.array(list(labels.values()), bool))

    def odds(self, tilt: float = 0) -> np.ndarray:
        """[N] how often to train on each word.

        The two labels weigh the same. Within one, a length weighs the square root of its
        number of words, so that the few short words count.
        Each symbol takes a further `tilt` from a word's log-odds.
        """
        group = 2 * self.sizes + self.labels
        weights = np.bincount(group)[group] ** -0.5 * np.exp(-tilt * self.sizes)
        weights /= np.bincount(self.labels, weights)[self.labels.astype(int)]
        return weights / weights.sum()


@dataclasses.dataclass(frozen=True)
class Packing:
    """The shape of a batch: B rows of T tokens."""

    length: int
    rows: int

    @classmethod
    def holding(cls, words: Words, batch_size: int, longest: int) -> "Packing":
        """Room for about `batch_size` of these words, and for one of `longest` tokens."""
        length = 8 * math.ceil(1.5 * longest / 8)
        return cls(length, math.ceil(batch_size * (words.odds() @ words.sizes) / (_FILL * length)))

    def pack(self, words: Words, order: np.ndarray, batches: int) -> tuple[np.ndarray, np.ndarray]:
        """Tokens [batches, T, B] of as many words of `order` as fit, and where each one ends.

        The second array has a word's index at its last token, and -1 elsewhere.
        """
        total, place, starts = batches * self.rows * self.length, 0, []
        for size in words.sizes[order].tolist():
            if place % self.length + size > self.length:
                place += -place % self.length
            if place == total:
                break
            starts.append(place)
            place += size
        order = order[: len(starts)]
        sizes = words.sizes[order]
        within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        sources = np.repeat(words.sizes.cumsum()[order] - sizes, sizes) + within
        tokens, ends = np.full(total, BEGIN, np.int32), np.full(total, -1, np.int32)
        tokens[np.repeat(starts, sizes) + within] = words.tokens[sources]
        ends[starts + sizes - 1] = order
        shape = (batches, self.rows, self.length)
        return tokens.reshape(shape).swapaxes(1, 2), ends.reshape(shape).swapaxes(1, 2)

    def each(self, words: Words) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches [T, B], as `pack` gives them, that hold every word once."""
        # Every row but the last is over a third full, since it is half again as long as any word.
        batches = 3 * len(words.tokens) // (self.rows * self.length) + 1
        if len(words.sizes):
            tokens, ends = self.pack(words, np.arange(len(words.sizes)), batches)
            yield from ((t, e) for t, e in zip(tokens, ends, strict=True) if e.max() >= 0)
