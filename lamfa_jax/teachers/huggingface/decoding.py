"""How a token is drawn from the model's logits. Needs no PyTorch until it is used."""

import dataclasses
import math
from typing import Any

from lamfa_jax.checks import check_count, check_number

_COLDEST = 1e-6  # Less would overflow, and draw the same.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    """As the arguments of `generate`, but a temperature of 0 is greedy."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, above_zero=False, below=math.inf)
        check_count("top_k", self.top_k, 0, optional=True)
        if self.top_p not in (None, 1):
            check_number("top_p", self.top_p, above_zero=True, below=1)

    def probs(self, logits: Any) -> Any:
        """[B, V] from [B, V] tensors, by transformers' own processors in `generate`'s order."""
        import transformers

        steps: list[Any] = []
        if self.temperature not in (0, 1):
            steps.append(
                transformers.TemperatureLogitsWarper(max(float(self.temperature), _COLDEST))
            )
        if top_k := self.top_k if self.temperature else 1:
            steps.append(transformers.TopKLogitsWarper(int(top_k)))
        if self.top_p not in (None, 1):
            steps.append(transformers.TopPLogitsWarper(float(self.top_p)))
        for step in steps:
            logits = step(None, logits)
        return logits.softmax(-1)

    def describe(self) -> str:
        given = {name: value for name, value in vars(self).items() if value}
        return ", ".join(f"{k} {v:g}" for k, v in given.items()) if self.temperature else "greedy"
