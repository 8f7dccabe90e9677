"""Keeps what the model has said after each prefix, so that it is not asked again."""

from collections.abc import Iterator

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.teachers.deadline import Expired
from lamfa_jax.teachers.teacher import Teacher

MAX_CELLS = 2**22  # Prefixes times steps: 32 MB. When they are used up, all is forgotten.
_NODE_FLOPS, _CELL_FLOPS = 2e4, 100  # A model that costs less a token is faster to ask again.


def worth_keeping(teacher: Teacher) -> bool:
    """A model of text keeps its own answers."""
    steps = teacher.num_symbols + 2
    dear = teacher.flops_per_token > _NODE_FLOPS + _CELL_FLOPS * steps
    return dear and not teacher.spells_text and steps * (teacher.max_len + 1) < MAX_CELLS


class Answers:
    """A trie of the prefixes that were asked about. It begins as those of a `tree`, if they fit."""

    def __init__(self, teacher: Teacher, tree: PrefixTree) -> None:
        self._teacher = teacher
        self._room = MAX_CELLS // (teacher.num_symbols + 2)
        self._forget()
        self._size = size = min(len(tree), self._room // 2)
        self._children[tree.parent[1:size], tree.symbol[1:size]] = np.arange(1, size)
        self._probs[:size] = np.column_stack([tree.probs[:size], tree.outside[:size]])
        self._known[:size] = True

    def read(
        self, words: np.ndarray, lengths: np.ndarray, expired: Expired
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As `Teacher.read`, but in the order of the words."""
        count = self._room // (int(lengths.max(initial=0)) + 1)
        for first in range(0, len(words), count):
            sizes = lengths[first : first + count]
            part = words[first : first + count, : sizes.max()]
            if self._size + sizes.sum() > self._room:
                self._forget()
            paths = self._paths(part, sizes)
            self._ask(part, sizes, paths, expired)
            if len(rows := np.flatnonzero(self._known[paths[:, -1]])):
                yield first + rows, self._probs[paths[rows]]

    def _forget(self) -> None:
        self._children = np.zeros((self._room, self._teacher.num_symbols), np.int32)  # 0 for none.
        self._probs = np.zeros((self._room, self._teacher.num_symbols + 2), np.float32)
        self._known, self._size = np.zeros(self._room, bool), 1

    def _paths(self, words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """[B, T + 1] the node of each prefix, made if need be. Past a word's end, its last one."""
        paths = np.zeros((len(words), words.shape[1] + 1), np.intp)
        children = self._children.ravel()
        for depth, symbols in enumerate(words.T):
            edges, going = paths[:, depth] * self._teacher.num_symbols + symbols, lengths > depth
            if len(new := edges[going & (children[edges] == 0)]):
                children[new] = ranks = np.arange(len(new))  # Of equal edges, one rank stays.
                new = new[children[new] == ranks]
                children[new] = self._size + ranks[: len(new)]
                self._size += len(new)
            paths[:, depth + 1] = np.where(going, children[edges], paths[:, depth])
        return paths

    def _ask(
        self, words: np.ndarray, lengths: np.ndarray, paths: np.ndarray, expired: Expired
    ) -> None:
        """Reads the words that are new, and that no other of them extends."""
        leaves, rows = np.unique(paths[:, -1], return_index=True)
        inner = np.zeros(self._size, bool)
        inner[paths[paths != paths[:, -1:]]] = True
        rows = rows[~(self._known[leaves] | inner[leaves])]
        for done, probs in self._teacher.read(words[rows], lengths[rows], expired):
            real = np.arange(probs.shape[1]) <= lengths[rows[done], None]
            nodes = paths[rows[done], : probs.shape[1]][real]
            self._probs[nodes], self._known[nodes] = probs[real], True
