"""The subset construction, for NFAs and regexes alike."""

import array
import collections
import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lamfa_jax.automata.explore import MAX_STATES, Budget, check_table_size, explore

EPSILON = -1  # The label of an edge that reads nothing.
_STEPS_A_STATE = 250


def closure(starts: Iterable[int], neighbours: Mapping[int, Iterable[int]]) -> set[int]:
    """These states and all that they reach."""
    found = set(starts)
    queue = list(found)
    for state in queue:
        for target in neighbours.get(state, ()):
            if target not in found:
                found.add(target)
                queue.append(target)
    return found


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
        reached = closure(states, silent)
        budget.spend(len(reached) // 2)
        return array.array("i", sorted(reached & decisive)).tobytes()

    def successors(subset: bytes) -> list[bytes]:
        targets = collections.defaultdict(list)
        for state in array.array("i", subset):
            for label, reached in moves[state].items():
                for column in columns_of[label]:
                    targets[column] += reached
        budget.spend((len(subset) + len(distinct) + sum(map(len, targets.values()))) // 8)
        row = [b""] * len(distinct)
        for column, reached in targets.items():
            row[column] = closed(frozenset(reached))
        return row

    subsets, delta = explore(closed(frozenset(starts)), successors, max_states=max_states)
    check_table_size(len(delta), len(columns))
    rejecting = [accepting.isdisjoint(array.array("i", subset)) for subset in subsets]
    return delta[:, columns], np.logical_not(rejecting)
