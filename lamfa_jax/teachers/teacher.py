"""Runs a model on batches of words, in a few fixed shapes so that little is compiled."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.models.language_model import Cache, LanguageModel
from lamfa_jax.teachers.characters import TextModel
from lamfa_jax.teachers.outputs import Array, ModelError, next_step_probs, split_output
from lamfa_jax.teachers.tracing import Traced
from lamfa_jax.teachers.vocabulary import Framing, Vocabulary

SMALL_BATCH = 32
LARGE_BATCH = 512
_BATCH_LOGITS = 2**24  # A batch holds at most this many logits...
_BATCH_FLOPS = 2e10  # ...and about this much work, so that a time limit is noticed.
_SHORTEST_ROW = 8


@dataclasses.dataclass(eq=False)
class Teacher:
    """A checked model. Words are arrays of symbol indices; index S stands for stopping."""

    params: Any
    apply_fn: Callable[..., Any]
    traced: Traced | None  # None if the model cannot be jitted.
    stepper: LanguageModel | None  # The model itself, if it can carry a cache.
    framing: Framing
    vocabulary: Vocabulary
    max_len: int
    flops_per_token: float
    calls: int = 0
    tokens_read: int = 0

    @property
    def num_symbols(self) -> int:
        return len(self.vocabulary.symbols)

    @property
    def endless(self) -> bool:
        """Whether the model has no end token."""
        return not self.vocabulary.eos_ids

    def batch_size(self, count: int, length: int) -> int:
        """The rows in each batch, for `count` words of `length` symbols."""
        tokens = self._padded_length(length) + len(self.framing.lead)
        room = min(_BATCH_LOGITS / self.vocabulary.size, _BATCH_FLOPS / self.flops_per_token)
        if isinstance(self.apply_fn, TextModel):  # Of each row, only the end is new to it.
            room = min(_BATCH_LOGITS / self.vocabulary.size, 8 * tokens * room)
        wanted = LARGE_BATCH if count > LARGE_BATCH // 3 or not self.traced else SMALL_BATCH
        return min(wanted, 2 ** int(np.log2(max(room / tokens, 1))))

    def read(self, words: np.ndarray, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, Array]]:
        """Yields row indices, and [rows, T + 1, S + 2] probabilities after each of their prefixes.

        `words` is [B, T], padded with any symbol. Short words come first.
        """
        order = np.argsort(lengths, kind="stable")
        widths = np.array([self._padded_length(n) for n in range(lengths.max(initial=0) + 1)])
        for width in np.unique(widths[lengths]):
            group = order[widths[lengths[order]] == width]
            size = self.batch_size(len(group), width)
            for start in range(0, len(group), size):
                rows = group[start : start + size]
                longest = int(lengths[rows].max())
                probs, _ = self._apply(words[rows, :longest], size)
                self._require_finite(probs, words[rows], lengths[rows])
                yield rows, probs

    def read_last(self, words: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Probabilities [B, S + 2] and features [B, D] after each of B <= `size` whole words."""
        probs, features = self._apply(words, size)
        return self._checked_last(probs[:, -1], features, words)

    def start_cache(self, size: int) -> Cache:
        """`size` copies of the cache just before the last token that precedes a word."""
        assert self.stepper and self.stepper.init_cache
        cache = self.stepper.init_cache(self.params, size)
        for token in self.framing.lead[:-1]:
            _, _, cache = self._step(cache, np.full(size, token, np.int32))
        return cache

    def step(
        self, cache: Cache, words: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray | None, Cache]:
        """As `read_last`, from a cache of `size` rows that has read all but each last token."""
        tokens = np.resize(self._tokens(words)[:, -1], size)
        probs, features, cache = self._step(cache, tokens)
        features = None if features is None else np.asarray(features)[: len(words)]
        return *self._checked_last(np.asarray(probs)[: len(words)], features, words), cache

    def _padded_length(self, length: int) -> int:
        return min(self.max_len, max(_SHORTEST_ROW, 1 << (max(int(length), 1) - 1).bit_length()))

    def _tokens(self, words: np.ndarray) -> np.ndarray:
        lead = np.broadcast_to(self.framing.lead, (len(words), len(self.framing.lead)))
        return np.concatenate([lead, np.take(self.vocabulary.symbol_ids, words)], 1, dtype=np.int32)

    def _apply(self, words: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray | None]:
        (count, length), first = words.shape, len(self.framing.lead) - 1
        self.calls += 1
        self.tokens_read += count * (first + 1 + length)
        if self.traced:
            padded = np.zeros((size, self._padded_length(length)), words.dtype)
            padded[:count, :length] = words
            probs, features = _jitted_apply(
                self.traced, self.vocabulary, first, self.params, self._tokens(padded), length
            )
            features = None if features is None else np.asarray(features)[:count]
            return np.asarray(probs)[:count, : length + 1], features
        tokens = self._tokens(words)
        logits, features = split_output(self.apply_fn(self.params, tokens), tokens.shape)
        features = None if features is None else np.asarray(features[:, -1], np.float32)
        return self._host_probs(logits[:, first:]), features

    def _step(self, cache: Cache, tokens: np.ndarray) -> tuple[Array, Array | None, Cache]:
        assert self.stepper and self.stepper.step
        self.calls += 1
        self.tokens_read += len(tokens)
        if self.traced:
            step = self.stepper.step
            return _jitted_step(self.traced, self.vocabulary, step, self.params, cache, tokens)
        output, cache = self.stepper.step(self.params, cache, tokens)
        logits, features = split_output(output, tokens.shape)
        features = None if features is None else np.asarray(features, np.float32)
        return self._host_probs(logits), features, cache

    def _host_probs(self, logits: Array) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return next_step_probs(np, np.asarray(logits, np.float32), self.vocabulary)

    def _checked_last(
        self, probs: np.ndarray, features: np.ndarray | None, words: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        for name, values in (("logits", probs), ("features", features)):
            if values is not None and not np.isfinite(values).all():
                raise self._not_finite(name, words[np.isfinite(values).all(axis=1).argmin()])
        return probs, features

    def _require_finite(self, probs: np.ndarray, words: np.ndarray, lengths: np.ndarray) -> None:
        # A NaN anywhere in the logits spreads to every column, so one column tells.
        bad = np.isnan(probs[..., -1]) & (np.arange(probs.shape[1]) <= lengths[:, None])
        if bad.any():
            row, position = np.argwhere(bad)[0]
            raise self._not_finite("logits", words[row, :position])

    def _not_finite(self, name: str, word: np.ndarray) -> ModelError:
        return ModelError(
            f"the model returned NaN or infinity in its {name} after the tokens "
            f"{self._tokens(word[None])[0].tolist()}: check its parameters, or lower max_len "
            "if it cannot read that far"
        )


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _jitted_apply(
    traced: Traced, vocabulary: Vocabulary, first: int, params: Any, tokens: Array, length: Array
) -> tuple[Array, Array | None]:
    logits, features = split_output(traced.function(params, tokens), tokens.shape)
    probs = next_step_probs(jnp, jnp.asarray(logits, jnp.float32)[:, first:], vocabulary)
    if features is None:
        return probs, None
    return probs, jnp.asarray(features, jnp.float32)[:, first + length]


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _jitted_step(
    traced: Traced,
    vocabulary: Vocabulary,
    step: Callable[..., Any],
    params: Any,
    cache: Cache,
    tokens: Array,
) -> tuple[Array, Array | None, Cache]:
    del traced  # Only a key: it changes when something that the model reads from outside does.
    output, cache = step(params, cache, tokens)
    logits, features = split_output(output, tokens.shape)
    probs = next_step_probs(jnp, jnp.asarray(logits, jnp.float32), vocabulary)
    return probs, None if features is None else jnp.asarray(features, jnp.float32), cache
