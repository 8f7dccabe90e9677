"""The breadth-first walk behind subset construction, products and renumbering."""

import array
import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

import numpy as np

Node = TypeVar("Node", bound=Hashable)

MAX_STATES = 20_000
MAX_TABLE_CELLS = 20_000_000


class StateLimitError(ValueError):
    """An automaton would need more states than its limit allows."""


class OutOfStepsError(StateLimitError):
    """A construction has used up its budget."""


class Budget:
    """A count of elementary steps. Unlike a clock, it runs out at the same point every time."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.left = steps

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise OutOfStepsError(f"building the automaton takes more than {self.steps:,} steps")

    @contextlib.contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Lets a block spend only this fraction of what is left."""
        held_back = int(max(self.left, 0) * (1 - fraction))
        self.left -= held_back
        try:
            yield
        finally:
            self.left = max(self.left, 0) + held_back


def check_table_size(num_states: int, num_symbols: int) -> None:
    """Refuses a transition table before it is allocated, if it would be too large."""
    if num_states * num_symbols > MAX_TABLE_CELLS:
        raise StateLimitError(
            f"{num_states:,} states over {num_symbols:,} symbols need more than "
            f"{MAX_TABLE_CELLS:,} transitions"
        )


def explore(
    start: Node, successors: Callable[[Node], Iterable[Node]], *, max_states: int = MAX_STATES
) -> tuple[list[Node], np.ndarray]:
    """Numbers the nodes reachable from `start` breadth-first.

    `successors` gives one node per symbol. Returns the nodes in order and their
    [Q, V] transition table.
    """
    number = {start: 0}
    nodes = [start]
    rows = array.array("i")
    for node in nodes:
        for target in successors(node):
            if target not in number:
                if len(nodes) >= max_states:
                    raise StateLimitError(f"the automaton needs more than {max_states:,} states")
                number[target] = len(nodes)
                nodes.append(target)
            rows.append(number[target])
    return nodes, np.array(rows, np.int32).reshape(len(nodes), -1)


def reachable(delta: np.ndarray, start: int = 0) -> list[int]:
    """The states of a table in the order of `explore`, but a whole row at a time."""
    unseen = np.ones(len(delta), bool)
    unseen[start] = False
    states = [start]
    for state in states:
        row = delta[state]
        new = row[unseen[row]]
        unseen[new] = False
        states += dict.fromkeys(new.tolist())
    return states


def distance_to(
    goal: np.ndarray, delta: np.ndarray, usable: np.ndarray | None = None
) -> np.ndarray:
    """The fewest steps from each state to one in `goal` ([Q] bool), or infinity.

    Only the edges marked in `usable` ([Q, V] bool) count, if it is given.
    """
    # A step into a state that loops on every symbol, short of the goal, leads nowhere.
    useful = (goal | (delta != np.arange(len(delta))[:, None]).any(axis=1))[delta]
    sources, columns = np.nonzero(useful if usable is None else useful & usable)
    targets = delta[sources, columns]
    order = np.argsort(targets, kind="stable")
    bounds = np.searchsorted(targets[order], np.arange(len(goal) + 1)).tolist()
    arriving = sources[order].tolist()
    distance = np.where(goal, 0.0, np.inf).tolist()
    queue = np.flatnonzero(goal).tolist()
    for state in queue:
        for source in arriving[bounds[state] : bounds[state + 1]]:
            if distance[source] > distance[state] + 1:
                distance[source] = distance[state] + 1
                queue.append(source)
    return np.array(distance)


def access_words(delta: np.ndarray, usable: np.ndarray | None = None) -> dict[int, tuple[int, ...]]:
    """The first shortest word to each state that state 0 reaches, breadth-first."""
    words: dict[int, tuple[int, ...]] = {0: ()}
    queue = [0]
    for state in queue:
        columns = (
            range(delta.shape[1]) if usable is None else np.flatnonzero(usable[state]).tolist()
        )
        row = delta[state].tolist()
        for column in columns:
            if row[column] not in words:
                words[row[column]] = (*words[state], column)
                queue.append(row[column])
    return words


def shortest_paths(goal: np.ndarray, delta: np.ndarray, count: int) -> list[list[int]]:
    """The columns of the first `count` paths from state 0 to `goal`, by length and then in order.

    A best-first search over prefixes, ranked by the length of their shortest completion.
    """
    distance = distance_to(goal, delta).tolist()
    paths: list[list[int]] = []
    queue = [(distance[0], "", 0)]  # As a `str`, a long prefix is quick to copy and compare.
    while queue:
        _, prefix, state = queue.pop(0)
        if goal[state]:
            paths.append([*map(ord, prefix)])
        steps = [(distance[q], column, q) for column, q in enumerate(delta[state].tolist())]
        queue += [(len(prefix) + 1 + d, prefix + chr(x), q) for d, x, q in steps if d < np.inf]
        queue = sorted(queue)[: count - len(paths)]  # Each prefix in the queue yields a path.
    return paths
