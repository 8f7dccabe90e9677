"""The shortest words that tell two languages apart, by a search of their product."""

import dataclasses
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import Any

from lamfa_jax.automata.explore import StateLimitError, distances
from lamfa_jax.automata.table import Word

MAX_PAIRS = 2_000_000
_EDGES_A_PAIR = 10

_Pair = tuple[Hashable, Hashable]  # None is the state of a side that has rejected.


@dataclasses.dataclass(frozen=True)
class Language:
    """A deterministic automaton from state 0, whose edges are listed only when asked for."""

    symbols: tuple[str, ...]
    steps: Callable[[Any], Mapping[str, Hashable]]  # A missing edge rejects.
    finals: Container[Hashable]


def witnesses(
    first: Language,
    second: Language,
    symbols: Sequence[str],
    count: int,
    *,
    both_ways: bool = False,
    max_pairs: int = MAX_PAIRS,
) -> tuple[Word, ...]:
    """The first `count` words, by length and then as `symbols`, that only `first` has.

    With `both_ways`, those that only `second` has count too.
    """
    letter = {symbol: chr(rank) for rank, symbol in enumerate(symbols)}

    def steps(pair: _Pair) -> list[tuple[str, _Pair]]:
        ours = {} if pair[0] is None else first.steps(pair[0])
        theirs = {} if pair[1] is None else second.steps(pair[1])
        read = {**ours, **theirs} if both_ways else ours
        return sorted([(letter[x], (ours.get(x), theirs.get(x))) for x in read])

    def differs(pair: _Pair) -> bool:
        accepted = pair[0] in first.finals
        return accepted != (pair[1] in second.finals) and (accepted or both_ways)

    # Breadth-first up to the `count`-th pair that differs: those before it hold every path needed.
    arriving: dict[_Pair, list[_Pair]] = {(0, 0): []}
    pairs, goals, edges = list(arriving), [], 0
    for pair in pairs:
        if differs(pair):
            goals.append(pair)
            if len(goals) == count:
                break
        for _, target in steps(pair):
            if target not in arriving:
                pairs.append(target)
            arriving.setdefault(target, []).append(pair)
            edges += 1
        if len(pairs) > max_pairs or edges > _EDGES_A_PAIR * max_pairs:
            raise StateLimitError(
                f"comparing takes more than {max_pairs:,} pairs of states, "
                f"or {_EDGES_A_PAIR * max_pairs:,} edges between them"
            )
    distance = distances(goals, arriving)

    # Then best-first over prefixes, ranked by the length of their shortest completion.
    # As a `str`, a long prefix is quick to copy and compare.
    words: list[Word] = []
    queue: list[tuple[int, str, _Pair]] = [(0, "", (0, 0))] if distance else []
    while queue:
        _, prefix, pair = queue.pop(0)
        if differs(pair):
            words.append(tuple(symbols[ord(x)] for x in prefix))
        onward = [(prefix + x, target) for x, target in steps(pair) if target in distance]
        queue += [(len(word) + distance[target], word, target) for word, target in onward]
        queue = sorted(queue)[: count - len(words)]  # Each prefix in the queue yields a word.
    return tuple(words)
