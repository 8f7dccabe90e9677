"""The model under audit, beside its rule."""

import dataclasses
from collections.abc import Callable

import numpy as np

from lamfa_jax.auditing.rule import Rule
from lamfa_jax.automata.table import Word
from lamfa_jax.kernels.levels import LevelReader
from lamfa_jax.teachers.deadline import Expired
from lamfa_jax.teachers.teacher import Teacher

Prefix = tuple[int, ...]  # Symbol indices.


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """Probabilities are [B, S + 2]: each symbol, stopping, and tokens outside the alphabet."""

    teacher: Teacher
    rule: Rule
    horizon: int  # The most symbols in a word. A model with no end token is stopped there.
    min_prob: float  # A step that is no likelier is the softmax's floor, and no edge.
    expired: Expired

    @property
    def stop(self) -> int:
        return self.teacher.num_symbols

    def level_reader(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Reads one level after another, given its words and their parents in the last one.

        Out of time, it gives fewer rows.
        """
        reader = LevelReader(self.teacher, self.expired, None)

        def read(words: np.ndarray, parents: np.ndarray) -> np.ndarray:
            stopped = self._stopped(words)
            return _summing_to_1(reader.read(words, parents)[0]) if stopped is None else stopped

        return read

    def read_level(self, words: np.ndarray) -> np.ndarray:
        """The same for words of one length that come from anywhere."""
        stopped = self._stopped(words)
        if stopped is None:
            return _summing_to_1(self.teacher.read_last(words, self.expired)[0])
        return stopped

    def read_ends(self, words: list[Prefix], count: int = 1) -> np.ndarray:
        """[B, count, S + 1] after the last `count` prefixes of each word, the longest first.

        Raises TimeoutError if time runs out.
        """
        found = np.full((len(words), count, self.stop + 1), np.nan, np.float32)
        rows, lengths = padded(words)
        for done, probs in self.teacher.read(rows, lengths, self.expired):
            at = np.maximum(lengths[done, None] - np.arange(count), 0)
            found[done] = probs[np.arange(len(done))[:, None], at, :-1]
        if np.isnan(found[:, 0, 0]).any():
            raise TimeoutError
        return found

    def spelled(self, prefix: Prefix) -> Word:
        return tuple(self.rule.dfa.symbols[symbol] for symbol in prefix)

    def _stopped(self, words: np.ndarray) -> np.ndarray | None:
        if not (self.teacher.endless and words.shape[1] == self.horizon):
            return None
        return np.tile(np.arange(self.stop + 2) == self.stop, (len(words), 1)).astype(float)


def padded(words: list[Prefix]) -> tuple[np.ndarray, np.ndarray]:
    """The words as rows [B, T], and their lengths."""
    lengths = np.array([len(word) for word in words], np.intp)
    rows = np.zeros((len(words), lengths.max(initial=0)), np.int32)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = [x for word in words for x in word]
    return rows, lengths


def _summing_to_1(probs: np.ndarray) -> np.ndarray:
    """In float64, so that rounding does not add up along a word. A row of zeros stays so."""
    totals = probs.sum(axis=1, keepdims=True, dtype=np.float64)
    return probs / np.where(totals > 0, totals, 1)
