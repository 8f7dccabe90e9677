"""Cuts a wide vocabulary down to the tokens that the model uses."""

import dataclasses
from collections.abc import Callable

import numpy as np

from lamfa_jax.teachers.teacher import Teacher
from lamfa_jax.teachers.vocabulary import MAX_SYMBOLS

_PILOT_WORDS = 256
_RAREST_USE = 1e-4  # Expected uses per word.
_FAINTEST_STEP = 1e-4  # What a token has below this is noise, however many steps add it up.


def narrowed(seed: int, teacher: Teacher, expired: Callable[[], bool]) -> Teacher:
    """The teacher with at most `MAX_SYMBOLS` symbols. Its other tokens are outside the alphabet."""
    uses = _expected_uses(np.random.default_rng([seed, _PILOT_WORDS]), teacher, expired)
    count = np.clip(np.count_nonzero(uses >= _RAREST_USE), 1, MAX_SYMBOLS)
    kept = np.sort(np.argsort(-uses, kind="stable")[:count]).tolist()
    wide = teacher.vocabulary
    vocabulary = dataclasses.replace(
        wide,
        symbols=tuple(wide.symbols[index] for index in kept),
        symbol_ids=tuple(wide.symbol_ids[index] for index in kept),
    )
    return dataclasses.replace(teacher, vocabulary=vocabulary)


def _expected_uses(
    rng: np.random.Generator, teacher: Teacher, expired: Callable[[], bool]
) -> np.ndarray:
    """[S] from a small sample, of which one batch's probabilities are held at a time.

    A word is dropped at a faint step, since what a model does after noise is arbitrary.
    """
    uses = np.zeros(teacher.num_symbols)
    going: dict[tuple[int, ...], int] = {(): _PILOT_WORDS}
    for length in range(teacher.max_len + 1):
        words, visits, going = np.array(list(going), np.int32), list(going.values()), {}
        size = teacher.batch_size(1, length)
        for start in range(0, len(words), size):
            batch = words[start : start + size]
            rows, _ = teacher.read_last(batch)
            for word, count, row in zip(batch.tolist(), visits[start:], rows, strict=False):
                symbols = np.flatnonzero(row[:-2] >= min(_FAINTEST_STEP, row.max() / 10))
                probs = row[symbols].astype(np.float64)
                uses[symbols] += count * probs / _PILOT_WORDS
                drawn = rng.multinomial(count, [*probs / max(probs.sum(), 1), 0])[:-1]
                going |= {(*word, int(symbols[i])): int(drawn[i]) for i in np.flatnonzero(drawn)}
            if expired():
                return uses
        if not going:
            break
    return uses
