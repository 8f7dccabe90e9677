"""The equivalence query of Weiss, Goldberg and Yahav (2018).

It walks the hypothesis together with a partition of the network's state vectors. Where two
states of the hypothesis meet in one cell, either the network confirms a counterexample or
the cell is split.
"""

import collections
import dataclasses
import importlib
import itertools
import math
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar.suffixes import separating_suffix
from lamfa_jax.teachers.calls import Clock
from lamfa_jax.teachers.state_graph import StateGraph

FIRST_SPLIT_DEPTH = 10
SVM_C = 10_000.0
_SVM_ITERATIONS = 20_000

Cell = bytes | int  # The bits of the first split, or the number of a later one.
Side = Callable[[np.ndarray], bool]  # Whether a vector belongs to the new cell.


class Partition:
    """A decision tree over state vectors. It starts as one cell."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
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
        side = _svm(_svc_class(self._clock), vector, others)
        if not side(vector) or all(map(side, others)):
            # The paper keeps even this fit, and then meets the same conflict until its time is up.
            side = _bisector(vector, others)
        self._splits.setdefault(self.cell(vector), []).append((side, self.refinements))


def _svc_class(clock: Clock) -> Any:
    """Importing scikit-learn takes over a second, which must not carry a run past its limit."""
    if "sklearn.svm" not in sys.modules:
        loader = threading.Thread(target=importlib.import_module, args=("sklearn.svm",))
        loader.start()
        while loader.is_alive():
            clock.check()
            loader.join(0.05)
    return importlib.import_module("sklearn.svm").SVC


def _svm(svc: Any, vector: np.ndarray, others: np.ndarray) -> Side:
    points = np.vstack([others, vector])
    gamma = 1 / (points.shape[1] * (points.var() or 1))  # scikit-learn's default.
    with warnings.catch_warnings(action="ignore"):  # An unfinished fit is an imperfect one.
        svm = svc(C=SVM_C, gamma=gamma, max_iter=_SVM_ITERATIONS, random_state=0)
        svm.fit(points, np.arange(len(points)) == len(others))
    support, weights, bias = svm.support_vectors_, svm.dual_coef_[0], svm.intercept_[0]
    # This is `svm.predict`, whose checks of its input would take most of a walk's time.
    return lambda x: weights @ np.exp(-gamma * np.square(support - x).sum(axis=1)) + bias > 0


def _bisector(vector: np.ndarray, others: np.ndarray) -> Side:
    nearest = others[np.square(others - vector).sum(axis=1).argmin()].copy()
    return lambda x: np.square(x - vector).sum() < np.square(x - nearest).sum()


class _Arrival(NamedTuple):
    word: Code
    vector: np.ndarray
    label: bool
    state: int  # Of the hypothesis.


@dataclasses.dataclass
class _Record:
    state: int
    arrivals: list[_Arrival]


class NoSplitError(Exception):
    """Two words that the network tells apart have the same vector, as far as floats can say."""


class Abstraction:
    """The query. Its partition is kept from one hypothesis to the next."""

    def __init__(self, teacher: StateGraph) -> None:
        self._teacher = teacher
        self.partition = Partition(teacher.clock)

    def counterexample(
        self, dfa: DFA, max_visits: float = math.inf, max_splits: float = math.inf
    ) -> Code | None:
        """A word on which the network and the minimal `dfa` differ, if the walk meets one."""
        last_split = self.partition.refinements + max_splits
        records: dict[Cell, _Record] = {}
        queue = collections.deque(self._arrivals([""], [0]))
        for visits in itertools.count():
            if not queue or visits >= max_visits:
                break
            self._teacher.clock.check()
            here = queue.popleft()
            if here.label != dfa.accepting[here.state]:
                return here.word
            cell = self.partition.cell(here.vector)
            if cell not in records:
                records[cell] = _Record(here.state, [])
                onward = [here.word + letter for letter in self._teacher.letters]
                queue += self._arrivals(onward, dfa.delta[here.state].tolist())
            if records[cell].state == here.state:
                records[cell].arrivals.append(here)
                continue
            if (wrong := self._conflict(dfa, here, records[cell])) is not None:
                return wrong
            if self.partition.refinements >= last_split:
                break
            if self._split(here, cell, records[cell]):
                queue.appendleft(here)
            else:
                records, queue = {}, collections.deque(self._arrivals([""], [0]))
        return None

    def _arrivals(self, words: list[Code], states: list[int]) -> list[_Arrival]:
        vectors, labels = self._teacher.states(words)
        return list(map(_Arrival, words, vectors, labels.tolist(), states))

    def _conflict(self, dfa: DFA, here: _Arrival, record: _Record) -> Code | None:
        """The hypothesis tells the words of this cell apart. Does the network?"""
        suffix = separating_suffix(dfa, here.state, record.state, self._teacher.clock)
        prefixes = codes.shortest_first(arrival.word for arrival in (here, *record.arrivals))
        words = [prefix + suffix for prefix in prefixes]
        labels = self._teacher.table(prefixes, [suffix])[:, 0]
        wrong = np.flatnonzero(labels != codes.accepted(dfa, words))
        return words[wrong[0]] if len(wrong) else None

    def _split(self, here: _Arrival, cell: Cell, record: _Record) -> bool:
        """Refines the partition. True if just `here` has left the cell, so the walk can go on."""
        others = np.array([arrival.vector for arrival in record.arrivals])
        if not np.square(others - here.vector).sum(axis=1).all():
            raise NoSplitError
        self.partition.refine(here.vector, others)
        for other in others:
            self._teacher.clock.check()
            if self.partition.cell(other) != cell:
                return False
        return self.partition.cell(here.vector) != cell
