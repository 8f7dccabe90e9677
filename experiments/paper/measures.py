"""The measures of a network and of an automaton against the true language, in NumPy.

Rates are percentages. Every set of strings is scored on its distinct ones, with weights.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from lamfa_jax import DFA, PDFA

Word = tuple[str, ...]

NUM_SAMPLES = 10_000
ACCEPTING_PROB = 0.01  # A network holds a string for a member if it stops there this often.
_SMALLEST = float(np.finfo(np.float32).tiny)

# From words and their lengths to batches of rows, with the probability, after each of their
# prefixes, of each symbol, of stopping, and of a token outside the alphabet.
Read = Callable[[np.ndarray, np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]


@dataclasses.dataclass(frozen=True)
class Strings:
    """Distinct strings, and how often each occurs."""

    words: np.ndarray  # [N, T] indices of symbols, padded with 0.
    lengths: np.ndarray  # [N]
    counts: np.ndarray  # [N]

    @classmethod
    def of(cls, words: Iterable[Word], symbols: Sequence[str]) -> "Strings":
        counts = collections.Counter(words)
        column = {symbol: index for index, symbol in enumerate(symbols)}
        lengths = np.array(list(map(len, counts)))
        padded = np.zeros((len(counts), lengths.max()), np.int32)
        padded[np.arange(lengths.max()) < lengths[:, None]] = [column[s] for w in counts for s in w]
        return cls(padded, lengths, np.array(list(counts.values())))

    @functools.cached_property
    def inside(self) -> np.ndarray:
        """[N, T] bool: what is not padding."""
        return np.arange(self.words.shape[1]) < self.lengths[:, None]

    @property
    def entropy(self) -> float:
        """The least cross-entropy that any model could have on these strings."""
        return self.mean(-np.log(self.counts / self.counts.sum()))

    def sample(self, rng: np.random.Generator, count: int) -> "Strings":
        """Drawn evenly from the distinct strings, so that rare ones show too."""
        rows = rng.integers(len(self.words), size=count)
        lengths = self.lengths[rows]
        return Strings(self.words[rows, : lengths.max()], lengths, np.ones(count, int))

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.counts))

    def states(self, delta: np.ndarray) -> np.ndarray:
        """[N, T + 1] the state after each prefix. It stays put past a string's end."""
        states = np.zeros((len(self.words), self.words.shape[1] + 1), np.intp)
        for t, (symbols, inside) in enumerate(zip(self.words.T, self.inside.T, strict=True)):
            states[:, t + 1] = np.where(inside, delta[states[:, t], symbols], states[:, t])
        return states


