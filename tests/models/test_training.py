"""Training, and its packed loss against a plain one that scores each word alone."""

import collections
import dataclasses
import itertools
import math

import jax
import numpy as np
import pytest

from lamfa_jax import train_model
from lamfa_jax.data.dataset import DataConfig, Dataset, dataset_from_words, make_dataset
from lamfa_jax.models.api import ModelConfig, TrainConfig, cross_entropy, fit
from lamfa_jax.models.batches import WordBatches
from lamfa_jax.models.corpus import Text, every_word, prefix_trees
from lamfa_jax.models.loss import corpus_loss, loss_of_logits
from lamfa_jax.models.networks import Architecture, read_trees
from lamfa_jax.models.recipe import TREE_BATCHES, make_plan

VALUE_AND_GRAD = jax.value_and_grad
LSTM = ModelConfig("lstm")
FEW = Dataset("few", ("a", "b"), (("a",), ("a",), ("a", "b"), ()), (), (), None, 7)


def step_log_probs(params, model, word):
    ids = [model.symbols.index(symbol) for symbol in word]
    row = np.array([[1, *ids] + [0] * (8 - len(ids))])
    log_probs = np.asarray(jax.nn.log_softmax(model(params, row)[0]))[0]
    return log_probs[np.arange(len(ids) + 1), [*ids, 0]]


@pytest.mark.parametrize("name", ["lstm", "gpt_tiny"])
def test_every_layout_gives_the_plain_loss(name):
    trained = fit(FEW, ModelConfig(name), TrainConfig(steps=0))
    params, model = trained.params, trained.apply_fn
    words = random_words(np.random.default_rng(0), 800, 7)
    scores = {word: step_log_probs(params, model, word).sum() for word in set(words)}
    plain = -np.mean([scores[word] for word in words])
    assert cross_entropy(params, model, words) == pytest.approx(plain, rel=1e-4)
    for soft in (False, True):
        corpus = every_word(Text(words, "ab"), 8, soft=soft)
        assert corpus_loss(params, model, corpus) == pytest.approx(plain, rel=1e-4)
    with pytest.raises(ValueError, match="no symbol 'c'"):
        cross_entropy(params, model, ["abc"])


def random_words(rng, count, longest):
    return [
        tuple(map(str, rng.choice(["a", "b"], rng.integers(longest + 1)))) for _ in range(count)
    ]


def test_a_gpt_reads_trees_as_it_reads_each_word():
    config = ModelConfig("gpt_tiny")
    trained, words = (
        fit(FEW, config, TrainConfig(steps=0)),
        random_words(np.random.default_rng(0), 60, 7),
    )
    trees = prefix_trees(Text(words, "ab"), 1.0)
    read = jax.jit(read_trees, static_argnums=0)
    logits, _ = read(Architecture.of(config, "ab", 7), trained.params, trees.tokens, trees.depths)
    plain = -np.mean([step_log_probs(trained.params, trained.apply_fn, w).sum() for w in words])
    assert len(trees.tokens) > 1
    assert loss_of_logits(logits, trees) == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_tempering_changes_the_weights_of_prefixes_and_not_their_targets(seed):
    rng = np.random.default_rng(seed)
    words, max_len = random_words(rng, rng.integers(1, 80), seed), rng.integers(1, 9)
    following = collections.defaultdict(lambda: np.zeros(4))
    for word in words:
        ids = (1, *(2 + "ab".index(symbol) for symbol in word), 0)
        for size in range(1, min(len(word), max_len) + 2):
            following[ids[:size]][ids[size]] += 1
    trees = prefix_trees(Text(words, "ab", max_len), 0.5)
    weights, path = collections.Counter(), ()
    for token, target, weight, depth in zip(
        *map(np.ravel, (*trees[:3], trees.depths)), strict=True
    ):
        path = (*path[:depth], token)
        if weight:
            weights[path] += weight
            assert trees.distributions[target] == pytest.approx(
                following[path] / sum(following[path])
            )
    unit = weights[1,] / len(words) ** 0.5
    expected = {path: unit * counts.sum() ** 0.5 for path, counts in following.items()}
    assert weights == pytest.approx(expected, rel=1e-5)


def test_trees_are_for_gpts_on_few_prefixes():
    gpt = ModelConfig("gpt_nano").preset
    depth = TREE_BATCHES * gpt.on_trees.prefixes - 3  # With the root and two leaves, the limit.
    few = [("a",) * depth + (last,) for last in "ab"]
    assert make_plan(TrainConfig(), gpt, few).tree_prefixes
    assert not make_plan(TrainConfig(), gpt, [*few, ("b",)]).tree_prefixes
    assert not make_plan(TrainConfig(), LSTM.preset, few).tree_prefixes
    for config in (TrainConfig("paper"), TrainConfig(batch_size=8)):
        assert not make_plan(config, gpt, few).tree_prefixes


@pytest.mark.parametrize("seed", range(3))
def test_each_of_the_papers_epochs_deals_every_word_once(seed):
    words = random_words(np.random.default_rng(seed), 26, 7)
    batches = WordBatches(Text(words, "ab"), 8, 10)

    def dealt(first, count):
        drawn = batches.draw((seed,), first, count)
        assert drawn.weights.sum(axis=(0, 2)) == pytest.approx(1)
        steps = (drawn.targets[:, step][drawn.weights[:, step] > 0] for step in range(count))
        return [sorted("".join(". ab"[t] for t in step).split(".")[:-1]) for step in steps]

    steps = dealt(0, 6)
    assert list(map(len, steps)) == [10, 10, 6] * 2 and steps[:3] != steps[3:]
    for epoch in (steps[:3], steps[3:]):
        assert sorted(itertools.chain(*epoch)) == sorted(map("".join, words))
    assert dealt(2, 3) == steps[2:5]


