"""The subset construction, for NFAs and regexes alike."""

import array
import collections
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from lamfa_jax.automata.explore import MAX_STATES, Budget, check_table_size, distances, walk

EPSILON = -1  # The label of an edge that reads nothing.
_STEPS_A_STATE = 250


def determinize(
    edges: Iterable[Sequence[int]],
    starts: Iterable[int],
    finals: Iterable[int],
    readers: Sequence[tuple[int, ...]],
    max_states: int = MAX_STATES,
) -> tuple[np.ndarray, np.ndarray]:
    """The [Q, V] table of the reachable sets of states, and which of them accept.

    An edge is (source, label, target), and `readers[v]` are the labels that read symbol v.
    Raises StateLimitError past `max_states` sets, or 250 steps for each set allowed.
    """
    budget = Budget(_STEPS_A_STATE * max(max_states, MAX_STATES))
    silent: dict[int, list[int]] = {}
    moves: dict[int, dict[int, list[int]]] = collections.defaultdict(dict)
    for source, label, target in edges:
        if label == EPSILON:
            silent.setdefault(source, []).append(target)
        else:
            moves[source].setdefault(label, []).append(target)
    accepting = set(finals)
    decisive = accepting.union(moves)
    distinct: dict[tuple[int, ...], int] = {}  # Symbols with the same labels share a column.
    columns = [distinct.setdefault(labels, len(distinct)) for labels in readers]
    columns_of = collections.defaultdict(list)
    for column, labels in enumerate(distinct):
        for label in labels:
            columns_of[label].append(column)

    @functools.lru_cache(maxsize=1024)
    def closed(states: frozenset[int]) -> bytes:
        reached = distances(states, silent).keys()
        budget.spend(len(reached) // 2)
        return array.array("i", sorted(reached & decisive)).tobytes()

    # Only the cells that lead somewhere are listed. One more, in column -1, stands for the rest.
    row_sizes, filled = [], array.array("i")

    def successors(subset: bytes) -> list[bytes]:
        targets: dict[int, list[int]] = collections.defaultdict(list)
        for state in array.array("i", subset):
            for label, reached in moves[state].items():
                for column in columns_of[label]:
                    targets[column] += reached
        budget.spend((len(subset) + sum(map(len, targets.values()))) // 8)
        row = sorted(targets) + [-1] * (len(targets) < len(distinct))
        filled.extend(row)
        row_sizes.append(len(row))
        return [closed(frozenset(targets[column])) for column in row]

    subsets, numbers = walk(closed(frozenset(starts)), successors, max_states)
    check_table_size(len(subsets) - 1, len(columns))
    sink = subsets.index(b"") if b"" in subsets else 0
    delta = np.full((len(subsets), len(distinct) + 1), sink, np.int32)
    delta[np.repeat(np.arange(len(subsets)), row_sizes), filled] = numbers
    rejecting = [accepting.isdisjoint(array.array("i", subset)) for subset in subsets]
    return delta.take(columns, axis=1), np.logical_not(rejecting)
