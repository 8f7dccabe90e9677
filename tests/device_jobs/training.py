"""Training over several devices. Each check asserts, in a process that has them."""

import pathlib
import time
from unittest import mock

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from lamfa_jax.data.dataset import DataConfig, make_dataset
from lamfa_jax.devices import all_hosts
from lamfa_jax.models import api, next_token
from lamfa_jax.models.api import ModelConfig, TrainConfig, fit, load
from lamfa_jax.models.history import train_history
from tests.models.test_checkpoints import hurried_clock

DATA = make_dataset(DataConfig("parity0", num_strings=300))
LSTM = ModelConfig("lstm")
CONFIG = TrainConfig(steps=100, learning_rate=0.003, batch_size=32, restarts=0)


def one_device():
    return Mesh(np.array(jax.local_devices()[:1]), ("batch",))


def assert_same(first, second):
    jax.tree.map(np.testing.assert_array_equal, first.params, second.params)


def same_loss_with_each_batch_divided(mesh=None, model=LSTM, config=CONFIG, fits_whole=True):
    shares, sizes = set(), []

    def note_share(logits, original=jax.nn.log_softmax):
        sizes.append(len(logits))
        if not fits_whole and len(sizes) == 1:
            raise MemoryError
        note = lambda sharding: shares.add(sharding.shard_shape(logits.shape)[0] / len(logits))  # noqa: E731
        jax.debug.inspect_array_sharding(logits, callback=note)
        return original(logits)

    def noting(loss, original=jax.value_and_grad):
        return mock.patch.object(jax.nn, "log_softmax", note_share)(original(loss))

    alone = fit(DATA, model, config, mesh=one_device())
    next_token._take_steps.clear_cache()  # The note is taken while it compiles.
    with mock.patch.object(jax, "value_and_grad", noting):
        shared = fit(DATA, model, config, mesh=mesh)
    assert shares == {1 / jax.device_count()}
    assert (sizes[-1] == sizes[0]) == fits_whole
    assert shared.train_loss == pytest.approx(alone.train_loss, rel=1e-3)
    assert shared.validation_loss == pytest.approx(alone.validation_loss, rel=1e-3)
    return shared


def a_gpts_trees_are_divided_too(mesh=None):
    config = TrainConfig(steps=50, learning_rate=0.003, restarts=0)
    same_loss_with_each_batch_divided(mesh, ModelConfig("gpt_tiny"), config)


def interrupted_then_resumed(folder, mesh, resume_on):
    def interrupt(stage, done, total):
        if done == 50:
            raise KeyboardInterrupt

    # Only process 0 finds a snapshot due, and the others must follow it.
    clock = hurried_clock() if jax.process_index() == 0 else lambda: 0.0
    with mock.patch.object(time, "monotonic", clock), pytest.raises(KeyboardInterrupt):
        fit(DATA, LSTM, CONFIG, folder, interrupt, mesh=mesh)
    resumed = fit(DATA, LSTM, CONFIG, folder, mesh=resume_on)
    assert resumed.origin == "resumed"
    return resumed


def on_four_devices(folder):
    """Leaves a checkpoint in `folder` for `opens_on_one_device`."""
    same_loss_with_each_batch_divided(fits_whole=False)
    shared = same_loss_with_each_batch_divided()
    resumed = interrupted_then_resumed(pathlib.Path(folder, "moved"), None, one_device())
    assert resumed.train_loss == pytest.approx(shared.train_loss, rel=1e-3)
    assert_same(fit(DATA, LSTM, CONFIG, pathlib.Path(folder, "whole")), shared)
    kept = train_history(DATA, LSTM, CONFIG, 2).params[CONFIG.steps]
    jax.tree.map(np.testing.assert_array_equal, kept, shared.params)


def opens_on_one_device(folder):
    """For a process with one device, after `on_four_devices(folder)` ran in another."""
    assert jax.device_count() == 1
    reused = fit(DATA, LSTM, CONFIG, pathlib.Path(folder, "whole"))
    assert reused.origin == "reused"
    loss = api.cross_entropy(reused.params, reused.apply_fn, DATA.train)
    assert loss == pytest.approx(reused.train_loss, rel=1e-4)


def a_small_network_is_left_to_the_first_process():
    stages = []
    left = fit(DATA, LSTM, CONFIG, None, lambda *step: stages.append(step), mesh=all_hosts())
    assert bool(stages) == (jax.process_index() == 0)
    assert_same(left, fit(DATA, LSTM, CONFIG))


def on_two_hosts(folder):
    """Each process has a folder of its own in `folder`, as if it shared no disk."""
    mesh, first = all_hosts(), jax.process_index() == 0
    own = pathlib.Path(folder, f"host{jax.process_index()}")
    shared = same_loss_with_each_batch_divided(mesh)
    assert_same(interrupted_then_resumed(own, mesh, mesh), shared)
    reused = fit(DATA, LSTM, CONFIG, own, mesh=mesh)
    assert reused.origin == "reused" and own.exists() == first
    assert_same(reused, shared)

    if first:
        (reused.checkpoint / "finished" / "record.json").write_text("{")
    with pytest.raises(ValueError, match="damaged"):
        fit(DATA, LSTM, CONFIG, own, mesh=mesh)

    if not first:  # Process 0 takes no part in this one.
        alone = fit(DATA, LSTM, CONFIG, own)
        assert_same(load(alone.checkpoint), alone)
