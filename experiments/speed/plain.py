"""Plain JAX: the first two stages of the paper's method as usually written, and a wide model."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.models.tokens import END, START

_POSITIONS = 16
_RANK = 32
_STOPPING = 0.25


def sample_and_cluster(
    params: Any, apply_fn: Callable[..., Any], context: Any, count: int, k: int
) -> int:
    """Draws `count` strings, and clusters the features of all their prefixes. Returns how many."""
    from sklearn.cluster import KMeans

    features, live = sample(jax.random.key(0), params, apply_fn, count, context - 1)[1:]
    points = np.asarray(features)[np.asarray(live)]
    return len(KMeans(k, random_state=0).fit(points).labels_)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def sample(
    key: jax.Array, params: Any, apply_fn: Callable[..., Any], count: int, length: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Tokens [B, T], features [B, T, D], and [B, T] bool: which positions are prefixes.

    The loop has one shape, so each step reads whole rows. It ends once every string has.
    """

    def step(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        position, tokens, features, live, going = carry
        logits, hidden = (part[:, position] for part in apply_fn(params, tokens))
        drawn = jax.random.categorical(jax.random.fold_in(key, position), logits)
        return (
            position + 1,
            tokens.at[:, position + 1].set(jnp.where(going, drawn, END), mode="drop"),
            features.at[:, position].set(hidden),
            live.at[:, position].set(going),
            going & (drawn != END),
        )

    tokens = jnp.full((count, length), END).at[:, 0].set(START)
    features = jnp.zeros_like(jax.eval_shape(apply_fn, params, tokens)[1])
    flags = (jnp.zeros((count, length), bool), jnp.ones(count, bool))
    start: tuple[jax.Array, ...] = (jnp.array(0), tokens, features, *flags)
    done = jax.lax.while_loop(lambda carry: (carry[0] < length) & carry[-1].any(), step, start)
    return done[1], done[2], done[3]


def wide_params(tokens: int, width: int) -> dict[str, jax.Array]:
    """Random weights, under which tokens follow Zipf's law and a quarter of the steps stop."""
    rng = np.random.default_rng(0)
    odds = 1 / np.arange(1.0, tokens + 1)
    odds[END] = odds[2:].sum() * _STOPPING / (1 - _STOPPING)
    odds[START] = 1e-9
    shapes = {
        "embed": (tokens, width),
        "positions": (_POSITIONS, width),
        "mix": (width, width),
        "head": (_RANK, tokens),
    }
    params = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return jax.device_put(params | {"bias": np.log(odds).astype(np.float32)})


def wide_apply(params: Any, tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One causal layer. The head reads few of the features, which saves time and not logits."""
    width = len(params["mix"])
    read = params["embed"][tokens] + params["positions"][: tokens.shape[1]]
    features = jnp.tanh(read.cumsum(axis=1) @ params["mix"] / width**0.5)
    return features[..., :_RANK] * (0.5 / _RANK**0.5) @ params["head"] + params["bias"], features
