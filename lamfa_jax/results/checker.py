"""Follows sequences through an automaton, and says where each one leaves its rule."""

import dataclasses
import functools
import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA

UNKNOWN_SYMBOL = "unknown_symbol"
FORBIDDEN_STEP = "forbidden_step"
ENDED_EARLY = "ended_early"
SURPRISING_STEP = "surprising_step"


class Violation(NamedTuple):
    """The first step of a sequence that is flagged."""

    reason: str
    line: int
    position: int  # Of the symbol, from 1. Ending is one past the last symbol.
    symbol: str | None  # None for the end.
    expected: tuple[str, ...]  # The symbols that would have passed, likeliest first.
    may_end: bool  # Whether ending would have.
    step_surprisal: float | None  # Nats; None without probabilities.


@dataclasses.dataclass(slots=True)
class Walk:
    """How far one sequence has come. Its size does not grow with the sequence."""

    line: int = 0  # Of the latest symbol.
    length: int = 0
    state: int = 0
    weighted_state: int = 0  # In the probabilistic automaton.
    surprisal: float = 0.0  # Nats, under the smoothed probabilities.
    peak: float = 0.0  # The surprisal of the most surprising step.
    fault: Violation | None = None


class Checker:
    """Flags a step that the rule forbids, or that is more surprising than `max_surprisal`."""

    def __init__(
        self,
        dfa: DFA,
        pdfa: PDFA | None = None,
        *,
        allow_unfinished: bool = False,
        max_surprisal: float = math.inf,
    ) -> None:
        self._symbols, self.weighted = dfa.symbols, pdfa is not None
        self._unfinished, self._limit = allow_unfinished, max_surprisal
        self._columns = symbol_columns(dfa.symbols)
        # One more row, of -1, keeps a walk that has left the rule where it is.
        delta = np.where(dfa.live[dfa.delta], dfa.delta, -1)
        self._delta = np.pad(delta, ((0, 1), (0, 0)), constant_values=-1).tolist()
        self._accepting = [*dfa.accepting.tolist(), False]
        self._accepts_any = bool(dfa.live[0])
        self._weighted_delta, self._costs = _weights(dfa, pdfa)
        self._expected = functools.lru_cache(maxsize=1024)(self._find_expected)

    def check(self, word: Sequence[str], line: int = 0) -> Walk:
        """The finished walk of a whole sequence."""
        walk = Walk()
        self.advance(walk, word, line)
        self.finish(walk)
        return walk

    def advance(self, walk: Walk, symbols: Sequence[str], line: int) -> None:
        """Reads further symbols of a sequence, which stand on `line`."""
        columns, delta, limit = self._columns, self._delta, self._limit
        costs, weighted_delta = self._costs, self._weighted_delta
        state, weighted, total, peak = walk.state, walk.weighted_state, walk.surprisal, walk.peak
        walk.line = line
        for position, symbol in enumerate(symbols, walk.length + 1):
            column = columns.get(symbol)
            if column is None:
                self._flag(walk, UNKNOWN_SYMBOL, position, symbol, (state, weighted), math.inf)
                state, total, peak = -1, math.inf, math.inf
                break
            cost, target = costs[weighted][column], delta[state][column]
            if (target < 0 or cost > limit) and walk.fault is None:
                reason = FORBIDDEN_STEP if target < 0 else SURPRISING_STEP
                self._flag(walk, reason, position, symbol, (state, weighted), cost)
            if cost > peak:
                peak = cost
            total += cost
            state, weighted = target, weighted_delta[weighted][column]
        walk.state, walk.weighted_state, walk.surprisal, walk.peak = state, weighted, total, peak
        walk.length += len(symbols)

    def finish(self, walk: Walk) -> None:
        """Ends the sequence. If unfinished ones may pass, ending is not a step."""
        if self._unfinished and (walk.length or self._accepts_any):
            return
        cost, accepted = self._costs[walk.weighted_state][-1], self._accepting[walk.state]
        if not accepted or cost > self._limit:
            reason = SURPRISING_STEP if accepted else ENDED_EARLY
            self._flag(walk, reason, walk.length + 1, None, (walk.state, walk.weighted_state), cost)
        walk.surprisal += cost
        walk.peak = max(walk.peak, cost)

    def _flag(
        self,
        walk: Walk,
        reason: str,
        position: int,
        symbol: str | None,
        states: tuple[int, int],
        cost: float,
    ) -> None:
        if walk.fault is None:
            passing = self._expected(*states)
            surprisal = cost if self.weighted else None
            walk.fault = Violation(reason, walk.line, position, symbol, *passing, surprisal)

    def _find_expected(self, state: int, weighted: int) -> tuple[tuple[str, ...], bool]:
        costs, targets = self._costs[weighted], self._delta[state]
        passing = [i for i, target in enumerate(targets) if target >= 0 and costs[i] <= self._limit]
        symbols = tuple(self._symbols[i] for i in sorted(passing, key=costs.__getitem__))
        return symbols, self._accepting[state] and costs[-1] <= self._limit


def symbol_columns(symbols: Sequence[str]) -> dict[str, int]:
    """Files are read in Unicode's form NFC, which a model's symbols need not be in."""
    columns = {unicodedata.normalize("NFC", symbol): n for n, symbol in enumerate(symbols)}
    return columns | {symbol: n for n, symbol in enumerate(symbols)}


def _weights(dfa: DFA, pdfa: PDFA | None) -> tuple[list[list[int]], list[list[float]]]:
    """Successors and surprisals [Q, V + 1] in the DFA's columns; all 0 without probabilities."""
    if pdfa is None:
        return [[0] * len(dfa.symbols)], [[0.0] * (len(dfa.symbols) + 1)]
    if pdfa.symbols != dfa.symbols:
        raise ValueError("the automaton and its probabilities have different symbols")
    return pdfa.delta.tolist(), step_surprisals(pdfa).tolist()


def step_surprisals(pdfa: PDFA) -> np.ndarray:
    """[Q, V + 1] in nats, under the smoothed probabilities. The last column is ending."""
    probs = pdfa.probs.copy()
    if pdfa.stream_length is not None:  # An endless stream is scored as a prefix.
        probs /= np.maximum(probs[:, :-1].sum(axis=1, keepdims=True), np.finfo(float).tiny)
        probs[:, -1] = 1
    with np.errstate(divide="ignore"):
        return np.abs(np.log(probs))
