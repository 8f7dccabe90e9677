"""Two methods that L* is measured against. Both make states of regions of the network's vectors."""

import dataclasses
import math
import time
from collections.abc import Iterable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.kernels.kmeans import kmeans
from lamfa_jax.teachers.acceptor import Acceptor

_BATCH = 2048


@dataclasses.dataclass(frozen=True)
class Baseline:
    dfa: DFA  # It rejects a word that needs a missing edge.
    complete: bool  # No edge is missing.
    queries: int  # The distinct words whose vector the network worked out.


def quantize(acceptor: Acceptor, time_limit: float = math.inf, most: int = 10_000) -> Baseline:
    """A-priori quantization: breadth first over up to `most` cells, the signs of a vector.

    The first vector to arrive in a cell fixes its label and its edges.
    """
    deadline, width = time.monotonic() + time_limit, len(acceptor.symbols)
    vectors, number = [acceptor.initial_state], {(acceptor.initial_state > 0).tobytes(): 0}
    targets: list[int] = []
    while (done := len(targets) // width) < len(vectors) and time.monotonic() < deadline:
        sources = np.array(vectors[done : done + max(_BATCH // width, 1)])
        moved = acceptor.step(sources.repeat(width, 0), np.tile(np.arange(width), len(sources)))
        for cell, vector in zip(map(np.ndarray.tobytes, moved > 0), moved, strict=True):
            if cell not in number and len(vectors) < most:
                number[cell] = len(vectors)
                vectors.append(vector.copy())
            targets.append(number.get(cell, -1))
    delta = np.full((len(vectors), width), -1)
    delta.flat[: len(targets)] = targets
    return _baseline(acceptor, delta, acceptor.accepts(np.array(vectors)), 1 + len(targets))


def cluster(
    acceptor: Acceptor, words: Iterable[Iterable[str]], *, k: int = 20, seed: int = 0
) -> Baseline:
    """k-means on the vectors of all the words' prefixes, then labels and edges by majority.

    A prefix counts once for each word that has it. An edge that no word takes is missing.
    """
    parents, columns, depths, weights = _prefix_tree(acceptor, words)
    start = acceptor.initial_state
    vectors = np.tile(start.astype(np.result_type(start, np.float32)), (len(parents), 1))
    for depth in range(1, depths.max() + 1):
        level = depths == depth
        vectors[level] = acceptor.step(vectors[parents[level]], columns[level])
    states = kmeans(seed, vectors, weights, k).labels
    count = states.max() + 1
    states = (states - states[0]) % count  # The empty word's cluster is the start.
    moves = np.zeros((count, len(acceptor.symbols), count))
    np.add.at(moves, (states[parents[1:]], columns[1:], states[1:]), weights[1:])
    votes = np.bincount(states, np.where(acceptor.accepts(vectors), weights, -weights))
    delta = np.where(moves.any(axis=2), moves.argmax(axis=2), -1)
    return _baseline(acceptor, delta, votes > 0, len(parents))


def _prefix_tree(acceptor: Acceptor, words: Iterable[Iterable[str]]) -> np.ndarray:
    """[4, N] each distinct prefix's parent, last symbol, length and count. The first is empty."""
    nodes, children = [[0, 0, 0, 0]], dict[tuple[int, str], int]()
    for word in words:
        node = 0
        nodes[0][3] += 1
        for depth, symbol in enumerate(word, 1):
            parent, node = node, children.setdefault((node, symbol), len(nodes))
            if node == len(nodes):
                nodes.append([parent, acceptor.symbols.index(symbol), depth, 0])
            nodes[node][3] += 1
    return np.array(nodes).T


def _baseline(acceptor: Acceptor, delta: np.ndarray, labels: np.ndarray, queries: int) -> Baseline:
    """`delta` is [Q, V], with -1 for a missing edge."""
    sink = len(delta)
    total = np.pad(np.where(delta < 0, sink, delta), ((0, 1), (0, 0)), constant_values=sink)
    dfa = DFA(tuple(acceptor.symbols), total, np.append(labels, False))
    return Baseline(dfa.minimize(), bool(delta.min() >= 0), queries)
