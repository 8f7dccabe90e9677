"""LSTM and GRU language models."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from lamfa_jax.models.tokens import START

State = tuple[jax.Array, ...]  # Each [B, D]; the first is the layer's output.


class RecurrentLayer(nn.Module):
    """Runs a cell over a sequence. Subclasses give the cell."""

    width: int
    num_gates: ClassVar[int]
    state_size: ClassVar[int]

    @staticmethod
    def cell(state: State, from_input: jax.Array, from_state: jax.Array) -> State:
        """The next state, given the two projections [B, num_gates * D]."""
        raise NotImplementedError

    @nn.compact
    def __call__(
        self, state: State, inputs: jax.Array, starts: jax.Array
    ) -> tuple[State, jax.Array]:
        """Reads `inputs` [T, B, D], clearing the state wherever `starts` [T, B] is set."""
        size = self.num_gates * self.width
        kernel = self.param("recurrent_kernel", nn.initializers.lecun_normal(), (self.width, size))

        def advance(state: State, now: tuple[jax.Array, jax.Array]) -> tuple[State, jax.Array]:
            from_input, start = now
            state = tuple(jnp.where(start[:, None], 0, part) for part in state)
            state = self.cell(state, from_input, state[0] @ kernel)
            return state, state[0]

        return jax.lax.scan(advance, state, (nn.Dense(size, name="input")(inputs), starts))


class LSTMLayer(RecurrentLayer):
    """The state is (hidden, memory); the gates are input, forget, candidate and output."""

    num_gates = 4
    state_size = 2

    @staticmethod
    def cell(state: State, from_input: jax.Array, from_state: jax.Array) -> State:
        write, keep, candidate, show = jnp.split(from_input + from_state, 4, axis=-1)
        memory = nn.sigmoid(keep) * state[1] + nn.sigmoid(write) * jnp.tanh(candidate)
        return nn.sigmoid(show) * jnp.tanh(memory), memory


class GRULayer(RecurrentLayer):
    """The gates are reset, update and candidate. The reset follows the projection."""

    num_gates = 3
    state_size = 1

    @staticmethod
    def cell(state: State, from_input: jax.Array, from_state: jax.Array) -> State:
        new, old = jnp.split(from_input, 3, axis=-1), jnp.split(from_state, 3, axis=-1)
        reset, keep = nn.sigmoid(new[0] + old[0]), nn.sigmoid(new[1] + old[1])
        return (keep * state[0] + (1 - keep) * jnp.tanh(new[2] + reset * old[2]),)


class RecurrentNetwork(nn.Module):
    """An embedding, recurrent layers and a linear head. A start token clears the state."""

    layer: type[RecurrentLayer]
    vocab_size: int
    width: int
    layers: int

    @nn.nowrap
    def init_cache(self, batch: int) -> tuple[State, ...]:
        """One state for each layer."""
        return tuple(
            tuple(jnp.zeros((batch, self.width)) for _ in range(self.layer.state_size))
            for _ in range(self.layers)
        )

    def __call__(self, tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Logits [B, T, V] and features [B, T, D] for `tokens` [B, T]."""
        (logits, features), _ = self._read(self.init_cache(len(tokens)), tokens.T)
        return logits.swapaxes(0, 1), features.swapaxes(0, 1)

    def step(
        self, cache: tuple[State, ...], tokens: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], tuple[State, ...]]:
        """Reads one more token in each row."""
        (logits, features), cache = self._read(cache, tokens[None])
        return (logits[0], features[0]), cache

    @nn.compact
    def _read(
        self, cache: tuple[State, ...], tokens: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], tuple[State, ...]]:
        """Reads `tokens` [T, B]."""
        embed = nn.Embed(
            self.vocab_size, self.width, embedding_init=nn.initializers.normal(1), name="embed"
        )
        features, states = embed(tokens), []
        for index, state in enumerate(cache):
            layer = self.layer(self.width, name=f"layer_{index}")
            state, features = layer(state, features, tokens == START)
            states.append(state)
        return (nn.Dense(self.vocab_size, name="head")(features), features), tuple(states)
