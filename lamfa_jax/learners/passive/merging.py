"""Red-blue state merging (Carrasco and Oncina) on counts.

A red node of the prefix tree is a state. A blue node is an edge with no target yet, and stands for
the places that follow it. The most visited is folded into the state whose futures describe its own
in the fewest nats, among those that it is not told apart from. If there is none, it turns red.
"""

import collections
import dataclasses
import heapq
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from lamfa_jax.learners.passive.corpus import HORIZON, Corpus, Futures
from lamfa_jax.results.base import StopReason

MAX_STATES = 1_000
PRIOR = 2.0  # In visits: how much the whole file's odds weigh in a state's.
PRICE = 3.0  # Of a state, in nats.
SURE = 30.0  # Nats saved, with none lost on the way, that put two nodes' likeness beyond doubt.
NAMING = 0.5  # Nats, to say that a state lacks a step.
_BATCHES = 8, 64  # States are tested in parts, as one of those that fit best will mostly do.


@dataclasses.dataclass
class Limits:
    """What ends the search for states, and which of the two did."""

    max_states: int = MAX_STATES
    expired: Callable[[], bool] = lambda: False
    stop_reason: StopReason = "converged"


def merged(corpus: Corpus, limits: Limits, *, by_odds: bool, prior: float = PRIOR) -> np.ndarray:
    """A table [Q, S], in which an edge that no word takes leads to state 0.

    States are told apart by the odds of their steps, or else only by which steps they take.
    """
    folding = _Folding(corpus, limits.max_states)
    while edge := folding.most_visited():
        if limits.expired():
            limits.stop_reason = "time_limit"
            break
        own, red = folding.futures_after(edge), folding.red[: len(folding.delta)]
        saved = _savings(corpus.futures, own, red, prior)
        fit = saved[:, -1] + np.log(red[:, 0])
        if by_odds:
            alike = saved.min(axis=1) > -PRICE
        elif not (alike := (saved.min(axis=1) > 0) & (saved[:, -1] > SURE)).any():
            alike[_unclashing(corpus.futures, own, red, np.argsort(-fit, kind="stable"))] = True
        if not alike.any() and len(red) < limits.max_states:
            folding.fold(edge, len(red))
            continue
        if not alike.any():
            limits.stop_reason, alike = "state_limit", ~alike
        folding.fold(edge, int(np.where(alike, fit, -np.inf).argmax()))
    return np.array(folding.delta)[:, :-1].clip(0)


def _savings(futures: Futures, own: np.ndarray, red: np.ndarray, prior: float) -> np.ndarray:
    """[Q, D] the nats that knowing each state saves on the first 1 to D steps of `own` futures."""
    nodes = np.flatnonzero(own)[1:]
    inner, levels = np.unique(futures.parent[nodes]), np.arange(futures.depth[nodes[-1]]) + 1

    def gain(weight: np.ndarray, nodes: np.ndarray, depth: np.ndarray) -> np.ndarray:
        known, new = red[:, nodes] + weight, own[nodes]
        nats = gammaln(known + new) - gammaln(known) - (gammaln(weight + new) - gammaln(weight))
        return nats @ (depth[:, None] <= levels)

    # Where the whole file has many steps just once, a state will lack many of its own.
    weights = np.maximum(futures.lone[futures.parent[nodes]], prior)
    steps = gain(weights * futures.odds[nodes], nodes, futures.depth[nodes])
    return steps - gain(np.maximum(futures.lone[inner], prior), inner, futures.depth[inner] + 1)


def _unclashing(
    futures: Futures, own: np.ndarray, red: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """The first few rows in `order` that do not clash with `own`, if there are any."""
    for rows in np.split(order, [size for size in _BATCHES if size < len(order)]):
        for depth in (1, HORIZON):  # The first step tells most states apart, at little cost.
            rows = rows[_clashes(futures, own, red, rows, depth) < PRICE] if len(rows) else rows
        if len(rows):
            break
    return rows


def _clashes(
    futures: Futures, own: np.ndarray, red: np.ndarray, rows: np.ndarray, depth: int
) -> np.ndarray:
    """For some `rows`, the evidence in nats that after a future, only one node takes some steps.

    It is Fisher's exact test, less a price for having looked at so many futures, and for the
    steps that were taken just once: where those are many, another is no surprise.
    """
    nodes = np.flatnonzero(own[futures.parent[: futures.depth.searchsorted(depth, "right")]])[1:]
    parents, ours, theirs = futures.parent[nodes], own[nodes], red[np.ix_(rows, nodes)]
    state, step = np.nonzero((ours > 0) != (theirs > 0))
    takers, we, they = (
        ours[step] + theirs[state, step],
        own[parents[step]],
        red[rows[state], parents[step]],
    )
    side, nats = np.where(ours[step] > 0, we, they) + 1, np.zeros(theirs.shape)
    both = we + they + 1
    chance = gammaln(side) - gammaln(side - takers) - gammaln(both) + gammaln(both - takers)
    firsts, future = np.unique(parents, return_index=True, return_inverse=True)[1:]
    lone = np.add.reduceat(ours + theirs == 1, firsts, axis=1, dtype=int)[state, future[step]]
    nats[state, step] = (-chance - NAMING - np.log(lone.clip(1))).clip(0)
    by_future = np.add.reduceat(nats, firsts, axis=1)
    return (by_future - np.log(np.arange(by_future.shape[1]) + 1)).max(axis=1)


class _Folding:
    """The table so far, the futures of its states, and the places that wait behind blue edges."""

    def __init__(self, corpus: Corpus, max_states: int) -> None:
        self._corpus = corpus
        self._steps, self._weights = corpus.steps.tolist(), corpus.weights.data
        self.delta = [[-1] * (corpus.stop + 1)]
        self.red = np.zeros((max_states, len(corpus.futures.parent)))
        self._waiting: dict[tuple[int, int], list[int]] = collections.defaultdict(list)
        self._visits: dict[tuple[int, int], float] = collections.defaultdict(float)
        self._queue: list[tuple[float, tuple[int, int]]] = []
        self._advance(corpus.starts.tolist(), 0)

    def most_visited(self) -> tuple[int, int] | None:
        while self._queue:
            if (edge := heapq.heappop(self._queue)[1]) in self._waiting:
                return edge
        return None

    def futures_after(self, edge: tuple[int, int]) -> np.ndarray:
        places, own = np.array(self._waiting[edge]), np.zeros((1, self.red.shape[1]))
        self._corpus.futures.add(own, 0 * places, places, self._corpus.weights[places])
        return own[0]

    def fold(self, edge: tuple[int, int], target: int) -> None:
        if target == len(self.delta):
            self.delta.append([-1] * len(self.delta[0]))
        self.delta[edge[0]][edge[1]] = target
        self._advance(self._waiting.pop(edge), target)

    def _advance(self, places: list[int], start: int) -> None:
        """Follows each place from `start` to its word's end, or to a blue edge."""
        delta, steps, stop = self.delta, self._steps, self._corpus.stop
        passed, states, touched = [], [], set()
        for place in places:
            target = start
            while target >= 0:
                passed.append(place)
                states.append(state := target)
                target = delta[state][step := steps[place]]
                place += 1
            if step != stop:
                touched.add(edge := (state, step))
                self._waiting[edge].append(place)
                self._visits[edge] += self._weights[place]
        for edge in touched:
            heapq.heappush(self._queue, (-self._visits[edge], edge))
        at = np.array(passed)
        self._corpus.futures.add(self.red, np.array(states), at, self._corpus.weights[at])
