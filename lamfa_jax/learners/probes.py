"""Words on which to question a model about a rule, where sampling rarely goes.

Every probe follows the rule's own edges, without regard to their probability.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from lamfa_jax.learners.rule import Prefix, Rule

SWEEP_DEPTH = 12
DEEPEST_SWEEP = 14  # Where words are few, the start of the tail is exhaustive too.
_FEW_ROWS = 100_000
TAIL = 4  # Random symbols after an edge, which show a wrong target by what it allows.
_TAILS_PER_EDGE = 2
_SUFFIXES_PER_STATE = 6
_MOST_EDGE_PAIRS = 10_000
_MOST_SEPARATING_WORK = 2**24


@dataclasses.dataclass(frozen=True)
class Words:
    symbols: np.ndarray  # [B, T], padded with 0.
    lengths: np.ndarray  # [B]

    @classmethod
    def of(cls, words: Sequence[Prefix], max_len: int) -> "Words":
        """Packs words, cutting them at `max_len`."""
        lengths = np.minimum(np.array([len(word) for word in words], np.intp), max_len)
        symbols = np.zeros((len(words), lengths.max(initial=0)), np.int16)
        filled = np.arange(symbols.shape[1]) < lengths[:, None]
        symbols[filled] = [symbol for word in words for symbol in word[:max_len]]
        return cls(symbols, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def within(self, tokens: float) -> "Words":
        """The first words, up to a total of `tokens`."""
        count = np.searchsorted(np.cumsum(self.lengths + 1), tokens, side="right")
        return Words(self.symbols[:count], self.lengths[:count])


def walks(rng: np.random.Generator, rule: Rule, count: int, length: int, start: int = 0) -> Words:
    """Uniform random walks, which stop only where the rule leaves no way on."""
    return Words(*_walk(rng, rule, np.full(count, start), length))


def edge_tests(rng: np.random.Generator, rule: Rule, max_len: int) -> Words:
    """For every edge: the shortest way to it, the edge, and suffixes that identify its target.

    They come in rounds of one for each edge, so that a budget cuts all edges alike.
    """
    edges = [
        ((*prefix, int(symbol)), int(rule.delta[state, symbol]))
        for state, prefix in rule.access.items()
        for symbol in np.flatnonzero(rule.allowed[state, :-1])
    ]
    separating = separating_suffixes(rule)
    suffixes = {q: [rule.ending(q) or (), *separating[q]] for q in rule.access}
    rounds: list[list[Prefix]] = [[] for _ in range(1 + _SUFFIXES_PER_STATE)]
    for prefix, target in edges:
        for words, suffix in zip(rounds, suffixes[target], strict=False):
            words.append(prefix + suffix)
    targets = np.array([target for _, target in edges] * _TAILS_PER_EDGE, np.intp)
    tails, lengths = _walk(rng, rule, targets, TAIL)
    rounds.append(
        [
            (*prefix, *tail[:length])
            for (prefix, _), tail, length in zip(
                edges * _TAILS_PER_EDGE, tails.tolist(), lengths, strict=True
            )
        ]
    )
    # A state that the rule lacks often sits just before one that it took a long suffix to find.
    hardest = {q: found[0] for q, found in enumerate(separating) if found and len(found[0]) > 1}
    onward = {
        q: [(a, *hardest[r]) for a, r in enumerate(row) if rule.allowed[q, a] and r in hardest]
        for q, row in enumerate(rule.delta.tolist())
    }
    two_edges = (prefix + suffix for prefix, target in edges for suffix in onward[target])
    rounds.append(list(itertools.islice(two_edges, _MOST_EDGE_PAIRS)))
    return Words.of(list(dict.fromkeys([(), *(w for words in rounds for w in words)])), max_len)


def sweep(rng: np.random.Generator, rule: Rule, rows: float, max_len: int) -> tuple[Words, int]:
    """Every allowed prefix of one length, each with a random tail, and that length.

    It is 12 or more, unless that would make more than `rows` words.
    """
    degree = rule.allowed[:, :-1].sum(axis=1)
    prefixes, states = np.zeros((1, 0), np.int16), np.zeros(1, np.intp)
    ended: list[np.ndarray] = []
    while prefixes.shape[1] < min(DEEPEST_SWEEP, max_len):
        if prefixes.shape[1] >= SWEEP_DEPTH:
            rows = min(rows, _FEW_ROWS)
        if not 0 < degree[states].sum() <= rows - sum(map(len, ended)):
            break
        ended.append(prefixes[degree[states] == 0])
        parents, symbols = np.nonzero(rule.allowed[states, :-1])
        prefixes = np.column_stack([prefixes[parents], symbols.astype(np.int16)])
        states = rule.delta[states[parents], symbols]
    depth = prefixes.shape[1]
    tails, tail_lengths = _walk(
        rng, rule, states, min(TAIL, min(SWEEP_DEPTH + TAIL, max_len) - depth)
    )
    width = depth + tails.shape[1]
    blocks = [np.pad(block, ((0, 0), (0, width - block.shape[1]))) for block in ended]
    lengths = [np.full(len(block), block.shape[1]) for block in ended]
    words = Words(
        np.concatenate([*blocks, np.column_stack([prefixes, tails])]),
        np.concatenate([*lengths, depth + tail_lengths]),
    )
    return words, depth


def separating_suffixes(rule: Rule) -> list[list[Prefix]]:
    """For each state, the longest few of the shortest suffixes that tell it from another."""
    size, edges = len(rule), rule.allowed[:, :-1]
    kind = np.unique(rule.allowed, axis=0, return_inverse=True)[1]
    left, right = np.nonzero((kind[:, None] == kind) & ~np.eye(size, dtype=bool))
    if len(left) * edges.shape[1] > _MOST_SEPARATING_WORK:
        return [[] for _ in range(size)]
    length = np.where(kind[:, None] == kind, np.inf, 0)
    first = np.zeros((size, size), np.intp)
    while len(left):
        onward = np.where(edges[left], length[rule.delta[left], rule.delta[right]], np.inf)
        parted = np.isfinite(onward).any(axis=1)
        if not parted.any():
            break
        length[left, right], first[left, right] = 1 + onward.min(axis=1), onward.argmin(axis=1)
        left, right = left[~parted], right[~parted]

    def suffix(state: int, other: int) -> Prefix:
        symbols = []
        for _ in range(int(length[state, other])):
            symbols.append(int(first[state, other]))
            state, other = rule.delta[state, symbols[-1]], rule.delta[other, symbols[-1]]
        return tuple(symbols)

    hardest = np.argsort(-np.nan_to_num(length, posinf=0), axis=1, kind="stable")
    return [
        list(dict.fromkeys(suffix(q, o) for o in others if 0 < length[q, o] < np.inf))
        for q, others in enumerate(hardest[:, :_SUFFIXES_PER_STATE].tolist())
    ]


def _walk(
    rng: np.random.Generator, rule: Rule, states: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    degree = rule.allowed[:, :-1].sum(axis=1)
    choices = np.argsort(~rule.allowed[:, :-1], axis=1, kind="stable")
    symbols, lengths = np.zeros((len(states), length), np.int16), np.zeros(len(states), np.intp)
    for position in range(length):
        going = degree[states] > 0
        drawn = choices[states, (rng.random(len(states)) * degree[states]).astype(np.intp)]
        symbols[:, position] = drawn
        states = np.where(going, rule.delta[states, drawn], states)
        lengths += going
    return symbols, lengths
