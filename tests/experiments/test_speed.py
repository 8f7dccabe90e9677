"""The speed benchmark's peers do the work that we do, and its figures mean what they say."""

from functools import partial

import jax
import numpy as np
import pytest
from sklearn.cluster import KMeans

from experiments import markdown, program
from experiments.speed import commands, measuring, peers, plain
from lamfa_jax.models.networks import Architecture, init_params, language_model
from tests.experiments.jobs import logging_job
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
    from experiments.speed.torch_gpt import TorchGPT, sample, sampling

    params, model = network
    words, features = sample(TorchGPT(params, heads=2), 2_500, 3)
    assert_drawn_from(network, words.numpy())
    assert len(features) == 2_500 + np.count_nonzero(words[:, :3])
    tokens = np.array([[1, 2, 2, 2]], np.int32)
    logits = np.asarray(model(params, tokens)[0])
    assert len(sampling(params, 2, 3, tokens, logits, 5).run()) >= 5
    with pytest.raises(ValueError, match="another model"):
        sampling(params, 1, 3, tokens, logits, 5)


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
    assert peers.inertia(points, found.labels_) == pytest.approx(found.inertia_)


def test_compiling_is_counted_only_in_the_first_call():
    double = jax.jit(lambda x: x * 2)
    job = partial(measuring.Work, lambda: int(double(21)), str)
    cold, warm = measuring.measure(job, 2), measuring.measure(job, 0)
    assert cold.result == "42" and len(cold.warm) >= 2 and warm.warm == []
    assert 0 == warm.compiling < cold.compiling


def test_jobs_take_turns(tmp_path):
    jobs = {name: partial(logging_job, tmp_path / "log", name) for name in "ab"}
    assert [row[:2] for row in measuring.rows(jobs, 1, turns=2)] == [["a", "A"], ["b", "B"]]
    assert (tmp_path / "log").read_text() == "abab"


def test_a_job_is_not_charged_with_the_memory_of_its_parent():
    assert 0 < measuring.isolated(program.peak_bytes) < program.peak_bytes() / 2


def test_a_command_is_that_of_the_version_that_is_named(tmp_path):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/__init__.py").touch()
    (tmp_path / "experiments/main.py").write_text("import sys; sys.exit(sys.argv[1] != '--own')")
    assert commands.lamfa_run(tmp_path, ["--own"], processes=2) > 0
    with pytest.raises(ValueError, match="failed"):
        commands.lamfa_run(tmp_path, ["--other"])
    seconds = iter([4, 1, 2, 3, 9, 2]).__next__
    rows = list(commands.rows({"old": seconds, "new": seconds}, turns=3))
    assert rows == [["old", "4 s (2 s – 9 s)", "1.00"], ["new", "2 s (1 s – 3 s)", "0.50"]]


def test_a_page_keeps_all_but_the_measured_regions(tmp_path):
    markdown.open_page(page := tmp_path / "speed.md", ["lloyd", "peak"])
    markdown.rewrite_page(page, {"lloyd": "Old \\1.", "peak": "Kept."})
    page.write_text("Prose.\n" + page.read_text())
    before = page.read_text()
    markdown.rewrite_page(page, {"lloyd": "New."})
    assert "Kept." in before and page.read_text() == before.replace("Old \\1.", "New.") != before
    with pytest.raises(ValueError, match="must hold the lines"):
        markdown.open_page(page, ["missing"])
