"""The shortest words that one language has and another lacks."""

import dataclasses
import heapq
import itertools
import math
import string
from collections.abc import Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA, widened_table
from lamfa_jax.automata.explore import (
    MAX_TABLE_CELLS,
    StateLimitError,
    check_table_size,
    distance_to,
    explore,
)
from lamfa_jax.automata.regex_compiler import compile_regex, default_symbols, named_characters
from lamfa_jax.automata.spelling import spellings
from lamfa_jax.automata.table import Word

MAX_PAIRS = 200_000
MAX_PAIR_EDGES = MAX_TABLE_CELLS // 4


@dataclasses.dataclass(frozen=True)
class Differences:
    """Words in just one of two languages, shortest first. Both are empty if they are equal."""

    only_first: tuple[Word, ...]
    only_second: tuple[Word, ...]


def differences(first: DFA, second: DFA, count: int) -> Differences:
    """Up to `count` words in each direction. Among equal lengths, they are in sorted order."""
    symbols = sorted({*first.symbols, *second.symbols})
    (ours, we_accept), (theirs, they_accept) = (widened_table(x, symbols) for x in (first, second))
    limit = min(MAX_PAIRS, MAX_PAIR_EDGES // max(len(symbols), 1))
    try:
        pairs, delta = explore(
            (0, 0), lambda pair: zip(ours[pair[0]], theirs[pair[1]], strict=True), max_states=limit
        )
    except StateLimitError:
        raise StateLimitError(f"comparing takes more than {limit:,} pairs of states") from None
    in_first, in_second = np.array([(we_accept[a], they_accept[b]) for a, b in pairs]).T
    return Differences(
        _shortest_words(symbols, delta, in_first & ~in_second, count),
        _shortest_words(symbols, delta, in_second & ~in_first, count),
    )


def _shortest_words(
    symbols: Sequence[str], delta: np.ndarray, goal: np.ndarray, count: int
) -> tuple[Word, ...]:
    """Best-first search over prefixes, ranked by the length of their shortest completion."""
    distance = distance_to(goal, delta).tolist()
    words: list[Word] = []
    queue: list[tuple[float, Word, int]] = [(distance[0], (), 0)] * math.isfinite(distance[0])
    while queue:
        _, word, state = queue.pop(0)
        if goal[state]:
            words.append(word)
        # Each prefix in the queue yields a word, so no more of them are needed than words.
        wanted = count - len(words)
        steps = zip(delta[state].tolist(), symbols, strict=True)
        onward = heapq.nsmallest(wanted, ((distance[q], symbol, q) for q, symbol in steps))
        queue += [(len(word) + 1 + d, (*word, x), q) for d, x, q in onward if math.isfinite(d)]
        queue = sorted(queue)[:wanted]
    return tuple(words)


def with_regex(dfa: DFA, pattern: str) -> tuple[DFA, DFA]:
    """The automaton and the pattern's own, ready to compare.

    A pattern may match text that no word of the automaton spells, so the two are compared
    as text. But `.` and negated classes would then match every other character too, so
    with them only the automaton's symbols count, and the characters that the pattern names.
    """
    named, has_wildcard = named_characters(pattern)
    if has_wildcard and any(len(symbol) > 1 for symbol in dfa.symbols):
        return dfa, compile_regex(pattern, dfa.symbols)
    text = spelled_out(dfa)
    return text, compile_regex(pattern, sorted({*text.symbols, *named}))


def two_regexes(first: str, second: str) -> tuple[DFA, DFA]:
    """Their automata over an alphabet that shows any difference between them."""
    named = {*default_symbols(first), *default_symbols(second), *string.whitespace}
    # One character outside ASCII stands for all those that only a wildcard matches.
    other = next(char for char in map(chr, itertools.count(ord("é"))) if char not in named)
    symbols = sorted({*named, other})
    return compile_regex(first, symbols), compile_regex(second, symbols)


def spelled_out(dfa: DFA) -> DFA:
    """The automaton over characters that accepts the words of `dfa` as its regex writes them."""
    texts = spellings(dfa.symbols)
    chars = sorted(set("".join(texts)))
    if all(len(text) == 1 for text in texts):
        return dfa
    edges: dict[tuple[int, str], int] = {}
    size = len(dfa.delta)
    for source, column in np.argwhere(dfa.live[:, None] & dfa.live[dfa.delta]).tolist():
        state = source
        for char in texts[column][:-1]:  # No text begins another, so a trie keeps them apart.
            state = edges.setdefault((state, char), size)
            size += state == size
        edges[state, texts[column][-1]] = int(dfa.delta[source, column])
        check_table_size(size, len(chars))
    return DFA.from_edges(chars, edges, np.flatnonzero(dfa.accepting).tolist())
