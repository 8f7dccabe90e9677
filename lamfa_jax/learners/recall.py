"""Answers questions from the sample where it can, and from the model where it cannot."""

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners.probes import Words
from lamfa_jax.teachers.teacher import Teacher


class Recall:
    """The sample holds the model's own probabilities, so both give the same answers."""

    def __init__(self, teacher: Teacher, tree: PrefixTree) -> None:
        self._teacher = teacher
        self._tree = tree
        self._tokens_saved = 0

    @property
    def tokens_asked(self) -> int:
        """What the model would have read by now, with no sample to answer for it."""
        return self._teacher.tokens_read + self._tokens_saved

    def after(self, words: Words) -> np.ndarray:
        """[B, S + 1] the probability of each step after each word."""
        nodes = self._paths(words.symbols)[np.arange(len(words)), words.lengths]
        following = self._tree.probs[nodes]
        new = self._still_open(nodes < 0, words.lengths)
        for rows, probs in self._teacher.read(words.symbols[new], words.lengths[new]):
            following[new[rows]] = probs[np.arange(len(rows)), words.lengths[new[rows]], :-1]
        return following

    def along(self, steps: np.ndarray, lengths: np.ndarray, cut: float) -> np.ndarray:
        """[B, T] the probability of each of the `steps`, up to and including step `lengths`.

        Entries past that, or past the first that does not clear the `cut`, mean nothing.
        """
        symbols = steps % self._teacher.num_symbols
        nodes = self._paths(symbols[:, :-1])
        taken = np.where(nodes >= 0, self._tree.probs[nodes, steps], np.inf)
        unknown = nodes[np.arange(len(steps)), lengths] < 0
        new = self._still_open(unknown & (taken > cut).all(axis=1), lengths)
        for rows, probs in self._teacher.read(symbols[new], lengths[new]):
            chosen = steps[new[rows], : probs.shape[1], None]
            taken[new[rows], : probs.shape[1]] = np.take_along_axis(probs, chosen, axis=2)[..., 0]
        return taken

    def _paths(self, symbols: np.ndarray) -> np.ndarray:
        """[B, T + 1] the node of each prefix, or -1."""
        nodes = np.full((symbols.shape[1] + 1, len(symbols)), -1)
        nodes[0] = 0
        for position, column in enumerate(symbols.T):
            nodes[position + 1] = self._tree.children(nodes[position], column)
            if nodes[position + 1].max(initial=-1) < 0:
                break
        return nodes.T

    def _still_open(self, unanswered: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        self._tokens_saved += int((lengths[~unanswered] + len(self._teacher.framing.lead)).sum())
        return np.flatnonzero(unanswered)
