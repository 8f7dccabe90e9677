"""The speed benchmark's peers do the work that we do, and its figures mean what they say."""

import pathlib

import jax
import numpy as np
import pytest
from sklearn.cluster import KMeans

from experiments import pages
from experiments.speed import measuring, ours, peers, plain, tables
from lamfa_jax.models.networks import Architecture, init_params, language_model
from tests.playing import step_probs

SHAPE = Architecture("gpt", width=4, layers=1, heads=2, context=5, symbols=("a",))


@pytest.fixture(scope="module")
def network():
    shapes = jax.eval_shape(lambda: init_params(jax.random.key(0), SHAPE))
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.7, leaf.shape).astype("f"), shapes)
    return params, language_model(SHAPE)


def assert_drawn_from(network, words):
    """`words` are rows of token ids, padded with the end token."""
    params, model = network
    p = step_probs(model, model.symbols, "aaa", params)
    for length, expected in enumerate(np.cumprod(p[:3]), 1):
        seen = (words[:, :length] == 2).all(axis=1).mean()
        assert abs(seen - expected) <= 4 * np.sqrt(expected / len(words))
    assert not (words * (np.cumsum(words == 0, axis=1) > 0)).any()


def test_the_pytorch_loop_samples_from_our_network(network):
    pytest.importorskip("torch")
    from experiments.speed.torch_gpt import TorchGPT, sample

    params, model = network
    words, features = sample(TorchGPT(params, heads=2), 2_500, 3)
    assert_drawn_from(network, words.numpy())
    assert len(features) == 2_500 + np.count_nonzero(words[:, :3])
    tokens = np.array([[1, 2, 2, 2]], np.int32)
    logits = np.asarray(model(params, tokens)[0])
    assert peers.torch_sampling(peers.Weights(params, 2, 3, tokens, logits), 5, 0).prefixes >= 5
    with pytest.raises(ValueError, match="another model"):
        peers.torch_sampling(peers.Weights(params, 1, 3, tokens, logits), 5, 0)


def test_the_jitted_loop_samples_from_our_network(network):
    params, model = network
    tokens, features, live = map(np.asarray, plain.sample(jax.random.key(0), *network, 2_500, 4))
    assert_drawn_from(network, tokens[:, 1:])
    np.testing.assert_array_equal(live, tokens != 0)
    longest = tokens.sum(axis=1).argmax()
    expected = np.asarray(model(params, tokens[longest][None])[1])[0]
    np.testing.assert_allclose(features[longest], expected, atol=1e-4)


def test_inertia_is_scikit_learns():
    points = np.random.default_rng(0).normal(size=(200, 3))
    found = KMeans(4, tol=0, random_state=0).fit(points)
    assert tables.inertia(points, found.labels_) == pytest.approx(found.inertia_)


def test_compiling_is_counted_apart_and_only_in_the_first_call():
    double = jax.jit(lambda x: x * 2)
    cold, value = measuring.measure(lambda: int(double(21)), 2)
    warm, _ = measuring.measure(lambda: int(double(21)), 0)
    assert value == 42 and len(cold.runs) >= 2 and warm.runs == ()
    assert 0 == warm.compiling < cold.compiling < cold.first


def test_jobs_take_turns_and_their_warm_runs_are_pooled(monkeypatch):
    calls = []

    def job(name):
        calls.append(name)
        return ours.Extracted(measuring.Timing(len(calls), 0, (len(calls),), len(calls)), {}, name)

    monkeypatch.setattr(measuring, "isolated", lambda job, *args: job(*args))
    found = measuring.in_turns({"a": (job, "a"), "b": (job, "b")})
    assert calls == ["a", "b"] * 3
    assert found["b"] == ours.Extracted(measuring.Timing(2, 0, (2, 4, 6), 6), {}, "b")


def test_a_job_is_not_charged_with_the_memory_of_its_parent():
    assert 0 < measuring.isolated(measuring.peak_memory) < measuring.peak_memory() / 2


def test_the_page_has_a_region_for_each_table(tmp_path):
    page = tmp_path / "speed.md"
    page.write_bytes((pathlib.Path(__file__).parent.parent / "docs/speed.md").read_bytes())
    pages.rewrite_regions(page, {name: f"Figures of {name}." for name in tables.TABLES})
    text = page.read_text("utf-8")
    assert text.count("Figures of") == text.count("<!-- begin") == len(tables.TABLES)
    assert "| target |" not in text and "## Method" in text
    with pytest.raises(ValueError, match="must hold the lines"):
        pages.rewrite_regions(page, {"machine": "Other figures.", "missing": ""})
    assert page.read_text("utf-8") == text
