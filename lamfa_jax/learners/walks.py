"""Test words: walks on a hypothesis. They are rows of symbol indices, padded with -1."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners import ablation
from lamfa_jax.learners.hypothesis import access, normalized

TESTS = 400  # Words in a round of tests: enough to show what goes wrong in one of a hundred.
SUFFIX_LENGTH = 12  # Of a random suffix. A longer one seldom hits what a shorter one misses.


def padded(words: Iterable[Sequence[int]]) -> np.ndarray:
    words = list(words)
    rows = np.full((len(words), max(map(len, words), default=0)), -1, np.int32)
    for row, word in zip(rows, words, strict=True):
        row[: len(word)] = word
    return rows


def stacked(*parts: np.ndarray) -> np.ndarray:
    width = max(part.shape[1] for part in parts)
    return np.vstack(
        [np.pad(p, ((0, 0), (0, width - p.shape[1])), constant_values=-1) for p in parts]
    )


def joined(*parts: np.ndarray) -> np.ndarray:
    """Each row's pieces, end to end."""
    pieces = np.column_stack(parts)
    lengths = (pieces >= 0).sum(axis=1)
    rows = np.full((len(pieces), lengths.max(initial=0)), -1, np.int32)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = pieces[pieces >= 0]
    return rows


def sampled_words(rng: np.random.Generator, tree: PrefixTree, count: int) -> np.ndarray:
    """Some of the words that a tree was made from, whether they stopped or were cut short."""
    onward = np.bincount(tree.parent[1:], minlength=len(tree)) > 0
    nodes = rng.choice(len(tree), count, p=normalized(np.where(onward, tree.ends, tree.visits)))
    words = np.full((count, tree.depth[nodes].max()), -1, np.int32)
    while len(rows := np.flatnonzero(nodes)):
        words[rows, tree.depth[nodes[rows]] - 1] = tree.symbol[nodes[rows]]
        nodes = tree.parent[nodes]
    return words


