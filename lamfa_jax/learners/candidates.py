"""The rules under consideration, and the choice of the simplest that explains the model."""

import dataclasses
import math

from lamfa_jax.learners.rule import Mismatch, Rule
from lamfa_jax.learners.study import Study

# Twice the states must leave 2 ** _SIZE_POWER times less mismatch.
_SIZE_POWER = 2.0
# A rule that leaves this much mismatch explains too little for mismatch to choose by.
_UNEXPLAINED = 0.2
_DIFFUSE = 1e-4
_ALIKE = 1.5
_MOST_RIVALS = 4
_MANY_STEPS = 3
_LAST_DROP = 15
_MANY_STATES = 5
_PREFIXES_PER_STATE = 10
_MOSTLY = 0.1
_SHARP_DROP = 10.0


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    rule: Rule  # Minimal.
    mismatch: Mismatch  # Within the model's horizon.
    error: float  # The mismatch as one number, no finer than the sample can tell.

    @property
    def explains(self) -> bool:
        """More mismatch is tolerated if no single conflict is likely, as near a length limit."""
        total, heaviest = self.mismatch.total, self.mismatch.heaviest
        diffuse = heaviest < _DIFFUSE * total and self.mismatch.leak < _MOSTLY * total
        return total < (2 if diffuse else 1) * _UNEXPLAINED

    def keeps_up_with(self, other: "Candidate") -> bool:
        """Whether it explains the sample about as well, or better."""
        return self.error <= _ALIKE * other.error

    def memorises(self, smaller: "Candidate") -> bool:
        """Whether it is a far smaller rule, plus a state for every few of that rule's conflicts."""
        extra = len(self.rule) - len(smaller.rule)
        many = extra >= max(_MANY_STATES, len(smaller.rule))
        return many and smaller.mismatch.count < _PREFIXES_PER_STATE * extra

    @property
    def score(self) -> float:
        return math.log(self.error) + _SIZE_POWER * math.log(len(self.rule) + 1)


class Candidates:
    """One candidate for each distinct rule."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._by_key: dict[bytes, Candidate] = {}

    def all(self) -> list[Candidate]:
        return sorted(self._by_key.values(), key=lambda c: (len(c.rule), c.error))

    def add(self, rule: Rule) -> Candidate:
        rule = rule.minimize()
        if rule.key() not in self._by_key:
            mismatch = self._study.votes.mismatch(rule, self._study.horizon)
            self._by_key[rule.key()] = Candidate(rule, mismatch, self._error(mismatch))
        return self._by_key[rule.key()]

    def knee(self) -> Candidate | None:
        """The best trade of size against mismatch, or None if no rule explains the model."""
        explaining = sorted((c for c in self.all() if c.explains), key=lambda c: c.score)
        return next((c for c in explaining if not any(map(c.memorises, explaining))), None)

    def patched(self, chosen: Candidate) -> Candidate | None:
        """A rule half the size that explains most of the model, if `chosen` only patches it.

        Further states that belong to a rule end in a sharp drop.
        """
        steps: list[Candidate] = []
        for other in self.all():
            bar = min(steps[-1].mismatch.total * 0.8, _MOSTLY) if steps else _MOSTLY
            worse = len(other.rule) < len(chosen.rule) and not other.keeps_up_with(chosen)
            if worse and other.mismatch.total < bar:
                steps.append(other)
        extra = len(chosen.rule) - len(steps[0].rule) if steps else 0
        if extra < _MANY_STEPS or extra < len(steps[0].rule):
            return None
        left = chosen.mismatch.total + 1 / self._study.options.num_samples
        gradual = len(steps) >= _MANY_STEPS and steps[-1].mismatch.total < _LAST_DROP * left
        return steps[0] if gradual else None

    def rivals(self, chosen: Candidate) -> list[Candidate]:
        """A few rules, no smaller and not much larger, that explain the sample about as well."""
        size = len(chosen.rule)
        alike = [c for c in self.all() if c is not chosen and c.keeps_up_with(chosen)]
        return [c for c in alike if size <= len(c.rule) <= _ALIKE * size + 2][:_MOST_RIVALS]

    def much_stricter(self, chosen: Candidate) -> list[Candidate]:
        """The candidates that fit far better than `chosen` once long words count too."""
        votes = self._study.votes
        bar = self._error(votes.mismatch(chosen.rule)) / _SHARP_DROP
        hopeful = [other for other in self.all() if other.error < bar]
        return [other for other in hopeful if self._error(votes.mismatch(other.rule)) < bar]

    def _error(self, mismatch: Mismatch) -> float:
        # A missing state shows in one likely conflict, and noise in many unlikely ones.
        resolution = 1 / self._study.options.num_samples
        return math.sqrt((mismatch.total + resolution) * (mismatch.heaviest + resolution / 10))
