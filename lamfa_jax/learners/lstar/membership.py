"""Membership queries in batches: what L* sees of a network, and how a Classifier answers."""

import abc
import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.batching import Batched, Clock
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.teachers.acceptor import Classifier

CACHE_BYTES = 200_000_000
_MAX_WORDS_A_CALL = 512
_BYTES_A_WORD = 120  # In a dict, besides its symbols.


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The outcome of comparing an automaton with the network on all short words."""

    wrong: Code | None  # A shortest word on which they differ.
    length: int  # They agree on every word up to this length.
    complete: bool = False  # The network has no further states, so they agree on every word.


class MembershipOracle(abc.ABC):
    """Answers whether the network accepts words. Any method may raise `OutOfTimeError`."""

    def __init__(self, symbols: Sequence[str], clock: Clock, functions: Sequence[Batched]) -> None:
        self.symbols = tuple(symbols)
        self.letters = codes.letters(len(symbols))
        self.clock = clock
        self.queries = 0  # Words asked about, whether or not the cache had them.
        self._functions = functions

    @property
    def calls(self) -> int:
        return sum(function.calls for function in self._functions)

    @abc.abstractmethod
    def labels(self, words: Sequence[Code]) -> np.ndarray:
        """[N] bool."""

    @abc.abstractmethod
    def fresh_labels(self, words: Sequence[Code]) -> np.ndarray:
        """[N] bool, from the network itself and not from the cache."""

    def table(self, prefixes: Sequence[Code], suffixes: Sequence[Code]) -> np.ndarray:
        """[P, E] bool: the label of each prefix followed by each suffix."""
        words = [prefix + suffix for prefix in prefixes for suffix in suffixes]
        return self.labels(words).reshape(len(prefixes), len(suffixes))

    def test(self, dfa: DFA, words: Sequence[Code]) -> tuple[np.ndarray, list[Code]]:
        """The labels, and the words or prefixes of them on which `dfa` was seen to be wrong."""
        labels = self.labels(words)
        wrong = labels != codes.accepted(dfa, words)
        return labels, list(itertools.compress(words, wrong))

    def sweep(self, dfa: DFA, budget: int) -> Sweep:
        """Tries all words by length, as many lengths as `budget` words allow."""
        length = -1
        for words in codes.by_length(len(self.symbols), budget):
            for part in codes.parts(words):
                if wrong := self.test(dfa, words[part])[1]:
                    return Sweep(wrong[0], length)
            length += 1
        return Sweep(None, length)

    def audit(self, recent: bool = False) -> None:
        """Raises ValueError if the network no longer gives its first answers, or its latest."""
        for function in self._functions:
            function.audit(recent)


class ClassifierOracle(MembershipOracle):
    """A Classifier, which is asked about each word once until the cache is full."""

    def __init__(self, classifier: Classifier, clock: Clock, cache_bytes: int) -> None:
        self._classify = Batched(classifier.classify, "classify", clock, _MAX_WORDS_A_CALL)
        super().__init__(classifier.symbols, clock, [self._classify])
        self._known: dict[Code, bool] = {}
        self._cache_bytes, self._bytes = cache_bytes, 0

    def labels(self, words: Sequence[Code]) -> np.ndarray:
        if self._classify.calls:
            self.clock.check()
        self.queries += len(words)
        if self._bytes > self._cache_bytes:
            self._known, self._bytes = {}, 0
        # By length, so that a network which pads its batch has little to pad.
        new = sorted((word for word in dict.fromkeys(words) if word not in self._known), key=len)
        self._known.update(zip(new, self.fresh_labels(new).tolist(), strict=True))
        self._bytes += _BYTES_A_WORD * len(new) + sum(map(len, new))
        return np.array([self._known[word] for word in words], bool)

    def fresh_labels(self, words: Sequence[Code]) -> np.ndarray:
        labels = np.zeros(len(words), bool)
        for start in range(0, len(words), _MAX_WORDS_A_CALL):
            part = slice(start, start + _MAX_WORDS_A_CALL)
            labels[part] = self._classify([codes.decode(x, self.symbols) for x in words[part]])
        return labels
