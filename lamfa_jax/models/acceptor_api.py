"""Trains an acceptor on labelled words, or picks up the checkpoint of an earlier run."""

import dataclasses
import hashlib
import json
import os
import pathlib
import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from absl import logging

from lamfa_jax.automata.table import Word
from lamfa_jax.data.labelled import Labelled, LabelledConfig, make_labelled
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import Examples, listed_examples, read_examples
from lamfa_jax.models import checkpoints
from lamfa_jax.models.acceptor_config import DEFAULT_ACCEPTOR, Plan, Shape, check_recurrent
from lamfa_jax.models.acceptor_network import Stepper
from lamfa_jax.models.acceptor_training import RECIPE_VERSION, Trainer
from lamfa_jax.models.api import resume, suspend
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.config import ModelConfig, TrainConfig
from lamfa_jax.models.networks import count_params
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.acceptor import Acceptor
from lamfa_jax.teachers.language_model import Params

ACCEPTOR_VERSION = 1  # Of the record and the parameters' names, within a checkpoint's format.
SAVE_INTERVAL = 5.0  # Seconds between snapshots of an unfinished run.
_EXAMPLES = 500  # At most, of each label.

Origin = Literal["trained", "resumed", "reused"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Figures:
    """How training went. Each word counts once."""

    num_params: int
    train_size: int
    train_errors: int
    test_size: int
    test_accepted: int  # By their labels.
    test_errors: int
    steps: int  # Over all attempts.
    seconds: float  # Spent on training, by this run and those that it took over from.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrainedAcceptor(Acceptor):
    """An acceptor, with what its training found."""

    # The paper's: the shortest training word that the network accepts, and the shortest that
    # it rejects.
    starting_examples: tuple[Word, ...]
    examples: tuple[Word, ...]  # Those, and other training words of every length.
    params: Params
    figures: Figures
    origin: Origin
    checkpoint: pathlib.Path | None  # The run's folder.

    @property
    def test_accuracy(self) -> float | None:
        """The share of the held-out words that it labels rightly, or None if there are none."""
        size = self.figures.test_size
        return 1 - self.figures.test_errors / size if size else None


def train_acceptor(
    dataset: str | None = None,
    model: str = DEFAULT_ACCEPTOR,
    *,
    regex: str | None = None,
    data: str | os.PathLike[str] | Iterable[tuple[Iterable[str | int], bool]] | None = None,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    keep_empty: bool = True,
    steps: int | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
) -> TrainedAcceptor:
    """Trains a network to accept or reject, and returns an `Acceptor` for `extract_lstar`.

    It also has `examples`, for that function's argument, and `test_accuracy`.

    Args:
      dataset: "tomita1" to "tomita7", "a_star", "ab_plus", "first_equals_last", "email",
        "parentheses", or any language of `train_model`.
      model: "lstm" or "gru", with 32 units, or "lstm_medium", with 128.
      regex: A pattern to label strings by, in place of `dataset`.
      data: Your own examples, in place of `dataset`: a labelled file's path, or a list of
        (sequence, label). A sequence is a string of characters or a list of symbols.
      reading: How to read that file, under the names of the command line's flags.
      seed: Decides the data, the initial parameters and the batches.
      keep_empty: If false, a language rejects the empty string, and `data` loses it.
      steps: The most optimiser steps in each attempt.
      checkpoint_dir: Where to keep the model. A later call with the same arguments
        reuses it, or resumes if this one was interrupted. None writes nothing.
    """
    check_recurrent(model)
    model_config, config = ModelConfig(model), TrainConfig(steps=steps, seed=seed)
    own = _own_examples(data, reading)
    source = LabelledConfig(dataset, regex, keep_empty=keep_empty, seed=seed, examples=own)
    labelled = make_labelled(source)
    for message in labelled.warnings:
        logging.warning("%s: %s", labelled.name, message)
    return fit_acceptor(labelled, model_config, config, checkpoint_dir)


def _own_examples(data: Any, reading: Mapping[str, Any] | None) -> Examples | None:
    if not isinstance(data, str | os.PathLike):
        if reading is not None:
            raise ValueError("reading needs data to be the path of a file")
        return None if data is None else listed_examples(data)
    names = [field.name for field in dataclasses.fields(Reading)]
    if reading is not None and not (isinstance(reading, Mapping) and set(reading) <= set(names)):
        raise ValueError(f"reading must be a dict with keys among {names}, not {reading!r}")
    return read_examples(data, Reading(**reading or {}))


def fit_acceptor(
    data: Labelled,
    model: ModelConfig,
    config: TrainConfig,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> TrainedAcceptor:
    """Trains on `data.train`, choosing among steps and attempts by `data.validation`."""
    shape, plan = Shape.of(model, data.symbols), Plan.of(config)
    if checkpoint_dir is None:
        return _train(data, shape, plan, None, progress)
    label = f"{data.name}-{model.name}-acceptor-seed{plan.seed}"
    folder = checkpoints.run_folder(checkpoint_dir, label, _settings(data, shape, plan))
    with checkpoints.unfinished(folder, progress) as to_train:
        if to_train:
            return _train(data, shape, plan, folder, progress)
    return load_acceptor(folder)


def load_acceptor(folder: str | os.PathLike[str]) -> TrainedAcceptor:
    """Opens the finished acceptor in a run's folder, with no need of its data or settings."""
    path = pathlib.Path(folder) / checkpoints.FINISHED
    if not os.path.exists(path):
        raise checkpoints.CheckpointError(f"{folder} holds no finished model")
    snapshot = checkpoints.load(path)
    if "acceptor_version" not in snapshot.record:
        raise checkpoints.CheckpointError(f"the checkpoint {path} is not an acceptor's")
    with checkpoints.reading(path):
        if (version := snapshot.record["acceptor_version"]) > ACCEPTOR_VERSION:
            raise checkpoints.CheckpointError(
                f"the acceptor {path} has version {version}, but this release reads up to "
                f"{ACCEPTOR_VERSION}; upgrade lamfa-jax or choose another checkpoint_dir"
            )
        return _acceptor(snapshot, "reused", path.parent)


def _settings(data: Labelled, shape: Shape, plan: Plan) -> dict[str, Any]:
    """Everything that decides the trained parameters and their figures."""
    words = json.dumps([list(part.items()) for part in (data.train, data.validation, data.test)])
    return {
        "acceptor": dataclasses.asdict(shape),
        "training": dataclasses.asdict(plan),
        "recipe_version": RECIPE_VERSION,
        "data_sha256": hashlib.sha256(words.encode()).hexdigest(),
    }


def _acceptor(snapshot: Snapshot, origin: Origin, folder: pathlib.Path | None) -> TrainedAcceptor:
    record = snapshot.record
    stored = record["settings"]["acceptor"]
    shape = Shape(**stored | {"symbols": tuple(stored["symbols"])})
    network = Stepper(shape, snapshot.arrays)
    return TrainedAcceptor(
        symbols=shape.symbols,
        initial_state=network.initial_state,
        step=network.step,
        accepts=network.accepts,
        starting_examples=tuple(map(tuple, record["starting_examples"])),
        examples=tuple(map(tuple, record["examples"])),
        params=snapshot.arrays,
        figures=Figures(**record["figures"]),
        origin=origin,
        checkpoint=folder,
    )


def _train(
    data: Labelled, shape: Shape, plan: Plan, folder: pathlib.Path | None, progress: Progress
) -> TrainedAcceptor:
    began = saved = time.monotonic()
    progress("training", 0, plan.steps)
    trainer = Trainer(shape, plan, data)
    state = trainer.start()
    latest = checkpoints.latest_step(folder) if folder else None
    if latest:
        state, earlier_seconds = resume(latest, state)
        began -= earlier_seconds
    while not state.finished:
        state = trainer.advance(state)
        if folder and not state.finished and time.monotonic() - saved >= SAVE_INTERVAL:
            done = state.attempt * plan.steps + state.step
            checkpoints.save(folder, done, suspend(state, time.monotonic() - began))
            saved = time.monotonic()
        stage = f"training, attempt {state.attempt + 1}" if state.attempt else "training"
        progress(stage, state.step, plan.steps)
    params = state.best_params
    accepted, words = trainer.accepted(params, trainer.train), list(data.train)
    figures = Figures(
        num_params=count_params(params),
        train_size=len(words),
        train_errors=int((accepted != trainer.train.labels).sum()),
        test_size=len(data.test),
        test_accepted=sum(data.test.values()),
        test_errors=trainer.errors(params, trainer.test),
        steps=state.attempt * plan.steps + state.step,
        seconds=time.monotonic() - began,
    )
    sides = [np.flatnonzero(side) for side in (accepted, ~accepted) if side.any()]
    record = {
        "acceptor_version": ACCEPTOR_VERSION,
        "settings": _settings(data, shape, plan),
        "figures": dataclasses.asdict(figures),
        "starting_examples": [words[side[0]] for side in sides],
        "examples": [words[i] for side in sides for i in side[:: -(-len(side) // _EXAMPLES)]],
    }
    snapshot = Snapshot(record, params)
    if folder:
        checkpoints.save(folder, None, snapshot)
    return _acceptor(snapshot, "resumed" if latest else "trained", folder)