def test_the_lstm_learns_parity():
    params, model = train_model("parity0", "lstm", steps=1500)
    for word in (w for n in range(5) for w in itertools.product("01", repeat=n)):
        stop = math.exp(step_log_probs(params, model, word)[-1])
        assert stop < 0.01 if word.count("0") % 2 else stop > 0.2, word


def test_a_gpt_reaches_the_entropy_floor_on_minibatches():
    data = dataclasses.replace(FEW, train=FEW.train * 1000)
    trained = fit(data, ModelConfig("gpt_tiny"), TrainConfig(steps=300, batch_size=32))
    assert trained.entropy_floor == pytest.approx(1.5 * math.log(2))
    assert trained.train_loss == pytest.approx(1.5 * math.log(2), abs=0.01)
    assert trained.validation_loss is None and trained.steps == 300


def test_validation_keeps_gaps_in_the_data_from_being_learned():
    data = make_dataset(DataConfig("alter"))
    config = TrainConfig(steps=2000, restarts=0)
    kept = fit(data, LSTM, config)
    last = fit(dataclasses.replace(data, validation=()), LSTM, config)
    assert kept.validation_loss < cross_entropy(last.params, last.apply_fn, data.validation) - 0.3


def test_a_stuck_run_restarts_and_ignores_the_truth():
    data = make_dataset(DataConfig("parity0", num_strings=1000))
    config = TrainConfig(steps=10, learning_rate=1e-4, restarts=2)
    stages = []
    first = fit(data, LSTM, config, progress=lambda stage, done, total: stages.append(stage))
    blind = fit(dataclasses.replace(data, truth=None, ood=()), LSTM, config)
    assert first.steps == 30 and stages[-1] == "training, attempt 3"
    jax.tree.map(np.testing.assert_array_equal, first.params, blind.params)


def test_the_papers_recipe_is_plain_sgd_on_the_loss_per_token():
    start = fit(FEW, LSTM, TrainConfig("paper", steps=0))
    moved = fit(FEW, LSTM, TrainConfig("paper", steps=1, learning_rate=0.5))
    rows = np.array([[1, 2, 0, 0], [1, 2, 0, 0], [1, 2, 3, 0], [1, 0, 0, 0]])

    def loss(params):
        log_probs = jax.nn.log_softmax(start.apply_fn(params, rows[:, :-1])[0])
        picked = (log_probs * np.eye(4)[rows[:, 1:]]).sum(axis=-1)
        return -picked[rows[:, :-1] != 0].mean()

    gradients = jax.jit(jax.grad(loss))(start.params)
    for old, slope, new in zip(
        *map(jax.tree.leaves, (start.params, gradients, moved.params)), strict=True
    ):
        np.testing.assert_allclose(new, np.asarray(old) - 0.5 * np.asarray(slope), atol=1e-5)


@pytest.mark.parametrize(("strings", "batch", "steps"), [(26, 10, 1500), (6000, 64, 47_000)])
def test_the_papers_recipe_runs_500_epochs(strings, batch, steps):
    plan = make_plan(TrainConfig("paper"), LSTM.preset, [("a",)] * strings)
    assert (plan.batch_size, plan.steps, plan.learning_rate) == (batch, steps, 0.001)


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        fit(dataset_from_words(["ab", "b"]), LSTM, TrainConfig(steps=50, learning_rate=1e30))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recipe": "sgd"}, "adamw, paper"),
        ({"steps": 1.5}, "steps"),
        ({"learning_rate": math.nan}, "learning_rate"),
        ({"batch_size": 0}, "batch_size"),
        ({"weight_decay": -1}, "weight_decay"),
    ],
)
def test_bad_settings_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        TrainConfig(**arguments)


def limit_rows(monkeypatch, room, error):
    """Plays a device on which a gradient of more rows fails. Gives the sizes that were tried."""
    tried = []

    def limited(loss):
        def call(params, batch):
            tried.append(len(batch.tokens))
            if tried[-1] > room:
                raise error
            return VALUE_AND_GRAD(loss)(params, batch)

        return call

    monkeypatch.setattr(jax, "value_and_grad", limited)
    return tried


# SGD shows a gradient of the wrong scale, which Adam would hide.
@pytest.mark.parametrize(
    ("name", "recipe", "rate"), [("lstm", "paper", 1.0), ("gpt_tiny", "adamw", 0.01)]
)
def test_a_batch_that_runs_out_of_memory_is_read_in_parts(name, recipe, rate, monkeypatch):
    data = make_dataset(DataConfig("div3", num_strings=3000))
    config = TrainConfig(recipe=recipe, steps=10, learning_rate=rate, restarts=0)
    tried = limit_rows(monkeypatch, 3, jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 8 bytes"))
    parted = fit(data, ModelConfig(name), config)
    monkeypatch.undo()
    whole = fit(data, ModelConfig(name), config)
    assert tried[0] > 3 >= tried[-1] > 1
    found, wanted = (step_log_probs(x.params, x.apply_fn, "110") for x in (parted, whole))
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_a_step_that_never_fits_says_so_and_other_errors_are_not_retried(monkeypatch):
    limit_rows(monkeypatch, 0, MemoryError())
    with pytest.raises(ValueError, match="out of memory even on one row"):
        fit(FEW, LSTM, TrainConfig(steps=11))
    tried = limit_rows(monkeypatch, 0, KeyError("another fault"))
    with pytest.raises(KeyError):
        fit(FEW, LSTM, TrainConfig(steps=11))
    assert len(tried) == 1
