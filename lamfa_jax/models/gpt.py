"""The paper's GPT: pre-LayerNorm blocks, learned positions and an untied head."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from lamfa_jax.models.tokens import START

Memory = tuple[jax.Array, jax.Array]  # One block's keys and values, each [B, H, context, D / H].


class KVCache(NamedTuple):
    """What a GPT keeps of the tokens that it has read."""

    position: jax.Array  # [B] where the next token goes.
    memories: tuple[Memory, ...]


class Block(nn.Module):
    """Self-attention, then an MLP four times as wide."""

    heads: int

    @nn.compact
    def __call__(
        self, x: jax.Array, visible: jax.Array, positions: jax.Array, memory: Memory | None
    ) -> tuple[jax.Array, Memory]:
        """Transforms `x` [B, T, D], where `visible` [B, T, S] says which keys each query sees.

        With a `memory`, T is 1, and the new key and value join it at `positions` [B, T].
        """
        batch, length, width = x.shape
        mixed = nn.Dense(3 * width, name="qkv")(nn.LayerNorm(name="attention_norm")(x))
        mixed = mixed.reshape(batch, length, 3, self.heads, width // self.heads)
        queries, keys, values = mixed.transpose(2, 0, 3, 1, 4)
        if memory is not None:
            slots = (jnp.arange(batch), slice(None), positions[:, 0])
            keys = jnp.asarray(memory[0]).at[slots].set(keys[:, :, 0])
            values = jnp.asarray(memory[1]).at[slots].set(values[:, :, 0])
        scores = jnp.einsum("bhtd,bhsd->bhts", queries, keys) * queries.shape[-1] ** -0.5
        weights = nn.softmax(jnp.where(visible[:, None], scores, -jnp.inf))
        attended = jnp.einsum("bhts,bhsd->bthd", weights, values).reshape(x.shape)
        x += nn.Dense(width, name="attention_out")(attended)
        hidden = nn.Dense(4 * width, name="mlp_in")(nn.LayerNorm(name="mlp_norm")(x))
        return x + nn.Dense(width, name="mlp_out")(nn.gelu(hidden)), (keys, values)


class GPT(nn.Module):
    """A decoder-only transformer. A start token begins a new string, at position 0."""

    vocab_size: int
    width: int
    layers: int
    heads: int
    context: int

    @nn.nowrap
    def init_cache(self, batch: int) -> KVCache:
        """An empty cache with room for the whole context."""
        shape = (batch, self.heads, self.context, self.width // self.heads)
        memories = tuple((jnp.zeros(shape), jnp.zeros(shape)) for _ in range(self.layers))
        return KVCache(jnp.zeros(batch, jnp.int32), memories)

    def __call__(self, tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Logits [B, T, V] and features [B, T, D] for `tokens` [B, T]."""
        if tokens.shape[1] > self.context:
            raise ValueError(
                f"this GPT has {self.context} positions, but was given {tokens.shape[1]} tokens; "
                "use shorter strings, or train it with a larger max_len"
            )
        index = jnp.arange(tokens.shape[1])
        began = jax.lax.cummax(jnp.where(tokens == START, index, 0), axis=1)
        visible = (began[:, :, None] <= index) & (index <= index[:, None])
        return self._read(tokens, visible, index - began, (None,) * self.layers)[0]

    def read_trees(self, tokens: jax.Array, depths: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Like a call, on rows that list prefix trees depth first. A token sees its ancestors."""
        index = jnp.arange(tokens.shape[1])
        outside = (index[:, None] > index) & (depths[:, :, None] <= depths[:, None])
        ends = jnp.where(outside, index[:, None], len(index)).min(axis=1)  # Of each subtree.
        visible = (index <= index[:, None]) & (index[:, None] < ends[:, None])
        return self._read(tokens, visible, depths, (None,) * self.layers)[0]

    def step(
        self, cache: KVCache, tokens: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], KVCache]:
        """Reads one more token in each row. Past the context, where jit cannot raise, gives NaN."""
        positions = jnp.where(tokens == START, 0, cache.position)[:, None]
        visible = jnp.arange(self.context) <= positions[:, :, None]
        output, memories = self._read(tokens[:, None], visible, positions, cache.memories)
        return (output[0][:, 0], output[1][:, 0]), KVCache(positions[:, 0] + 1, memories)

    @nn.compact
    def _read(
        self,
        tokens: jax.Array,
        visible: jax.Array,
        positions: jax.Array,
        memories: tuple[Memory | None, ...],
    ) -> tuple[tuple[jax.Array, jax.Array], tuple[Memory, ...]]:
        x = nn.Embed(self.vocab_size, self.width, name="embed")(tokens)
        x += nn.Embed(self.context, self.width, name="positions")(positions)
        updated = []
        for index, memory in enumerate(memories):
            x, memory = Block(self.heads, name=f"block_{index}")(x, visible, positions, memory)
            updated.append(memory)
        features = nn.LayerNorm(name="final_norm")(x)
        logits = nn.Dense(self.vocab_size, use_bias=False, name="head")(features)
        return (logits, features), tuple(updated)
