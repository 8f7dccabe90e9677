"""A left-to-right layered layout, after Sugiyama, Tagawa and Toda (1981).

States stand in the even columns. An edge has a slot in each column that it crosses, and
its label is one of those slots, in an odd column. Slots never overlap, and an edge stays
within its slot across a column, so nothing is drawn over a state or a label.
"""

import bisect
import dataclasses
import itertools
import math
import statistics
from collections.abc import Mapping, Sequence

_ORDER_SWEEPS = 12
_HEIGHT_SWEEPS = 24
_STRAIGHTENING_SWEEPS = 6
_MIN_GAP = 26.0
_GAP_PER_RISE = 0.3  # Columns move apart where edges climb far, to keep the curves gentle.


@dataclasses.dataclass(frozen=True)
class Box:
    """The room that something needs around the point where its edge passes."""

    width: float
    above: float
    below: float


_BARE_EDGE = Box(0, 6, 6)


@dataclasses.dataclass(eq=False)
class Slot:
    """The place of a state, a label or a passing edge."""

    box: Box
    column: int
    is_state: bool = False
    x: float = 0.0
    y: float = 0.0
    reach: float = 0.0  # Half the width of its column.
    left: list["Slot"] = dataclasses.field(default_factory=list, repr=False)
    right: list["Slot"] = dataclasses.field(default_factory=list, repr=False)


@dataclasses.dataclass(frozen=True)
class Route:
    """An edge's slots from its source to its target, and the one that holds its label."""

    slots: list[Slot]
    label: Slot


@dataclasses.dataclass(frozen=True)
class Layout:
    """Places within the rectangle from (0, 0) to (width, height)."""

    states: dict[int, Slot]
    routes: dict[tuple[int, int], Route]
    width: float
    height: float


def lay_out(states: Mapping[int, Box], labels: Mapping[tuple[int, int], Box]) -> Layout:
    """Places `states`, given breadth-first, and an edge for each (source, target) in `labels`.

    An edge must join two different states: a self-loop is part of its state's box.
    """
    layers = _layers(list(states), list(labels))
    slots = {state: Slot(box, 2 * layers[state], is_state=True) for state, box in states.items()}
    routes = {edge: _route(slots[edge[0]], slots[edge[1]], box) for edge, box in labels.items()}
    columns: list[list[Slot]] = [[] for _ in range(2 * max(layers.values()) + 1)]
    for slot in itertools.chain(slots.values(), *(r.slots[1:-1] for r in routes.values())):
        columns[slot.column].append(slot)
    columns = _untangled(columns)
    height = _set_heights(columns, list(routes.values()))
    return Layout(slots, routes, _set_widths(columns), height)


