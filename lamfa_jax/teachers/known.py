"""A known automaton that plays the network, so that extraction can be tested without training."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.teachers.language_model import LanguageModel

EOS_ID, BOS_ID = 0, 1


def uniform_walk(dfa: DFA) -> PDFA:
    """Each state picks evenly among its live edges, and stopping if it accepts."""
    allowed = dfa.allowed
    weights = allowed | ~allowed.any(axis=1, keepdims=True)  # After a forbidden step, anything.
    return PDFA(dfa.symbols, dfa.delta, weights / weights.sum(axis=1, keepdims=True), allowed)


def play(
    automaton: DFA | PDFA, *, floor: float = 1e-5, jitter: float = 0.05, seed: int = 0
) -> tuple[dict[str, Any], LanguageModel]:
    """`(params, apply_fn)` of a model that returns logits alone.

    No token's probability is below `floor`. Each logit gets Gaussian noise of
    standard deviation `jitter`, which is a fixed function of the whole prefix.
    """
    pdfa = uniform_walk(automaton) if isinstance(automaton, DFA) else automaton
    states = np.arange(pdfa.num_states)
    probs = np.column_stack([pdfa.probs[:, -1], np.zeros(len(states)), pdfa.probs[:, :-1]])
    with np.errstate(divide="ignore"):
        logits = np.log(np.maximum(probs, floor))
    params = {
        "delta": np.column_stack([states, np.zeros_like(states), pdfa.delta]).astype(np.int32),
        "logits": logits.astype(np.float32),
        "jitter": np.float32(jitter),
        "seed": np.uint32(seed),
    }
    return params, _model(pdfa.symbols)


@functools.cache
def _model(symbols: tuple[str, ...]) -> LanguageModel:
    return LanguageModel(_apply, symbols=(None, None, *symbols), bos_id=BOS_ID, eos_id=EOS_ID)


def _apply(params: dict[str, Any], tokens: jax.Array) -> jax.Array:
    delta, logits = jnp.asarray(params["delta"]), jnp.asarray(params["logits"])

    def read(carry: tuple[jax.Array, jax.Array], token: jax.Array) -> tuple[Any, Any]:
        state, digest = carry
        carry = delta[state, token], _mix(digest + token.astype(jnp.uint32) + 1)
        return carry, carry

    start = jnp.zeros(len(tokens), jnp.int32), jnp.full(len(tokens), params["seed"], jnp.uint32)
    _, (states, digests) = jax.lax.scan(read, start, tokens.T)
    bits = _mix(digests.T[..., None] ^ _mix(jnp.arange(1, logits.shape[1] + 1, dtype=jnp.uint32)))
    noise = np.sqrt(2) * jax.lax.erf_inv(((bits >> 9) + 0.5) / 2**22 - 1)
    return logits[states.T] + params["jitter"] * noise


def _mix(bits: jax.Array) -> jax.Array:
    """Scrambles 32-bit integers by xor-shifts and odd multipliers."""
    for multiplier in (0x9E3779B1, 0x85EBCA77):
        bits = (bits ^ (bits >> 15)) * np.uint32(multiplier)
    return bits ^ (bits >> 14)
