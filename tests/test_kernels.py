import collections
import itertools

import jax.numpy as jnp
import numpy as np
import pytest

from lamfa_jax import DFA, LanguageModel
from lamfa_jax.kernels import sampler
from lamfa_jax.kernels.counts import count_transitions
from lamfa_jax.kernels.kmeans import kmeans, nearest_centers, update_centers
from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.teachers import teacher as teacher_module
from lamfa_jax.teachers.inspection import make_teacher
from lamfa_jax.teachers.vocabulary import OMITTED, resolve_framing
from tests.playing import names, step_probs, table_model, walk_tables

PARITY = DFA.from_regex("(1|01*0)*")


def teacher_of(apply_fn, params=None, symbols=None, max_len=30, prompt=()):
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    framing = resolve_framing(model, OMITTED, OMITTED, prompt)
    return make_teacher(params, apply_fn, symbols, framing, max_len)


def draw(teacher, n, seed=0, max_nodes=10**6):
    return sample_tree(np.random.default_rng(seed), teacher, n, max_nodes=max_nodes)


def recurrent_model(jittable=True):
    """A small random network, written once as `apply` and once as `step`."""
    rng = np.random.default_rng(0)
    params = {
        k: rng.normal(size=s).astype("f")
        for k, s in {"e": (5, 4), "w": (4, 4), "o": (4, 5)}.items()
    }
    xp = jnp if jittable else np

    def step(p, hidden, tokens):
        hidden = xp.tanh(p["e"][tokens] + hidden @ p["w"])
        return (hidden @ p["o"] / 3, hidden), hidden

    def apply(p, tokens):
        hidden, outputs = xp.zeros((len(tokens), 4), "f"), []
        for t in range(tokens.shape[1]):
            output, hidden = step(p, hidden, tokens[:, t])
            outputs.append(output)
        return tuple(xp.stack(part, axis=1) for part in zip(*outputs, strict=True))

    common = {"symbols": [None, None, *"abc"], "bos_id": 1, "eos_id": 0, "jittable": jittable}
    stepping = {"init_cache": lambda p, n: xp.zeros((n, 4), "f"), "step": step}
    return params, LanguageModel(apply, **common), LanguageModel(apply, **common, **stepping)


def test_sampled_frequencies_match_the_model():
    model = table_model(*walk_tables(PARITY, floor=0))
    tree = draw(teacher_of(model, symbols=names(PARITY)), 100_000).tree
    seen = {"".join(map(str, tree.word(u))): tree.ends[u] for u in range(200)}
    for word in ("".join(w) for n in range(5) for w in itertools.product("01", repeat=n)):
        p = step_probs(model, names(PARITY), word).prod()
        assert abs(seen[word] - p) <= 4 * np.sqrt(p / 100_000), word


def test_each_distinct_prefix_is_one_node_and_no_string_is_lost():
    teacher = teacher_of(table_model(*walk_tables(PARITY)), max_len=6)
    sample = draw(teacher, 5_000)
    tree = sample.tree
    assert len({tree.word(u) for u in range(len(tree))}) == len(tree)
    assert tree.depth.max() == 6
    assert 0.1 < sample.truncated < 0.5
    assert tree.ends.sum() + sample.truncated == pytest.approx(1)


@pytest.mark.parametrize("jittable", [True, False])
@pytest.mark.parametrize("cache_bytes", [sampler.MAX_CACHE_BYTES, 2_000])
def test_a_carried_cache_gives_what_rereading_gives(monkeypatch, jittable, cache_bytes):
    monkeypatch.setattr(sampler, "MAX_CACHE_BYTES", cache_bytes)
    params, plain, stepping = recurrent_model(jittable)
    tree = draw(teacher_of(stepping, params, max_len=8, prompt=(3, 2)), 20_000).tree
    assert np.bincount(tree.depth).max() > 2 * teacher_module.LARGE_BATCH
    for node in np.random.default_rng(0).choice(len(tree), 25):
        tokens = np.array([[1, 3, 2, *(symbol + 2 for symbol in tree.word(node))]])
        logits, features = (np.asarray(part)[0, -1] for part in plain(params, tokens))
        probs = np.exp(logits) / np.exp(logits).sum()
        np.testing.assert_allclose(tree.probs[node], probs[[2, 3, 4, 0]], atol=1e-4)
        np.testing.assert_allclose(tree.features[node], features, atol=1e-3)


