"""The next-token loss, in nats per string."""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.devices import Devices
from lamfa_jax.models.corpus import Corpus, Text, maximal_words
from lamfa_jax.models.tokens import END, FIRST_SYMBOL, START
from lamfa_jax.teachers.language_model import LanguageModel, Params

SLICE_POSITIONS = 2048  # Scored at once, which bounds memory and fixes the compiled shape.


@functools.partial(jax.jit, static_argnums=1)
def weighted_loss(params: Params, model: LanguageModel, corpus: Corpus) -> jax.Array:
    """The share of the loss that falls on these rows."""
    return loss_of_logits(model(params, corpus.tokens)[0], corpus)


def loss_of_logits(logits: jax.Array, corpus: Corpus) -> jax.Array:
    """The same, given the network's logits [R, T, V] on the rows."""
    losses = -(corpus.distributions[corpus.targets] * jax.nn.log_softmax(logits)).sum(axis=-1)
    return jnp.sum(corpus.weights * losses)


def corpus_loss(
    params: Params, model: LanguageModel, corpus: Corpus, devices: Devices | None = None
) -> float:
    """The loss of a corpus of any size. With `devices`, each holds `params` and takes some rows."""
    num_rows, width = corpus.tokens.shape
    size = max(SLICE_POSITIONS // width, 16)
    size = devices.padded(size) if devices else size
    parts = []
    for first in range(0, num_rows, size):
        rows = np.arange(first, first + size)
        weights = corpus.weights[rows % num_rows] * (rows < num_rows)[:, None]
        targets = corpus.distributions[corpus.targets[rows % num_rows].ravel()]
        index = np.arange(size * width, dtype=np.int32).reshape(size, width)
        part = Corpus(corpus.tokens[rows % num_rows], index, weights, targets)
        if devices:
            part = Corpus(*devices.split(part[:3]), devices.replicate(targets))
        parts.append(float(weighted_loss(params, model, part)))
    return sum(parts)


def cross_entropy(params: Params, apply_fn: LanguageModel, words: Iterable[Iterable[str]]) -> float:
    """The mean of -log p(word) in nats, stopping included, under one of our networks."""
    if not isinstance(apply_fn, LanguageModel) or (apply_fn.bos_id, apply_fn.eos_id) != (
        START,
        END,
    ):
        raise ValueError("cross_entropy takes an apply_fn that train_model or fit returned")
    listed = [tuple(word) for word in words]
    if not listed:
        raise ValueError("cross_entropy needs at least one word")
    text = Text(listed, [str(symbol) for symbol in apply_fn.symbols[FIRST_SYMBOL:]])
    return corpus_loss(params, apply_fn, maximal_words(text, int(text.sizes.max())))