class Walker:
    """Walks evenly over a state's *targets*, so that 26 letters that loop count as one choice."""

    def __init__(self, rng: np.random.Generator, pdfa: PDFA) -> None:
        self._rng, self._delta, self._allowed = rng, pdfa.delta, pdfa.allowed
        words = access(pdfa)
        self._reachable = np.array(list(words))
        self._access = padded(words.get(state, ()) for state in range(pdfa.num_states))
        usable = pdfa.allowed[:, :-1] & np.isin(range(pdfa.num_states), self._reachable)[:, None]
        self._sources, self._symbols = np.nonzero(usable)
        pairs = self._sources * pdfa.num_states + pdfa.delta[usable]
        _, index, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        self._odds = np.zeros(usable.shape)
        self._odds[usable] = 1 / counts[index]
        self.num_edges = len(pairs)

    def walks(
        self,
        states: np.ndarray,
        lengths: np.ndarray | int,
        odds: np.ndarray | None = None,
        *,
        habitual: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Words from these states, and the state after each prefix. `odds` may end in stopping.

        A `habitual` walk leaves a state in the same way each time, and so ends up in one cycle.
        """
        odds = self._odds if odds is None else odds
        width, longest = odds.shape[1], int(np.max(lengths, initial=0))
        ladder = (
            normalized(odds).cumsum(axis=1).clip(max=1) + np.arange(len(odds))[:, None]
        ).ravel()
        words, path = (
            np.full((len(states), longest), -1, np.int32),
            np.tile(states[:, None], longest + 1),
        )
        going = np.ones(len(states), bool)
        habits = self._rng.random(len(states)) if habitual else None
        for step in range(longest):
            draws = (
                self._rng.random(len(states)) if habits is None else habits * (states + 7) ** 2 % 1
            )
            symbols = ladder.searchsorted(states + draws, "right") - states * width
            going &= (symbols < self._delta.shape[1]) & (step < lengths)
            words[going, step] = symbols[going]
            path[:, step + 1] = states = np.where(
                going, self._delta[states, words[:, step]], states
            )
        return words, path

    def edge_tests(self, count: int, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each takes one of many prefixes to an edge, then the edge, a few steps, and a suffix.

        The suffix tells the state from one that is like it, and goes on at random.
        A prefix is at most as long as one of the `lengths`, unless the state is further.
        Also gives a number for each edge's pair of states.
        """
        if not self.num_edges:
            return padded([()]), np.zeros(1, np.intp)
        weights = normalized(np.sqrt(self._odds[self._sources, self._symbols])).cumsum()
        edges = weights[:-1].searchsorted((np.arange(count) + self._rng.random()) / count)
        sources, symbols = self._sources[edges], self._symbols[edges]
        detours, path = self.walks(self._delta[sources, symbols], self._rng.integers(3, size=count))
        suffixes, states = self._separating(path[:, -1])
        tails = self.walks(states, SUFFIX_LENGTH)[0]
        words = joined(self._prefixes(sources, lengths), symbols, detours, suffixes, tails)
        return words, sources * len(self._delta) + self._delta[sources, symbols]

    def pumped(self, count: int, length: int) -> np.ndarray:
        """Words that go to some state, and then round a cycle, as it takes to exhaust a counter."""
        states = self._rng.choice(self._reachable, count)
        cycles = self.walks(states, length, habitual=True)[0]
        return joined(self._access[states], cycles)[:, :length]

    def all_prefixes(self, most: int) -> np.ndarray:
        """All allowed prefixes of the greatest length that has at most so many, with tails."""
        words, states = np.zeros((1, 0), np.int32), np.zeros(1, np.intp)
        steps = self._allowed.copy()
        steps[:, -1] = ~steps[:, :-1].any(axis=1)  # A prefix with no way on stays as it is.
        while words.shape[1] < SUFFIX_LENGTH and steps.sum(axis=1)[states].sum() <= most:
            rows, symbols = np.nonzero(steps[states])
            symbols[symbols == self._delta.shape[1]] = -1
            words = np.column_stack([words[rows], symbols])
            states = np.where(symbols < 0, states[rows], self._delta[states[rows], symbols])
        return joined(words, self.walks(states, SUFFIX_LENGTH // 2)[0])

    def _prefixes(self, states: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """A random prefix to each state, from among the prefixes of as many random walks."""
        starts = np.concatenate([self._reachable, np.zeros_like(states), states])
        left = self._rng.choice(lengths, len(starts)) - (self._access[starts] >= 0).sum(axis=1)
        words, path = self.walks(starts, left)
        rows, steps = np.nonzero(np.pad(words >= 0, ((0, 0), (1, 0)), constant_values=True))
        order = np.argsort(path[rows, steps], kind="stable")
        chosen = order[self._place_of(states, path[rows, steps][order])]
        kept = np.arange(words.shape[1]) < steps[chosen, None]
        return joined(self._access[starts[rows[chosen]]], np.where(kept, words[rows[chosen]], -1))

    def _separating(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shortest words that tell each state from a random one that is like it, and their ends."""
        blocks = np.array([*self._refinements()])  # [levels, Q]
        level = self._rng.integers(len(blocks), size=len(states))
        order = np.lexsort(blocks[::-1])  # Every block of every level is a run in this order.
        keys = (blocks[:, order] + np.arange(len(blocks))[:, None] * len(order)).ravel()
        wanted = blocks[level, states] + level * len(order)
        others = order[
            self._rng.integers(*(keys.searchsorted(wanted, s) for s in ("left", "right")))
            % len(order)
        ]
        words = np.full((len(states), len(blocks)), -1, np.int32)
        alike = (blocks[:, states] == blocks[:, others]).sum(axis=0) % len(blocks)
        for step in range(alike.max() * ablation.runs("separation")):
            rows = np.flatnonzero(alike > step)
            ours, theirs = (
                blocks[(alike - step - 1)[rows, None], self._delta[q[rows]]]
                for q in (states, others)
            )
            parts = (ours != theirs) & self._allowed[states[rows], :-1]
            words[rows, step] = symbols = (parts * (1 + self._rng.random(parts.shape))).argmax(
                axis=1
            )
            states[rows], others[rows] = (
                self._delta[states[rows], symbols],
                self._delta[others[rows], symbols],
            )
        return words, states

    def _place_of(self, wanted: np.ndarray, ordered: np.ndarray) -> np.ndarray:
        """For each wanted value, a random one of its places in a sorted array."""
        low, high = ordered.searchsorted(wanted, "left"), ordered.searchsorted(wanted, "right")
        return self._rng.integers(low, high)

    def _refinements(self) -> Iterator[np.ndarray]:
        """Moore's partitions: states share block k if no word of k symbols tells them apart."""
        rows, count = self._allowed, 0
        while True:
            keys = [row.tobytes() for row in rows.astype(">i4")]
            number = {key: index for index, key in enumerate(sorted(set(keys)))}
            if len(number) == count:
                return
            block, count = np.array([number[key] for key in keys]), len(number)
            yield block
            rows = np.column_stack([block, (block[self._delta] + 1) * self._allowed[:, :-1]])
