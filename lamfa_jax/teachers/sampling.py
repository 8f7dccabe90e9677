"""The sampler: draws strings level by level, with one model row for each distinct prefix."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lamfa_jax.teachers.deadline import Expired
from lamfa_jax.teachers.teacher import Outputs, Teacher
from lamfa_jax.teachers.vocabulary import MAX_SYMBOLS

_DRAWN_CELLS = 2**22  # Of a level at a time, since a draw takes 24 bytes for each.
_NARROWING_WORDS = 256
_RAREST_USE = 1e-4  # Expected uses per word.
_FAINTEST_STEP = 1e-4  # What a token has below this is noise, however many steps add it up.


class Level(NamedTuple):
    """The B distinct prefixes of one length, sorted by parent and then by symbol."""

    words: np.ndarray  # [B, T]
    parents: np.ndarray  # [B] rows of the level above.
    visits: np.ndarray  # [B] share of the strings that have each prefix...
    ends: np.ndarray  # [B] ...and that stop there.
    probs: np.ndarray  # [B, S + 2]
    features: np.ndarray | None  # [B, D]


def sample_levels(
    rng: np.random.Generator,
    read: Callable[[np.ndarray, np.ndarray], Outputs],
    num_samples: int,
    max_len: int,
    room: Callable[[int, float], int] = lambda wanted, going: wanted,
) -> Iterator[Level]:
    """Each prefix splits its visits by one multinomial draw.

    That is distributed exactly as independent strings, given that they keep to the alphabet.

    Args:
      read: From a level's words and parents to its outputs. Out of time, it gives fewer rows.
      room: From the next level's size, and the share of the strings in it, to the size that it
        may have. If that is less, a random share of the strings goes on and stands for the
        rest, which keeps every sum unbiased. 0 ends the sample.
    """
    words, parents = np.zeros((1, 0), np.int32), np.zeros(1, np.intp)
    counts, weight = np.array([num_samples]), 1 / num_samples
    while True:
        probs, features = read(words, parents)
        if not (done := len(probs)):
            return
        rows, steps, drawn = _split_visits(rng, counts[:done], probs[:, :-1])
        going = steps < probs.shape[1] - 2
        ends = np.bincount(rows[~going], drawn[~going], done) * weight
        yield Level(words[:done], parents[:done], counts[:done] * weight, ends, probs, features)
        parents, symbols, counts = rows[going], steps[going], drawn[going]
        if done < len(words) or not len(counts) or words.shape[1] == max_len:
            return
        if not (width := room(len(counts), counts.sum() * weight)):
            return
        kept = _thin(rng, counts, width)
        weight *= counts.sum() / kept.sum()
        parents, symbols, counts = parents[kept > 0], symbols[kept > 0], kept[kept > 0]
        words = np.column_stack([words[parents], symbols.astype(np.int32)])


def narrowed(seed: int, teacher: Teacher, expired: Expired) -> Teacher:
    """The teacher with the `MAX_SYMBOLS` or fewer tokens that a small sample uses most.

    Its other tokens are outside the alphabet. A word is dropped at a faint step, since what
    a model does after noise is arbitrary.
    """

    def read(words: np.ndarray, parents: np.ndarray) -> Outputs:
        probs, _ = teacher.read_last(words, expired)
        steps = probs[:, :-2]
        steps[steps < np.minimum(_FAINTEST_STEP, probs.max(axis=1, keepdims=True) / 10)] = 0
        probs[:, -2] = np.maximum(1 - steps.sum(axis=1), 0)
        return probs, None

    rng, uses = np.random.default_rng([seed, _NARROWING_WORDS]), np.zeros(teacher.num_symbols)
    for level in sample_levels(rng, read, _NARROWING_WORDS, teacher.max_len):
        uses += level.visits.astype(np.float32) @ level.probs[:, :-2]
        if expired():
            break
    count = np.clip(np.count_nonzero(uses >= _RAREST_USE), 1, MAX_SYMBOLS)
    kept = np.sort(np.argsort(-uses, kind="stable")[:count]).tolist()
    vocabulary = dataclasses.replace(
        teacher.vocabulary,
        symbols=tuple(teacher.vocabulary.symbols[index] for index in kept),
        symbol_ids=tuple(teacher.vocabulary.symbol_ids[index] for index in kept),
    )
    return dataclasses.replace(teacher, vocabulary=vocabulary)


def _split_visits(rng: np.random.Generator, counts: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """[3, N] the row, the step and the visits of each step that is drawn from [B, S + 1] `probs`.

    A row that allows nothing passes none on.
    """
    found, size = [], max(_DRAWN_CELLS // probs.shape[1], 1)
    for start in range(0, len(counts), size):
        part = probs[start : start + size]
        totals = part.sum(axis=1, keepdims=True, dtype=np.float64)
        drawn = rng.multinomial(counts[start : start + size], part / np.where(totals, totals, 1))
        rows, steps = np.nonzero(drawn * (part > 0))
        found.append([start + rows, steps, drawn[rows, steps]])
    return np.concatenate(found, axis=1)


def _thin(rng: np.random.Generator, counts: np.ndarray, width: int) -> np.ndarray:
    """The counts of a random subset of the strings that has at most `width` distinct prefixes."""
    while (distinct := np.count_nonzero(counts)) > width:
        strings = max(1, int(counts.sum() * min(width / distinct, 0.98)))
        counts = rng.multivariate_hypergeometric(counts, strings)
    return counts
