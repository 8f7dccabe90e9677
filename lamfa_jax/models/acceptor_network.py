"""LSTM and GRU acceptors: in Flax to train, and in NumPy to be asked a step at a time."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.models.acceptor_config import Shape
from lamfa_jax.models.recurrent import GRULayer, LSTMLayer, RecurrentLayer
from lamfa_jax.teachers.language_model import Params

BEGIN = 0  # The token before each word. Symbol i is token i + 1.
_LAYERS: dict[str, type[RecurrentLayer]] = {"lstm": LSTMLayer, "gru": GRULayer}

Parts = list[np.ndarray]  # One layer's state, each [B, width]; the first is its output.


class AcceptorNetwork(nn.Module):
    """An embedding, recurrent layers and one logit. `BEGIN` clears the state and is then read."""

    shape: Shape

    @nn.compact
    def __call__(self, tokens: jax.Array, noise: jax.Array | float = 0) -> jax.Array:
        """[T, B] the logit of accepting after each of `tokens` [T, B].

        `noise` [T, B, width] is added to their embeddings.
        """
        layer, width = _LAYERS[self.shape.family], self.shape.width
        size, init = len(self.shape.symbols) + 1, nn.initializers.normal(1)
        features = nn.Embed(size, width, embedding_init=init, name="embed")(tokens) + noise
        state = (jnp.zeros((tokens.shape[1], width)),) * layer.state_size
        for index in range(self.shape.layers):
            _, features = layer(width, name=f"layer_{index}")(state, features, tokens == BEGIN)
        return nn.Dense(1, name="head")(features)[..., 0]


class Stepper:
    """The same network on the host, where no size of batch costs a compilation.

    A vector holds each layer's output and then, for an LSTM, its memory. It is in float64,
    so that the rounding of one batch size or another does not decide a label.
    """

    def __init__(self, shape: Shape, params: Params) -> None:
        weights = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params["params"])
        self._cell, self._width = _CELLS[shape.family], shape.width
        self._parts = _LAYERS[shape.family].state_size
        self._layers = [weights[f"layer_{index}"] for index in range(shape.layers)]
        self._head = weights["head"]
        self._first_inputs = _dense(self._layers[0]["input"], weights["embed"]["embedding"])
        blank = np.zeros((1, shape.layers * self._parts * shape.width))
        self.initial_state = self._read(blank, np.array([BEGIN]))[0]

    def step(self, states: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return self._read(np.asarray(states), np.asarray(symbols) + 1)

    def accepts(self, states: np.ndarray) -> np.ndarray:
        top = np.asarray(states)[:, -self._parts * self._width :]
        return _dense(self._head, top[:, : self._width])[:, 0] > 0

    def _read(self, states: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        old = _columns(states, self._width)
        new: Parts = []
        for layer in self._layers:
            inputs = (
                _dense(layer["input"], new[-self._parts]) if new else self._first_inputs[tokens]
            )
            parts = old[len(new) : len(new) + self._parts]
            new += self._cell(parts, inputs, parts[0] @ layer["recurrent_kernel"])
        return np.concatenate(new, axis=1)


def _dense(layer: dict[str, np.ndarray], inputs: np.ndarray) -> np.ndarray:
    return inputs @ layer["kernel"] + layer["bias"]


def _columns(array: np.ndarray, width: int) -> Parts:
    return [array[:, start : start + width] for start in range(0, array.shape[1], width)]


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * values)  # Unlike exp, this cannot overflow.


def _lstm(state: Parts, from_input: np.ndarray, from_state: np.ndarray) -> Parts:
    write, keep, candidate, show = _columns(from_input + from_state, state[0].shape[1])
    memory = _sigmoid(keep) * state[1] + _sigmoid(write) * np.tanh(candidate)
    return [_sigmoid(show) * np.tanh(memory), memory]


def _gru(state: Parts, from_input: np.ndarray, from_state: np.ndarray) -> Parts:
    new, old = (_columns(gates, state[0].shape[1]) for gates in (from_input, from_state))
    reset, keep = _sigmoid(new[0] + old[0]), _sigmoid(new[1] + old[1])
    return [keep * state[0] + (1 - keep) * np.tanh(new[2] + reset * old[2])]


_CELLS: dict[str, Callable[[Parts, np.ndarray, np.ndarray], Parts]] = {"lstm": _lstm, "gru": _gru}
