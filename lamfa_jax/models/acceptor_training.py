"""Trains an acceptor in rounds, until it fits its words."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lamfa_jax.data.labelled import Labelled
from lamfa_jax.models.acceptor_batches import Packing, Words
from lamfa_jax.models.acceptor_config import Plan, Shape
from lamfa_jax.models.acceptor_network import AcceptorNetwork
from lamfa_jax.teachers.language_model import Params

RECIPE_VERSION = 1  # Raise it with any change to what a run learns, so that none is reused.
ROUND = 100  # Steps between looks at the errors.
FITTED_LOSS = 0.0005  # The paper's notebooks stop here too.
RESTART_ERRORS = 0.01  # An attempt that gets a larger share of its words wrong has failed.
# Counting modulo n is learned from short words or not at all. So at first each further symbol
# takes this much from a word's log-odds of being drawn, and that fades over the early steps.
_TILT, _TILTED_STEPS = 0.6, 400
# Without noise on its inputs, a state that should last for ever often leaks away after a few
# dozen symbols. This is its largest size, beside embeddings that start with a deviation of 1.
_NOISE = 1.5
_WARM_UP = 20
_CLIP = 1.0


class State(NamedTuple):
    """All that a run needs in order to go on."""

    params: Params
    moments: optax.OptState
    best_params: Params
    best_errors: float  # On the validation words or, if there are none, the training words.
    attempt: int
    step: int  # In this attempt.
    finished: bool


class Trainer:
    def __init__(self, shape: Shape, plan: Plan, data: Labelled) -> None:
        self._shape, self._plan = shape, plan
        self.train, self.validation, self.test = parts = [
            Words.of(part, shape.symbols) for part in (data.train, data.validation, data.test)
        ]
        longest = max(int(words.sizes.max(initial=1)) for words in parts)
        self._packing = Packing.holding(self.train, plan.batch_size, longest)

    def start(self, attempt: int = 0) -> State:
        key = np.random.default_rng([self._plan.seed, attempt]).integers(2**31)
        params, moments = _initial(self._shape, key)
        return State(params, moments, params, math.inf, attempt, 0, not self._plan.steps)

    def advance(self, state: State) -> State:
        """Trains for a round. Its batches depend on the seed, the attempt and the step alone."""
        plan, params, moments = self._plan, state.params, state.moments
        count = min(ROUND, plan.steps - state.step)
        rng = np.random.default_rng([plan.seed, state.attempt, state.step, 1])
        odds = self.train.odds(self._tilt(state.step))
        room = count * self._packing.rows * self._packing.length / (odds @ self.train.sizes)
        order = rng.choice(len(odds), math.ceil(room), p=odds)
        tokens, ends = self._packing.pack(self.train, order, count)
        signs = np.where(ends < 0, 0, np.where(self.train.labels[ends], 1, -1)).astype(np.float32)
        losses = []
        for index, batch in enumerate(zip(tokens, signs, strict=True)):
            noise = rng.integers(-127, 128, (*batch[0].shape, self._shape.width), np.int8)
            rate = self._rate(state.step + index)
            params, moments, loss = _update(
                self._shape, params, moments, *batch, noise, rate, plan.weight_decay
            )
            losses.append(loss)
        loss = float(np.mean(losses))
        if not math.isfinite(loss):
            raise ValueError("training diverged: the loss is not finite; lower learning_rate")
        return self._judged(state._replace(params=params, moments=moments), count, loss)

    def accepted(self, params: Params, words: Words) -> np.ndarray:
        """[N] bool: the network's label for each word."""
        logits = np.zeros(len(words.sizes))
        for tokens, ends in self._packing.each(words):
            logits[ends[ends >= 0]] = np.asarray(_logits(self._shape, params, tokens))[ends >= 0]
        return logits > 0

    def errors(self, params: Params, words: Words) -> int:
        return int((self.accepted(params, words) != words.labels).sum())

    def _tilt(self, done: int) -> float:
        return _TILT * max(1 - done / min(_TILTED_STEPS, self._plan.steps / 4), 0)

    def _rate(self, done: int) -> float:
        cosine = (1 + math.cos(math.pi * done / self._plan.steps)) / 2
        return self._plan.learning_rate * min((done + 1) / _WARM_UP, cosine)

    def _judged(self, state: State, count: int, loss: float) -> State:
        """Keeps the latest of the best parameters, and decides whether to stop or to start over."""
        state = state._replace(step=state.step + count)
        judges = self.validation if len(self.validation.sizes) else self.train
        errors = float(self.errors(state.params, judges))
        if errors <= state.best_errors:
            state = state._replace(best_params=state.params, best_errors=errors)
        settled = loss < FITTED_LOSS and not self._tilt(state.step - count)
        if settled and not self.errors(state.params, self.train):
            return state._replace(best_params=state.params, finished=True)
        if state.step < self._plan.steps:
            return state
        failed = self.errors(state.params, self.train) > RESTART_ERRORS * len(self.train.sizes)
        if not failed or state.attempt == self._plan.restarts:
            return state._replace(finished=True)
        fresh = self.start(state.attempt + 1)
        return fresh._replace(best_params=state.best_params, best_errors=state.best_errors)


_DIRECTION = optax.chain(optax.clip_by_global_norm(_CLIP), optax.scale_by_adam(b2=0.99))


@functools.partial(jax.jit, static_argnums=0)
def _initial(shape: Shape, seed: jax.Array) -> tuple[Params, optax.OptState]:
    params = AcceptorNetwork(shape).init(jax.random.key(seed), jnp.zeros((1, 1), jnp.int32))
    return params, _DIRECTION.init(params)


@functools.partial(jax.jit, static_argnums=0)
def _logits(
    shape: Shape, params: Params, tokens: jax.Array, noise: jax.Array | float = 0.0
) -> jax.Array:
    return jnp.asarray(AcceptorNetwork(shape).apply(params, tokens, noise))


@functools.partial(jax.jit, static_argnums=0)
def _update(
    shape: Shape,
    params: Params,
    moments: optax.OptState,
    tokens: jax.Array,
    signs: jax.Array,
    noise: jax.Array,
    rate: jax.Array,
    decay: jax.Array,
) -> tuple[Params, optax.OptState, jax.Array]:
    """A step of AdamW. `signs` [T, B] is 1 or -1 where a word ends, by its label, and else 0."""

    def cross_entropy(params: Params) -> jax.Array:
        ends = jnp.abs(signs)
        losses = jax.nn.softplus(-signs * _logits(shape, params, tokens, noise * (_NOISE / 127)))
        return (ends * losses).sum() / jnp.maximum(ends.sum(), 1)

    loss, gradient = jax.value_and_grad(cross_entropy)(params)
    direction, moments = _DIRECTION.update(gradient, moments)
    return jax.tree.map(lambda p, d: p - rate * (d + decay * p), params, direction), moments, loss
