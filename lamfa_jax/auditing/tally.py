"""What a walk shows: conformance, the steps of each state, and prefixes for further tests."""

import math

import numpy as np

from lamfa_jax.auditing.subject import Prefix, Subject
from lamfa_jax.auditing.walk import Level
from lamfa_jax.results.audit import Conformance, FalseEdge, MissingEdge

MAX_EXITS = 1_000  # The likeliest prefixes that leave the rule are kept.
MAX_PREFIXES = 4_000
MAX_EDGES = 10_000  # That are listed, of each kind.
MISSING = 0.01  # Of an even share among its state's legal steps.
_STUDENT_T = 2.131  # For 95%, with the 15 degrees of freedom of 16 replicates.
_ROUNDING = 1e-6  # Of float32 probabilities. The bounds are wider by this share of each sum.
_OBEYED, _BROKEN, _OUTSIDE, _UNFINISHED = range(4)

Exit = tuple[float, Prefix, int, int]  # A probability, a legal prefix, its state, an illegal step.


class Tally:
    """Sums over the levels of one walk."""

    def __init__(self, rng: np.random.Generator, subject: Subject, num_samples: int) -> None:
        self._rng, self._subject, self._num_samples = rng, subject, num_samples
        self._certain = np.zeros(4)  # Each outcome's probability at the prefixes that were read...
        self._estimates: np.ndarray | float = 0.0  # ...and [R, 4] at those they stand for.
        self._sampled = False
        self._visits: dict[int, np.ndarray] = {}  # By state: [2, S + 2], as `_add_steps` says.
        self._first_exits: dict[tuple[int, int], Exit] = {}  # The likeliest, by state and step.
        self._exits: list[Exit] = []
        self._prefixes: list[tuple[float, Prefix, int]] = []
        self.finished = False

    def add(self, level: Level) -> None:
        subject, probs = self._subject, level.probs
        legal = subject.rule.legal[level.states]
        outcomes = np.zeros((len(probs), 4))
        outcomes[:, _OBEYED] = probs[:, -2] * legal[:, -1]
        outcomes[:, _BROKEN] = (probs[:, :-1] * ~legal).sum(axis=1)
        # A model of text has characters beyond its alphabet, which the rule may well allow.
        outcomes[:, _UNFINISHED if subject.teacher.spells_text else _OUTSIDE] = probs[:, -1]
        outcomes[:, _UNFINISHED] += ~probs.any(axis=1)
        if level.words.shape[1] == subject.horizon:
            outcomes[:, _UNFINISHED] += (probs[:, :-2] * legal[:, :-1]).sum(axis=1)
        self._certain += level.reach @ outcomes
        self._estimates = self._estimates + level.weights.T @ outcomes
        self._sampled |= not level.whole
        weights = level.weights.mean(axis=1)
        self._add_steps(level, weights)
        self._add_exits(level, ~legal & (probs[:, :-1] > subject.min_prob))
        # A weighted sample without replacement: the least of these keys.
        chance = np.maximum(weights, level.reach).clip(1e-300, 1 / self._num_samples)
        keys = self._rng.exponential(size=len(chance)) / chance
        worst = self._prefixes[-1][0] if len(self._prefixes) == MAX_PREFIXES else math.inf
        rows = np.flatnonzero((keys < worst) & (level.words.shape[1] <= subject.teacher.max_len))
        words = map(tuple, level.words[rows].tolist())
        self._prefixes += zip(keys[rows].tolist(), words, level.states[rows].tolist(), strict=True)
        self._prefixes = sorted(self._prefixes)[:MAX_PREFIXES]

    @property
    def states_reached(self) -> int:
        return len(self._visits)

    @property
    def prefixes(self) -> list[tuple[Prefix, int]]:
        """Distinct legal prefixes such as the model writes, each with its state."""
        return [(prefix, state) for _, prefix, state in self._prefixes]

    @property
    def error(self) -> float:
        """The standard error of conformance."""
        shares = self._shares[:, _OBEYED]
        return float(shares.std(ddof=1) / math.sqrt(len(shares))) if len(shares) > 1 else 1.0

    def conformance(self) -> Conformance:
        broken = self._certain[_BROKEN] + self._certain[_OUTSIDE]
        low, high = self._certain[_OBEYED] * (1 - _ROUNDING), 1 - broken * (1 - _ROUNDING)
        obeyed, _, outside, unfinished = self._shares.mean(axis=0).tolist()
        obeyed, unexplored = min(max(obeyed, low), high), max(1 - self._certain.sum(), 0)
        # By the rule of three, what no sample met may be up to 3 in `num_samples` of the rest.
        margin = _STUDENT_T * self.error + 3 * unexplored / self._num_samples
        margin = (margin if self._sampled else 0) if self.finished else 1
        return Conformance(
            conformance=float(obeyed),
            conformance_bounds=(float(low), float(high)),
            conformance_interval=(
                float(max(obeyed - margin, low)),
                float(min(obeyed + margin, high)),
            ),
            unfinished=unfinished,
            outside=outside,
        )

    def exits(self, most_edges: int) -> list[Exit]:
        """The likeliest ways out of the rule, and the likeliest by each of the heaviest edges."""
        heaviest = [self._first_exits[edge] for edge in self._false_edges()[:most_edges]]
        return sorted({*self._exits, *heaviest}, reverse=True)

    def false_edges(self) -> list[FalseEdge]:
        return [
            FalseEdge(
                state=state,
                symbol=self._symbol(step),
                probability=float(self._mean_steps(state)[step]) if step < self._num_steps else 1.0,
                share=self._share(state, step),
                prefix=self._subject.spelled(self._first_exits[state, step][1]),
            )
            for state, step in self._false_edges()
        ]

    def missing_edges(self) -> list[MissingEdge]:
        """The least likely first."""
        found = []
        for state in self._visits:
            steps = np.flatnonzero(self._subject.rule.legal[state, : self._num_steps])
            means = self._mean_steps(state)[steps]
            rare = means * len(steps) < MISSING
            found += [
                (float(x), state, int(step))
                for x, step in zip(means[rare], steps[rare], strict=True)
            ]
        return [
            MissingEdge(state=state, symbol=self._symbol(step), probability=mean)
            for mean, state, step in sorted(found)
        ]

    @property
    def _num_steps(self) -> int:
        """A model with no end token never chooses to stop."""
        return self._subject.stop + (not self._subject.teacher.endless)

    @property
    def _shares(self) -> np.ndarray:
        estimates = np.atleast_2d(self._estimates)
        return estimates / np.maximum(estimates.sum(axis=1, keepdims=True), 1e-300)

    def _symbol(self, step: int) -> str | None:
        return None if step == self._subject.stop else self._subject.rule.dfa.symbols[step]

    def _mean_steps(self, state: int) -> np.ndarray:
        """[S + 1]. They are all 1 in a state that was met only where the word had to stop."""
        sums = self._visits[state][1]
        return sums[:-1] / sums[-1] if sums[-1] else np.ones(len(sums) - 1)

    def _false_edges(self) -> list[tuple[int, int]]:
        return sorted(self._first_exits, key=lambda edge: -self._share(*edge))

    def _share(self, state: int, step: int) -> float:
        return max(float(self._visits[state][0, step]), self._first_exits[state, step][0])

    def _add_steps(self, level: Level, weights: np.ndarray) -> None:
        """Sums each step's probability, and 1, by two weights.

        The first is unbiased. In the second, a prefix that stands for no sample counts too.
        """
        steps = np.column_stack([level.probs[:, :-1], np.ones(len(weights))])
        forced = self._subject.teacher.endless and level.words.shape[1] == self._subject.horizon
        counted = np.maximum(weights, level.reach).clip(1e-300) * (not forced)
        both = np.stack([weights, counted], axis=1)
        order = np.argsort(level.states, kind="stable")
        states, starts = np.unique(level.states[order], return_index=True)
        sums = np.add.reduceat(both[order, :, None] * steps[order, None], starts)
        for state, total in zip(states.tolist(), sums, strict=True):
            self._visits[state] = self._visits.get(state, 0) + total

    def _add_exits(self, level: Level, leaving: np.ndarray) -> None:
        rows, steps = np.nonzero(leaving)
        mass = level.reach[rows] * level.probs[rows, steps]
        order = np.argsort(-mass, kind="stable")
        edges = (level.states[rows] * leaving.shape[1] + steps)[order]

        def exit_of(i: int) -> Exit:
            word = tuple(level.words[rows[i]].tolist())
            return float(mass[i]), word, int(level.states[rows[i]]), int(steps[i])

        for found in map(exit_of, order[np.unique(edges, return_index=True)[1]]):
            edge = found[2:]
            self._first_exits[edge] = max(self._first_exits.get(edge, found), found)
        self._exits = sorted([*self._exits, *map(exit_of, order[:MAX_EXITS])], reverse=True)
        del self._exits[MAX_EXITS:]
