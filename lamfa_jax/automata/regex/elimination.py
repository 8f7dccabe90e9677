"""State elimination: an automaton's states are removed until one regex is left."""

import collections
import dataclasses
import heapq
import random
from collections.abc import Iterable, Iterator, Sequence

from lamfa_jax.automata.pattern import MAX_NESTING
from lamfa_jax.automata.regex.algebra import Algebra
from lamfa_jax.automata.regex.tree import EMPTY_WORD, Regex

SOURCE, TARGET = -1, -2  # The two states that are never eliminated.


@dataclasses.dataclass(frozen=True)
class Graph:
    """States, SOURCE and TARGET, joined by regexes.

    Every state lies on a path from SOURCE to TARGET.
    """

    states: list[int]
    edges: dict[tuple[int, int], Regex]

    def flipped(self) -> "Graph":
        """The graph of the reversed language, if every edge reads at most one symbol."""
        other = {SOURCE: TARGET, TARGET: SOURCE}
        edges = {(other.get(q, q), other.get(p, p)): e for (p, q), e in self.edges.items()}
        return Graph(self.states, edges)

    def contracted(self, algebra: Algebra) -> "Graph":
        """Without the states that have one way in and one way out, in linear time."""
        ways_out = collections.Counter(source for source, _ in self.edges)
        ways_in = collections.Counter(target for _, target in self.edges)
        links = {
            source: (target, label)
            for (source, target), label in self.edges.items()
            if ways_in[source] == ways_out[source] == 1
        }
        edges: dict[tuple[int, int], Regex] = {}
        for (source, target), label in self.edges.items():
            if source not in links:
                labels = [label]
                while target in links:
                    target, label = links[target]
                    labels.append(label)
                label = algebra.concat(*labels) if len(labels) > 1 else label
                other = edges.get((source, target))
                edges[source, target] = algebra.union(other, label) if other else label
        return Graph([state for state in self.states if state not in links], edges)


class Elimination:
    """One run over a graph, given up once its result is unlikely to fit in `limit`."""

    def __init__(self, graph: Graph, algebra: Algebra, limit: int) -> None:
        algebra.budget.spend(len(graph.states) + len(graph.edges))
        self._algebra = algebra
        self._states = graph.states
        self._leaving: dict[int, dict[int, Regex]] = {q: {} for q in (*self._states, SOURCE)}
        self._arriving: dict[int, dict[int, Regex]] = {q: {} for q in (*self._states, TARGET)}
        self._loops: dict[int, Regex] = {}
        self._total = 0
        for (source, target), label in graph.edges.items():
            self._add(source, target, label)
        # Factoring and counts can shrink labels again, hence the slack.
        self._max_label = 2 * limit + 40
        self._max_total = 2 * self._total + 3 * self._max_label
        self.order: list[int] = []

    def run(self, order: Iterable[int]) -> Regex | None:
        """The regex left by eliminating every state in this order, or None if given up."""
        for state in order:
            self.order.append(state)
            if not self._eliminate(state):
                return None
        return self._leaving[SOURCE][TARGET]

    def cheapest_first(self, last: frozenset[int], direction: int) -> Iterator[int]:
        """An order that looks at the graph as it shrinks, with the states in `last` last.

        Ties go to the lowest number if `direction` is 1, and to the highest if it is -1.
        """

        def key(state: int) -> tuple[bool, int, int, int]:
            return state in last, self._growth(state), direction * state, state

        current = {state: key(state) for state in self._states}
        heap = sorted(current.values())
        while heap:
            entry = heapq.heappop(heap)
            state = entry[-1]
            if current.get(state) == entry:
                del current[state]
                neighbours = [*self._arriving[state], *self._leaving[state]]
                yield state
                for neighbour in neighbours:
                    if neighbour in current:
                        current[neighbour] = key(neighbour)
                        heapq.heappush(heap, current[neighbour])

    def _growth(self, state: int) -> int:
        """How much the labels grow if the state goes: Delgado and Morais's weight."""
        size = self._algebra.size
        ins, outs = self._arriving[state].values(), self._leaving[state].values()
        self._algebra.budget.spend(2 + (len(ins) + len(outs)) // 12)
        return (
            sum(map(size, ins)) * (len(outs) - 1)
            + sum(map(size, outs)) * (len(ins) - 1)
            + size(self._loops.get(state, EMPTY_WORD)) * (len(ins) * len(outs) - 1)
        )

    def _add(self, source: int, target: int, label: Regex) -> Regex:
        labels = self._loops if source == target else self._leaving[source]
        if target in labels:
            self._total -= self._algebra.size(labels[target])
            label = self._algebra.union(labels[target], label)
        self._total += self._algebra.size(label)
        labels[target] = label
        if source != target:
            self._arriving[target][source] = label
        return label

    def _eliminate(self, state: int) -> bool:
        algebra = self._algebra
        ins, outs = self._arriving.pop(state), self._leaving.pop(state)
        loop = self._loops.pop(state, EMPTY_WORD)
        algebra.budget.spend(2 + len(ins) * len(outs))
        self._total -= sum(map(algebra.size, (*ins.values(), *outs.values(), loop)))
        for target in outs:
            del self._arriving[target][state]
        for source, before in ins.items():
            del self._leaving[source][state]
            entry = algebra.concat(before, algebra.repeat(loop, 0, None))
            for target, after in outs.items():
                label = self._add(source, target, algebra.concat(entry, after))
                too_long = algebra.size(label) > self._max_label or self._total > self._max_total
                if too_long or algebra.printer(label).nesting > MAX_NESTING:
                    return False
        return True


def rearranged(order: Sequence[int], rng: random.Random) -> tuple[int, ...]:
    """The order with one state moved. Late states shape the regex most, so they move most."""
    moved = list(order)
    old, new = (int(len(order) * rng.random() ** 0.5) for _ in range(2))
    moved.insert(new, moved.pop(old))
    return tuple(moved)
