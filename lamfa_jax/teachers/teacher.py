"""Runs a model on words, in batches, and checks what comes back."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from lamfa_jax.devices import Devices, to_host
from lamfa_jax.teachers.batching import Batcher
from lamfa_jax.teachers.characters import TextModel
from lamfa_jax.teachers.language_model import Cache
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.runners import Last, Runner
from lamfa_jax.teachers.vocabulary import Framing, Vocabulary

_SHORTEST_ROW = 8

Outputs = tuple[np.ndarray, np.ndarray | None]  # Probabilities [B, S + 2] and features [B, D].


@dataclasses.dataclass(eq=False)
class Teacher:
    """A checked model. Words are arrays of symbol indices; index S stands for stopping."""

    runner: Runner
    batcher: Batcher
    devices: Devices  # For the work on what the model returns.
    framing: Framing
    vocabulary: Vocabulary
    max_len: int
    cache_bytes: int = 0  # Of one row of the model's cache, before it has read anything.
    calls: int = 0
    tokens_read: int = 0

    @property
    def num_symbols(self) -> int:
        return len(self.vocabulary.symbols)

    @property
    def endless(self) -> bool:
        """Whether the model has no end token."""
        return not self.vocabulary.eos_ids

    @property
    def text(self) -> TextModel | None:
        """The model, if it is one of text that is read by characters."""
        return self.runner.apply_fn if isinstance(self.runner.apply_fn, TextModel) else None

    @property
    def spells_text(self) -> bool:
        return self.text is not None

    @property
    def flops_per_token(self) -> float:
        return self.batcher.flops_per_token

    def batch_size(self, count: int, length: int) -> int:
        """The rows in each batch, for `count` words of `length` symbols."""
        return self.batcher.rows(count, self._padded_length(length) + len(self.framing.lead))

    def read(
        self, words: np.ndarray, lengths: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields row indices, and [rows, T + 1, S + 2] probabilities after each of their prefixes.

        `words` is [B, T], padded with any symbol. Short words come first.
        """
        order, first = np.argsort(lengths, kind="stable"), len(self.framing.lead) - 1
        widths = np.array([self._padded_length(n) for n in range(lengths.max(initial=0) + 1)])
        for width in np.unique(widths[lengths]):
            group = left = order[widths[lengths[order]] == width]
            while len(left):
                size = self.batch_size(len(group), width)
                rows = left[:size]
                longest = int(lengths[rows].max())
                tokens = self._batch(words[rows, :longest], size)
                try:
                    probs = to_host(self.runner.every(self.vocabulary, tokens, first))
                except Exception as error:
                    self.batcher.halve(error, len(tokens))
                    continue
                probs, left = probs[: len(rows), : longest + 1], left[size:]
                self._require_finite(probs, words[rows], lengths[rows])
                yield rows, probs

    def read_last(self, words: np.ndarray, expired: Callable[[], bool] = bool) -> Outputs:
        """What follows each of some words of one length, or as many of them as time allows."""
        first = len(self.framing.lead) - 1
        while True:
            size = self.batch_size(len(words), words.shape[1])
            parts = (words[start : start + size] for start in range(0, len(words), size))
            at = first + words.shape[1]
            batches = (
                (self.runner.last(self.vocabulary, self._batch(part, size), first, at), len(part))
                for part in parts
            )
            try:
                return self.collect(batches, words, expired)
            except Exception as error:
                self.batcher.halve(error, size if self.batcher.devices else min(size, len(words)))

    def step(
        self, caches: tuple[Cache, Cache], rows: np.ndarray, tokens: np.ndarray
    ) -> tuple[Last, Cache]:
        """As `Runner.step`."""
        self.calls += 1
        self.tokens_read += len(tokens)
        return self.runner.step(self.vocabulary, caches, rows, tokens)

    def collect(
        self, batches: Iterator[tuple[Last, int]], words: np.ndarray, expired: Callable[[], bool]
    ) -> Outputs:
        """Runs batches, each with its count of real rows, and only then copies them to the host."""
        done: list[tuple[Last, int]] = []
        for batch in batches:
            if done:  # With one batch queued behind this one, the devices are never idle.
                jax.block_until_ready(done[-1][0].probs)
            done.append(batch)
            if expired():
                break
        probs = _joined([(last.probs, count) for last, count in done])
        parts = [(last.features, count) for last, count in done if last.features is not None]
        features = _joined(parts) if parts else None
        for name, values in (("logits", probs), ("features", features)):
            if values is not None and not np.isfinite(values).all():
                raise self._not_finite(name, words[np.isfinite(values).all(axis=1).argmin()])
        return probs, features

    def tokens(self, words: np.ndarray) -> np.ndarray:
        """The rows that the model reads for these words."""
        lead = self.framing.lead
        tokens = np.empty((len(words), len(lead) + words.shape[1]), np.int32)
        tokens[:, : len(lead)], tokens[:, len(lead) :] = lead, self.vocabulary.ids[words]
        return tokens

    def _padded_length(self, length: int) -> int:
        return min(self.max_len, max(_SHORTEST_ROW, 1 << (max(int(length), 1) - 1).bit_length()))

    def _batch(self, words: np.ndarray, size: int) -> np.ndarray:
        """The tokens of one call, which it counts."""
        count, length = words.shape
        self.calls += 1
        self.tokens_read += count * (len(self.framing.lead) + length)
        if not self.batcher.devices:
            return self.tokens(words)
        padded = np.zeros((size, self._padded_length(length)), words.dtype)
        padded[:count, :length] = words
        return self.tokens(padded)

    def _require_finite(self, probs: np.ndarray, words: np.ndarray, lengths: np.ndarray) -> None:
        # A NaN anywhere in the logits spreads to every column, so one column tells.
        bad = np.isnan(probs[..., -1]) & (np.arange(probs.shape[1]) <= lengths[:, None])
        if bad.any():
            row, position = np.argwhere(bad)[0]
            raise self._not_finite("logits", words[row, :position])

    def _not_finite(self, name: str, word: np.ndarray) -> ModelError:
        return ModelError(
            f"the model returned NaN or infinity in its {name} after the tokens "
            f"{self.tokens(word[None])[0].tolist()}: check its parameters, or lower max_len "
            "if it cannot read that far"
        )


def _joined(parts: Sequence[tuple[jax.Array, int]]) -> np.ndarray:
    return np.concatenate([to_host(array)[:count] for array, count in parts])
