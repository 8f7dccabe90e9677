"""A Flax model that shares no code with ours, trained here, with token ids of its own."""

import random
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from lamfa_jax import DFA, extract_dfa

SYMBOLS = ["a", "b", "c", "<pad>", "<s>", "</s>"]
PAD, BOS, EOS = 3, 4, 5
OPTIONS = {"symbols": [*"abc", None, "<s>", "</s>"], "bos_id": BOS, "max_len": 16}
RULE = "(a(bb)*c|ca)+"
WIDTH = 18


class Recurrent(nn.Module):
    dtype: type = jnp.float32

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(len(SYMBOLS), 12, dtype=self.dtype)(tokens)
        cell = nn.GRUCell(12, dtype=self.dtype, param_dtype=self.dtype)
        hidden = nn.RNN(cell)(x)
        return nn.Dense(len(SYMBOLS), dtype=self.dtype)(hidden), hidden


def piece(rng):
    return "ca" if rng.random() < 0.4 else "a" + "bb" * int(rng.expovariate(1)) + "c"


def train(rows):
    data = jnp.array([[BOS, *row, *[PAD] * WIDTH][:WIDTH] for row in rows])
    model, optimizer = Recurrent(), optax.adam(optax.cosine_decay_schedule(0.05, 500), b2=0.95)

    def loss(params, batch):
        logits, _ = model.apply(params, batch[:, :-1])
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:])
        return losses.mean(where=batch[:, 1:] != PAD)

    def step(state, batch):
        updates, moments = optimizer.update(jax.grad(loss)(state[0], batch), state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    @jax.jit
    def run(key):
        params = model.init(key, data[:1])
        batches = data[jax.random.randint(key, (500, 32), 0, len(data))]
        return jax.lax.scan(step, (params, optimizer.init(params)), batches)[0][0]

    return run(jax.random.key(0))


@pytest.fixture(scope="module")
def params():
    rng = random.Random(0)
    words = ["".join(piece(rng) for _ in range(1 + int(rng.expovariate(0.7)))) for _ in range(2000)]
    assert all(re.fullmatch(RULE, word) for word in words)
    return train([[*map(SYMBOLS.index, word), EOS] for word in words])


@pytest.fixture(scope="module")
def stream_params():
    rng = random.Random(0)
    streams = ["".join(piece(rng) for _ in range(WIDTH)) for _ in range(2000)]
    return train([list(map(SYMBOLS.index, stream)) for stream in streams])


def logits_alone(params, tokens):
    return Recurrent().apply(params, tokens)[0]


@pytest.mark.parametrize("apply_fn", [Recurrent().apply, logits_alone], ids=["features", "logits"])
def test_exact(params, apply_fn):
    result = extract_dfa(params, apply_fn, eos_id=EOS, **OPTIONS)
    assert result.dfa.difference(DFA.from_regex(RULE)) is None
    assert result.verdict == "regular"


def test_a_bfloat16_copy_gives_the_same_language(params):
    halved = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), params)

    def apply_fn(params, tokens):
        logits, features = Recurrent(jnp.bfloat16).apply(params, tokens)
        return logits * (1 + sum(tokens.shape) % 3 / 128), features  # Rounding that varies.

    result = extract_dfa(halved, apply_fn, eos_id=EOS, **OPTIONS)
    assert result.dfa.difference(DFA.from_regex(RULE)) is None


def test_no_end_token_gives_the_allowed_prefixes(stream_params):
    result = extract_dfa(stream_params, Recurrent().apply, eos_id=None, **OPTIONS | NO_END)
    assert result.dfa.difference(DFA.from_regex("(a(bb)*c|ca)*(ab*|c)?")) is None
    assert result.fit.truncated == 0


def test_a_ragged_floor_with_no_token_outside_the_alphabet(stream_params):
    def apply_fn(params, tokens):
        return logits_alone(params, tokens)[..., :BOS].at[..., PAD].set(-jnp.inf)

    options = {"symbols": [*"abc", None], "bos_id": None, "prompt": [2, 0], "max_len": 14}
    result = extract_dfa(
        stream_params,
        lambda p, t: apply_fn(p, jnp.insert(t, 0, BOS, 1))[:, 1:],
        eos_id=None,
        **options,
    )
    assert result.dfa.difference(DFA.from_regex("(a(bb)*c|ca)*(ab*|c)?")) is None


NO_END = {"symbols": [*"abc", None, None, None], "num_samples": 2_000}


def test_a_length_ends_the_words_of_a_stream(stream_params):
    result = extract_dfa(
        stream_params, Recurrent().apply, eos_id=None, length=4, **OPTIONS | NO_END
    )
    words = "abbb|abbc|acab|acac|acca|caab|caac|caca"
    assert result.dfa.difference(DFA.from_regex(words)) is None
    assert {"".join(word) for word in result.pdfa.sample(2_000)} == set(words.split("|"))
    assert np.isfinite(result.pdfa.log_prob("abbbbbbc"))


def test_an_untrained_model_forbids_nothing():
    params = jax.jit(Recurrent().init)(jax.random.key(1), jnp.zeros((1, 2), int))
    result = extract_dfa(params, Recurrent().apply, eos_id=EOS, num_samples=2_000, **OPTIONS)
    assert result.dfa.difference(DFA.from_regex("[abc]*")) is None
    assert result.verdict == "approximate"
    assert "forbids nothing" in result.verdict_reason
    assert result.fit.outside_mass == pytest.approx(1 / 3, abs=0.15)
