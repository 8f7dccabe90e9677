"""From whatever a model returns to probabilities over symbols, stopping and the rest."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from lamfa_jax.teachers.vocabulary import Vocabulary

Array = Any  # NumPy's or JAX's, to match the module passed as `xp`.


class ModelError(ValueError):
    """The model does not behave as `extract_dfa` requires."""


class Answer(NamedTuple):
    """What one call of a model says. It may still be on the devices."""

    probs: Array  # [B, S + 2] after one token of each row.
    features: Array | None  # [B, D] there.
    normalised: Array  # Whether the logits of the first row look like probabilities.
    along: Array | None = None  # [B, T, S + 2] after each prefix of each word.


def headline(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def split_output(output: Any, leading: tuple[int, ...]) -> tuple[Array, Array | None]:
    """Logits, and the last layer's features or None."""
    logits, layers = split_layers(output, leading)
    return logits, layers[-1] if layers else None


def split_layers(output: Any, leading: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """Logits and each layer's features, checked to have the `leading` axes and one more."""
    axes = ", ".join(map(str, leading))
    expected = f"logits [{axes}, V] or a pair (logits, features [{axes}, D])"
    parts = tuple(output) if isinstance(output, tuple | list) else (output, None)
    if len(parts) != 2:
        raise ModelError(f"the model returned {len(parts)} values; expected {expected}")
    logits, features = parts
    layers = list(features) if isinstance(features, tuple | list) else [features]
    layers = [layer for layer in layers if layer is not None]
    for name, part in [("logits", logits), *(("features", layer) for layer in layers)]:
        if not hasattr(part, "shape"):
            raise ModelError(
                f"the model returned a {type(part).__name__} as its {name}; expected {expected}. "
                "Wrap it in a function that picks them out"
            )
        if tuple(part.shape[:-1]) != leading or not part.shape[-1]:
            swapped = tuple(part.shape[:-1]) == leading[::-1] != leading
            advice = ". They have time first: swap their first two axes" * swapped
            raise ModelError(
                f"the model returned {name} of shape {list(part.shape)} for tokens of shape "
                f"{list(leading)}; expected {expected}{advice}"
            )
    if "float" not in str(logits.dtype):
        raise ModelError(f"the model returned logits of type {logits.dtype}; expected floats")
    return logits, layers


def answer(
    xp: ModuleType,
    vocabulary: Vocabulary,
    logits: Array,
    features: Array | None,
    at: Any,
    first: int | None = None,
) -> Answer:
    """What follows token `at`, and each token from `first` on if that is given."""
    logits = xp.asarray(logits)
    row = logits[0].astype(xp.float32)
    normalised = (vocabulary.size > 1) & (row >= 0).all() & (abs(row.sum(axis=-1) - 1) < 0.01).all()
    features = None if features is None else xp.asarray(features)[:, at].astype(xp.float32)
    if first is None:
        return Answer(_step_probs(xp, logits[:, at], vocabulary), features, normalised)
    along = _step_probs(xp, logits[:, first:], vocabulary)
    return Answer(along[:, at - first], features, normalised, along)


def _step_probs(xp: ModuleType, logits: Array, vocabulary: Vocabulary) -> Array:
    """[..., S + 2]: each symbol, then stopping, then all tokens outside the alphabet.

    A row of -inf allows nothing and gives zeros. NaN and +inf give NaN in every column.
    """
    logits = xp.asarray(logits, xp.float32)
    peak = logits.max(axis=-1, keepdims=True)
    weights = xp.exp(logits - xp.where(peak == -np.inf, 0, peak))
    probs = weights / xp.maximum(weights.sum(axis=-1, keepdims=True), 1)
    symbol_ids, eos_ids = vocabulary.ids, np.array(vocabulary.eos_ids, int)
    outside = np.ones(vocabulary.size, np.float32)
    outside[symbol_ids] = outside[eos_ids] = 0
    columns = [
        probs[..., symbol_ids],
        probs[..., eos_ids].sum(axis=-1, keepdims=True),
        (probs * outside).sum(axis=-1, keepdims=True),
    ]
    return xp.concatenate(columns, axis=-1)
