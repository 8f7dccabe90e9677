"""Local search for the table with the shortest description of a prefix tree.

A table puts each node in a state, and a state's output is the one that fits its nodes best.
The description is the loss that is left, plus a price for each state.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from lamfa_jax.automata.explore import reachable
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners import ablation
from lamfa_jax.learners.hypothesis import normalized

TRIES = 4  # Moves are ranked by an estimate. When so many in a row fail, the rest would too.


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    delta: np.ndarray  # [Q, S]
    states: np.ndarray  # [N] the state of each node.
    totals: np.ndarray  # [Q, S + 1] the sums of their rows.
    loss: float
    size: int  # Of the states, those that have a node.

    def cost(self, price: float) -> float:
        return self.loss + price * self.size


class Search:
    """Each node has a row, and a subclass says what a state loses on the sum of its rows."""

    def __init__(self, tree: PrefixTree, rows: np.ndarray, expired: Callable[[], bool]) -> None:
        self.tree, self._rows, self._expired = tree, rows, expired
        self._least = float(self._loss(rows).sum())
        self.best: dict[int, Table] = {}  # Of each size that it passed.

    def _loss(self, totals: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _slopes(self, totals: np.ndarray) -> np.ndarray:
        """What a state's output makes of each entry of a row."""
        raise NotImplementedError

    def fit(self, delta: np.ndarray) -> Table:
        states = self.tree.states(delta)
        totals = sum_rows(states, self._rows, len(delta))
        loss = max(float(self._loss(totals).sum()) - self._least, 0)
        return Table(delta, states, totals, loss, len(np.flatnonzero(np.bincount(states))))

    def improve(self, delta: np.ndarray, price: float, most: int = 0) -> Table:
        """Redirects edges, merges states, and splits them up to `most`, while the cost falls."""
        table, before = self._tidy(self.fit(delta)), np.inf
        while before - table.cost(price) > price / TRIES and not self._expired():
            before, costs = table.cost(price), self._subtree_costs(table)
            changed = self._redirect(table, costs, price) if ablation.runs("redirect") else table
            changed = (
                self._merge(changed, table, costs, price) if ablation.runs("merge") else changed
            )
            table = self._tidy(changed)
            if before - table.cost(price) <= price and most and ablation.runs("split"):
                table = self._tidy(self._split(table, price, most))
        return table

    def _redirect(self, table: Table, costs: np.ndarray, price: float) -> Table:
        by_edge = sum_rows(self._edges(table), costs[1:], table.delta.size)
        targets = by_edge.argmin(axis=1)
        gains = by_edge[np.arange(len(targets)), table.delta.ravel()] - by_edge.min(axis=1)
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > price / 1000)]
        # Each gain assumes that the other edges stay, so a batch that fails is halved.
        batches, failures = [order][: len(order)], 0
        while batches and failures < TRIES + len(order).bit_length():
            edges, delta = batches.pop(), table.delta.copy()
            delta.flat[edges] = targets[edges]
            if (changed := self.fit(delta)).cost(price) < table.cost(price):
                table = changed
            else:
                failures += 1
                batches += np.array_split(edges, 2)[::-1] if len(edges) > 1 else []
        return table

    def _merge(self, table: Table, costed: Table, costs: np.ndarray, price: float) -> Table:
        """Tries each state in the place of the one under which its nodes' subtrees lose least."""
        moved = sum_rows(costed.states, costs, len(costed.delta))
        moved -= np.diag(moved)[:, None] - np.diag(np.full(len(moved), np.inf))
        traffic, names, failures = self._traffic(table), np.arange(len(moved)), 0
        for state in np.argsort(moved.min(axis=1), kind="stable"):
            pair = np.sort(names[[state, moved[state].argmin()]])
            if failures > TRIES + len(moved) // TRIES or self._expired():
                break
            if pair[0] != pair[1]:
                delta = table.delta.copy()
                delta[pair[0]] = np.where(traffic[pair[1]] > traffic[pair[0]], *delta[pair[::-1]])
                changed = self.fit(np.where(delta == pair[1], pair[0], delta))
                if changed.cost(price) < table.cost(price):
                    table, names[names == pair[1]] = changed, pair[0]
                    traffic[pair[0]] += traffic[pair[1]]
                else:
                    failures += 1
        return table

    def _split(self, table: Table, price: float, most: int) -> Table:
        """Gives a copy of their target to the edges whose nodes differ most from it."""
        by_edge = sum_rows(self._edges(table), self._rows[1:], table.delta.size)
        targets, failures = table.delta.ravel(), 0
        whole = table.totals[targets]
        gains = self._loss(whole) - self._loss(by_edge) - self._loss(whole - by_edge)
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > price / TRIES)]
        for edge in order[np.sort(np.unique(targets[order], return_index=True)[1])]:
            if failures > TRIES or len(table.delta) >= most or self._expired():
                break
            # The other edges into the target go with whichever half they are more like.
            halves = self._slopes(np.stack([by_edge[edge], whole[edge] - by_edge[edge]]))
            moving = (targets == targets[edge]) & (by_edge @ (halves[0] - halves[1]) < 0)
            delta = table.delta.copy()
            delta.flat[np.flatnonzero(moving)] = len(delta)
            changed = self.fit(np.vstack([delta, delta[targets[edge]]]))
            table, failures = min(
                (table, failures + 1), (changed, failures), key=lambda t: t[0].cost(price)
            )
        return table

    def _subtree_costs(self, table: Table) -> np.ndarray:
        """[N, Q] the loss of each node's subtree, were that node in each state."""
        tree, successors = self.tree, np.ascontiguousarray(table.delta.T)
        costs = self._rows.astype(np.float32) @ self._slopes(table.totals).astype(np.float32).T
        for level in reversed(tree.levels):
            starts = np.arange(level.start, level.stop)[:, None] * costs.shape[1]
            passed = costs.ravel().take(starts + successors[tree.symbol[level]])
            parents = tree.parent[level]
            costs[parents[0] : parents[-1] + 1] += sum_rows(
                parents - parents[0], passed, parents[-1] - parents[0] + 1
            )
        return costs

    def _tidy(self, table: Table) -> Table:
        """Drops the states with no node. An edge with none goes where most of its symbol's do."""
        traffic = self._traffic(table)
        arrivals = np.zeros((self.tree.num_symbols, len(traffic)))
        np.add.at(arrivals, (np.arange(self.tree.num_symbols), table.delta), traffic)
        delta = np.where(traffic > 0, table.delta, arrivals.argmax(axis=1))
        order, number = reachable(delta), np.zeros(len(delta), np.intp)
        number[order] = np.arange(len(order))
        table = Table(
            number[delta[order]], number[table.states], table.totals[order], table.loss, len(order)
        )
        self.best[table.size] = min(table, self.best.get(table.size, table), key=lambda t: t.loss)
        return table

    def _edges(self, table: Table) -> np.ndarray:
        """[N - 1] the flat index of the edge into each node but the root."""
        return table.states[self.tree.parent[1:]] * self.tree.num_symbols + self.tree.symbol[1:]

    def _traffic(self, table: Table) -> np.ndarray:
        visits = np.bincount(self._edges(table), self.tree.visits[1:], table.delta.size)
        return visits.reshape(table.delta.shape)


class Conflicts(Search):
    """A row holds votes, which are positive for allowing a step. A state loses the minority."""

    def _loss(self, totals: np.ndarray) -> np.ndarray:
        return -np.abs(totals).sum(axis=-1, dtype=np.float64) / 2

    def _slopes(self, totals: np.ndarray) -> np.ndarray:
        return -np.sign(totals) / 2


class Divergence(Search):
    """A row holds weighted probabilities. A state loses their KL divergence from their mean."""

    def _loss(self, totals: np.ndarray) -> np.ndarray:
        totals = np.maximum(totals, 0)
        return -xlogy(totals, normalized(totals)).sum(axis=-1)

    def _slopes(self, totals: np.ndarray) -> np.ndarray:
        # With a floor, so that one step that a state has never made does not rule it out.
        return -np.log(normalized(np.maximum(totals, 0), 1e-4 / totals.shape[1]))
