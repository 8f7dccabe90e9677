"""Two methods that L* is measured against. Both make states of regions of the network's vectors."""

import dataclasses
import math
import time
from collections.abc import Iterable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import check_table_size
from lamfa_jax.checks import check_count
from lamfa_jax.kernels.kmeans import kmeans
from lamfa_jax.learners.options import MAX_CLUSTERS
from lamfa_jax.teachers.acceptor import Acceptor

_BATCH = 2048
_MAX_INTERVALS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Baseline:
    """An automaton that may lack edges. It rejects a word that needs one of those."""

    dfa: DFA  # Minimal.
    known: DFA  # Accepts the words that need no missing edge.
    cells: int  # The regions that became states, before minimisation.
    queries: int  # The distinct words whose vector the network worked out.
    seconds: float

    @property
    def complete(self) -> bool:
        return bool(self.known.accepting.all())

    def coverage(self, words: Iterable[Iterable[str]]) -> float:
        """The share of the words that need no missing edge."""
        covered = [self.known.accepts(word) for word in words]
        if not covered:
            raise ValueError("coverage needs at least one word")
        return sum(covered) / len(covered)


def quantize(
    acceptor: Acceptor,
    *,
    intervals: int = 2,
    time_limit: float | None = 50.0,
    max_states: int = 10_000,
) -> Baseline:
    """A-priori quantization: a breadth-first walk over the cells of a fixed grid.

    Each coordinate's range, -1 to 1, is cut into equal `intervals`, and the outer two take
    whatever lies beyond it, such as an LSTM's memory. The first vector to arrive in a cell
    fixes its label and its edges. A limit leaves the automaton partial.
    """
    check_count("intervals", intervals, 2, _MAX_INTERVALS)
    check_count("max_states", max_states, 1)
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit must be a number above 0, not {time_limit!r}")
    began, width = time.monotonic(), len(acceptor.symbols)
    check_table_size(max_states, width)
    cuts = np.linspace(-1, 1, intervals + 1)[1:-1]

    def cells_of(vectors: np.ndarray) -> list[bytes]:
        return [row.tobytes() for row in np.searchsorted(cuts, vectors).astype(np.uint8)]

    vectors = [np.asarray(acceptor.initial_state)]
    number = {cells_of(vectors[0][None])[0]: 0}
    targets: list[int] = []
    while len(targets) < len(vectors) * width:
        if time.monotonic() - began > (time_limit or math.inf):
            break
        done = len(targets) // width
        sources = np.array(vectors[done : done + max(_BATCH // width, 1)])
        moved = _step(acceptor, sources.repeat(width, 0), np.tile(np.arange(width), len(sources)))
        for cell, vector in zip(cells_of(moved), moved, strict=True):
            if cell not in number and len(vectors) < max_states:
                number[cell] = len(vectors)
                vectors.append(vector.copy())
            targets.append(number.get(cell, -1))
    delta = np.full((len(vectors), width), -1)
    delta.flat[: len(targets)] = targets
    accepting = _labels(acceptor, np.array(vectors))
    return _baseline(acceptor, delta, accepting, 1 + len(targets), began)


def cluster(
    acceptor: Acceptor, words: Iterable[Iterable[str]], *, k: int = 20, seed: int = 0
) -> Baseline:
    """k-means on the vectors of all the words' prefixes, then labels and edges by majority.

    A prefix counts once for each word that has it. An edge that no word takes is missing.
    """
    check_count("k", k, 1, MAX_CLUSTERS)
    check_count("seed", seed, 0)
    began = time.monotonic()
    parents, columns, depths, weights = _prefixes(acceptor, words)
    start = np.asarray(acceptor.initial_state)
    vectors = np.tile(start.astype(np.result_type(start, np.float32)), (len(parents), 1))
    by_depth = np.split(np.argsort(depths, kind="stable"), np.cumsum(np.bincount(depths))[:-1])
    for level in by_depth[1:]:
        vectors[level] = _step(acceptor, vectors[parents[level]], columns[level])
    states = kmeans(seed, vectors, weights, k).labels
    count = states.max() + 1
    states = (states - states[0]) % count  # The empty word's cluster is the start.
    moves = np.zeros((count, len(acceptor.symbols), count))
    np.add.at(moves, (states[parents[1:]], columns[1:], states[1:]), weights[1:])
    votes = np.bincount(states, np.where(_labels(acceptor, vectors), weights, -weights))
    delta = np.where(moves.any(axis=2), moves.argmax(axis=2), -1)
    return _baseline(acceptor, delta, votes > 0, len(parents), began)


def _prefixes(acceptor: Acceptor, words: Iterable[Iterable[str]]) -> np.ndarray:
    """[4, N] each distinct prefix's parent, last symbol, length and count. The first is empty."""
    column = {symbol: index for index, symbol in enumerate(acceptor.symbols)}
    nodes, children = [[0, 0, 0, 0]], dict[tuple[int, str], int]()
    for word in words:
        node = 0
        nodes[0][3] += 1
        for depth, symbol in enumerate(word, 1):
            if symbol not in column:
                raise ValueError(f"the words use {symbol!r}, which is not in symbols")
            parent, node = node, children.setdefault((node, symbol), len(nodes))
            if node == len(nodes):
                nodes.append([parent, column[symbol], depth, 0])
            nodes[node][3] += 1
    if not nodes[0][3]:
        raise ValueError("clustering needs at least one word")
    return np.array(nodes).T


def _step(acceptor: Acceptor, vectors: np.ndarray, columns: np.ndarray) -> np.ndarray:
    moved = np.asarray(acceptor.step(vectors, columns))
    if moved.shape != vectors.shape:
        raise ValueError(f"step returned shape {moved.shape}, expected {vectors.shape}")
    if not np.isfinite(moved).all():
        raise ValueError("step returned NaN or infinity")
    return moved


def _labels(acceptor: Acceptor, vectors: np.ndarray) -> np.ndarray:
    labels = np.asarray(acceptor.accepts(vectors))
    if labels.shape != (len(vectors),) or not np.isin(labels, (0, 1)).all():
        raise ValueError(f"accepts must return {len(vectors)} booleans, not {labels!r:.60}")
    return labels.astype(bool)


def _baseline(
    acceptor: Acceptor, delta: np.ndarray, accepting: np.ndarray, queries: int, began: float
) -> Baseline:
    """`delta` is [Q, V], with -1 for a missing edge."""
    symbols, cells = tuple(acceptor.symbols), len(delta)
    total = np.pad(np.where(delta < 0, cells, delta), ((0, 1), (0, 0)), constant_values=cells)
    dfa = DFA(symbols, total, np.append(accepting, False)).minimize()
    seconds = time.monotonic() - began
    known = DFA(symbols, total, np.arange(cells + 1) < cells).minimize()
    return Baseline(dfa=dfa, known=known, cells=cells, queries=queries, seconds=seconds)
