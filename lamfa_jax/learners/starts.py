"""A first guess at a transition table, from how prefixes behave."""

from collections.abc import Callable

import numpy as np

from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners.objective import normalized

_PLAINLY_DIFFERENT = 0.1  # Squared Hellinger distance past which suffixes are not compared.
_SAME = 1e-6
_RAREST_SUFFIX = 0.02
_LONGEST_SUFFIX = 24


class BehaviourStart:
    """Grows a table whose states are nodes of the tree.

    Each child of a state joins the state that behaves most like it on the suffixes
    they share. The child that fits worst, given its visits, becomes the next state.
    """

    def __init__(self, tree: PrefixTree) -> None:
        self._tree = tree
        self._roots = np.sqrt(normalized(tree.probs.astype(np.float64))).astype(np.float32)
        self._children = np.zeros((len(tree), tree.num_symbols), np.int32)  # 0: no such child.
        self._children[tree.parent[1:], tree.symbol[1:]] = np.arange(1, len(tree))
        self._states: list[int] = []
        self._fringe = np.zeros(0, np.intp)
        self._nearest = np.zeros(len(tree), np.intp)
        self._distance = np.full(len(tree), np.inf)
        self._promote(0)

    def grow(self, size: int, expired: Callable[[], bool]) -> np.ndarray:
        """The table with `size` states, or fewer if they explain every child."""
        while len(self._states) < size and len(self._fringe) and not expired():
            distance = self._distance[self._fringe]
            if distance.max() < _SAME:
                break
            self._promote(self._fringe[(self._tree.visits[self._fringe] * distance**2).argmax()])
        return self._nearest[self._children[self._states]]

    def _promote(self, node: int) -> None:
        old = self._fringe[self._fringe != node]
        new = self._children[node][self._children[node] > 0]
        index = len(self._states)
        self._states.append(int(node))
        self._nearest[node] = index
        distances = self._compare(
            np.concatenate([old, np.repeat(new, index + 1)]),
            np.concatenate([np.full(len(old), node), np.tile(self._states, len(new))]),
        )
        to_node, to_all = distances[: len(old)], distances[len(old) :].reshape(-1, index + 1)
        closer = to_node < self._distance[old]
        self._nearest[old[closer]], self._distance[old[closer]] = index, to_node[closer]
        self._nearest[new], self._distance[new] = to_all.argmin(axis=1), to_all.min(axis=1)
        self._fringe = np.concatenate([old, new])

    def _compare(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """For each pair of nodes, the squared Hellinger distance, averaged over shared suffixes."""
        size = len(left)
        pair, weight = np.arange(size), np.ones(size)
        total, evidence = np.zeros(size), np.full(size, 1e-12)
        for _ in range(_LONGEST_SUFFIX):
            ours, theirs = self._roots[left], self._roots[right]
            distance = ((ours - theirs) ** 2).sum(axis=1) / 2
            total += np.bincount(pair, weight * distance, size)
            evidence += np.bincount(pair, weight, size)
            onward = weight[:, None] * np.minimum(ours, theirs)[:, :-1] ** 2
            shared = (self._children[left] > 0) & (self._children[right] > 0)
            alike = (distance < _PLAINLY_DIFFERENT)[:, None]
            rows, symbols = np.nonzero(shared & alike & (onward > _RAREST_SUFFIX))
            if not len(rows):
                break
            pair, weight = pair[rows], onward[rows, symbols]
            left, right = self._children[left[rows], symbols], self._children[right[rows], symbols]
        # The root keeps a long run of agreement from hiding a difference at its end.
        return total / np.sqrt(evidence)
