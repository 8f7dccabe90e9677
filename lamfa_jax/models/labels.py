"""The trainer's loss for acceptors: the label of a whole word. It runs on one device.

The recipe departs from that of Weiss, Goldberg and Yahav (2018), to train in seconds.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lamfa_jax.data.labelled import Labelled, Labels
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.networks import Architecture, count_params
from lamfa_jax.models.recipe import Plan
from lamfa_jax.models.recurrent import RecurrentNetwork
from lamfa_jax.models.trainer import State, Trainer
from lamfa_jax.teachers.language_model import Params

ACCEPTOR_VERSION = 1  # Of the record and the parameters' names, within a checkpoint's format.
BEGIN = 0  # The token before each word. Symbol i is token i + 1.
FITTED_LOSS = 0.0005  # The paper's notebooks stop here too.
RESTART_ERRORS = 0.01  # An attempt that gets a larger share of its words wrong has failed.
# Counting modulo n is learned from short words or not at all. So at first each further symbol
# takes this much from a word's log-odds of being drawn, and that fades over the early steps.
_TILT, _TILTED_STEPS = 0.6, 400
# Without noise on its inputs, a state that should last for ever often leaks away after a few
# dozen symbols. This is its largest size, beside embeddings that start with a deviation of 1.
_NOISE = 1.5
_WARM_UP = 20
_FILL = 0.8  # About this much of a row holds words, and the rest is too short for the next one.
_EXAMPLES = 500  # Kept in the record, at most, of each label.
_DIRECTION = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))


def acceptor_network(shape: Architecture) -> RecurrentNetwork:
    """Its one output is the logit of accepting."""
    tokens = len(shape.symbols) + 1
    return RecurrentNetwork(shape.family, shape.width, shape.layers, tokens, 1, BEGIN)


@dataclasses.dataclass(frozen=True)
class Words:
    """Words as tokens, each with `BEGIN` before it."""

    tokens: np.ndarray  # All of them, end to end.
    sizes: np.ndarray  # [N] tokens in each.
    labels: np.ndarray  # [N] bool.

    @classmethod
    def of(cls, labels: Labels, symbols: Sequence[str]) -> "Words":
        ids = {symbol: token for token, symbol in enumerate(symbols, 1)}
        tokens = [token for word in labels for token in (BEGIN, *map(ids.__getitem__, word))]
        sizes = np.array([len(word) + 1 for word in labels], np.int64)
        return cls(np.array(tokens, np.int32), sizes, np.array(list(labels.values()), bool))

    def odds(self, tilt: float = 0) -> np.ndarray:
        """[N] how often to train on each word.

        The two labels weigh the same. Within one, a length weighs the square root of its
        number of words, so that the few short words count.
        Each symbol takes a further `tilt` from a word's log-odds.
        """
        group = 2 * self.sizes + self.labels
        weights = np.bincount(group)[group] ** -0.5 * np.exp(-tilt * self.sizes)
        weights /= np.bincount(self.labels, weights)[self.labels.astype(int)]
        return weights / weights.sum()


@dataclasses.dataclass(frozen=True)
class Packing:
    """B rows of T tokens, which hold words end to end, so that one compilation serves."""

    length: int
    rows: int

    @classmethod
    def holding(cls, words: Words, batch_size: int, longest: int) -> "Packing":
        """Room for about `batch_size` of these words, and for one of `longest` tokens."""
        length = 8 * math.ceil(1.5 * longest / 8)
        return cls(length, math.ceil(batch_size * (words.odds() @ words.sizes) / (_FILL * length)))

    def pack(self, words: Words, order: np.ndarray, batches: int) -> tuple[np.ndarray, np.ndarray]:
        """Tokens [batches, T, B] of as many words of `order` as fit, and where each one ends.

        The second array has a word's index at its last token, and -1 elsewhere.
        """
        total, place, starts = batches * self.rows * self.length, 0, []
        for size in words.sizes[order].tolist():
            if place % self.length + size > self.length:
                place += -place % self.length
            if place == total:
                break
            starts.append(place)
            place += size
        order = order[: len(starts)]
        sizes = words.sizes[order]
        within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        sources = np.repeat(words.sizes.cumsum()[order] - sizes, sizes) + within
        tokens, ends = np.full(total, BEGIN, np.int32), np.full(total, -1, np.int32)
        tokens[np.repeat(starts, sizes) + within] = words.tokens[sources]
        ends[starts + sizes - 1] = order
        shape = (batches, self.rows, self.length)
        return tokens.reshape(shape).swapaxes(1, 2), ends.reshape(shape).swapaxes(1, 2)

    def each(self, words: Words) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches [T, B], as `pack` gives them, that hold every word once."""
        # Every row but the last is over a third full, since it is half again as long as any word.
        batches = 3 * len(words.tokens) // (self.rows * self.length) + 1
        if len(words.sizes):
            tokens, ends = self.pack(words, np.arange(len(words.sizes)), batches)
            yield from ((t, e) for t, e in zip(tokens, ends, strict=True) if e.max() >= 0)


