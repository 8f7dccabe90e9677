"""Red-blue state merging on a sample (Carrasco and Oncina), for models too rich to ask about.

A red node is a state. The blue nodes are their other children, each the root of a subtree. The
most visited is folded into the red node whose subtree is most like its own, or else turns red.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners.hypothesis import normalized

SHARE = 2**-11  # Of the loss of a single state, that a new one must save.
COMPARED = 64  # Of a subtree's nodes at one depth, the most visited.


def merged_states(tree: PrefixTree, most: int, expired: Callable[[], bool]) -> np.ndarray:
    """A table [Q, S] of at most `most` states. An edge that no sample takes leads to state 0."""
    rows = normalized(tree.probs) * tree.visits[:, None]
    price = SHARE * float(_loss(rows.sum(axis=0)) - _loss(rows).sum())
    children = np.full((len(tree), tree.num_symbols), -1, np.int32)
    children[tree.parent[1:], tree.symbol[1:]] = np.arange(1, len(tree))
    visits, state, red = tree.visits.copy(), np.full(len(tree) + 1, -1), [0]
    state[[0, -1]] = 0
    while not expired() and (blue := state[targets := children[red]] < 0).any():
        source, symbol = np.unravel_index(np.where(blue, visits[targets], -1).argmax(), blue.shape)
        node = int(targets[source, symbol])
        costs = _costs(children, rows, visits, node, np.array(red))
        if costs.min() > price and len(red) < most:
            state[node] = len(red)
            red.append(node)
        else:
            children[red[source], symbol] = target = red[costs.argmin()]
            _fold(children, rows, visits, node, target)
    return state[children[red]].clip(0)


def _loss(rows: np.ndarray) -> np.ndarray:
    return -xlogy(rows, normalized(rows)).sum(axis=-1)


def _costs(
    children: np.ndarray, rows: np.ndarray, visits: np.ndarray, node: int, red: np.ndarray
) -> np.ndarray:
    """[Q] what the subtree of `node` would lose under each red node."""
    ours, theirs, costs = np.array([node]), red[None], np.zeros(len(red))
    while len(ours):
        at, column = np.nonzero(theirs >= 0)
        one, other = rows[ours], rows[theirs[at, column]]
        lost = _loss(one[at] + other) - _loss(one)[at] - _loss(other)
        costs += np.bincount(column, lost, len(red))
        at, symbols = np.nonzero(children[ours] >= 0)
        kept = np.argsort(-visits[children[ours[at], symbols]], kind="stable")[:COMPARED]
        at, symbols = at[kept], symbols[kept]
        ours = children[ours[at], symbols]
        theirs = np.where(theirs[at] >= 0, children[theirs[at], symbols[:, None]], -1)
        shared = (theirs >= 0).any(axis=1)
        ours, theirs = ours[shared], theirs[shared]
    return costs


def _fold(children: np.ndarray, rows: np.ndarray, visits: np.ndarray, node: int, into: int) -> None:
    pairs = [(node, into)]
    while pairs:
        node, into = pairs.pop()
        rows[into] += rows[node]
        visits[into] += visits[node]
        for symbol in np.flatnonzero(children[node] >= 0).tolist():
            if children[into, symbol] < 0:
                children[into, symbol] = children[node, symbol]
            else:
                pairs.append((children[node, symbol], children[into, symbol]))
