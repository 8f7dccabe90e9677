"""The shortest words that one language has and another lacks, be it an automaton or a regex."""

import collections
import dataclasses
import operator
from collections.abc import Iterable

import numpy as np

from lamfa_jax.automata.dfa import DFA, witnesses
from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.pattern import (
    FINAL,
    START,
    Pattern,
    all_characters,
    compiled,
    is_wildcard,
    named_characters,
)
from lamfa_jax.automata.spelling import spellings
from lamfa_jax.automata.subsets import EPSILON, closure, determinize
from lamfa_jax.automata.table import Word

MAX_EDGES = 2_000_000


@dataclasses.dataclass(frozen=True)
class Differences:
    """Words in just one of two languages, shortest first. Both are empty if they are equal."""

    only_first: tuple[Word, ...]
    only_second: tuple[Word, ...]


def differences(first: DFA, second: DFA, count: int) -> Differences:
    """Up to `count` words in each direction. Among equal lengths, they are in sorted order."""
    symbols = sorted({*first.symbols, *second.symbols})
    return Differences(
        witnesses(first, second, symbols, operator.gt, count),
        witnesses(first, second, symbols, operator.lt, count),
    )


def two_regexes(first: Pattern, second: Pattern, count: int) -> tuple[DFA, DFA]:
    """Their automata, over enough of Unicode to show the `count` shortest differences."""
    everything = all_characters()
    legible_first = everything[32:127] + everything[161:] + everything[:32] + everything[127:161]
    chars = sorted(_representatives(legible_first, first.atoms + second.atoms, count))
    return DFA(tuple(chars), *first.table(chars)), DFA(tuple(chars), *second.table(chars))


def with_regex(dfa: DFA, pattern: Pattern, count: int) -> tuple[DFA, DFA]:
    """The two as automata over characters, enough to show the `count` shortest differences.

    A pattern may match text that no word of the automaton spells, so they are compared as
    text. Wildcards range only over the characters of the two sides, so that `.*0` can equal a
    binary automaton, and over whole symbols, so that `open.*close` can equal one of events.
    """
    text = spelled_out(dfa)
    named = set().union(*(named_characters(x) for x in pattern.atoms if not is_wildcard(x)))
    foreign = "".join(sorted(named.difference(text.symbols)))
    chars = tuple(sorted({*text.symbols, *_representatives(foreign, pattern.atoms, count)}))
    table = None
    if pattern.has_wildcard and text is not dfa:
        table = _with_whole_symbols(pattern, spellings(dfa.symbols), chars)
    return text, DFA(chars, *(table or pattern.table(chars)))


def spelled_out(dfa: DFA) -> DFA:
    """The automaton over characters that accepts the words of `dfa` as its regex writes them."""
    texts = spellings(dfa.symbols)
    if all(len(text) == 1 for text in texts):
        return dfa
    steps = np.argwhere(dfa.live[:, None] & dfa.live[dfa.delta]).tolist()
    edges = _tries([(q, texts[x], int(dfa.delta[q, x])) for q, x in steps], len(dfa.delta))
    return DFA.from_edges(
        sorted(set("".join(texts))), edges, np.flatnonzero(dfa.accepting).tolist()
    )


def _tries(steps: Iterable[tuple[int, str, int]], size: int) -> dict[tuple[int, str], int]:
    """Splits edges that read texts, none of which begins another. New states start at `size`."""
    edges: dict[tuple[int, str], int] = {}
    for state, text, target in steps:
        for char in text[:-1]:
            state = edges.setdefault((state, char), size)
            size += state == size
        edges[state, text[-1]] = target
    return edges


def _representatives(chars: str, atoms: list[str], count: int) -> set[str]:
    """The first `count` of each class of these characters that the atoms cannot tell apart."""
    literals = {atom for atom in atoms if len(atom) == 1 and atom != "." and atom in chars}
    classes = [chars.translate(dict.fromkeys(map(ord, literals)))]
    for atom in set(atoms) - literals:
        runs = compiled(atom + "+")
        halves = [("".join(runs.findall(part)), runs.sub("", part)) for part in classes]
        classes = [half for pair in halves for half in pair if half]
    return literals.union(*(part[:count] for part in classes))


def _with_whole_symbols(
    pattern: Pattern, texts: list[str], chars: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The table of the matches in which all that wildcards match lies within whole symbols.

    None if the pattern names a character that no such match uses, as the p of `view|p.y`:
    it then has a symbol of its own, which only its wildcards can complete.
    """
    trie: dict[int, dict[str, int]] = collections.defaultdict(dict)
    for (node, char), onward in _tries([(0, text, 0) for text in texts], 1).items():
        trie[node][char] = onward
    column = {char: index for index, char in enumerate(chars)}
    matched = [set(compiled(atom).findall("".join(chars))) for atom in pattern.atoms]
    named = [set() if is_wildcard(x) else m for x, m in zip(pattern.atoms, matched, strict=True)]
    leaving = collections.defaultdict(list)
    for source, atom, target in pattern.edges:
        leaving[source].append((atom, target))
    # Pairs of the pattern's state and the place in a symbol, which is 0 between symbols.
    pairs, edges = [(START, 0), (FINAL, 0)], []
    number = {pair: index for index, pair in enumerate(pairs)}
    arriving = collections.defaultdict(list)
    for source, (state, node) in enumerate(pairs):
        for atom, target in leaving[state]:
            steps = [(EPSILON, node)]
            if atom != EPSILON:
                steps = [(column[x], to) for x, to in trie[node].items() if x in matched[atom]]
                steps += [(column[x], 0) for x in named[atom] if node == 0]
            for label, onward in steps:
                if (index := number.setdefault((target, onward), len(pairs))) == len(pairs):
                    pairs.append((target, onward))
                edges.append((source, label, index))
                arriving[index].append(source)
            if len(edges) > MAX_EDGES:
                raise StateLimitError(f"the regex's wildcards need more than {MAX_EDGES:,} edges")
    live = closure([FINAL], arriving)
    edges = [edge for edge in edges if edge[2] in live]
    used = {(pairs[source][0], label) for source, label, _ in edges}
    wanted = {
        (q, column[x]) for q, atom, _ in pattern.edges if atom != EPSILON for x in named[atom]
    }
    if not used >= wanted:
        return None
    return determinize(edges, [START], [FINAL], [(index,) for index in range(len(chars))])
