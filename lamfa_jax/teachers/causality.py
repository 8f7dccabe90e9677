"""Requires of a model the same answer to the same prefix, whatever else is in the batch.

Rounding blurs that. A GPU or TPU multiplies float32 in TF32 or bfloat16, and an operation that
is causal only in exact arithmetic, such as a convolution by FFT, then lets later tokens move
earlier outputs. Such movement is small beside the effect of a token on what follows it, and
unlike a small true leak it does not add up over the tokens that are changed.
"""

import numpy as np

from lamfa_jax.teachers.deadline import Expired, checkpoint, until
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.teacher import Teacher

RANDOMNESS = (
    "Randomness such as dropout must be off: pass deterministic=True or train=False, "
    "or call .eval(), before any export or trace"
)
_LENGTH, _ROWS = 8, 16
_ROUNDING_32, _ROUNDING_16 = 2e-4, 0.05  # Of a log-probability, by the bits of the model's floats.
_ROUNDED_SHARE = 0.05  # Of a token's effect: a dozen roundings to bfloat16's 8 bits.
_FAINT = 1e-6  # Added before the logarithm, so that a masked step does not set the scale.


def check_causality(teacher: Teacher, half_precision: bool, expired: Expired) -> None:
    """Raises if the model is random, mixes the rows of a batch, or sees later tokens."""
    with until(expired):
        _check(teacher, _ROUNDING_16 if half_precision else _ROUNDING_32)


def _check(teacher: Teacher, rounding: float) -> None:
    length = min(teacher.max_len, _LENGTH)
    shape = teacher.batcher.shape(_ROWS, len(teacher.framing.lead) + length)
    pairs = max(1, min(_ROWS, shape.rows) // 2)
    words = np.random.default_rng(0).integers(teacher.num_symbols, size=(pairs, length))
    words = np.tile(words, (2, 1))
    row, position = np.arange(len(words))[:, None], np.arange(length)
    kept = row % max(length, 1)  # Each row is changed from another position on.
    before = np.arange(length + 1) <= kept

    def log_probs(changed: np.ndarray | bool) -> np.ndarray:
        checkpoint()
        teacher.batcher.savings.clear()  # So all calls have one shape, with which rounding varies.
        rows = (words + changed) % teacher.num_symbols
        batches = teacher.read(rows, np.full(len(rows), length))
        return np.log(np.concatenate([probs for _, probs in batches]) + _FAINT)

    def largest(moves: np.ndarray, where: np.ndarray | bool = True) -> np.ndarray:
        return (np.abs(moves).max(axis=2) * where).max(axis=1)

    # Rounding touches a few rows and randomness all of them, so medians tell the two apart.
    first = log_probs(False)
    between_calls = largest(log_probs(False) - first)
    _require_steady(np.median(between_calls), 5 * rounding)
    rounding += 4 * between_calls.max()
    moved = log_probs(position >= kept) - first
    leaks = largest(moved, before)
    blur = max(rounding, _ROUNDED_SHARE * largest(moved, ~before).max())
    between_rows = np.median(largest(first[:pairs] - first[pairs:]))
    if max(leaks.max(), between_rows) <= rounding:
        return
    if (mixed := np.median(largest(log_probs(row % 2 == 0) - first)[1::2])) > blur:
        raise ModelError(
            f"the model mixes the rows of a batch: changing one moved another's log-probability "
            f"by {mixed:.2g}. Tokens are [batch, time], so a layer that takes time first (in "
            "PyTorch, one without batch_first=True) needs them transposed, and its output too"
        )
    _require_steady(between_rows, max(blur, 5 * rounding))
    parts = log_probs(position == kept) + log_probs(position > kept) - 2 * first
    adds_up = (leaks > rounding) & (largest(moved - parts, before) < leaks / 10)
    if leaks.max() > blur or adds_up.mean() > 0.5:
        raise ModelError(
            f"the model sees later tokens: changing them moved an earlier log-probability by "
            f"{leaks.max():.2g}. Position t may depend on tokens up to t only, so use a causal mask"
        )


def _require_steady(spread: float, tolerance: float) -> None:
    if spread > tolerance:
        raise ModelError(
            f"the model is random: on the same tokens its log-probabilities differ by "
            f"{spread:.2g}. {RANDOMNESS}"
        )
