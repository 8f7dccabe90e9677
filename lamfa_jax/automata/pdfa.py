"""Probabilistic deterministic automata, with a smoothed and a hardened reading."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Iterable

import numpy as np

from lamfa_jax.automata import table
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import distance_to
from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_count

MAX_SAMPLE_LENGTH = 100_000
MAX_SAMPLE_SYMBOLS = 20_000_000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PDFA:
    """An automaton whose states each hold a distribution over symbols and stopping.

    `probs` is the smoothed reading. The hardened reading keeps the `allowed` steps
    that can lead to an accepted word, and rescales them. In both, the last column
    is stopping.

    An automaton of an endless stream has a `stream_length`. It never stops: it
    accepts every allowed prefix, `log_prob` is that of a prefix, and samples are
    `stream_length` symbols long, or shorter if they reach a state with no way on.
    """

    symbols: tuple[str, ...]
    delta: np.ndarray  # [Q, V] successor of each state, on forbidden steps too.
    probs: np.ndarray  # [Q, V + 1], each row summing to 1.
    allowed: np.ndarray  # [Q, V + 1] bool.
    stream_length: int | None = None

    def __post_init__(self) -> None:
        symbols = table.checked_symbols(self.symbols)
        delta = table.checked_delta(self.delta, symbols)
        shape = (len(delta), len(symbols) + 1)
        probs = table.frozen("probs", self.probs, np.float64, shape)
        allowed = table.frozen("allowed", self.allowed, bool, shape)
        sound = (probs >= 0).all(axis=1) & (np.abs(probs.sum(axis=1) - 1) < 1e-6)
        if not sound.all():
            raise ValueError(f"the probabilities of state {sound.argmin()} are not a distribution")
        if (allowed & (probs == 0)).any():
            raise ValueError("an allowed step has probability 0")
        check_count("stream_length", self.stream_length, 0, optional=True)
        if self.stream_length is not None:
            self.__dict__.update(stream_length=int(self.stream_length))
        self.__dict__.update(symbols=symbols, delta=delta, probs=probs, allowed=allowed)

    def __repr__(self) -> str:
        return f"PDFA({self.num_states} states over {len(self.symbols)} symbols)"

    @property
    def num_states(self) -> int:
        """The number of states, which may exceed that of the minimal DFA."""
        return len(self.delta)

    @functools.cached_property
    def _accepting(self) -> np.ndarray:
        if self.stream_length is None:
            return self.allowed[:, -1]
        return np.ones(self.num_states, bool)

    @functools.cached_property
    def _column(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    @functools.cached_property
    def hardened_probs(self) -> np.ndarray:
        """[Q, V + 1]: the hardened reading. A state that no accepted word visits may only stop."""
        live = np.isfinite(distance_to(self._accepting, self.delta, self.allowed[:, :-1]))
        kept = self.probs * self.allowed
        kept[:, :-1] *= live[self.delta]
        return self._rescaled(kept)

    @functools.cached_property
    def _smoothed_probs(self) -> np.ndarray:
        return self.probs if self.stream_length is None else self._rescaled(self.probs.copy())

    def _rescaled(self, weights: np.ndarray) -> np.ndarray:
        if self.stream_length is not None:
            weights[:, -1] = 0
        weights[weights.sum(axis=1) == 0, -1] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        weights.flags.writeable = False
        return weights

    def to_dfa(self) -> DFA:
        """The minimal DFA of the hardened language."""
        sink = self.num_states
        delta = np.where(self.allowed[:, :-1], self.delta, sink)
        delta = np.pad(delta, ((0, 1), (0, 0)), constant_values=sink)
        return DFA(self.symbols, delta, np.append(self._accepting, False)).minimize()

    def log_prob(self, word: Iterable[str], hardened: bool = False) -> float:
        """The word's log-probability in nats, stopping included.

        It is -inf for a word with an unknown symbol, and, when `hardened`, for one
        that the DFA rejects.
        """
        probs = self.hardened_probs if hardened else self._smoothed_probs
        state, steps = 0, []
        for symbol in word:
            if symbol not in self._column:
                return -math.inf
            steps.append(probs[state, self._column[symbol]])
            state = self.delta[state, self._column[symbol]]
        if self.stream_length is None:
            steps.append(probs[state, -1] if self._accepting[state] or not hardened else 0.0)
        return sum(map(math.log, steps), 0.0) if all(steps) else -math.inf

    def sample(self, n: int, seed: int = 0, hardened: bool = True) -> list[Word]:
        """Draws n independent words. Hardened ones are all accepted by the DFA.

        Raises ValueError if there is no such word, if one word passes 100,000
        symbols, or if together they pass 20 million.
        """
        if not isinstance(n, numbers.Integral) or not 0 <= n <= MAX_SAMPLE_SYMBOLS:
            raise ValueError(f"cannot draw {n!r} words")
        probs = self.hardened_probs if hardened else self._smoothed_probs
        if n and hardened and probs[0, -1] and not self._accepting[0]:
            raise ValueError("the hardened automaton accepts no word, so none can be drawn")
        rng = np.random.default_rng(seed)
        # Row q of the cumulative table is shifted to (q, q + 1], so one search serves all states.
        cumulative = probs.cumsum(axis=1)
        ladder = (cumulative / cumulative[:, -1:] + np.arange(self.num_states)[:, None]).ravel()
        last = probs.shape[1] - 1 - (probs[:, ::-1] > 0).argmax(axis=1)
        running, states = np.arange(n, dtype=np.int32), np.zeros(n, np.int32)
        owners, columns, total = [running[:0]], [running[:0]], 0
        while len(running) and len(owners) - 1 != self.stream_length:
            rungs = np.searchsorted(ladder, states + rng.random(len(states)), side="right")
            drawn = np.minimum(rungs - states * probs.shape[1], last[states])
            going = drawn < len(self.symbols)
            running, states = running[going], self.delta[states[going], drawn[going]]
            owners.append(running)
            columns.append(drawn[going].astype(np.int32))
            total += len(running)
            if len(owners) > MAX_SAMPLE_LENGTH or total > MAX_SAMPLE_SYMBOLS:
                raise ValueError(
                    f"sampling passed {MAX_SAMPLE_LENGTH:,} symbols in a word or "
                    f"{MAX_SAMPLE_SYMBOLS:,} in all: the automaton rarely stops, or n is too large"
                )
        owner = np.concatenate(owners)
        in_order = np.concatenate(columns)[np.argsort(owner, kind="stable")]
        texts = np.array(self.symbols, dtype=object)[in_order].tolist()
        ends = np.bincount(owner, minlength=n).cumsum().tolist()
        return [tuple(texts[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