class LabelTrainer(Trainer):
    """A score is the errors on the validation words or, if there are none, the training words."""

    round_steps, worst_score = 100, math.inf

    def __init__(self, network: RecurrentNetwork, plan: Plan, data: Labelled) -> None:
        self._network, self.plan, self._words = network, plan, list(data.train)
        self._train, self._validation, self._test = parts = [
            Words.of(part, data.symbols) for part in (data.train, data.validation, data.test)
        ]
        longest = max(int(words.sizes.max(initial=1)) for words in parts)
        self._packing = Packing.holding(self._train, plan.batch_size, longest)

    def initial(self, attempt: int) -> tuple[Params, Any]:
        seed = np.random.default_rng([self.plan.seed, attempt]).integers(2**31)
        return _initial(self._network, seed)

    def descend(self, state: State, count: int) -> tuple[Params, Any, float]:
        plan, params, moments = self.plan, state.params, state.optimizer_state
        rng = np.random.default_rng([plan.seed, state.attempt, state.step, 1])
        odds = self._train.odds(self._tilt(state.step))
        room = count * self._packing.rows * self._packing.length / (odds @ self._train.sizes)
        order = rng.choice(len(odds), math.ceil(room), p=odds)
        tokens, ends = self._packing.pack(self._train, order, count)
        signs = np.where(ends < 0, 0, np.where(self._train.labels[ends], 1, -1)).astype(np.float32)
        losses = []
        for index, batch in enumerate(zip(tokens, signs, strict=True)):
            noise = rng.integers(-127, 128, (*batch[0].shape, self._network.width), np.int8)
            rate = self._rate(state.step + index)
            params, moments, loss = _update(
                self._network, params, moments, *batch, noise, rate, plan.weight_decay
            )
            losses.append(loss)
        return params, moments, float(np.mean(losses))

    def validate(self, state: State, count: int, loss: float) -> State:
        """Keeps the latest of the best parameters, and finishes once every word is fitted."""
        judges = self._validation if len(self._validation.sizes) else self._train
        errors = float(self._errors(state.params, judges))
        if errors <= state.best_score:
            state = state._replace(best_params=state.params, best_score=errors)
        settled = loss < FITTED_LOSS and not self._tilt(state.step - count)
        if settled and not self._errors(state.params, self._train):
            return state._replace(best_params=state.params, finished=True)
        return state

    def failed(self, state: State) -> bool:
        return self._errors(state.params, self._train) > RESTART_ERRORS * len(self._words)

    def result(self, state: State, figures: dict[str, Any]) -> Snapshot:
        params, words = state.best_params, self._words
        accepted = self._accepted(params, self._train)
        sides = [np.flatnonzero(side) for side in (accepted, ~accepted) if side.any()]
        counts = {
            "num_params": count_params(params),
            "train_size": len(words),
            "train_errors": int((accepted != self._train.labels).sum()),
            "test_size": len(self._test.labels),
            "test_accepted": int(self._test.labels.sum()),
            "test_errors": self._errors(params, self._test),
        }
        record = {
            "acceptor_version": ACCEPTOR_VERSION,
            "figures": counts | figures,
            "starting_examples": [words[side[0]] for side in sides],
            "examples": [words[i] for side in sides for i in side[:: -(-len(side) // _EXAMPLES)]],
        }
        return Snapshot(record, params)

    def _accepted(self, params: Params, words: Words) -> np.ndarray:
        """[N] bool: the network's label for each word."""
        logits = np.zeros(len(words.sizes))
        for tokens, ends in self._packing.each(words):
            logits[ends[ends >= 0]] = np.asarray(_logits(self._network, params, tokens))[ends >= 0]
        return logits > 0

    def _errors(self, params: Params, words: Words) -> int:
        return int((self._accepted(params, words) != words.labels).sum())

    def _tilt(self, done: int) -> float:
        return _TILT * max(1 - done / min(_TILTED_STEPS, self.plan.steps / 4), 0)

    def _rate(self, done: int) -> float:
        cosine = (1 + math.cos(math.pi * done / self.plan.steps)) / 2
        return self.plan.learning_rate * min((done + 1) / _WARM_UP, cosine)


@functools.partial(jax.jit, static_argnums=0)
def _initial(network: RecurrentNetwork, seed: jax.Array) -> tuple[Params, optax.OptState]:
    params = network.init(jax.random.key(seed), jnp.zeros((1, 1), jnp.int32))
    return params, _DIRECTION.init(params)


@functools.partial(jax.jit, static_argnums=0)
def _logits(
    network: RecurrentNetwork, params: Params, tokens: jax.Array, noise: jax.Array | float = 0.0
) -> jax.Array:
    """[T, B] the logit of accepting after each of `tokens` [T, B]."""
    cache = network.init_cache(tokens.shape[1])
    output: Any = network.apply(params, cache, tokens, noise, method="read")
    return output[0][0][..., 0]


@functools.partial(jax.jit, static_argnums=0)
def _update(
    network: RecurrentNetwork,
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
        losses = jax.nn.softplus(-signs * _logits(network, params, tokens, noise * (_NOISE / 127)))
        return (ends * losses).sum() / jnp.maximum(ends.sum(), 1)

    loss, gradient = jax.value_and_grad(cross_entropy)(params)
    direction, moments = _DIRECTION.update(gradient, moments)
    return jax.tree.map(lambda p, d: p - rate * (d + decay * p), params, direction), moments, loss
