"""Test words for an automaton: the way to a state, a middle, and a telling suffix."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import access_words, distance_to
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.codes import Code

_DETOURS_A_STATE = 160  # Middles of one length: all of three symbols, if there are five kinds.
_FIRST_BATCH = 768  # Enough to refute most hypotheses.
_MOST_VARIATIONS = 1_000
_SYMBOLS_AT_ONCE = 400_000  # Making a batch cannot be interrupted, so it must be brief.
_SHRINK_ROUNDS, _SHRINK_CUTS = 8, 64


class ConformanceTests:
    """Makes the tests of one minimal automaton. It never asks the network."""

    def __init__(self, dfa: DFA, rng: np.random.Generator, longest: int) -> None:
        """A middle has up to `longest` symbols, or twice those of the longest access word."""
        self._dfa, self._rng = dfa, rng
        self._access = access_codes(dfa)
        self._accept = _completions(dfa, dfa.accepting)
        self._reject = _completions(dfa, ~dfa.accepting)
        self._longest = max(longest, 2 * max(map(len, self._access)))
        kinds: dict[bytes, list[int]] = {}
        for symbol, column in enumerate(dfa.delta.T):
            kinds.setdefault(column.tobytes(), []).append(symbol)
        # Symbols that act alike are drawn as one, so that 26 letters do not drown a bracket.
        self._kinds = list(kinds.values())
        self._kind_sizes = np.array([len(kind) for kind in self._kinds])
        self._by_kind = np.concatenate(self._kinds)

    def detours(self) -> Iterator[list[Code]]:
        """For each state, a word through it with a symbol or three put in, and stretched.

        A network that counts gives itself away here: one more `(` and `)` at the deepest state.
        """
        firsts = [codes.encode(kind[:1]) for kind in self._kinds]
        middles = level = [""]
        while len(level[0]) < 3 and len(level) * len(firsts) <= _DETOURS_A_STATE:
            level = [word + letter for word in level for letter in firsts]
            middles = middles + level
        middles = list(dict.fromkeys(middles + codes.letters(len(self._dfa.symbols))))
        batch: list[Code] = []
        for access, *ends in zip(self._access, self._accept, self._reject, strict=True):
            end = max(ends, key=len)  # The other is empty.
            word = access + end
            batch += [access + middle + end for middle in middles]
            batch += [word + word, "".join(letter * 2 for letter in word)]
            if len(batch) * (len(word) + 3) > _SYMBOLS_AT_ONCE:
                yield batch
                batch = []
        if batch:
            yield batch

    def variations(self, word: Code) -> list[Code]:
        """Some edges that join the word's path, each followed by the rest of the word."""
        path = codes.paths(self._dfa, codes.to_rows([word]))[0, : len(word) + 1].tolist()
        joins = (
            self._access[state] + codes.encode([symbol]) + word[at:]
            for at, target in enumerate(path)
            for state, symbol in np.argwhere(self._dfa.delta == target).tolist()
        )
        most = min(_MOST_VARIATIONS, _SYMBOLS_AT_ONCE // (len(word) + self._longest) + 1)
        return [word, *itertools.islice(joins, most)]

    def random(self, count: int) -> Iterator[list[Code]]:
        """`count` words in growing batches, so that an easy counterexample costs little."""
        size = _FIRST_BATCH
        while count > 0:
            size = max(min(size, count, _SYMBOLS_AT_ONCE // self._longest), 1)
            yield self.sample(size)
            count, size = count - size, size * 8

    def sample(self, count: int) -> list[Code]:
        """Random tests. Short middles are the likelier."""
        rng, size = self._rng, len(self._access)
        starts = rng.integers(size, size=count)
        lengths = 1 + (self._longest * rng.random(count) ** 1.5).astype(int)
        middles, ends = self._middles(starts, lengths)
        # End as the state reached would, or the one left, or any other.
        choice = rng.integers(4, size=count)
        like = np.choose(choice, [ends, ends, starts, rng.integers(size, size=count)])
        return [
            self._access[start] + middle + (self._accept[state] or self._reject[state] * flip)
            for start, middle, state, flip in zip(
                starts.tolist(), middles, like.tolist(), (choice % 2).tolist(), strict=True
            )
        ]

    def _middles(self, starts: np.ndarray, lengths: np.ndarray) -> tuple[list[Code], np.ndarray]:
        """Words of four styles, and the states that they lead to.

        The styles: any symbols, any kinds of symbol, a short piece repeated, and a walk that
        avoids the sinks, with a slip now and then.
        """
        rng, delta, count = self._rng, self._dfa.delta, len(starts)
        shape = (count, int(lengths.max()))
        style = rng.integers(4, size=count)
        rows = self._draw(shape)
        rows[style == 0] = rng.integers(delta.shape[1], size=shape)[style == 0]
        period = np.where(style == 2, rng.integers(1, 5, size=count), shape[1])
        rows = np.take_along_axis(rows, np.arange(shape[1]) % period[:, None], axis=1)
        sink = (delta == np.arange(len(delta))[:, None]).all(axis=1)
        careful = (style == 3)[:, None] & (rng.random(shape) * (lengths[:, None] + 1) > 0.5)
        # Each state's symbols, with those that lead to a sink last.
        ranked, safe = np.argsort(sink[delta], axis=1, kind="stable"), (~sink[delta]).sum(axis=1)
        luck, states, avoids = rng.random(shape), starts, sink.any()
        for step, column in enumerate(rows.T):
            if avoids:
                other = ranked[states, (luck[:, step] * safe[states]).astype(int)]
                np.copyto(column, other, where=careful[:, step] & sink[delta[states, column]])
            states = np.where(step < lengths, delta[states, column], states)
        return codes.from_rows((rows + 1) * (np.arange(shape[1]) < lengths[:, None])), states

    def _draw(self, shape: tuple[int, int]) -> np.ndarray:
        kinds = self._rng.integers(len(self._kinds), size=shape)
        within = (self._rng.random(shape) * self._kind_sizes[kinds]).astype(int)
        return self._by_kind[(self._kind_sizes.cumsum() - self._kind_sizes)[kinds] + within]


def access_codes(dfa: DFA) -> list[Code]:
    """The first shortest word to each state of a minimal automaton."""
    words = access_words(dfa.delta)
    return [codes.encode(words[state]) for state in range(len(dfa.delta))]


def shrink(word: Code, wrong_among: Callable[[Sequence[Code]], Sequence[Code]]) -> Code:
    """Cuts pieces out of a wrong word while it stays wrong, for a few rounds."""
    for _ in range(_SHRINK_ROUNDS):
        stride = len(word) // _SHRINK_CUTS + 1
        sizes = {1, 2, 3, *(len(word) >> shift for shift in (1, 2, 3))} - {0}
        cut = (word[:at] + word[at + n :] for n in sizes for at in range(0, len(word), stride))
        if not word or not (wrong := wrong_among(codes.shortest_first(cut))):
            break
        word = codes.shortest_first(wrong)[0]
    return word


def _completions(dfa: DFA, goal: np.ndarray) -> list[Code]:
    """From each state, a shortest word to one in `goal` ([Q] bool), or else the empty word."""
    distance = distance_to(goal, dfa.delta)
    best = distance[dfa.delta].argmin(axis=1).tolist()
    words = [""] * len(distance)
    for state in np.argsort(distance, kind="stable").tolist():
        if 0 < distance[state] < np.inf:
            words[state] = codes.encode([best[state]]) + words[dfa.delta[state, best[state]]]
    return words
