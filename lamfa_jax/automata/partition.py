"""Partition refinement: which states of a table no word can tell apart."""

import collections

import numpy as np

_MOORE_ROUNDS = 4


def equivalence_classes(delta: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Numbers the classes of states that no word leads to different `labels` ([Q]).

    Moore's rounds are vectorised and settle most tables at once, but a chain takes one
    round a state, so Hopcroft's algorithm finishes what a few rounds leave.
    """
    block = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    for _ in range(_MOORE_ROUNDS):
        number: dict[bytes, int] = {}
        rows = np.column_stack([block, block[delta]])
        finer = [number.setdefault(row.tobytes(), len(number)) for row in rows]
        if len(number) in (block.max() + 1, len(block)):
            return np.array(finer)
        block = np.array(finer, np.int32)
    return _hopcroft(delta, block.tolist())


def _hopcroft(delta: np.ndarray, block: list[int]) -> np.ndarray:
    """Refines a partition until it is stable, taking all symbols of a splitter at once."""
    members: list[set[int]] = [set() for _ in range(max(block) + 1)]
    for state, index in enumerate(block):
        members[index].add(state)
    distinct = np.array(list({column.tobytes(): column for column in delta.T}.values()))
    by_target = np.argsort(distinct.astype(np.min_scalar_type(len(delta))), None, kind="stable")
    bounds = [0, *np.bincount(distinct.ravel(), minlength=len(delta)).cumsum().tolist()]
    unsettled = (np.bincount(block) > 1)[block]
    # A state's steps into any one block follow from its steps into all the others.
    pending = sorted(range(len(members)), key=lambda index: -len(members[index]))[1:]
    while pending and len(members) < len(block):
        edges = np.concatenate(
            [by_target[bounds[q] : bounds[q + 1]] for q in members[pending.pop()]]
        )
        columns, sources = np.divmod(np.sort(edges[unsettled[edges % len(delta)]]), len(delta))
        columns_into: dict[int, list[int]] = collections.defaultdict(list)
        for source, column in zip(sources.tolist(), columns.tolist(), strict=True):
            columns_into[source].append(column)
        touched: dict[int, dict[tuple[int, ...], set[int]]] = {}
        for source, used in columns_into.items():
            touched.setdefault(block[source], {}).setdefault(tuple(used), set()).add(source)
        for index, groups in touched.items():
            for group in groups.values():
                members[index] -= group
            # The largest piece keeps the number, so each state moves only log Q times.
            *smaller, members[index] = sorted([members[index], *groups.values()], key=len)
            for piece in filter(None, smaller):
                for state in piece:
                    block[state] = len(members)
                pending.append(len(members))
                members.append(piece)
            for piece in (*smaller, members[index]):
                if len(piece) == 1:
                    unsettled[min(piece)] = False
    return np.array(block)