def _layers(states: Sequence[int], edges: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Puts neighbours in different layers, so that only an edge on a cycle points left."""
    reachable = {state: {state} for state in states}
    for source, target in edges:
        reachable[source].add(target)
    for middle, state in itertools.product(states, states):
        if middle in reachable[state]:
            reachable[state] |= reachable[middle]
    layers: dict[int, int] = {}
    # A state reaches more states than any that it leads to and that cannot lead back.
    for state in sorted(states, key=lambda state: -len(reachable[state])):
        neighbours = [a if b == state else b for a, b in edges if state in (a, b)]
        layers[state] = 1 + max((layers.get(other, -1) for other in neighbours), default=-1)
    return layers


def _route(source: Slot, target: Slot, label: Box) -> Route:
    step = 1 if source.column < target.column else -1
    between = [Slot(_BARE_EDGE, at) for at in range(source.column + step, target.column, step)]
    labelled = between[len(between) // 4 * 2]  # The odd column nearest the middle.
    labelled.box = label
    slots = [source, *between, target]
    for left, right in itertools.pairwise(slots[::step]):
        left.right.append(right)
        right.left.append(left)
    return Route(slots, labelled)


def _untangled(columns: list[list[Slot]]) -> list[list[Slot]]:
    """Sorts each column by its neighbours' mean place, and keeps the sweep that crosses least."""
    place = {slot: float(index) for column in columns for index, slot in enumerate(column)}
    best, fewest = columns, float("inf")
    for sweep in range(_ORDER_SWEEPS):
        backward = sweep % 2
        for column in columns[::-1] if backward else columns:
            for slot in column:
                if neighbours := slot.right if backward else slot.left:
                    place[slot] = sum(place[other] for other in neighbours) / len(neighbours)
            column.sort(key=place.__getitem__)
            place.update(zip(column, itertools.count()))
        crossings = sum(_crossings(column, place) for column in columns)
        if crossings < fewest:
            best, fewest = [list(column) for column in columns], crossings
    return best


def _crossings(column: Sequence[Slot], place: Mapping[Slot, float]) -> int:
    """How many pairs of edges cross between this column and the next."""
    ends: list[float] = []
    count = 0
    for slot in column:
        for end in sorted(place[other] for other in slot.right):
            count += len(ends) - bisect.bisect_right(ends, end)
            bisect.insort(ends, end)
    return count


def _set_heights(columns: Sequence[Sequence[Slot]], routes: Sequence[Route]) -> float:
    """Pulls each slot level with its neighbours, and returns the total height."""
    for sweep in range(_HEIGHT_SWEEPS):
        for column in columns[::-1] if sweep % 2 else columns:
            _settle(column)
    pairs = [pair for column in columns for pair in itertools.pairwise(column)]
    over, under = {lower: upper for upper, lower in pairs}, dict(pairs)
    for route in [*routes] * _STRAIGHTENING_SWEEPS:
        _straighten(route.slots[1:-1], over, under)
    top = min(column[0].y - column[0].box.above for column in columns)
    for slot in itertools.chain(*columns):
        slot.y -= top
    return max(column[-1].y + column[-1].box.below for column in columns)


def _settle(column: Sequence[Slot]) -> None:
    """The least-squares heights that keep the slots in order and apart.

    Less the height of the slots stacked above, this is isotonic regression, which
    pooling adjacent violators solves exactly.
    """
    steps = (upper.box.below + lower.box.above for upper, lower in itertools.pairwise(column))
    stacked = list(itertools.accumulate(steps, initial=0.0))
    pools: list[tuple[float, float, int]] = []  # Weighted sum of wishes, weight, slots.
    for slot, offset in zip(column, stacked, strict=True):
        total, weight, size = 0.0, 0.0, 1
        for other in slot.left + slot.right or [slot]:
            pull = 1 if slot.is_state or other.is_state else 6  # Long edges should run straight.
            total, weight = total + pull * (other.y - offset), weight + pull
        while pools and pools[-1][0] / pools[-1][1] > total / weight:
            above = pools.pop()
            total, weight, size = total + above[0], weight + above[1], size + above[2]
        pools.append((total, weight, size))
    levels = (total / weight for total, weight, size in pools for _ in range(size))
    for slot, offset, level in zip(column, stacked, levels, strict=True):
        slot.y = level + offset


def _straighten(
    slots: Sequence[Slot], over: Mapping[Slot, Slot], under: Mapping[Slot, Slot]
) -> None:
    """Levels an edge in runs that are as long as the slots over and under it allow."""
    runs: list[tuple[list[Slot], float, float]] = []  # Slots, and the heights free to them all.
    for slot in slots:
        low = over[slot].y + over[slot].box.below + slot.box.above if slot in over else -math.inf
        high = under[slot].y - under[slot].box.above - slot.box.below if slot in under else math.inf
        if runs and max(low, runs[-1][1]) <= min(high, runs[-1][2]) + 1e-6:
            run, run_low, run_high = runs.pop()
            runs.append(([*run, slot], max(low, run_low), min(high, run_high)))
        else:
            runs.append(([slot], low, high))
    for run, low, high in runs:
        level = min(max(statistics.median(slot.y for slot in run), low), high)
        for slot in run:
            slot.y = level


def _set_widths(columns: Sequence[Sequence[Slot]]) -> float:
    """Sets the columns side by side, and returns the total width."""
    x = 0.0
    for column in columns:
        rises = [abs(slot.y - other.y) for slot in column for other in slot.left]
        if rises:
            x += _MIN_GAP + _GAP_PER_RISE * max(rises)
        reach = max(slot.box.width for slot in column) / 2
        for slot in column:
            slot.x, slot.reach = x + reach, reach
        x += 2 * reach
    return x
