"""One call of a model on one batch: jitted over a mesh, or as it stands on the host."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.devices import Devices
from lamfa_jax.teachers.language_model import Cache, LanguageModel
from lamfa_jax.teachers.outputs import Array, next_step_probs, split_output
from lamfa_jax.teachers.tracing import Traced
from lamfa_jax.teachers.vocabulary import Vocabulary

_WIDE = 256  # Over this many tokens, a second compilation is cheaper than a wasted softmax.


class Last(NamedTuple):
    """What follows the last token of each row. It may still be on the devices."""

    probs: Array  # [B, S + 2]
    features: Array | None  # [B, D]


@dataclasses.dataclass(frozen=True, eq=False)
class Runner:
    """Calls a model that cannot be jitted. Its rows and their lengths are never padded."""

    params: Any
    apply_fn: Callable[..., Any]
    stepper: LanguageModel | None  # The model itself, if it can carry a cache.
    context: jax.sharding.Mesh | None = None  # The model runs under `jax.set_mesh` of this.

    def outputs(self, tokens: np.ndarray) -> tuple[Array, Array | None]:
        """Logits and features, as the model gives them."""
        with in_mesh(self.context):
            return split_output(self.apply_fn(self.params, tokens), tokens.shape)

    def every(self, vocabulary: Vocabulary, tokens: np.ndarray, first: int) -> Array:
        """[B, T - first, S + 2] probabilities after each token from `first` on."""
        return _host_probs(self.outputs(tokens)[0][:, first:], vocabulary)

    def last(self, vocabulary: Vocabulary, tokens: np.ndarray, first: int, at: int) -> Last:
        """What follows token `at`, which is not before `first`."""
        logits, features = self.outputs(tokens)
        features = None if features is None else np.array(features[:, at], np.float32)
        return Last(_host_probs(logits[:, at], vocabulary), features)

    def init_cache(self, rows: int) -> Cache:
        assert self.stepper and self.stepper.init_cache
        with in_mesh(self.context):
            return self.stepper.init_cache(self.params, rows)

    def step(
        self,
        vocabulary: Vocabulary,
        caches: tuple[Cache, Cache],
        rows: np.ndarray,
        tokens: np.ndarray,
    ) -> tuple[Last, Cache]:
        """Reads `tokens` [B] on from the `rows` [B] of two caches laid end to end."""
        assert self.stepper and self.stepper.step
        if caches[0] is caches[1]:
            cache = jax.tree.map(lambda leaf: leaf[rows], caches[0])
        else:
            cache = jax.tree.map(lambda *leaves: np.concatenate(leaves)[rows], *caches)
        with in_mesh(self.context):
            output, cache = self.stepper.step(self.params, cache, tokens)
        logits, features = split_output(output, tokens.shape)
        features = None if features is None else np.array(features, np.float32)
        return Last(_host_probs(logits, vocabulary), features), cache


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class JittedRunner(Runner):
    """Divides each batch over the devices. A call returns before they have finished."""

    traced: Traced
    devices: Devices
    places: bool = True  # If not, the model does, and `devices` only tell the size of a batch.

    def outputs(self, tokens: np.ndarray) -> tuple[Array, Array | None]:
        with in_mesh(self.context):
            return _outputs(self.traced, self.params, self._split(tokens))

    def every(self, vocabulary: Vocabulary, tokens: np.ndarray, first: int) -> Array:
        return self._read(vocabulary, tokens, first, first, every=True)[0]

    def last(self, vocabulary: Vocabulary, tokens: np.ndarray, first: int, at: int) -> Last:
        return self._read(vocabulary, tokens, first, at, every=vocabulary.size <= _WIDE)[1]

    def init_cache(self, rows: int) -> Cache:
        """Placed as `step` leaves it, so that one compilation serves every level."""
        cache = super().init_cache(rows)
        if not self.places or not self.devices.mesh.are_all_axes_auto:
            return cache
        alone = self.devices.mesh.size == 1
        return self.devices.replicate(cache) if alone else self.devices.split(cache)

    def step(
        self,
        vocabulary: Vocabulary,
        caches: tuple[Cache, Cache],
        rows: np.ndarray,
        tokens: np.ndarray,
    ) -> tuple[Last, Cache]:
        assert self.stepper
        fixed = (self.traced, self.devices if self.places else None, self.stepper.step, vocabulary)
        with in_mesh(self.context):
            return _step(*fixed, self.params, caches, self._split(rows), self._split(tokens))

    def _read(
        self, vocabulary: Vocabulary, tokens: np.ndarray, first: int, at: int, *, every: bool
    ) -> tuple[Array, Last]:
        fixed = (self.traced, vocabulary, first, every)
        with in_mesh(self.context):
            return _read(*fixed, self.params, self._split(tokens), np.int32(at))

    def _split(self, rows: np.ndarray) -> Array:
        alone = self.devices.mesh.size == 1 and self.devices.mesh.devices.flat[0].id == 0
        # jit itself copies to one device faster.
        return self.devices.split(rows) if self.places and not alone else rows


def in_mesh(mesh: jax.sharding.Mesh | None) -> contextlib.AbstractContextManager[Any]:
    """`jax.set_mesh`, or nothing for None."""
    return contextlib.nullcontext() if mesh is None else jax.set_mesh(mesh)


def _host_probs(logits: Array, vocabulary: Vocabulary) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return next_step_probs(np, np.asarray(logits, np.float32), vocabulary)


def _divided(cache: Cache, devices: Devices | None) -> Cache:
    if devices is None or devices.mesh.size == 1 or not devices.mesh.are_all_axes_auto:
        return cache
    return jax.lax.with_sharding_constraint(cache, devices.rows)


# `traced` is a static argument of each, so that one is compiled anew when something that the
# model reads from outside changes, and not when only its parameters do.


@functools.partial(jax.jit, static_argnums=0)
def _outputs(traced: Traced, params: Any, tokens: Array) -> tuple[Array, Array | None]:
    return split_output(traced.function(params, tokens), tokens.shape)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _read(
    traced: Traced,
    vocabulary: Vocabulary,
    first: int,
    every: bool,
    params: Any,
    tokens: Array,
    at: Array,
) -> tuple[Array | None, Last]:
    logits, features = split_output(traced.function(params, tokens), tokens.shape)
    features = None if features is None else jnp.asarray(features, jnp.float32)[:, at]
    logits = jnp.asarray(logits, jnp.float32)
    if not every:
        return None, Last(next_step_probs(jnp, logits[:, at], vocabulary), features)
    probs = next_step_probs(jnp, logits[:, first:], vocabulary)
    return probs, Last(probs[:, at - first], features)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _step(
    traced: Traced,
    devices: Devices | None,
    step: Callable[..., Any],
    vocabulary: Vocabulary,
    params: Any,
    caches: tuple[Cache, Cache],
    rows: Array,
    tokens: Array,
) -> tuple[Last, Cache]:
    def gathered(first: Array, second: Array) -> Array:
        return jnp.concatenate([first, second]).at[rows].get(mode="promise_in_bounds")

    output, cache = step(params, _divided(jax.tree.map(gathered, *caches), devices), tokens)
    logits, features = split_output(output, tokens.shape)
    probs = next_step_probs(jnp, jnp.asarray(logits, jnp.float32), vocabulary)
    features = None if features is None else jnp.asarray(features, jnp.float32)
    return Last(probs, features), _divided(cache, devices)
