"""The KL divergence from a model to a transition table, measured on a prefix tree.

A table δ puts each node u in a state q(u). A state's output ω is the visit-weighted
mean of the model's next-step distributions p(u), and the loss is
Σ visits(u) KL(p(u) ‖ ω(q(u))), in nats per string.
"""

import dataclasses
import functools

import numpy as np
from scipy.special import xlogy

from lamfa_jax.automata.explore import access_words
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.kernels.subtrees import SubtreeCosts

SMALLEST_PROB = 1e-9
_MANY_EDGES = 32
_SEARCH_SMOOTHING = 1e-4  # So that one step that a state has never made does not rule it out.


def normalized(rows: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Rows scaled to sum to 1, with no entry much below `floor`."""
    rows = np.maximum(rows / np.maximum(rows.sum(axis=-1, keepdims=True), 1e-300), floor)
    return rows / np.maximum(rows.sum(axis=-1, keepdims=True), 1e-300)


def own_loss(totals: np.ndarray) -> np.ndarray:
    """The cross-entropy of each row of soft counts under its own mean."""
    mass = totals.sum(axis=-1)
    return xlogy(mass, mass) - xlogy(totals, totals).sum(axis=-1)


def reachable_part(delta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The reachable states in breadth-first order, and the table renumbered to match."""
    order = np.array(list(access_words(delta)))
    number = np.zeros(len(delta), np.intp)
    number[order] = np.arange(len(order))
    return order, number[delta[order]]


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A transition table and how it fits the tree."""

    delta: np.ndarray  # [Q, S]
    states: np.ndarray  # [N] the state of each node.
    totals: np.ndarray  # [Q, S + 1] soft counts of each next step.
    kl: float

    def __len__(self) -> int:
        return len(self.delta)


class Objective:
    def __init__(self, tree: PrefixTree) -> None:
        self.tree = tree
        self.counts = normalized(tree.probs.astype(np.float64)) * tree.visits[:, None]
        self._entropy = float(own_loss(self.counts).sum())

    def fit(self, delta: np.ndarray) -> Table:
        """Scores a table as it stands."""
        states = self.tree.states(delta)
        totals = sum_rows(states, self.counts, len(delta))
        return Table(delta, states, totals, max(float(own_loss(totals).sum()) - self._entropy, 0))

    def tidy(self, table: Table) -> Table:
        """The table less the states that no node visits.

        An edge that no node takes goes where its symbol most often leads. Over a wide
        alphabet, where most symbols are rare, it follows its state's busiest edge instead.
        """
        tree, traffic = self.tree, self.traffic(table)
        arrivals = np.zeros((tree.num_symbols, len(table)))
        np.add.at(arrivals, (np.arange(tree.num_symbols), table.delta), traffic)
        busiest = np.take_along_axis(table.delta, traffic.argmax(axis=1, keepdims=True), axis=1)
        wide = np.count_nonzero(traffic, axis=1, keepdims=True) > _MANY_EDGES
        delta = np.where(traffic > 0, table.delta, np.where(wide, busiest, arrivals.argmax(axis=1)))
        order, delta = reachable_part(delta)
        number = np.zeros(len(table), np.intp)
        number[order] = np.arange(len(order))
        return Table(delta, number[table.states], table.totals[order], table.kl)

    def edges(self, table: Table) -> np.ndarray:
        """[N - 1] the flat index of the edge into each node but the root."""
        return (
            table.states.take(self.tree.parent[1:]) * self.tree.num_symbols + self.tree.symbol[1:]
        )

    def traffic(self, table: Table) -> np.ndarray:
        """[Q, S] the visits along each edge."""
        visits = np.bincount(self.edges(table), self.tree.visits[1:], table.delta.size)
        return visits.reshape(table.delta.shape)

    def subtree_costs(self, table: Table) -> np.ndarray:
        """[N, Q] the loss of each node's subtree if that node were in each state."""
        surprisal = -np.log(normalized(table.totals, _SEARCH_SMOOTHING / table.totals.shape[1]))
        return self._subtree_costs(table.delta, surprisal)

    @functools.cached_property
    def _subtree_costs(self) -> SubtreeCosts:
        return SubtreeCosts(self.tree, self.counts)


def kl_by_node(tree: PrefixTree, delta: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """[N] KL(p(u) ‖ ω(q(u))) for fixed, positive `outputs` ([Q, S + 1])."""
    probs = normalized(tree.probs.astype(np.float64))
    log_outputs = np.log(np.maximum(outputs, 1e-300))[tree.states(delta)]
    return np.maximum((xlogy(probs, probs) - probs * log_outputs).sum(axis=1), 0)
