"""The breadth-first walk behind subset construction, products and renumbering."""

import array
import collections
import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

Node = TypeVar("Node", bound=Hashable)

MAX_STATES = 20_000
MAX_TABLE_CELLS = 100_000_000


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


def walk(
    start: Node, successors: Callable[[Node], Iterable[Node]], max_states: int
) -> tuple[list[Node], np.ndarray]:
    """The nodes reachable from `start`, breadth-first, and the number of each successor met."""
    number = {start: 0}
    nodes = [start]
    targets = array.array("i")
    for node in nodes:
        for target in successors(node):
            if target not in number:
                if len(nodes) >= max_states:
                    raise StateLimitError(f"the automaton needs more than {max_states:,} states")
                number[target] = len(nodes)
                nodes.append(target)
            targets.append(number[target])
    return nodes, np.array(targets, np.int32)


def explore(
    start: Node, successors: Callable[[Node], Iterable[Node]], *, max_states: int = MAX_STATES
) -> tuple[list[Node], np.ndarray]:
    """The nodes of `walk` and their [Q, V] table, where `successors` gives one node a symbol."""
    nodes, targets = walk(start, successors, max_states)
    return nodes, targets.reshape(len(nodes), -1)


def reachable(delta: np.ndarray) -> list[int]:
    """The states of a table in the order of `explore`, but a whole row at a time."""
    unseen = np.arange(len(delta)) > 0
    states = [0]
    for state in states:
        row = delta[state]
        new = row[unseen[row]]
        unseen[new] = False
        states += dict.fromkeys(new.tolist())
    return states


def distances(starts: Iterable[Node], neighbours: Mapping[Node, Iterable[Node]]) -> dict[Node, int]:
    """The fewest steps from one of `starts` to each node that they reach."""
    distance = dict.fromkeys(starts, 0)
    queue = list(distance)
    for node in queue:
        for target in neighbours.get(node, ()):
            if target not in distance:
                distance[target] = distance[node] + 1
                queue.append(target)
    return distance


def distance_to(
    goal: np.ndarray, delta: np.ndarray, usable: np.ndarray | None = None
) -> np.ndarray:
    """The fewest steps from each state to one in `goal` ([Q] bool), or infinity.

    Only the edges marked in `usable` ([Q, V] bool) count, if it is given.
    """
    # A step into a state that loops on every symbol, short of the goal, leads nowhere.
    useful = (goal | (delta != np.arange(len(delta))[:, None]).any(axis=1))[delta]
    sources, columns = np.nonzero(useful if usable is None else useful & usable)
    arriving = collections.defaultdict(list)
    for source, target in zip(sources.tolist(), delta[sources, columns].tolist(), strict=True):
        arriving[target].append(source)
    distance = distances(np.flatnonzero(goal).tolist(), arriving)
    return np.array([distance.get(state, np.inf) for state in range(len(delta))], float)


def access_words(delta: np.ndarray, usable: np.ndarray | None = None) -> dict[int, tuple[int, ...]]:
    """The first shortest word to each state that state 0 reaches, breadth-first."""
    words: dict[int, tuple[int, ...]] = {0: ()}
    queue = [0]
    for state in queue:
        columns = np.arange(delta.shape[1]) if usable is None else np.flatnonzero(usable[state])
        for column, target in zip(columns.tolist(), delta[state, columns].tolist(), strict=True):
            if target not in words:
                words[target] = (*words[state], column)
                queue.append(target)
    return words
