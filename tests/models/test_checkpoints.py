"""Checkpoints: reuse, resuming after a kill, sharing, damage and the stored format."""

import concurrent.futures
import dataclasses
import hashlib
import itertools
import json
import pathlib
import shutil
import signal
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest

from lamfa_jax.data.dataset import DataConfig, make_dataset
from lamfa_jax.data.labelled import LabelledConfig, make_labelled
from lamfa_jax.models import checkpoints
from lamfa_jax.models.acceptor_api import fit_acceptor
from lamfa_jax.models.api import ModelConfig, TrainConfig, cross_entropy, fit, load
from lamfa_jax.models.history import train_history

TESTS = pathlib.Path(__file__).parents[1]
LSTM = ModelConfig("lstm")
# Too slow a rate to reach the floor, so that the second attempt is made.
CONFIG = TrainConfig(steps=150, learning_rate=1e-3, batch_size=16, restarts=1)
KILLED_RUN = """
import os, signal, sys, time
from lamfa_jax.models import api
from tests.models.test_checkpoints import CONFIG, LSTM, hurried_clock, small_data

def die(stage, done, total):
    if (stage, done) == ("training, attempt 2", 50):
        os.kill(os.getpid(), signal.SIGKILL)

time.monotonic = hurried_clock()
api.fit(small_data(), LSTM, CONFIG, sys.argv[1], die)
"""

INTERRUPTED = """
import gc, logging, os, pathlib, signal, sys, threading
from lamfa_jax import train_acceptor, train_model
from lamfa_jax.models import api

folder = pathlib.Path(sys.argv[1])
(folder / "words.txt").write_text("ab\\nabab\\n" * 20)
train_model(data=folder / "words.txt", steps=0, checkpoint_dir=folder / "first")
(folder / "labels.txt").write_text("ab:True\\nab:False\\nab:True\\nb:False\\n")
train_acceptor(data=folder / "labels.txt", steps=0, checkpoint_dir=folder / "second")
assert not logging.root.handlers and logging.root.level == logging.WARNING
(saved,) = (folder / "first").iterdir()
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
gc.disable()  # Python drops an interrupt that lands in a finaliser.
for delay in range(2, 60, 5):
    timer = threading.Timer(delay / 1000, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        for _ in range(1000):
            api.load(saved)
        sys.exit("the interrupt was lost")
    except KeyboardInterrupt:
        timer.join()
assert not logging.root.handlers
"""


def hurried_clock():
    """Ten seconds pass each time that the trainer's thread looks, so every round is saved."""
    real, skipped = time.monotonic, itertools.count(step=10)
    return lambda: real() + next(skipped) * (threading.current_thread() is threading.main_thread())


def small_data():
    return make_dataset(DataConfig("parity0", num_strings=500))


def assert_same(first, second):
    jax.tree.map(np.testing.assert_array_equal, first.params, second.params)
    assert (first.train_loss, first.steps) == (second.train_loss, second.steps)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return fit(small_data(), LSTM, CONFIG, tmp_path_factory.mktemp("checkpoints"))


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.checkpoint, tmp_path / finished.checkpoint.name)


def test_a_rerun_reuses_the_model_by_a_relative_path(finished, copy, monkeypatch):
    monkeypatch.chdir(copy.parent)
    again = fit(small_data(), LSTM, CONFIG, ".")
    assert (finished.origin, again.origin) == ("trained", "reused")
    assert again.apply_fn is finished.apply_fn
    assert_same(again, finished)


def test_a_killed_run_resumes_to_the_same_parameters(finished, tmp_path):
    command = [sys.executable, "-c", KILLED_RUN, str(tmp_path)]
    assert subprocess.run(command, cwd=TESTS.parent, check=False).returncode == -signal.SIGKILL
    (tmp_path / finished.checkpoint.name / "partial-cut").mkdir()
    seen = []
    resumed = fit(small_data(), LSTM, CONFIG, tmp_path, lambda _, done, total: seen.append(done))
    assert resumed.origin == "resumed" and seen == [0, 100, 150]
    assert_same(resumed, finished)
    assert sorted(path.name for path in resumed.checkpoint.iterdir()) == ["finished", "lock"]


def test_ctrl_c_frees_the_checkpoint_and_keeps_the_work(finished, tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if done == 100:
            raise KeyboardInterrupt

    monkeypatch.setattr(time, "monotonic", hurried_clock())
    with pytest.raises(KeyboardInterrupt):
        fit(small_data(), LSTM, CONFIG, tmp_path, interrupt)
    resumed = fit(small_data(), LSTM, CONFIG, tmp_path)
    assert resumed.origin == "resumed"
    assert_same(resumed, finished)


def test_two_runs_at_once_train_once(finished, tmp_path):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: fit(small_data(), LSTM, CONFIG, tmp_path), range(2)))
    assert sorted(run.origin for run in runs) == ["reused", "trained"]
    for run in runs:
        assert_same(run, finished)


