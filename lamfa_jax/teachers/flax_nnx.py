"""The adapter for Flax NNX modules."""

from collections.abc import Sequence
from typing import Any

from flax import nnx

from lamfa_jax.teachers.language_model import LanguageModel, Output


def from_nnx(
    module: Any,
    *,
    symbols: Sequence[str | None],
    bos_id: int | None,
    eos_id: int | Sequence[int] | None,
    context: int | None = None,
) -> tuple[Any, LanguageModel]:
    """`(params, apply_fn)` of a copy of an NNX module, in evaluation mode.

    `module(tokens [B, T])` returns logits `[B, T, V]`, or `(logits, features [B, T, D])`.
    The other arguments are those of `LanguageModel`.
    """
    if not isinstance(module, nnx.Module):
        raise ValueError(
            f"from_nnx takes an nnx.Module, not a {type(module).__name__}; "
            "for Flax linen, call extract_dfa(params, model.apply)"
        )
    copy = nnx.clone(module)
    copy.eval()
    graph, state = nnx.split(copy)

    def apply(params: Any, tokens: Any) -> Output:
        # A module may update its variables as it runs, which must not reach `params`.
        return nnx.merge(graph, params, copy=True)(tokens)

    model = LanguageModel(apply, symbols=symbols, bos_id=bos_id, eos_id=eos_id, context=context)
    return state, model
