import itertools

import numpy as np
import pytest

from lamfa_jax.kernels import levels
from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.teachers import batching
from tests.playing import names, step_probs, table_model, walk_tables
from tests.teachers.teaching import PARITY, compilations, draw, recurrent_model, teacher_of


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
@pytest.mark.parametrize("fits", [True, False])
def test_a_carried_cache_gives_what_rereading_gives(jittable, fits):
    params, plain, stepping = recurrent_model(
        jittable, 1 if fits else levels.MAX_CACHE_BYTES // 128
    )
    tree = draw(teacher_of(stepping, params, max_len=8, prompt=(3, 2)), 20_000).tree
    assert np.bincount(tree.depth).max() > 2 * batching.LARGE_BATCH
    for node in np.random.default_rng(0).choice(len(tree), 25):
        tokens = np.array([[1, 3, 2, *(symbol + 2 for symbol in tree.word(node))]])
        logits, features = (np.asarray(part)[0, -1] for part in plain(params, tokens))
        probs = np.exp(logits) / np.exp(logits).sum()
        np.testing.assert_allclose(tree.probs[node], probs[[2, 3, 4, 0]], atol=1e-4)
        np.testing.assert_allclose(tree.features[node], features, atol=1e-3)


def test_a_second_sample_compiles_nothing():
    params, plain, _ = recurrent_model()
    draw(teacher_of(plain, params, max_len=8), 2_000)
    with compilations() as compiled:
        draw(teacher_of(plain, {k: v * 0.9 for k, v in params.items()}, max_len=8), 2_000, seed=1)
    assert not compiled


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


def test_sums_over_many_light_nodes_keep_their_precision():
    rows, weights = np.full((10**6, 1), 0.3, np.float32), np.full(10**6, 1e-5)
    assert sum_rows(np.zeros(10**6, int), rows, 1, weights).item() == pytest.approx(3, rel=1e-6)
