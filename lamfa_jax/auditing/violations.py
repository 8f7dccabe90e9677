"""Completes prefixes that have left the rule into the model's likeliest whole words."""

import collections
import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamfa_jax.auditing.subject import Prefix, Subject
from lamfa_jax.auditing.tally import Exit
from lamfa_jax.results.audit import Violation

LISTED = 100  # The likeliest words, and the likeliest through each of as many false edges.
_EDGE_WIDTH = 4  # The beam of one false edge, so that a rare one is not crowded out.


class _Word(NamedTuple):
    probability: float
    symbols: Prefix
    position: int
    edge: tuple[int, int]
    ended: bool = False


def likeliest_violations(
    subject: Subject, exits: Sequence[Exit], width: int, *, complete: bool
) -> list[Violation]:
    """By beam search, which is exact unless over `width` prefixes of one length are in the running.

    A word stays a prefix if it is not to be `complete`, or if the search finds no end to it.
    """
    found, unended = (_Likeliest(min(LISTED, width)) for _ in range(2))
    waiting: dict[int, list[_Word]] = collections.defaultdict(list)
    for probability, prefix, state, step in exits:
        ends = step == subject.stop
        word = _Word(probability, prefix + (step,) * (not ends), len(prefix), (state, step), ends)
        (found if ends else unended).add(word)
        waiting[len(word.symbols)] += [word] * (not ends)
    for length in range(subject.horizon + 1 if complete else 0):
        beam = found.in_the_running(waiting.pop(length, []), width)
        if not beam or subject.expired():
            continue
        probs = subject.read_level(np.array([word.symbols for word in beam], np.int32))
        totals = probs[:, :-1] * np.array([[word.probability] for word in beam])[: len(probs)]
        for word, total in zip(beam, totals[:, -1].tolist(), strict=False):
            found.add(word._replace(probability=total, ended=True))
        for word, row in zip(beam, totals[:, :-1], strict=False):
            steps = np.flatnonzero(row > min(found.least, found.best(word.edge)))
            for step in steps[np.argsort(-row[steps], kind="stable")[:width]].tolist():
                longer = word._replace(probability=float(row[step]), symbols=(*word.symbols, step))
                waiting[length + 1].append(longer)
    words = [*found.words(), *(x for x in unended.words() if not found.best(x.edge))]
    return [
        Violation(
            word=subject.spelled(word.symbols),
            position=word.position,
            log_prob=math.log(word.probability),
            state=word.edge[0],
            ended=word.ended,
        )
        for word in sorted(words, key=lambda word: (-word.probability, word.symbols))
    ]


class _Likeliest:
    """The `count` likeliest words so far, and the likeliest through each edge."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._heap: list[_Word] = []
        self._by_edge: dict[tuple[int, int], _Word] = {}

    @property
    def least(self) -> float:
        """What a word has to beat."""
        return self._heap[0].probability if len(self._heap) == self._count else 0.0

    def best(self, edge: tuple[int, int]) -> float:
        return self._by_edge[edge].probability if edge in self._by_edge else 0.0

    def add(self, word: _Word) -> None:
        if word.probability > self.best(word.edge):
            self._by_edge[word.edge] = word
        if word.probability > self.least:
            full = len(self._heap) == self._count
            (heapq.heapreplace if full else heapq.heappush)(self._heap, word)

    def words(self) -> set[_Word]:
        return {*self._heap, *self._by_edge.values()}

    def in_the_running(self, prefixes: list[_Word], width: int) -> list[_Word]:
        """No word is likelier than its prefix."""
        beam, places = [], collections.Counter[tuple[int, int]]()
        for rank, word in enumerate(sorted(prefixes, reverse=True)):
            places[word.edge] += 1
            leads = places[word.edge] <= _EDGE_WIDTH and word.probability > self.best(word.edge)
            if leads or (rank < width and word.probability > self.least):
                beam.append(word)
        return beam
