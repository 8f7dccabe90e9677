"""How many of a model's answers to follow: as many as the error asks for, and the work allows."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from lamfa_jax.learners.limits import Limits
from lamfa_jax.learners.text.survey import Survey, Walker
from lamfa_jax.teachers.huggingface.writer import Writer

_FLOPS = 6e11  # One unit of work: some ten seconds of two cores.
_ACCELERATOR = 100  # Times as much.
_LEAST_TOKENS, _MOST_TOKENS = 500, 10_000  # In a unit. The most is bound by Python's speed.
_FIRST, _FEWEST, _MOST = 24, 100, 100_000  # Samples. The fewest are drawn whatever they cost.
_WORTHWHILE, _GROWTH = 1.5, 8  # How many times larger the next survey is, at least and at most.


@dataclasses.dataclass
class Budget:
    writer: Writer
    limits: Limits

    def grown(
        self,
        survey: Callable[[int], Survey],
        found: Survey,
        wanted: Callable[[Survey], float],
        units: float,
    ) -> Survey:
        """Ever larger surveys, up to the size `wanted`, the units of work or the end of this stage.

        A small one may miss the long answers that make a large one costly, so they grow by steps.
        """
        flops = _FLOPS * (_ACCELERATOR if self.writer.accelerated else 1)
        tokens = units * np.clip(flops / (2 * self.writer.weights), _LEAST_TOKENS, _MOST_TOKENS)
        while found.finished:
            size, count = found.num_samples, wanted(found)
            count = count if count <= _WORTHWHILE * _GROWTH * size else _GROWTH * size
            count = min(count, max(size * tokens / max(found.tokens, 1), _FEWEST))
            if count < _WORTHWHILE * size:
                break
            in_time = size * self.limits.left / max(found.seconds, 1e-9)
            if in_time < count:
                self.limits.reached("time_limit")
                if (count := in_time) < _WORTHWHILE * size:
                    break
            if not (more := survey(math.ceil(count))).finished:
                break
            found, tokens = more, tokens - more.tokens
        return found

    def measure(
        self, rng: np.random.Generator, walker: Walker, margin: float, units: float
    ) -> Survey:
        """A survey of conformance to within `margin`, or else as close as the budget gets."""

        def wanted(found: Survey) -> float:
            factor = max((found.margin / margin) ** 1.5, 1) * _WORTHWHILE
            return min(found.num_samples * factor, _MOST) * (found.margin > margin)

        survey = functools.partial(walker.survey, rng)
        return self.grown(survey, survey(_FIRST), wanted, units)
