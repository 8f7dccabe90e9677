"""Puts probes to the model, within a budget, and reports where it leaves a rule."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from lamfa_jax.learners import probes
from lamfa_jax.learners.cut import Cut
from lamfa_jax.learners.probes import Words
from lamfa_jax.learners.rule import Conflict, Rule
from lamfa_jax.teachers.teacher import Teacher

# A batch of probes costs about this many operations, so a cheap model is asked more.
PROBE_FLOPS = 1.5e10
_FEWEST_TOKENS = 2_000
_MOST_WALKS = 512
_QUICK_SWEEP_ROWS = 4_096
_PREVIEWS = (8, 10, 16)  # Lengths at which words are looked at before they are read whole.
_COSTLY = 2e4  # Operations per token. Below this, comparing takes longer than reading.
_KEPT_CONFLICTS = 16  # Of each direction.


@dataclasses.dataclass(frozen=True)
class Findings:
    conflicts: list[Conflict]  # The shortest few in each direction, shortest first.
    lengths: np.ndarray  # [B] of each word that was asked.
    first_conflict: np.ndarray  # [B] the length of the prefix at its first conflict, or infinity.
    undecided: bool  # Whether any probability, up to the first conflict, was near the cut.


class Examiner:
    def __init__(
        self, rng: np.random.Generator, teacher: Teacher, cut: Cut, expired: Callable[[], bool]
    ) -> None:
        self.teacher = teacher
        self.cut = cut
        self.budget = max(PROBE_FLOPS / teacher.flops_per_token, _FEWEST_TOKENS)
        self._rng = rng
        self._expired = expired
        self._asked: dict[tuple[str, bytes], Findings] = {}
        self.swept: dict[bytes, int] = {}  # How deep each rule's short prefixes were all tried.

    def edges(self, rule: Rule) -> Findings:
        """Tests every edge of a minimal rule."""
        max_len = self.teacher.max_len
        return self._once("edges", rule, lambda: probes.edge_tests(self._rng, rule, max_len))

    def walks(self, rule: Rule) -> Findings:
        """Tests random walks of `max_len` symbols."""
        length = self.teacher.max_len
        count = int(np.clip(self.budget / 4 / (length + 1), 8, _MOST_WALKS))
        return self._once("walks", rule, lambda: probes.walks(self._rng, rule, count, length))

    def sweep(self, rule: Rule) -> Findings:
        """Tests all short prefixes: a few thousand, and if they pass, as many as fit the budget."""
        affordable = self.budget / (1 + probes.SWEEP_DEPTH + probes.TAIL)

        def words(rows: float) -> Words:
            words, self.swept[rule.key()] = probes.sweep(
                self._rng, rule, rows, self.teacher.max_len
            )
            return words

        found = self._once("quick", rule, lambda: words(min(affordable, _QUICK_SWEEP_ROWS)))
        depth = self.swept[rule.key()]
        settled = found.conflicts and len(found.conflicts[0].prefix) <= depth
        if (
            settled
            or affordable <= _QUICK_SWEEP_ROWS
            or (not rule.cyclic and len(rule) <= depth + 1)
        ):
            return found
        if ("full", rule.key()) not in self._asked and depth == probes.DEEPEST_SWEEP:
            return found
        return self._once("full", rule, lambda: words(affordable))

    def _once(self, kind: str, rule: Rule, words: Callable[[], Words]) -> Findings:
        if (kind, rule.key()) not in self._asked:
            self._asked[kind, rule.key()] = self.compare(rule, words().within(self.budget))
        return self._asked[kind, rule.key()]

    def compare(self, rule: Rule, words: Words) -> Findings:
        """Compares model and rule on every step that could follow every prefix of the words."""
        first = np.full(len(words), np.inf)
        # [2, B]: the likeliest step there that only the rule allows, and that only the model does.
        column, prob = np.full((2, len(words)), -1), np.zeros((2, len(words)))
        asked, undecided = np.zeros(len(words), bool), False
        for rows, lengths, probs in self._read(words, first):
            probs = probs[..., :-1]
            states: np.ndarray = np.zeros(probs.shape[:2], np.intp)
            for t in range(1, states.shape[1]):
                states[:, t] = rule.delta[states[:, t - 1], words.symbols[rows, t - 1]]
            positions = np.arange(states.shape[1])
            inside = positions <= lengths[:, None]
            differs = (probs > self.cut.value) != rule.allowed[states]
            if differs.any():
                parted = differs.any(axis=2) & inside
                found = np.flatnonzero(parted.any(axis=1))
                at = parted[found].argmax(axis=1)
                first[rows[found]] = at
                there = probs[found, at]
                for direction in (0, 1):
                    wrong = differs[found, at] & ((there > self.cut.value) == direction)
                    step = np.where(wrong, there, -1).argmax(axis=1)
                    column[direction, rows[found]] = np.where(wrong.any(axis=1), step, -1)
                    prob[direction, rows[found]] = there[np.arange(len(found)), step]
            if not undecided and (near := self.cut.undecided(probs)).any():
                undecided = bool(
                    (near.any(axis=2) & inside & (positions <= first[rows, None])).any()
                )
            asked[rows] = (lengths == words.lengths[rows]) | np.isfinite(first[rows])
            if not asked.all() and self._expired():
                break
        conflicts: dict[Conflict, None] = {}
        for direction in (0, 1):
            rows = np.flatnonzero(column[direction] >= 0)
            kept = len(conflicts) + _KEPT_CONFLICTS
            for row in rows[np.argsort(first[rows], kind="stable")]:
                prefix = tuple(words.symbols[row, : int(first[row])].tolist())
                step, chance = int(column[direction, row]), float(prob[direction, row])
                conflicts[Conflict(prefix, step, bool(direction), chance)] = None
                if len(conflicts) == kept:
                    break
        ordered = sorted(conflicts, key=lambda conflict: len(conflict.prefix))
        return Findings(ordered, words.lengths[asked], first[asked], undecided)

    def _read(self, words: Words, first: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Rows, how far each was read, and their probabilities.

        Nothing past a word's `first` conflict matters. So where reading just the starts of
        the words is far cheaper, only those in which the caller finds none are read on.
        """
        left = np.arange(len(words))
        for length in _PREVIEWS if self.teacher.flops_per_token > _COSTLY else _PREVIEWS[-1:]:
            long = left[words.lengths[left] > length]
            starts = words.symbols[long, :length]
            # A sweep lists the words that share a start together.
            new = np.append(True, (starts[1:] != starts[:-1]).any(axis=1))[: len(long)]
            if 4 * new.sum() * length >= words.lengths[long].sum():
                continue
            source, place = np.cumsum(new) - 1, np.full(new.sum(), -1)
            for rows, probs in self.teacher.read(starts[new], np.full(new.sum(), length)):
                place[:], place[rows] = -1, np.arange(len(rows))
                sharing = np.flatnonzero(place[source] >= 0)
                yield long[sharing], np.full(len(sharing), length), probs[place[source[sharing]]]
            left = left[np.isinf(first[left])]
        for rows, probs in self.teacher.read(words.symbols[left], words.lengths[left]):
            yield left[rows], words.lengths[left[rows]], probs
