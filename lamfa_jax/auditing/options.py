"""The settings of an audit. They check themselves, and need no JAX."""

import dataclasses

from lamfa_jax.checks import check_count, check_number, check_time_limit
from lamfa_jax.learners.options import MAX_SAMPLES


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditOptions:
    """The arguments of `audit` that describe neither the model nor the rule."""

    num_samples: int | None = None
    seed: int = 0
    min_prob: float = 1e-4
    threshold: float = 0.01
    time_limit: float | None = 300.0

    def __post_init__(self) -> None:
        check_count("num_samples", self.num_samples, 1, MAX_SAMPLES, optional=True)
        check_count("seed", self.seed, 0)
        check_number("min_prob", self.min_prob, above_zero=False, below=1)
        check_number("threshold", self.threshold, above_zero=False, below=1)
        check_time_limit(self.time_limit)
