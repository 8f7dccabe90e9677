"""Partition refinement: which states of a table no word can tell apart."""

import collections
import itertools

import numpy as np

_MOORE_ROUNDS = 4
_SAMPLED_ROWS = 64


def equivalence_classes(delta: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Numbers the classes of states that no word leads to different `labels` ([Q]).

    Moore's rounds are vectorised and settle most tables at once, but a chain takes one
    round a state, so Hopcroft's algorithm finishes what a few rounds leave.
    """
    # A state's steps into any one block follow from its steps into all the others. So the edges
    # into a common target are left out: with many symbols, nearly all lead to a sink.
    sample = delta[:: len(delta) // _SAMPLED_ROWS + 1]
    common = int(np.bincount(sample.ravel(), minlength=1).argmax())
    sources, columns = np.nonzero(delta != common)
    targets, size = delta[sources, columns], len(delta)
    block = np.unique(labels, return_inverse=True)[1]
    for _ in range(_MOORE_ROUNDS):
        kept = block[targets] != block[common]
        rows = _kinds(sources[kept], (columns * size + block[targets])[kept], size)
        finer = np.unique(rows * size + block, return_inverse=True)[1]
        if finer.max() in (block.max(), size - 1):
            return finer
        block = finer
    # Of symbols that act alike, one is enough, and a state alone in its block cannot be split off.
    order = np.argsort(columns, kind="stable")
    kinds = _kinds(columns[order], (sources * size + targets)[order], delta.shape[1])
    needed = np.isin(columns, np.unique(kinds, return_index=True)[1])
    needed &= np.bincount(block)[block[sources]] > 1
    edges = np.column_stack([sources[needed], columns[needed], targets[needed]])
    return _hopcroft(edges.tolist(), block.tolist(), common)


def _kinds(owners: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """[count]: one number for the owners that hold the same values. `owners` is sorted."""
    number: dict[bytes, int] = {}
    runs = itertools.pairwise(np.searchsorted(owners, np.arange(count + 1)).tolist())
    return np.array([number.setdefault(values[a:b].tobytes(), len(number)) for a, b in runs])


def _hopcroft(edges: list[list[int]], block: list[int], common: int) -> np.ndarray:
    """Refines a partition until it is stable. The block of `common` is never a splitter."""
    members: list[set[int]] = [set() for _ in range(max(block) + 1)]
    for state, index in enumerate(block):
        members[index].add(state)
    arriving = collections.defaultdict(list)
    for edge in edges:
        arriving[edge[2]].append(edge)
    pending = [index for index in range(len(members)) if index != block[common]]
    while pending:
        columns_into = collections.defaultdict(list)
        for state in members[pending.pop()]:
            for source, column, _ in arriving[state]:
                columns_into[source].append(column)
        touched: dict[int, dict[frozenset[int], set[int]]] = collections.defaultdict(dict)
        for source, used in columns_into.items():
            touched[block[source]].setdefault(frozenset(used), set()).add(source)
        for index, groups in touched.items():
            for group in groups.values():
                members[index] -= group
            # The piece with `common`, or else the largest, stays: a state moves only log Q times.
            pieces = [members[index], *groups.values()]
            *moved, members[index] = sorted(pieces, key=lambda x: (common in x, len(x)))
            for piece in filter(None, moved):
                for state in piece:
                    block[state] = len(members)
                pending.append(len(members))
                members.append(piece)
    return np.array(block)