def first_halves(words: Iterable[Word], symbols: Sequence[str]) -> Strings:
    return Strings.of((word[: len(word) // 2] for word in words), symbols)


def recall(dfa: DFA, strings: Strings) -> float:
    return 100 * strings.mean(dfa.accepting[strings.states(dfa.delta)[:, -1]])


def automaton_cross_entropy(pdfa: PDFA, strings: Strings) -> float:
    """Under the smoothed probabilities, stopping included."""
    states = strings.states(pdfa.delta)
    steps = np.where(strings.inside, pdfa.probs[states[:, :-1], strings.words], 1)
    return -strings.mean(np.log(steps).sum(axis=1) + np.log(pdfa.probs[states[:, -1], -1]))


def automaton_valid_rates(pdfa: PDFA, truth: DFA, prefixes: Strings) -> tuple[float, float]:
    """The valid rate of non-empty hardened samples, and that of completions of `prefixes`.

    Both are exact: the limit of sampling. A prefix that the hardened automaton cannot read
    is invalid, and an automaton with no non-empty string scores 0.
    """
    probs, invalid = pdfa.hardened_probs, _chance_of_invalid(pdfa, truth)
    first, after = probs[0, :-1], invalid[pdfa.delta[0], truth.delta[0]]
    afresh = first @ after / first.sum() if first.any() else 1.0
    states = prefixes.states(pdfa.delta)
    read = ((probs[states[:, :-1], prefixes.words] > 0) | ~prefixes.inside).all(axis=1)
    completed = np.where(read, invalid[states[:, -1], prefixes.states(truth.delta)[:, -1]], 1)
    return round(100 * float(1 - afresh), 9), round(100 * (1 - prefixes.mean(completed)), 9)


def _chance_of_invalid(pdfa: PDFA, truth: DFA) -> np.ndarray:
    """[Q, R] the chance of ending outside `truth`, from each pair of states."""
    probs, size = pdfa.hardened_probs, len(truth.delta)
    ours, theirs, symbol = np.indices((pdfa.num_states, size, len(pdfa.symbols))).reshape(3, -1)
    pairs = ours * size + theirs, pdfa.delta[ours, symbol] * size + truth.delta[theirs, symbol]
    total = pdfa.num_states * size
    steps = scipy.sparse.csc_array((probs[ours, symbol], pairs), shape=(total, total))
    steps.eliminate_zeros()
    stops_wrongly = probs[:, -1:] * ~(pdfa.allowed[:, -1:] & truth.accepting)
    system = scipy.sparse.identity(total, format="csc") - steps
    return scipy.sparse.linalg.spsolve(system, stops_wrongly.ravel()).reshape(-1, size).clip(0, 1)


def network_cross_entropy(read: Read, strings: Strings) -> float:
    losses = np.zeros(len(strings.words))
    for rows, probs in read(strings.words, strings.lengths):
        lengths, index = strings.lengths[rows, None], np.arange(probs.shape[1])
        words = np.pad(strings.words[rows], ((0, 0), (0, 1)))[:, : len(index)]
        steps = np.where(index == lengths, probs.shape[2] - 2, words)
        chances = np.take_along_axis(probs, steps[..., None], axis=2)[..., 0].astype(float)
        losses[rows] = -np.log(np.where(index <= lengths, chances, 1).clip(_SMALLEST)).sum(axis=1)
    return strings.mean(losses)


def network_valid_rate(
    rng: np.random.Generator,
    read: Read,
    truth: DFA,
    prefixes: Strings,
    max_len: int,
    num_samples: int = NUM_SAMPLES,
) -> float:
    """Of at least `num_samples` non-empty completions, the share in `truth`.

    Each prefix is completed equally often. Completions that are alike so far share a row of the
    model, and one that can no longer be valid is dropped. A string is invalid if it passes
    `max_len`, or has a token from outside the alphabet.
    """
    counts = prefixes.counts * -(-num_samples // prefixes.counts.sum())
    words, lengths = prefixes.words, prefixes.lengths
    states, stop = prefixes.states(truth.delta)[:, -1], len(truth.symbols)
    total, valid = counts.sum(), 0
    while len(counts):
        probs = np.zeros((len(counts), stop + 2))
        for rows, batch in read(words, lengths):
            probs[rows] = batch[np.arange(len(rows)), lengths[rows]]
        probs[lengths == 0, stop] = 0
        probs[:, -1] += _SMALLEST  # A row that allows nothing gives an invalid string.
        drawn = rng.multinomial(counts, probs / probs.sum(axis=1, keepdims=True))
        valid += drawn[truth.accepting[states], stop].sum()
        going = (drawn[:, :stop] > 0) & truth.live[truth.delta[states]]
        rows, symbols = np.nonzero(going & (lengths < max_len)[:, None])
        words = np.pad(words[rows], ((0, 0), (0, 1)))
        words[np.arange(len(rows)), lengths[rows]] = symbols
        lengths, counts = lengths[rows] + 1, drawn[rows, symbols]
        states = truth.delta[states[rows], symbols]
    return float(100 * valid / total)


def random_walks(rng: np.random.Generator, truth: DFA, count: int, length: int) -> Strings:
    """Walks along live edges, each taken evenly, that stop at `length` or at a dead end."""
    words, lengths = np.zeros((count, length), np.int32), np.zeros(count, int)
    states = np.zeros(count, np.intp)
    for position in range(length):
        live = truth.live[truth.delta[states]]
        words[:, position] = (live * (1 + rng.random(live.shape))).argmax(axis=1)
        lengths += live.any(axis=1)
        states = truth.delta[states, words[:, position]]
    return Strings(words[:, : lengths.max()], lengths, np.ones(count, int))


def automaton_accepts(dfa: DFA, walks: Strings) -> np.ndarray:
    """[N, T] whether each non-empty prefix is accepted."""
    return dfa.accepting[walks.states(dfa.delta)[:, 1:]]


def network_accepts(read: Read, walks: Strings) -> np.ndarray:
    """[N, T] whether the network may stop after each non-empty prefix."""
    accepts = np.zeros(walks.words.shape, bool)
    for rows, probs in read(walks.words, walks.lengths):
        accepts[rows, : probs.shape[1] - 1] = probs[:, 1:, -2] > ACCEPTING_PROB
    return accepts


def accuracy_by_length(accepts: np.ndarray, truth: DFA, walks: Strings) -> np.ndarray:
    """[T] the share of the prefixes of each length that are classed as `truth` classes them."""
    right = (accepts == automaton_accepts(truth, walks)) & walks.inside
    return 100 * (walks.counts @ right) / (walks.counts @ walks.inside)
