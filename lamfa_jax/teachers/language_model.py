"""An `apply_fn` that also says what its tokens mean and how to step it."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from lamfa_jax.teachers.vocabulary import Framing, in_token_order

Params = Any  # Whatever the model's functions take first, usually a pytree of arrays.
Cache = Any  # A pytree whose leaves all have the batch as their first axis.
Output = Any  # Logits, or (logits, features), where features may be a list by layer.


@dataclasses.dataclass(frozen=True, eq=False)
class LanguageModel:
    """A callable `apply_fn` that carries the arguments `extract_dfa` would otherwise need.

    Attributes:
      apply: `(params, tokens [B, T]) -> logits [B, T, V]`, or `(logits, features [B, T, D])`.
      symbols: The text of each token id; None for a token outside the alphabet.
      bos_id: The start token, or None if there is none.
      eos_id: The end token, several of them, or None for an endless stream.
      context: The most tokens that a row may hold, start token and prompt included.
      jittable: Whether the functions may run under `jax.jit`. If not, they get NumPy arrays.
      init_cache: `(params, batch) -> cache`, before any token is read.
      step: `(params, cache, tokens [B]) -> (output, cache)`, where the output is that of
        `apply` without the T axis. With both given, sampling reads each token once.
      flops_per_token: The arithmetic that a token costs, about twice the number of weights. A
        dearer model is asked fewer questions. By default it is estimated from the model.
      apply_layers: As `apply`, with a list of each layer's features. `audit` probes them all.
    """

    apply: Callable[[Params, Any], Output]
    _: dataclasses.KW_ONLY
    symbols: Sequence[str | None]
    bos_id: int | None
    eos_id: int | Sequence[int] | None
    context: int | None = None
    jittable: bool = True
    init_cache: Callable[[Params, int], Cache] | None = None
    step: Callable[[Params, Cache, Any], tuple[Output, Cache]] | None = None
    flops_per_token: float | None = None
    apply_layers: Callable[[Params, Any], Output] | None = None

    def __post_init__(self) -> None:
        if (self.init_cache is None) != (self.step is None):
            raise ValueError("init_cache and step go together: give both or neither")
        flops = self.flops_per_token
        if flops is not None and not (isinstance(flops, numbers.Real) and 0 <= flops < math.inf):
            raise ValueError(f"flops_per_token must be a number of at least 0, not {flops!r}")
        object.__setattr__(self, "symbols", in_token_order(self.symbols))

    def __call__(self, params: Params, tokens: Any) -> Output:
        return self.apply(params, tokens)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TextModel(LanguageModel):
    """A Hugging Face model as one of characters, which pays once for each distinct prefix."""

    max_len: int  # Stands in for an omitted one.
    stop: str
    framing: Framing  # In the ids of the model behind it, for the record.
