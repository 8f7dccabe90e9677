"""One call of a model on one batch: jitted over a mesh, or as it stands on the host."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.devices import QUICKLY, REPRODUCIBLE, Devices, to_host
from lamfa_jax.teachers.batching import Shape
from lamfa_jax.teachers.language_model import Cache, LanguageModel
from lamfa_jax.teachers.outputs import Answer, Array, answer, split_layers, split_output
from lamfa_jax.teachers.tracing import Traced
from lamfa_jax.teachers.vocabulary import Vocabulary

# Up to this many tokens, a CPU takes the softmax in NumPy. That skips the padding, and
# compiling it would take almost as long as compiling a small model.
_NARROW = 256

Caches = tuple[Cache, Cache]


@dataclasses.dataclass(frozen=True, eq=False)
class Runner:
    """Calls a model that cannot be jitted. Its rows and their lengths are never padded."""

    params: Any
    apply_fn: Callable[..., Any]
    stepper: LanguageModel | None  # The model itself, if it can carry a cache.
    context: jax.sharding.Mesh | None  # The model runs under `jax.set_mesh` of this.
    devices: Devices | None = None  # Those of a jitted model.

    def layout(self, tokens: np.ndarray) -> tuple[Array, Array | None]:
        """Logits and features, or at least their last axis and their type."""
        with jax.set_mesh(self.context):
            return split_output(self.apply_fn(self.params, tokens), tokens.shape)

    def layers(self, vocabulary: Vocabulary, tokens: np.ndarray, shape: Shape) -> list[Array]:
        """Each layer's features [B, T, D]. Rows and positions may come to spare."""
        with jax.set_mesh(self.context):
            return split_layers(self.apply_fn(self.params, tokens), tokens.shape)[1]

    def rehearse(self, shape: Shape) -> None:
        """Raises what the model would on tokens of this shape, if that shows without a run."""

    def flops_per_token(self, features: Array | None) -> float:
        """Two for each weight, or what a recurrent layer as wide as the `features` takes."""
        shapes = [getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(self.params)]
        width = 0 if features is None else features.shape[-1]
        return max(2 * sum(int(np.prod(shape)) for shape in shapes), 8 * width**2)

    def read(
        self, vocabulary: Vocabulary, tokens: np.ndarray, shape: Shape, first: int | None
    ) -> Answer:
        """What follows the last token, and each one from `first` on. Rows may come to spare."""
        return _on_host(vocabulary, *self.layout(tokens), tokens.shape[1] - 1, first)

    def init_cache(self, rows: int) -> Cache:
        assert self.stepper and self.stepper.init_cache
        with jax.set_mesh(self.context):
            return self.stepper.init_cache(self.params, rows)

    def step(
        self, vocabulary: Vocabulary, caches: Caches, rows: np.ndarray, tokens: np.ndarray
    ) -> tuple[Answer, Cache]:
        """Reads `tokens` [B] on from the `rows` [B] of two caches laid end to end."""
        assert self.stepper and self.stepper.step
        if caches[0] is caches[1]:
            cache = jax.tree.map(lambda leaf: leaf[rows], caches[0])
        else:
            cache = jax.tree.map(lambda *leaves: np.concatenate(leaves)[rows], *caches)
        with jax.set_mesh(self.context):
            output, cache = self.stepper.step(self.params, cache, tokens)
        return _on_host(vocabulary, *_with_time_axis(output, tokens), 0), cache


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class JittedRunner(Runner):
    """Divides each batch over the devices. A call returns before they have finished."""

    traced: Traced
    devices: Devices

    def layout(self, tokens: np.ndarray) -> tuple[Array, Array | None]:
        return split_output(self.traced.output, self.traced.shape)

    def rehearse(self, shape: Shape) -> None:
        with jax.set_mesh(self.context):
            _outputs.trace(self.traced, self.params, self._split(np.zeros(shape, np.int32)))

    def flops_per_token(self, features: Array | None) -> float:
        return self.traced.flops_per_token

    def layers(self, vocabulary: Vocabulary, tokens: np.ndarray, shape: Shape) -> list[Array]:
        padded = _padded(vocabulary, tokens, shape)
        with jax.set_mesh(self.context):
            return _outputs(self.traced, self.params, self._split(padded))[1]

    def read(
        self, vocabulary: Vocabulary, tokens: np.ndarray, shape: Shape, first: int | None
    ) -> Answer:
        (rows, length), padded = tokens.shape, _padded(vocabulary, tokens, shape)
        with jax.set_mesh(self.context):
            if vocabulary.size > _NARROW or not self.devices.on_cpu:
                fixed = (self.traced, vocabulary, first)
                return _read(*fixed, self.params, self._split(padded), np.int32(length - 1))
            logits, layers = _outputs(self.traced, self.params, self._split(padded))
        outputs = logits, layers[-1] if layers else None
        real = jax.tree.map(lambda part: to_host(part)[:rows, :length], outputs)
        return _on_host(vocabulary, *real, length - 1, first)

    def init_cache(self, rows: int) -> Cache:
        """Placed as `step` leaves it, so that one compilation serves every level."""
        cache = super().init_cache(rows)
        if not self.devices.mesh.are_all_axes_auto:
            return cache
        alone = self.devices.mesh.size == 1
        return self.devices.replicate(cache) if alone else self.devices.split(cache)

    def step(
        self, vocabulary: Vocabulary, caches: Caches, rows: np.ndarray, tokens: np.ndarray
    ) -> tuple[Answer, Cache]:
        assert self.stepper
        fixed = (self.traced, vocabulary, self.devices, self.stepper.step)
        step = _step_on_cpu if self.devices.on_cpu else _step_elsewhere
        with jax.set_mesh(self.context):
            return step(*fixed, self.params, caches, self._split(rows), self._split(tokens))

    def _split(self, rows: np.ndarray) -> Array:
        alone = self.devices.mesh.size == 1 and self.devices.mesh.devices.flat[0].id == 0
        return rows if alone else self.devices.split(rows)  # jit copies to one device faster.


