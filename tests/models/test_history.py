"""The checkpoints along a training run, which `lamfa watch` extracts from."""

import jax
import numpy as np
import pytest

from lamfa_jax.data.dataset import DataConfig, make_dataset
from lamfa_jax.models import api, history, trainer
from lamfa_jax.models.config import ModelConfig, TrainConfig

DATA = DataConfig(regex="(ab)+c", num_strings=200, max_len=9)
MODEL, TRAINING = ModelConfig("lstm"), TrainConfig(steps=230, restarts=1)


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


@pytest.fixture(scope="module")
def dataset():
    return make_dataset(DATA)


def test_watching_does_not_change_the_training(dataset):
    trained = api.fit(dataset, MODEL, TRAINING)
    kept = history.train_history(dataset, MODEL, TRAINING, 4).params
    assert list(kept) == [0, 2, 23, 230]
    assert same(kept[230], trained.params)
    losses = [api.cross_entropy(x, trained.apply_fn, dataset.train) for x in kept.values()]
    assert losses == sorted(set(losses), reverse=True)


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_attempt_that_fit_keeps_is_followed(dataset, seed):
    config = TrainConfig(steps=3, restarts=2, seed=seed)
    trained = api.fit(dataset, MODEL, config)
    assert trained.steps == 9
    assert same(history.train_history(dataset, MODEL, config, 2).params[3], trained.params)


def test_an_interrupted_run_resumes_and_a_finished_one_is_reused(dataset, tmp_path, monkeypatch):
    seen = []

    def interrupt(stage, done, total):
        if done == 50:
            raise KeyboardInterrupt

    def train(folder, progress=lambda stage, done, total: seen.append(done)):
        return history.train_history(dataset, MODEL, TRAINING, 4, folder, progress).params

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "SAVE_INTERVAL", 0)
        train(tmp_path, interrupt)
    resumed = train(tmp_path)
    assert seen[:2] == [0, 100]
    seen.clear()
    assert same(train(tmp_path), resumed) and not seen
    assert same(train(None), resumed)
