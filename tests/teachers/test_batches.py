"""What the model is asked: batch sizes, memory, and answers that are not asked for twice."""

import jax
import numpy as np
import pytest

from lamfa_jax import DFA, LanguageModel, extract_dfa
from lamfa_jax.kernels import levels
from lamfa_jax.kernels.sampler import sample_tree
from lamfa_jax.learners import examiner
from lamfa_jax.learners.cut import Cut
from lamfa_jax.learners.probes import Words
from lamfa_jax.learners.recall import Recall
from lamfa_jax.learners.rule import Rule
from lamfa_jax.teachers import runners
from lamfa_jax.teachers import teacher as teacher_module
from tests.kernels.test_sampler import PARITY, draw, recurrent_model, teacher_of
from tests.playing import names, step_probs, table_model, walk_tables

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


def test_a_cache_is_stepped_in_one_shape_and_nothing_is_copied_inside_a_level(monkeypatch):
    params, _, stepping = recurrent_model()
    teacher, events = teacher_of(stepping, params, max_len=8), []
    step, to_host, before = teacher.step, teacher_module.to_host, runners._step._cache_size()
    teacher.step = lambda *arguments: events.append("s") or step(*arguments)
    monkeypatch.setattr(teacher_module, "to_host", lambda x: events.append("c") or to_host(x))
    tree = draw(teacher, 20_000).tree
    assert events.count("s") > len(tree.levels) + 4
    assert "".join(events).count("sc") == len(tree.levels) + 1
    draw(teacher_of(stepping, {k: v * 0.9 for k, v in params.items()}, max_len=8), 50, seed=1)
    assert runners._step._cache_size() == before + 1


@pytest.mark.parametrize("cached_rows", [0, 30, 500])
def test_a_known_tree_saves_calls_and_changes_nothing(monkeypatch, cached_rows):
    params, _, stepping = recurrent_model(jittable=False)
    teacher = teacher_of(stepping, params, max_len=7)
    monkeypatch.setattr(levels, "MAX_CACHE_BYTES", cached_rows * teacher.cache_bytes)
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


def test_recalled_answers_are_the_model_s_own():
    dfa = DFA.from_regex("(ab|c)*b?")
    model = table_model(*walk_tables(dfa))
    teacher, rng = teacher_of(model, symbols=names(dfa)), np.random.default_rng(0)
    recall = Recall(teacher, draw(teacher, 10).tree)
    words = [tuple(rng.choice(3, rng.integers(7), p=[0.2, 0.2, 0.6]).tolist()) for _ in range(300)]
    whole, before = Words.of([(*word, 3) for word in words], 99), teacher.tokens_read
    along = recall.along(whole.symbols, whole.lengths - 1, 0.01)
    after = recall.after(Words.of(words, 99))
    assert before < teacher.tokens_read < recall.tokens_asked
    assert recall.tokens_asked >= before + 2 * whole.lengths.sum()
    for word, taken, following in zip(words, along, after, strict=True):
        steps = step_probs(model, names(dfa), [dfa.symbols[symbol] for symbol in word])
        until = np.append(steps[:-1] <= 0.01, True).argmax() + 1
        np.testing.assert_allclose(taken[:until], steps[:until], rtol=1e-4)
        assert following[-1] == pytest.approx(steps[-1], rel=1e-4)


@pytest.mark.parametrize("kind", ["sweep", "walks"])
def test_reading_the_starts_of_words_first_finds_the_same_conflicts_for_less(monkeypatch, kind):
    """The rule allows every word, and the model no word with four 1s in a row."""
    dfa = DFA.from_regex("(0|10|110|1110)*1{0,3}")
    ids = {"symbols": names(dfa), "bos_id": 1, "eos_id": 0, "flops_per_token": 1e5}
    model = LanguageModel(table_model(*walk_tables(dfa)), **ids)
    rule = Rule(np.zeros((1, 2), int), np.ones((1, 3), bool), endless=False)
    found, costs = [], []
    for previews in (examiner._PREVIEWS, (999,)):
        monkeypatch.setattr(examiner, "_PREVIEWS", previews)
        teacher = teacher_of(model, max_len=88)
        asker = examiner.Examiner(np.random.default_rng(0), teacher, Cut(0.01), bool)
        found.append(getattr(asker, kind)(rule))
        costs.append(teacher.tokens_read)
    assert found[0].conflicts == found[1].conflicts != []
    np.testing.assert_array_equal(found[0].first_conflict, found[1].first_conflict)
    assert costs[0] < costs[1]
