"""Which size to take from a frontier of tables, by how well each fits."""

import numpy as np

from lamfa_jax.learners.answer import STATE_PRICE
from lamfa_jax.learners.objective import Table, kl_by_node, normalized
from lamfa_jax.learners.study import Study

NO_DIVERGENCE = 1e-6
_ROOMY = 0.6  # A choice above this share of the sizes tried calls for larger ones.
_FRESH_NODES = 20_000
_SIZE_POWER = 0.75  # Twice the states must leave 2 ** _SIZE_POWER times less divergence...
_LARGE_DIVERGENCE = 0.006  # ...or less than that, while this many nats per step are left.
_UNEXPLAINED = 0.02  # With this many left at the largest size, the knee may lie beyond it.


class Sizing:
    def __init__(self, study: Study) -> None:
        self._faithful = study.options.select == "faithful"
        self._fresh = study.fresh.tree.thinned(np.random.default_rng(0), _FRESH_NODES)
        # The likeliest prefixes recur in every sample. At full weight, their own noise would
        # earn each of them a state.
        self._weights = normalized(np.sqrt(self._fresh.visits))
        self._known: dict[Table, float] = {}

    def choose(self, tables: list[Table]) -> Table:
        """For "simple", states must pay a price in nats; for "faithful", pay on fresh samples."""
        if not self._faithful:
            return min(tables, key=lambda table: table.kl + STATE_PRICE * len(table))
        left = np.array([self.divergence(table) for table in tables])
        sizes = np.array([len(table) for table in tables])
        cost = np.log(left + NO_DIVERGENCE) + left / _LARGE_DIVERGENCE + _SIZE_POWER * np.log(sizes)
        return tables[int(cost.argmin())]

    def wants_more(self, tables: list[Table], size: int) -> bool:
        """Whether tables of more than `size` states might be chosen."""
        chosen = self.choose(tables)
        unexplained = self._faithful and self.divergence(tables[-1]) > _UNEXPLAINED
        return len(chosen) > _ROOMY * size or (unexplained and 2 * len(chosen) > _ROOMY * size)

    def divergence(self, table: Table) -> float:
        """On fresh samples, in nats per step."""
        if table not in self._known:
            outputs = normalized(table.totals, NO_DIVERGENCE / table.totals.shape[1])
            self._known[table] = float(
                self._weights @ kl_by_node(self._fresh, table.delta, outputs)
            )
        return self._known[table]
