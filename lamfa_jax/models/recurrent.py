"""LSTMs and GRUs: in Flax, and in NumPy for an acceptor that is asked a step at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.teachers.language_model import Params

State = tuple[Any, ...]  # One layer's, each [B, D]; the first is the layer's output.
Cache = tuple[State, ...]  # Every layer's.
Output = tuple[jax.Array, jax.Array]  # Logits and features.


class _Ops(NamedTuple):
    """What a cell needs of an array library."""

    split: Callable[[Any, int], Any]  # Into so many equal runs of columns.
    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]


_JAX = _Ops(lambda x, parts: jnp.split(x, parts, axis=-1), nn.sigmoid, jnp.tanh)
_NUMPY = _Ops(
    lambda x, parts: x.reshape(len(x), parts, x.shape[1] // parts).swapaxes(0, 1),
    lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),  # Unlike exp, this cannot overflow.
    np.tanh,
)


def _lstm(ops: _Ops, state: State, from_input: Any, from_state: Any) -> State:
    """The state is (hidden, memory); the gates are input, forget, candidate and output."""
    write, keep, candidate, show = ops.split(from_input + from_state, 4)
    memory = ops.sigmoid(keep) * state[1] + ops.sigmoid(write) * ops.tanh(candidate)
    return ops.sigmoid(show) * ops.tanh(memory), memory


def _gru(ops: _Ops, state: State, from_input: Any, from_state: Any) -> State:
    """The gates are reset, update and candidate. The reset follows the projection."""
    new, old = ops.split(from_input, 3), ops.split(from_state, 3)
    reset, keep = ops.sigmoid(new[0] + old[0]), ops.sigmoid(new[1] + old[1])
    return (keep * state[0] + (1 - keep) * ops.tanh(new[2] + reset * old[2]),)


class _Cell(NamedTuple):
    advance: Callable[[_Ops, State, Any, Any], State]  # Given two projections [B, gates * D].
    gates: int
    parts: int  # Of its state.


_CELLS = {"lstm": _Cell(_lstm, 4, 2), "gru": _Cell(_gru, 3, 1)}


class RecurrentLayer(nn.Module):
    """Runs a cell over a sequence."""

    family: str
    width: int

    @nn.compact
    def __call__(
        self, state: State, inputs: jax.Array, starts: jax.Array
    ) -> tuple[State, jax.Array]:
        """Reads `inputs` [T, B, D], clearing the state wherever `starts` [T, B] is set."""
        cell = _CELLS[self.family]
        size = cell.gates * self.width
        kernel = self.param("recurrent_kernel", nn.initializers.lecun_normal(), (self.width, size))

        def advance(state: State, now: tuple[jax.Array, jax.Array]) -> tuple[State, jax.Array]:
            from_input, start = now
            state = tuple(jnp.where(start[:, None], 0, part) for part in state)
            state = cell.advance(_JAX, state, from_input, state[0] @ kernel)
            return state, state[0]

        return jax.lax.scan(advance, state, (nn.Dense(size, name="input")(inputs), starts))


class RecurrentNetwork(nn.Module):
    """An embedding, recurrent layers and a linear head."""

    family: str  # "lstm" or "gru".
    width: int
    layers: int
    vocab_size: int
    outputs: int
    start: int  # The token that clears the state, and is then read.

    @nn.nowrap
    def init_cache(self, batch: int) -> Cache:
        """One state for each layer."""
        parts, shape = range(_CELLS[self.family].parts), (batch, self.width)
        return tuple(tuple(jnp.zeros(shape) for _ in parts) for _ in range(self.layers))

    def __call__(self, tokens: jax.Array) -> Output:
        """Logits [B, T, outputs] and features [B, T, D] for `tokens` [B, T]."""
        (logits, features), _ = self.read(self.init_cache(len(tokens)), tokens.T)
        return logits.swapaxes(0, 1), features.swapaxes(0, 1)

    def step(self, cache: Cache, tokens: jax.Array) -> tuple[Output, Cache]:
        """Reads one more token in each row."""
        (logits, features), cache = self.read(cache, tokens[None])
        return (logits[0], features[0]), cache

    @nn.compact
    def read(self, cache: Cache, tokens: jax.Array, noise: Any = None) -> tuple[Output, Cache]:
        """Reads `tokens` [T, B], with any `noise` [T, B, D] added to their embeddings."""
        init = nn.initializers.normal(1)
        features = nn.Embed(self.vocab_size, self.width, embedding_init=init, name="embed")(tokens)
        features, states = features if noise is None else features + noise, []
        for index, state in enumerate(cache):
            layer = RecurrentLayer(self.family, self.width, name=f"layer_{index}")
            state, features = layer(state, features, tokens == self.start)
            states.append(state)
        return (nn.Dense(self.outputs, name="head")(features), features), tuple(states)


class Stepper:
    """An acceptor's network on the host, where no size of batch costs a compilation.

    A vector holds each layer's output and then, for an LSTM, its memory. It is in float64,
    so that the rounding of one batch size or another does not decide a label.
    """

    def __init__(self, network: RecurrentNetwork, params: Params) -> None:
        weights = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params["params"])
        self._cell, self._width, self._head = _CELLS[network.family], network.width, weights["head"]
        self._layers = [weights[f"layer_{index}"] for index in range(network.layers)]
        self._first_inputs = _dense(self._layers[0]["input"], weights["embed"]["embedding"])
        blank = np.zeros((1, network.layers * self._cell.parts * network.width))
        self.initial_state = self.step(blank, np.array([-1]))[0]

    def step(self, states: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """Symbol i is token i + 1, as token 0 starts a word."""
        size, inputs = self._cell.parts, self._first_inputs[np.asarray(symbols) + 1]
        old = _NUMPY.split(np.asarray(states), size * len(self._layers))
        new: State = ()
        for layer in self._layers:
            inputs = _dense(layer["input"], new[-size]) if new else inputs
            state = old[len(new) : len(new) + size]
            new += self._cell.advance(_NUMPY, state, inputs, state[0] @ layer["recurrent_kernel"])
        return np.concatenate(new, axis=1)

    def accepts(self, states: np.ndarray) -> np.ndarray:
        top = np.asarray(states)[:, -self._cell.parts * self._width :]
        return _dense(self._head, top[:, : self._width])[:, 0] > 0


def _dense(layer: dict[str, np.ndarray], inputs: np.ndarray) -> np.ndarray:
    return inputs @ layer["kernel"] + layer["bias"]
