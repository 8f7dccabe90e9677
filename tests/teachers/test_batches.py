"""What the model is asked: batch sizes, memory, and answers that are not asked for twice."""

import dataclasses
import os
import threading

import jax
import numpy as np
import pytest

from lamfa_jax import LanguageModel, extract_dfa
from lamfa_jax.devices import choose_devices
from lamfa_jax.kernels import levels
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.teachers import batching, runners
from lamfa_jax.threads import usable_threads
from tests.playing import names, table_model, walk_tables
from tests.teachers.teaching import PARITY, compilations, draw, recurrent_model, teacher_of

OUT_OF_MEMORY = [
    MemoryError(),
    jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes."),
    RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"),
]


def limited(apply_fn, room, error, seen):
    def apply(params, tokens):
        if len(tokens) > room:
            raise error
        output = apply_fn(params, tokens)
        seen.append(len(tokens))
        return output

    return apply


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_a_batch_that_runs_out_of_memory_is_halved(error):
    model, seen = table_model(*walk_tables(PARITY)), []
    options = {"symbols": names(PARITY), "max_len": 10}
    result = extract_dfa(None, limited(model, 40, error, seen), **options)
    assert 20 < max(seen) <= 40
    np.testing.assert_array_equal(result.pdfa.probs, extract_dfa(None, model, **options).pdfa.probs)


def test_a_jitted_step_that_runs_out_of_memory_gives_the_same_sample():
    params, plain, stepping = recurrent_model()

    def step(params, cache, tokens):
        raise OUT_OF_MEMORY[1]

    short = LanguageModel(
        limited(plain, 20, OUT_OF_MEMORY[1], []),
        **{name: getattr(stepping, name) for name in ("symbols", "bos_id", "eos_id", "init_cache")},
        step=step,
    )
    found, wanted = (draw(teacher_of(m, params, max_len=5), 500).tree for m in (short, plain))
    np.testing.assert_allclose(found.probs, wanted.probs, atol=1e-5)


def test_running_out_of_memory_on_one_row_is_an_error_that_says_so():
    teacher = teacher_of(table_model(*walk_tables(PARITY)))
    with pytest.raises(ValueError, match="out of memory on a batch of 1"):
        teacher.batcher.halve(MemoryError(), 1)
    with pytest.raises(KeyError):
        teacher.batcher.halve(KeyError("another fault"), 64)


def test_running_out_of_memory_in_the_first_trial_is_named():
    with pytest.raises(ValueError, match="ran out of memory on int32 tokens"):
        teacher_of(limited(None, 0, OUT_OF_MEMORY[1], []))


@pytest.mark.parametrize("jittable", [True, False])
def test_init_cache_is_not_jitted_and_its_arrays_need_not_suit_numpy(jittable):
    def init_cache(table, rows):
        return np.tile(np.asarray(table)[0], (rows, 1)), jax.random.split(jax.random.key(0), rows)

    model = LanguageModel(
        lambda table, tokens: table[tokens],
        **{"symbols": [None, None, "a"], "bos_id": 1, "eos_id": 0, "jittable": jittable},
        init_cache=init_cache,
        step=lambda table, cache, tokens: (table[tokens], cache),
    )
    teacher = teacher_of(model, np.zeros((3, 3), "f"), max_len=2)
    assert teacher.cache_bytes == 3 * 4 + 8
    np.testing.assert_allclose(draw(teacher, 100).tree.probs, 1 / 3, atol=1e-6)


def test_a_model_may_close_over_an_array_on_a_mesh_of_its_own():
    own = jax.NamedSharding(jax.make_mesh((1,), ("own",)), jax.P())
    table = jax.device_put(np.zeros((3, 3), "f"), own)
    apply = lambda scale, tokens: jax.nn.one_hot(tokens, 3) @ table * scale  # noqa: E731
    teacher = teacher_of(apply, np.float32(1), symbols=[None, None, "a"], max_len=2)
    assert isinstance(teacher.runner, runners.JittedRunner)


@pytest.mark.parametrize("batch_size", [1, 7, 2_000])
def test_batch_size_is_the_most_rows_in_a_call(batch_size):
    seen = []
    model = limited(table_model(*walk_tables(PARITY)), np.inf, None, seen)
    length = 14 if batch_size > 100 else 6
    result = extract_dfa(None, model, symbols=names(PARITY), max_len=length, batch_size=batch_size)
    assert max(seen) == batch_size
    assert result.dfa.difference(PARITY) is None


@pytest.mark.parametrize("bad", [{"batch_size": 0}, {"batch_size": 1.5}, {"mesh": "all"}])
def test_a_bad_batch_size_or_mesh_is_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must be"):
        extract_dfa(None, table_model(*walk_tables(PARITY)), **bad)


