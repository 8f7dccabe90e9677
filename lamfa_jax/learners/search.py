"""Local search over transition tables: polish edges, merge states and split them."""

from collections.abc import Callable

import numpy as np

from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.learners import ablation
from lamfa_jax.learners.objective import Objective, Table, own_loss

_NEGLIGIBLE = 1e-7  # Nats per string.
_SINGLE_TRIES = 3
_MERGE_TRIES = 4


class Search:
    """Keeps the best table found at each size."""

    def __init__(self, objective: Objective, expired: Callable[[], bool]) -> None:
        self.objective = objective
        self.best: dict[int, Table] = {}
        self._expired = expired
        self.offer(objective.fit(np.zeros((1, objective.tree.num_symbols), np.intp)))

    def frontier(self) -> list[Table]:
        """The tables that beat every smaller one, by size."""
        tables: list[Table] = []
        for _, table in sorted(self.best.items()):
            if not tables or table.kl < tables[-1].kl - _NEGLIGIBLE:
                tables.append(table)
        return tables

    def offer(self, table: Table) -> Table:
        """Tidies the table, and keeps it if it is the best of its size."""
        table = self.objective.tidy(table)
        if len(table) not in self.best or table.kl < self.best[len(table)].kl - _NEGLIGIBLE:
            self.best[len(table)] = table
        return table

    def descend(self, table: Table, *, down_to: int = 1, polish_rounds: int = 8) -> None:
        """Polishes the table, then merges and polishes it down to `down_to` states."""
        table, costs = self.polish(self.offer(table), polish_rounds)
        while ablation.runs("merge") and len(table) > max(down_to, 2) and not self._expired():
            table, costs = self.polish(self._merge(table, costs), 1)

    def ascend(self, table: Table, size: int) -> Table:
        """Splits states and polishes, up to `size` states or until no split helps."""
        while len(table) < size and not self._expired():
            larger = self._split(table, min(size - len(table), 1 + len(table) // 6))
            if larger is None:
                break
            larger, _ = self.polish(larger, 2)
            if larger.kl > table.kl - _NEGLIGIBLE:
                break
            table = larger
        return table

    def polish(self, table: Table, rounds: int) -> tuple[Table, np.ndarray]:
        """Sends edges to their best targets. Also gives the last table's subtree costs."""
        costs = self.objective.subtree_costs(table)
        for _ in range(rounds * ablation.runs("polish")):
            better = self._redirect(table, costs)
            if better is None:
                break
            table = self.offer(better)
            costs = self.objective.subtree_costs(table)
            if self._expired():
                break
        return table, costs

    def _redirect(self, table: Table, costs: np.ndarray) -> Table | None:
        by_edge = sum_rows(self.objective.edges(table), costs[1:], table.delta.size)
        targets = by_edge.argmin(axis=1)
        every = np.arange(len(targets))
        gains = by_edge[every, table.delta.ravel()] - by_edge[every, targets]
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > _NEGLIGIBLE)]
        # Each gain assumes that the other edges stay, so fall back on fewer changes at once.
        tries = [order[: len(order) >> shift] for shift in range(0, len(order).bit_length() - 1, 2)]
        for chosen in [*tries, *order[:_SINGLE_TRIES, None]]:
            delta = table.delta.copy()
            delta.flat[chosen] = targets[chosen]
            if (changed := self.objective.fit(delta)).kl < table.kl - _NEGLIGIBLE:
                return changed
        return None

    def _merge(self, table: Table, costs: np.ndarray) -> Table:
        """Makes the cheapest merges: one in a small table, an eighth of the states in a large."""
        pairs = _promising_pairs(table, costs, 2 * (_MERGE_TRIES + len(table) // 8))
        traffic = self.objective.traffic(table)
        tried = [self.objective.fit(_joined(table.delta, traffic, *pair)) for pair in pairs]
        # A merge can strand other states, so compare the loss for each state saved.
        saved = np.array([max(1, int((t.totals.sum(axis=1) == 0).sum())) for t in tried])
        rises = (np.array([t.kl for t in tried]) - table.kl) / saved
        order = np.argsort(rises, kind="stable")
        for index in order[:_MERGE_TRIES]:
            self.offer(tried[index])
        merged, touched = tried[order[0]], set(pairs[order[0]])
        for index in order[1 : len(table) // 8]:
            if touched.isdisjoint(pairs[index]):
                further = self.objective.fit(_joined(merged.delta, traffic, *pairs[index]))
                if further.kl - merged.kl <= 2 * max(rises[index], 0) + _NEGLIGIBLE:
                    merged = further
                    touched.update(pairs[index])
                    self.offer(merged)
        return self.offer(merged)

    def _split(self, table: Table, count: int) -> Table | None:
        """Gives the `count` edges whose nodes differ most from their target a copy of it."""
        objective = self.objective
        by_edge = sum_rows(objective.edges(table), objective.counts[1:], table.delta.size)
        targets = table.delta.ravel()
        rest = np.maximum(table.totals[targets] - by_edge, 0)
        gains = own_loss(table.totals)[targets] - own_loss(by_edge) - own_loss(rest)
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > _NEGLIGIBLE)]
        chosen = order[np.sort(np.unique(targets[order], return_index=True)[1])][:count]
        if not len(chosen):
            return None
        delta = table.delta.copy()
        delta.flat[chosen] = len(table) + np.arange(len(chosen))
        return self.offer(objective.fit(np.concatenate([delta, delta[targets[chosen]]])))


def _promising_pairs(table: Table, costs: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Pairs (state to drop, state to keep), by two estimates of the cost of merging them.

    One moves whole subtrees but holds the outputs fixed. The other pools the two
    outputs but ignores what follows.
    """
    moved = sum_rows(table.states, costs, len(table)).astype(np.float64)
    moved -= np.diag(moved)[:, None]
    alone = own_loss(table.totals)
    pooled = np.stack([own_loss(row + table.totals) for row in table.totals])
    pooled -= alone[:, None] + alone
    mass = table.totals.sum(axis=1)
    pooled[mass[:, None] > mass] = np.inf
    pairs: dict[tuple[int, int], None] = {}
    for estimate, share in ((moved, count - count // 4), (pooled, count // 4)):
        np.fill_diagonal(estimate, np.inf)
        partner = estimate.argmin(axis=1)
        cost = estimate.min(axis=1)
        dropped = np.argsort(cost, kind="stable")[: min(share, np.isfinite(cost).sum())]
        pairs.update(dict.fromkeys(zip(dropped.tolist(), partner[dropped].tolist(), strict=True)))
    return list(pairs)


def _joined(delta: np.ndarray, traffic: np.ndarray, dropped: int, kept: int) -> np.ndarray:
    """The table with two states made one. The dropped one's edges fill in where they dominate."""
    row = np.where(traffic[dropped] > 4 * traffic[kept], delta[dropped], delta[kept])
    stays, goes = (0, kept) if dropped == 0 else (kept, dropped)
    joined = delta.copy()
    joined[stays] = row
    return np.where(joined == goes, stays, joined)