def test_other_settings_never_match(copy):
    def assert_trains(data, model, config):
        def stop(stage, done, total):
            raise InterruptedError

        with pytest.raises(InterruptedError):
            fit(data, model, config, copy.parent, stop)

    data = small_data()
    changes = {"recipe": "paper", "steps": 151, "learning_rate": 0.1, "batch_size": 17}
    for name, value in (changes | {"restarts": 0, "weight_decay": 0, "seed": 1}).items():
        assert_trains(data, LSTM, dataclasses.replace(CONFIG, **{name: value}))
    assert_trains(data, ModelConfig("lstm", width=7), CONFIG)
    assert_trains(dataclasses.replace(data, train=data.train[::-1]), LSTM, CONFIG)
    assert_trains(dataclasses.replace(data, validation=data.validation[1:]), LSTM, CONFIG)


def test_a_runs_name_is_the_hash_of_its_settings_and_its_recipes_version(finished):
    settings = json.loads((finished.checkpoint / "finished/record.json").read_bytes())["settings"]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    assert settings["recipe_version"] == 2 and finished.checkpoint.name.endswith(digest[:16])


def test_runs_keep_the_names_that_version_1_gave_them(tmp_path):
    def stop(stage, done, total):
        raise InterruptedError

    data = make_dataset(DataConfig("parity0", num_strings=600))
    labelled = make_labelled(LabelledConfig("tomita4", num_strings=1500))
    config = TrainConfig(steps=120, restarts=1, learning_rate=1e-3)
    for function, *job in [
        (fit, data, LSTM, config),
        (fit, data, ModelConfig("gru"), TrainConfig("paper", steps=60)),
        (fit, data, ModelConfig("gpt_tiny"), TrainConfig(steps=60, restarts=0)),
        (train_history, data, LSTM, config, 4),
        (fit_acceptor, labelled, LSTM, TrainConfig()),
    ]:
        with pytest.raises(InterruptedError):
            function(*job, tmp_path, stop)
    assert {path.name for path in tmp_path.iterdir()} == {
        "parity0-lstm-seed0-d5da5510ae442a6c",
        "parity0-gru-seed0-cf2bec115ab257bd",
        "parity0-gpt_tiny-seed0-37ef05c8ca2a971d",
        "watch-parity0-lstm-seed0-b481d36fa7019d54",
        "tomita4-lstm-acceptor-seed0-661042b1da970eef",
    }


def test_logging_is_left_alone_and_ctrl_c_in_orbax_prints_nothing(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED, str(tmp_path)]
    done = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr and "never" not in done.stderr


def edit_record(snapshot, **changes):
    path = snapshot / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: edit_record(path, format_version=99), "format 99.*upgrade"),
        (lambda path: edit_record(path, arrays_sha256="0"), "checksum"),
        (lambda path: edit_record(path, settings={}), "damaged"),
        (lambda path: (path / "record.json").write_text("{"), "damaged"),
        (lambda path: (path / "arrays" / "manifest.ocdbt").write_text(""), "damaged"),
    ],
)
def test_a_bad_checkpoint_is_reported_and_left_alone(copy, harm, message):
    harm(copy / "finished")
    before = sorted(copy.rglob("*"))
    with pytest.raises(checkpoints.CheckpointError, match=message) as caught:
        fit(small_data(), LSTM, CONFIG, copy.parent)
    assert str(copy) in str(caught.value) and sorted(copy.rglob("*")) == before


def test_damaged_arrays_leave_no_stray_traceback(copy, capfd, monkeypatch):
    stray = []
    monkeypatch.setattr(sys, "unraisablehook", stray.append)
    for path in (copy / "finished" / "arrays").rglob("d/*"):
        path.write_bytes(b"")
    for _ in range(5):  # Whether a read outlives the first failure is a race.
        with pytest.raises(checkpoints.CheckpointError, match="damaged"):
            load(copy)
    assert not stray and "Event loop" not in capfd.readouterr().err


def test_an_unwritable_folder_is_found_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match=r"cannot write checkpoints in .*file"):
        fit(small_data(), LSTM, CONFIG, tmp_path / "file", lambda *_: pytest.fail("it trained"))


@pytest.mark.parametrize("name", ["lstm", "gru", "gpt_tiny"])
def test_format_1_still_opens(name):
    trained = load(TESTS / "stored" / "checkpoint_v1" / name)
    # These were its training words, so the network must still give its recorded loss.
    loss = cross_entropy(trained.params, trained.apply_fn, ["ab", "abab", "", "ab"])
    assert loss == pytest.approx(trained.train_loss, abs=1e-3)


def test_an_acceptor_is_not_taken_for_a_damaged_model():
    with pytest.raises(ValueError, match="use load_acceptor"):
        load(TESTS / "stored" / "acceptor_v1" / "gru")