@pytest.mark.parametrize("cached_rows", [0, 12, 30])
def test_a_known_tree_saves_calls_and_changes_nothing(cached_rows):
    params, plain, stepping = recurrent_model(False, levels.MAX_CACHE_BYTES // max(cached_rows, 1))
    teacher = teacher_of(stepping if cached_rows else plain, params, max_len=7)
    known = draw(teacher, 2_000, seed=1).tree
    costs, trees = [], []
    for given in (None, known):
        before = teacher.tokens_read
        rng = np.random.default_rng(0)
        trees.append(sample_tree(rng, teacher, 2_000, max_nodes=10**6, known=given).tree)
        costs.append(teacher.tokens_read - before)
    assert costs[1] < 0.9 * costs[0]
    for name in ("parent", "symbol", "visits", "probs", "outside", "features"):
        np.testing.assert_allclose(getattr(trees[0], name), getattr(trees[1], name), atol=1e-5)


def test_a_cache_is_stepped_in_one_shape():
    params, _, stepping = recurrent_model()
    teachers = [
        teacher_of(stepping, {k: v * scale for k, v in params.items()}, max_len=8)
        for scale in (1, 0.9)
    ]
    with compilations() as compiled:
        tree, before = draw(teachers[0], 20_000).tree, teachers[1].calls
        draw(teachers[1], 50, seed=1)
    assert teachers[0].calls - before > len(tree.levels) + 4
    assert sum("step" in name for name in compiled) == 1


@pytest.mark.parametrize(("flops", "steps"), [(1e3, False), (1e8, True)])
def test_a_step_is_compiled_only_if_that_may_pay(flops, steps):
    params, _, stepping = recurrent_model()
    teacher = teacher_of(dataclasses.replace(stepping, flops_per_token=flops), params, max_len=4)
    with compilations() as compiled:
        sample_tree(np.random.default_rng(0), teacher, 100, max_nodes=10**6)
    assert any("step" in name for name in compiled) == steps


def test_the_context_of_a_plain_function_is_found_with_one_compilation():
    apply = lambda table, tokens: table[tokens] + table[: tokens.shape[1]]  # noqa: E731
    with compilations() as compiled:
        assert teacher_of(apply, np.eye(13, dtype="f"), max_len=None).max_len == 12
    assert len(compiled) == 1


@pytest.mark.parametrize("stepped", [False, True])
def test_batches_on_several_threads_give_what_one_thread_gives(monkeypatch, stepped):
    params, *models = recurrent_model()
    model, seen = dataclasses.replace(models[stepped], flops_per_token=2e5), []
    rng, original = np.random.default_rng(0), runners.JittedRunner._split
    words, lengths = rng.integers(3, size=(300, 7)), rng.integers(8, size=300)
    noting = lambda *args: seen.append(threading.get_ident()) or original(*args)  # noqa: E731
    monkeypatch.setattr(runners.JittedRunner, "_split", noting)
    found = []
    for count in (1, 3):
        monkeypatch.setattr(batching, "usable_threads", lambda devices, count=count: count)
        teacher = teacher_of(model, params, max_len=7)
        tree = draw(teacher, 3_000).tree
        found.append([tree.probs, tree.features, list(teacher.read(words, lengths)), teacher.calls])
        assert (len(set(seen)) > 1) == (count > 1)
    np.testing.assert_equal(*found)


@pytest.mark.filterwarnings("ignore:`with mesh")
def test_a_setting_of_the_caller_s_thread_keeps_the_work_in_it(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 1}, raising=False)
    devices = choose_devices(jax.sharding.Mesh(jax.devices("cpu")[:1], ("batch",)))
    assert usable_threads(devices) == 2
    with jax.set_mesh(None):  # As during an extraction.
        assert usable_threads(devices) == 2
    for setting in (jax.default_matmul_precision("bfloat16"), jax.enable_x64(True), devices.mesh):
        with setting:
            assert usable_threads(devices) == 1


def test_a_cheap_model_reads_words_of_any_number_and_length_in_one_shape():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(5, 5)).astype("f")
    expected = np.exp(table) / np.exp(table).sum(axis=1, keepdims=True)
    with compilations() as compiled:
        teacher = teacher_of(lambda table, tokens: table[tokens], table, max_len=40)
        draw(teacher, 500)
        for count in (1, 7, 33, 900):
            words, lengths = rng.integers(3, size=(count, 40)), rng.integers(41, size=count)
            found = {
                row: p
                for batch in teacher.read(words, lengths)
                for row, p in zip(*batch, strict=True)
            }
            assert sorted(found) == list(range(count))
            for row, probs in found.items():
                tokens = [1, *words[row, : lengths[row]] + 2]
                wanted = expected[tokens][:, [2, 3, 4, 0, 1]]
                np.testing.assert_allclose(probs[: len(tokens)], wanted, rtol=1e-5)
    assert len(compiled) == 1


def test_short_words_get_a_shape_of_their_own_once_that_pays():
    shapes = set()
    apply = lambda table, tokens: shapes.add(tokens.shape) or table[tokens]  # noqa: E731
    teacher = teacher_of(apply, np.zeros((3, 3), "f"), max_len=500)
    list(teacher.read(np.zeros((10, 4), int), np.full(10, 4)))
    assert shapes == {(1, 2), (32, 501)}  # The first is only traced.
    list(teacher.read(np.zeros((50_000, 4), int), np.full(50_000, 4)))
    assert (512, 9) in shapes