def _padded(vocabulary: Vocabulary, tokens: np.ndarray, shape: Shape) -> np.ndarray:
    padded = np.full(shape, vocabulary.ids[0], np.int32)
    padded[:, : tokens.shape[1]] = tokens[0]
    padded[: len(tokens), : tokens.shape[1]] = tokens
    return padded


def _on_host(*arguments: Any) -> Answer:
    with np.errstate(invalid="ignore", over="ignore"):
        return answer(np, *arguments)


def _with_time_axis(output: Any, tokens: Array) -> list[Array]:
    return [None if part is None else part[:, None] for part in split_output(output, tokens.shape)]


def _divided(cache: Cache, devices: Devices) -> Cache:
    if devices.mesh.size == 1 or not devices.mesh.are_all_axes_auto:
        return cache
    return jax.lax.with_sharding_constraint(cache, devices.rows)


# `traced` is a static argument of each, so that one is compiled anew when something that the
# model reads from outside changes, and not when only its parameters do.


@functools.partial(jax.jit, static_argnums=0, compiler_options=QUICKLY)
def _outputs(traced: Traced, params: Any, tokens: Array) -> tuple[Array, list[Array]]:
    return split_layers(traced.function(params, tokens), tokens.shape)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), compiler_options=REPRODUCIBLE)
def _read(
    traced: Traced, vocabulary: Vocabulary, first: int | None, params: Any, tokens: Array, at: Array
) -> Answer:
    logits, features = split_output(traced.function(params, tokens), tokens.shape)
    return answer(jnp, vocabulary, logits, features, at, first)


def _step(
    traced: Traced,
    vocabulary: Vocabulary,
    devices: Devices,
    step: Callable[..., Any],
    params: Any,
    caches: Caches,
    rows: Array,
    tokens: Array,
) -> tuple[Answer, Cache]:
    def gathered(first: Array, second: Array) -> Array:
        return jnp.concatenate([first, second]).at[rows].get(mode="promise_in_bounds")

    output, cache = step(params, _divided(jax.tree.map(gathered, *caches), devices), tokens)
    logits, features = _with_time_axis(output, tokens)
    return answer(jnp, vocabulary, logits, features, 0), _divided(cache, devices)


_step_on_cpu, _step_elsewhere = (
    jax.jit(_step, static_argnums=(0, 1, 2, 3), compiler_options=options)
    for options in (QUICKLY, REPRODUCIBLE)
)