def test_a_second_sample_compiles_nothing():
    params, plain, _ = recurrent_model()
    draw(teacher_of(plain, params, max_len=8), 2_000)
    compiled = teacher_module._jitted_apply._cache_size()
    draw(teacher_of(plain, {k: v * 0.9 for k, v in params.items()}, max_len=8), 2_000, seed=1)
    assert teacher_module._jitted_apply._cache_size() == compiled


def test_a_node_budget_holds_and_keeps_the_lengths_unbiased():
    teacher = teacher_of(table_model([[0] * 4], [[0.1, 0, 0.45, 0.45]]))
    sample = draw(teacher, 10_000, max_nodes=4_000)
    assert sample.out_of_nodes
    assert len(sample.tree) <= 4_000
    assert sample.tree.visits[sample.tree.depth == 12].sum() == pytest.approx(0.9**12, rel=0.2)


def test_thinning_keeps_sums():
    tree = draw(teacher_of(table_model([[0] * 4], [[0.1, 0, 0.45, 0.45]])), 5_000).tree
    thin = tree.thinned(np.random.default_rng(0), len(tree) // 4)
    assert len(thin) < 0.3 * len(tree)
    assert thin.visits.sum() == pytest.approx(tree.visits.sum(), rel=0.03)


def same_partition(ours, theirs):
    return len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def test_kmeans_finds_blobs_and_their_weighted_means():
    rng = np.random.default_rng(0)
    truth, weights = rng.integers(5, size=600), rng.random(600) + 0.1
    points = 20 * np.eye(5)[truth] + rng.normal(size=(600, 5))
    found = kmeans(0, points, weights, 5)
    assert same_partition(found.labels, truth)
    for label, center in enumerate(found.centers):
        members = found.labels == label
        np.testing.assert_allclose(
            center, np.average(points[members], 0, weights[members]), atol=1e-3
        )
    distances = ((points - found.centers[found.labels]) ** 2).sum(axis=1)
    assert found.inertia == pytest.approx(weights @ distances, rel=1e-3)


def test_nearest_centers_match_brute_force():
    rng = np.random.default_rng(0)
    points, centers = 1_000 + rng.normal(size=(9_000, 5)), 1_000 + rng.normal(size=(7, 5))
    expected = ((points[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(nearest_centers(points, centers), expected)


def test_sums_over_many_light_nodes_keep_their_precision():
    rows, weights = np.full((10**6, 1), 0.3, np.float32), np.full(10**6, 1e-5)
    assert sum_rows(np.zeros(10**6, int), rows, 1, weights).item() == pytest.approx(3, rel=1e-6)


def test_more_clusters_than_distinct_points():
    truth = np.arange(70) % 7
    found = kmeans(0, np.random.default_rng(0).normal(size=(7, 5))[truth], np.ones(70), 50)
    assert same_partition(found.labels, truth)
    assert found.centers.shape == (7, 5)
    assert np.isfinite(found.centers).all()


def test_close_clusters_far_from_the_origin():
    truth = np.arange(200) % 2
    noise = np.random.default_rng(0).normal(size=(200, 5)) * 0.001
    points = (10_000 + 0.01 * truth[:, None] + noise).astype(np.float32)
    assert same_partition(kmeans(0, points, np.ones(200), 2).labels, truth)


def test_an_empty_cluster_moves_to_the_worst_served_point():
    points = jnp.array([[0.0], [1.0], [11.0]])
    centers = update_centers(
        points, jnp.ones(3), jnp.zeros(3, int), jnp.array([[0.0], [99.0]]), jnp.ones(2, bool)
    )
    np.testing.assert_allclose(centers, [[4.0], [11.0]], rtol=1e-6)


def test_counts_match_a_loop():
    rng = np.random.default_rng(0)
    moves, weights = rng.integers([[5], [3], [5]], size=(3, 300)), rng.integers(1, 9, 300)
    expected = collections.Counter()
    for move, weight in zip(map(tuple, moves.T), weights, strict=True):
        expected[move] += weight
    counts = count_transitions(*moves, weights, num_clusters=5, num_symbols=3)
    assert counts.shape == (5, 3, 5)
    assert all(counts[move] == expected[move] for move in np.ndindex(5, 3, 5))


@pytest.mark.parametrize(
    ("index", "clusters", "message"), [(-1, 5, "indices"), (5, 5, "indices"), (0, 50_000, "cells")]
)
def test_counts_refuse_what_jax_would_wrap_or_drop(index, clusters, message):
    zero = np.zeros(1, int)
    with pytest.raises(ValueError, match=message):
        count_transitions(
            zero + index, zero, zero, zero + 1.0, num_clusters=clusters, num_symbols=3
        )
