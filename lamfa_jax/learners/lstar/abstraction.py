"""The equivalence query of Weiss, Goldberg and Yahav (2018).

It walks the hypothesis together with a partition of the network's state vectors. Where two
states of the hypothesis meet in one cell, either the network confirms a counterexample or
the cell is split.
"""

import collections
import itertools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.state_graph import StateGraph

FIRST_SPLIT_DEPTH, SVM_C = 10, 10_000.0  # The paper's.
_SVM_ITERATIONS = 20_000  # A fit cannot be interrupted, so it must be brief.

Cell = bytes | int  # The bits of the first split, or the number of a later one.
Side = Callable[[np.ndarray], bool]  # Whether a vector belongs to the new cell.
Split = Callable[[np.ndarray, np.ndarray], Side]  # Parts a vector [D] from others [N, D].


class Partition:
    """A decision tree over state vectors. It starts as one cell."""

    def __init__(self, split: Split) -> None:
        self._split = split
        self._coordinates = np.zeros(0, int)
        self._thresholds = np.zeros(0)
        self._splits: dict[Cell, list[tuple[Side, int]]] = {}
        self.refinements = 0

    def cell(self, vector: np.ndarray) -> Cell:
        cell: Cell = (vector[self._coordinates] > self._thresholds).tobytes()
        while True:
            onward = (new for leaves, new in self._splits.get(cell, ()) if leaves(vector))
            if (new := next(onward, None)) is None:
                return cell
            cell = new

    def refine(self, vector: np.ndarray, others: np.ndarray) -> None:
        """Tries to part `vector` [D] from the `others` [N, D] of its cell."""
        self.refinements += 1
        if self.refinements == 1:
            mean = others.mean(axis=0)
            self._coordinates = np.argsort(-abs(vector - mean), kind="stable")[:FIRST_SPLIT_DEPTH]
            self._thresholds = ((vector + mean) / 2)[self._coordinates]
            return
        side = self._split(vector, others)
        self._splits.setdefault(self.cell(vector), []).append((side, self.refinements))


def svm(vector: np.ndarray, others: np.ndarray) -> Side:
    """The paper's split, an RBF SVM, or the bisector where that parts nothing.

    The paper keeps even such a fit, and then meets the same conflict until its time is up.
    """
    from sklearn.svm import SVC  # It takes over a second, and only this method needs it.

    points = np.vstack([others, vector])
    gamma = 1 / (points.shape[1] * (points.var() or 1))  # scikit-learn's default.
    with warnings.catch_warnings(action="ignore"):  # An unfinished fit is an imperfect one.
        fit = SVC(C=SVM_C, gamma=gamma, max_iter=_SVM_ITERATIONS, random_state=0)
        fit.fit(points, np.arange(len(points)) == len(others))
    support, weights, bias = fit.support_vectors_, fit.dual_coef_[0], fit.intercept_[0]

    def side(x: np.ndarray) -> bool:
        """This is `predict`, whose checks of its input would take most of a walk's time."""
        return weights @ np.exp(-gamma * np.square(support - x).sum(axis=1)) + bias > 0

    return side if side(vector) and not all(map(side, others)) else bisector(vector, others)


def bisector(vector: np.ndarray, others: np.ndarray) -> Side:
    """Cuts midway between the vector and the nearest of the others."""
    nearest = others[np.square(others - vector).sum(axis=1).argmin()].copy()
    return lambda x: np.square(x - vector).sum() < np.square(x - nearest).sum()


class _Visit(NamedTuple):
    word: Code
    vector: np.ndarray
    label: bool
    state: int  # Of the hypothesis.


class Abstraction:
    """The query. Its partition is kept from one hypothesis to the next."""

    def __init__(self, teacher: StateGraph, split: Split) -> None:
        self._teacher = teacher
        self.partition = Partition(split)

    def counterexample(
        self, dfa: DFA, max_visits: float = math.inf, max_splits: float = math.inf
    ) -> Code | None:
        """A word on which the network and the minimal `dfa` differ, if the walk meets one."""
        last_split = self.partition.refinements + max_splits
        records: dict[Cell, list[_Visit]] = {}  # Those of a cell share a state of `dfa`.
        queue = collections.deque(self._visits([""], [0]))
        for visits in itertools.count():
            if not queue or visits >= max_visits:
                break
            self._teacher.clock.check()
            here = queue.popleft()
            if here.label != dfa.accepting[here.state]:
                return here.word
            cell = self.partition.cell(here.vector)
            if cell not in records:
                records[cell] = []
                onward = [here.word + letter for letter in self._teacher.letters]
                queue += self._visits(onward, dfa.delta[here.state].tolist())
            if not records[cell] or records[cell][0].state == here.state:
                records[cell].append(here)
                continue
            if (wrong := self._conflict(dfa, here, records[cell])) is not None:
                return wrong
            if self.partition.refinements >= last_split:
                break
            if self._split(here, cell, records[cell]):
                queue.appendleft(here)
            else:
                records, queue = {}, collections.deque(self._visits([""], [0]))
        return None

    def _visits(self, words: list[Code], states: list[int]) -> list[_Visit]:
        vectors, labels = self._teacher.states(words)
        return list(map(_Visit, words, vectors, labels.tolist(), states))

    def _conflict(self, dfa: DFA, here: _Visit, record: list[_Visit]) -> Code | None:
        """The hypothesis tells the words of this cell apart. Does the network?"""
        suffix = self._separating_suffix(dfa, here.state, record[0].state)
        prefixes = codes.shortest_first(visit.word for visit in (here, *record))
        words = [prefix + suffix for prefix in prefixes]
        labels = self._teacher.table(prefixes, [suffix])[:, 0]
        wrong = np.flatnonzero(labels != codes.accepted(dfa, words))
        return words[wrong[0]] if len(wrong) else None

    def _separating_suffix(self, dfa: DFA, first: int, second: int) -> Code:
        """A shortest word that just one of two states of a minimal automaton accepts."""
        words = {(first, second): ""}
        queue = [(first, second)]
        for pair in queue:
            if dfa.accepting[pair[0]] != dfa.accepting[pair[1]]:
                return words[pair]
            self._teacher.clock.check()
            onward = zip(dfa.delta[pair[0]].tolist(), dfa.delta[pair[1]].tolist(), strict=True)
            for symbol, target in enumerate(onward):
                if target not in words and target[0] != target[1]:
                    words[target] = words[pair] + codes.encode([symbol])
                    queue.append(target)
        raise ValueError(f"states {first} and {second} accept the same words")

    def _split(self, here: _Visit, cell: Cell, record: list[_Visit]) -> bool:
        """Refines the partition. True if just `here` has left the cell, so the walk can go on."""
        others = np.array([visit.vector for visit in record])
        if not np.square(others - here.vector).sum(axis=1).all():
            raise StateLimitError("a split between states that differ only by rounding")
        self.partition.refine(here.vector, others)
        for other in others:
            self._teacher.clock.check()
            if self.partition.cell(other) != cell:
                return False
        return self.partition.cell(here.vector) != cell
