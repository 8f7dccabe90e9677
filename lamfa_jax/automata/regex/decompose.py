"""Other views of a language, one of which may have a much shorter regex than its DFA.

Every function takes the minimal DFA of a non-empty language, as `DFA.minimize` numbers it.
"""

import itertools

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import Budget, explore

_NOWHERE = -1


def successors(dfa: DFA) -> list[list[int]]:
    """The distinct live successors of each live state."""
    count = dfa.num_states
    return [[q for q in dict.fromkeys(row) if q < count] for row in dfa.delta[:count].tolist()]


def reverse(dfa: DFA, max_states: int, budget: Budget) -> DFA:
    """The minimal DFA of the language read backwards."""

    def predecessors(subset: bytes) -> list[bytes]:
        budget.spend(3 + len(dfa.symbols) + dfa.delta.size // 200)
        return [row.tobytes() for row in np.frombuffer(subset, bool)[dfa.delta.T]]

    subsets, delta = explore(dfa.accepting.tobytes(), predecessors, max_states=max_states)
    return _minimal(dfa.symbols, delta, [subset[0] for subset in subsets], budget)


def bottlenecks(dfa: DFA) -> tuple[list[int], list[int]]:
    """The states that every accepted word passes, in order, and each state's stage.

    A state's stage is the index of the last bottleneck that every path to it passes.
    """
    after = successors(dfa)
    path = _shortest_accepted_path(dfa, after)
    place = {state: index for index, state in enumerate(path)}
    necks: list[int] = []
    stage = [_NOWHERE] * len(after)
    furthest = 0
    for index, state in enumerate(path):
        if furthest <= index:  # No detour found so far skips this state.
            necks.append(state)
        stage[state] = len(necks) - 1
        queue = [state]
        for source in queue:
            if dfa.accepting[source]:
                furthest = len(path)
            for target in after[source]:
                if target in place:
                    furthest = max(furthest, place[target])
                elif stage[target] == _NOWHERE:
                    stage[target] = len(necks) - 1
                    queue.append(target)
    return necks, stage


def _shortest_accepted_path(dfa: DFA, after: list[list[int]]) -> list[int]:
    parent: dict[int, int] = {}
    for source, targets in enumerate(after):  # The numbering is breadth-first.
        for target in targets:
            parent.setdefault(target, source)
    path = [int(dfa.accepting.argmax())]
    while path[-1]:
        path.append(parent[path[-1]])
    return path[::-1]


def cuts(dfa: DFA) -> list[int]:
    """State 0, then the bottlenecks at which a part with cycles begins or ends.

    No word goes back behind a cut, so the language is the product of the parts between.
    """
    necks, stage = bottlenecks(dfa)
    back_to = list(range(len(necks)))
    cyclic = [False] * len(necks)
    for source, targets in enumerate(successors(dfa)):
        for target in targets:
            back_to[stage[source]] = min(back_to[stage[source]], stage[target])
            cyclic[stage[target]] |= target <= source
    lowest = list(itertools.accumulate(reversed(back_to), min))[::-1]
    starts = [index for index in range(len(necks)) if lowest[index] == index]
    loops = [any(cyclic[a:b]) for a, b in itertools.pairwise([*starts, len(necks)])]
    return [necks[start] for i, start in enumerate(starts) if not i or loops[i] or loops[i - 1]]


def between(dfa: DFA, start: int, end: int | None, budget: Budget) -> DFA:
    """The words that lead from `start` to a first visit of `end`, or to acceptance if None."""
    stuck = [_NOWHERE] * len(dfa.symbols)

    def row(state: int) -> list[int]:
        return stuck if state in (end, _NOWHERE) else dfa.delta[state].tolist()

    states, delta = explore(start, row, max_states=len(dfa.delta) + 1)
    accepting = dfa.accepting[states] if end is None else np.equal(states, end)
    return _minimal(dfa.symbols, delta, accepting.tolist(), budget)


def free_ends(dfa: DFA, budget: Budget) -> tuple[list[int], list[int]]:
    """The symbols that can go before any accepted word, and those that can go after one."""
    rows, accepting = dfa.delta.tolist(), dfa.accepting.tolist()

    def includes_start(state: int) -> bool:
        pairs, seen = [(0, state)], {(0, state)}
        for small, large in pairs:
            budget.spend(1 + len(dfa.symbols) // 4)
            if accepting[small] and not accepting[large]:
                return False
            for pair in zip(rows[small], rows[large], strict=True):
                if pair[0] != pair[1] and pair not in seen:
                    seen.add(pair)
                    pairs.append(pair)
        return True

    including = {state: includes_start(state) for state in dict.fromkeys(rows[0])}
    before = [column for column, state in enumerate(rows[0]) if including[state]]
    after = dfa.accepting[dfa.delta[dfa.accepting]].all(axis=0)
    return before, np.flatnonzero(after).tolist()


def core(dfa: DFA, before: list[int], after: list[int], max_states: int, budget: Budget) -> DFA:
    """The accepted words from whose ends no free symbol can be dropped.

    With B and A the free symbols before and after, the language is B* core A*.
    """
    rows, accepting = dfa.delta.tolist(), dfa.accepting.tolist()
    droppable_first, droppable_last = set(before), set(after)
    # A node is the word's state, its state without a free first symbol, and whether it is
    # an accepted word plus a free last symbol. Only the empty word has no second state.
    Node = tuple[int, int | None, bool]

    def step(node: Node, column: int) -> Node:
        whole, shortened, _ = node
        if shortened is None:
            shortened = 0 if column in droppable_first else _NOWHERE
        elif shortened != _NOWHERE:
            shortened = rows[shortened][column]
        return rows[whole][column], shortened, accepting[whole] and column in droppable_last

    def row(node: Node) -> list[Node]:
        budget.spend(len(dfa.symbols))
        return [step(node, column) for column in range(len(dfa.symbols))]

    start: Node = (0, None, False)
    nodes, delta = explore(start, row, max_states=max_states)
    kept = [
        accepting[whole] and not padded and (short in (None, _NOWHERE) or not accepting[short or 0])
        for whole, short, padded in nodes
    ]
    return _minimal(dfa.symbols, delta, kept, budget)


def _minimal(
    symbols: tuple[str, ...], delta: np.ndarray, accepting: list[bool] | list[int], budget: Budget
) -> DFA:
    budget.spend(200 + 10 * len(delta) + 2 * delta.size)
    return DFA(symbols, delta, np.array(accepting, bool)).minimize()
