"""Builds our networks, and hands them out as `LanguageModel`s."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from lamfa_jax.models.config import ModelConfig
from lamfa_jax.models.gpt import GPT
from lamfa_jax.models.recurrent import RecurrentNetwork
from lamfa_jax.models.tokens import END, FIRST_SYMBOL, START
from lamfa_jax.teachers.language_model import Cache, LanguageModel, Output, Params


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that it takes to rebuild a network. Checkpoints store these fields."""

    family: str
    width: int
    layers: int
    symbols: tuple[str, ...]
    heads: int | None = None
    context: int | None = None

    def __post_init__(self) -> None:
        self.__dict__.update(symbols=tuple(self.symbols))  # JSON gives a list.

    @classmethod
    def of(cls, config: ModelConfig, symbols: Sequence[str], max_len: int) -> "Architecture":
        """The network for words of up to `max_len` of these symbols."""
        preset = config.preset
        # As in the paper, there is a position for the end token as well as the start.
        context = int(max_len) + 2 if preset.family == "gpt" else None
        return cls(
            preset.family, preset.width, preset.layers, tuple(symbols), preset.heads, context
        )


def _module(shape: Architecture) -> GPT | RecurrentNetwork:
    vocab_size = FIRST_SYMBOL + len(shape.symbols)
    if shape.heads and shape.context:
        return GPT(vocab_size, shape.width, shape.layers, shape.heads, shape.context)
    return RecurrentNetwork(shape.family, shape.width, shape.layers, vocab_size, vocab_size, START)


@functools.partial(jax.jit, static_argnums=1)
def init_params(key: jax.Array, architecture: Architecture) -> Params:
    """Untrained parameters."""
    return _module(architecture).init(key, jnp.full((1, 1), START))


@functools.cache
def language_model(architecture: Architecture) -> LanguageModel:
    """The network as pure functions. Equal architectures share one object, and so its jit cache."""
    module = _module(architecture)

    @jax.jit
    def apply(params: Params, tokens: jax.Array) -> Output:
        return module.apply(params, tokens)

    @jax.jit
    def step(params: Params, cache: Cache, tokens: jax.Array) -> Any:
        return module.apply(params, cache, tokens, method="step")

    def apply_layers(params: Params, tokens: jax.Array) -> Output:
        (logits, features), seen = module.apply(params, tokens, capture_intermediates=True)
        blocks = (seen["intermediates"][f"block_{i}"] for i in range(architecture.layers - 1))
        return logits, [*(block["__call__"][0][0] for block in blocks), features]

    return LanguageModel(
        apply,
        symbols=(None,) * FIRST_SYMBOL + architecture.symbols,
        bos_id=START,
        eos_id=END,
        context=architecture.context,
        init_cache=lambda params, batch: module.init_cache(batch),
        step=step,
        apply_layers=apply_layers if isinstance(module, GPT) else None,
    )


def read_trees(
    architecture: Architecture, params: Params, tokens: jax.Array, depths: jax.Array
) -> Output:
    """A GPT's output on rows that each list a prefix tree depth first."""
    return _module(architecture).apply(params, tokens, depths, method="read_trees")


def count_params(params: Params) -> int:
    """The number of scalars in `params`."""
    return sum(leaf.size for leaf in jax.tree.leaves(params))
