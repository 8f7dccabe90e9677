"""The networks: their sizes, their cells against Flax's own, and `step` against `apply`."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from lamfa_jax.models.config import ModelConfig
from lamfa_jax.models.networks import Architecture, count_params, init_params, language_model

SMALL = {
    "lstm": ModelConfig("lstm", layers=2),
    "gru": ModelConfig("gru"),
    "gpt": ModelConfig("gpt_tiny", layers=2),
}
TOKENS = np.array([[1, 2, 3, 3, 2, 4, 2], [1, 4, 4, 1, 2, 3, 3]], np.int32)


def build(config):
    architecture = Architecture.of(config, "abc", max_len=5)
    return init_params(jax.random.key(0), architecture), language_model(architecture)


def shapes(name, vocab_size, max_len):
    architecture = Architecture.of(ModelConfig(name), "0123456789/?"[: vocab_size - 2], max_len)
    return jax.eval_shape(lambda: init_params(jax.random.key(0), architecture))["params"]


@pytest.mark.parametrize(
    ("name", "vocab_size", "max_len", "expected"),
    [("gpt_tiny", 14, 10, 678), ("gpt_nano", 14, 10, 86_160), ("gpt_tiny", 4, 88, 1_086)],
)
def test_gpts_have_the_papers_sizes(name, vocab_size, max_len, expected):
    layers = shapes(name, vocab_size, max_len)
    assert count_params(layers) - count_params(layers["head"]) == expected


def test_the_lstm_has_about_the_papers_size():
    assert count_params(shapes("lstm", 14, 10)) == pytest.approx(500, abs=10)


@pytest.mark.parametrize("family", SMALL)
def test_step_agrees_with_apply(family):
    params, model = build(SMALL[family])
    logits, features = model(params, TOKENS)
    cache = model.init_cache(params, 2)
    for time in range(TOKENS.shape[1]):
        assert {len(leaf) for leaf in jax.tree.leaves(cache)} == {2}
        output, cache = model.step(params, cache, TOKENS[:, time])
        np.testing.assert_allclose(output[0], logits[:, time], atol=1e-4)
        np.testing.assert_allclose(output[1], features[:, time], atol=1e-4)
    head = params["params"]["head"]
    np.testing.assert_allclose(features @ head["kernel"] + head.get("bias", 0), logits, atol=1e-4)
    # The second row starts afresh at its second start token.
    np.testing.assert_allclose(logits[1, 3:], logits[0, :4], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "cell", "gates"), [("lstm", nn.LSTMCell(6), "ifgo"), ("gru", nn.GRUCell(6), "rzn")]
)
def test_cells_match_flax(name, cell, gates):
    params, model = build(ModelConfig(name))
    layer = params["params"]["layer_0"]
    inputs = params["params"]["embed"]["embedding"][TOKENS[:1]]
    theirs = jax.tree.map(np.array, nn.RNN(cell).init(jax.random.key(0), inputs))
    for side, kernel in (("i", layer["input"]["kernel"]), ("h", layer["recurrent_kernel"])):
        for gate, part in zip(gates, np.split(kernel, len(gates), axis=1), strict=True):
            theirs["params"]["cell"][side + gate]["kernel"] = part
    expected = nn.RNN(cell).apply(theirs, inputs)
    np.testing.assert_allclose(model(params, TOKENS)[1][:1], expected, atol=1e-4)


def test_a_gpt_never_reuses_its_last_position():
    params, model = build(SMALL["gpt"])
    with pytest.raises(ValueError, match="7 positions"):
        model(params, np.full((1, 8), 2))
    full = model.init_cache(params, 2)._replace(position=np.array([6, 7], np.int32))
    (logits, _), _ = model.step(params, full, TOKENS[:, 1])
    assert np.isfinite(logits[0]).all() and np.isnan(logits[1]).all()


def test_equal_configs_share_one_model():
    assert build(ModelConfig("gru"))[1] is build(ModelConfig("gru", width=6))[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "gpt"}, "lstm, gru, gpt_tiny, gpt_nano"),
        ({"name": "lstm", "heads": 2}, "only to GPTs"),
        ({"width": 50}, "multiple of 3"),
        ({"layers": 0}, "layers"),
    ],
)
def test_bad_sizes_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        ModelConfig(**arguments)
