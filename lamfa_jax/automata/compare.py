"""The shortest words that one language has and another lacks, be it an automaton or a regex."""

import collections
import dataclasses
import functools
from collections.abc import Hashable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import StateLimitError, distances
from lamfa_jax.automata.pattern import (
    FINAL,
    START,
    Pattern,
    all_characters,
    compiled,
    is_wildcard,
    named_characters,
)
from lamfa_jax.automata.product import Language, witnesses
from lamfa_jax.automata.spelling import spellings
from lamfa_jax.automata.subsets import EPSILON, determinize
from lamfa_jax.automata.table import Word

MAX_EDGES = 2_000_000


@dataclasses.dataclass(frozen=True)
class Differences:
    """Words in just one of two languages, shortest first. Both are empty if they are equal."""

    only_first: tuple[Word, ...]
    only_second: tuple[Word, ...]


def differences(first: DFA | Language, second: DFA, count: int) -> Differences:
    """Up to `count` words in each direction. Among equal lengths, they are in sorted order."""
    ours, theirs = first.language() if isinstance(first, DFA) else first, second.language()
    symbols = sorted({*first.symbols, *second.symbols})
    return Differences(
        witnesses(ours, theirs, symbols, count),
        witnesses(theirs, ours, symbols, count),
    )


def two_regexes(first: Pattern, second: Pattern, count: int) -> tuple[DFA, DFA]:
    """Their automata, over enough of Unicode to show the `count` shortest differences."""
    everything = all_characters()
    legible_first = everything[32:127] + everything[161:] + everything[:32] + everything[127:161]
    chars = sorted(_representatives(legible_first, first.atoms + second.atoms, count))
    return DFA(tuple(chars), *first.table(chars)), DFA(tuple(chars), *second.table(chars))


def with_regex(dfa: DFA, pattern: Pattern, count: int) -> tuple[Language, DFA]:
    """The two as automata over characters, enough to show the `count` shortest differences.

    A pattern may match text that no word of the automaton spells, so they are compared as
    text. Wildcards range only over the characters of the two sides, so that `.*0` can equal a
    binary automaton, and over whole symbols, so that `open.*close` can equal one of events.
    """
    text, texts = _spelled_out(dfa), spellings(dfa.symbols)
    named = set().union(*(named_characters(x) for x in pattern.atoms if not is_wildcard(x)))
    foreign = "".join(sorted(named.difference(text.symbols)))
    chars = tuple(sorted({*text.symbols, *_representatives(foreign, pattern.atoms, count)}))
    table = None
    if pattern.has_wildcard and any(len(x) > 1 for x in texts):
        table = _with_whole_symbols(pattern, texts, chars)
    return text, DFA(chars, *(table or pattern.table(chars)))


def _spelled_out(dfa: DFA) -> Language:
    """The words of `dfa` over characters, as its regex writes them."""
    whole, text = dfa.language(), dict(zip(dfa.symbols, spellings(dfa.symbols), strict=True))

    # Inside a symbol, a state is the set of (rest of a symbol's text, the state after it).
    @functools.cache
    def steps(state: int | frozenset[tuple[str, Hashable]]) -> dict[str, Hashable]:
        if isinstance(state, int):
            state = frozenset((text[x], target) for x, target in whole.steps(state).items())
        rests: dict[str, dict[str, Hashable]] = collections.defaultdict(dict)
        for rest, target in state:
            rests[rest[0]][rest[1:]] = target
        return {char: left.get("", frozenset(left.items())) for char, left in rests.items()}

    return Language(tuple(sorted(set("".join(text.values())))), steps, whole.finals)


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
    trie: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for text in texts:
        for end, char in enumerate(text):
            trie[text[:end]][char] = text[: (end + 1) % len(text)]
    column = {char: index for index, char in enumerate(chars)}
    matched = [set(compiled(atom).findall("".join(chars))) for atom in pattern.atoms]
    named = [set() if is_wildcard(x) else m for x, m in zip(pattern.atoms, matched, strict=True)]
    leaving = collections.defaultdict(list)
    for source, atom, target in pattern.edges:
        leaving[source].append((atom, target))
    # Pairs of the pattern's state and what has been read of a symbol.
    pairs, edges = [(START, ""), (FINAL, "")], []
    number = {pair: index for index, pair in enumerate(pairs)}
    arriving = collections.defaultdict(list)
    for source, (state, node) in enumerate(pairs):
        for atom, target in leaving[state]:
            steps = [(EPSILON, node)]
            if atom != EPSILON:
                steps = [(column[x], to) for x, to in trie[node].items() if x in matched[atom]]
                steps += [(column[x], "") for x in named[atom] if not node]
            for label, onward in steps:
                if (index := number.setdefault((target, onward), len(pairs))) == len(pairs):
                    pairs.append((target, onward))
                edges.append((source, label, index))
                arriving[index].append(source)
            if len(edges) > MAX_EDGES:
                raise StateLimitError(f"the regex's wildcards need more than {MAX_EDGES:,} edges")
    live = distances([FINAL], arriving)
    edges = [edge for edge in edges if edge[2] in live]
    used = {(pairs[source][0], label) for source, label, _ in edges}
    wanted = {
        (q, column[x]) for q, atom, _ in pattern.edges if atom != EPSILON for x in named[atom]
    }
    if not used >= wanted:
        return None
    return determinize(edges, [START], [FINAL], [(index,) for index in range(len(chars))])
