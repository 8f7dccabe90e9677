"""Trains a network on a data set, or picks up the checkpoint of an earlier run."""

import dataclasses
import hashlib
import json
import os
import pathlib
import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import jax
from absl import logging

from lamfa_jax.data.dataset import DataConfig, Dataset, make_dataset
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import Sequences, listed_sequences, read_sequences
from lamfa_jax.models import checkpoints
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.config import DEFAULT_MODEL, ModelConfig, TrainConfig, suitable_model
from lamfa_jax.models.language_model import LanguageModel, Params
from lamfa_jax.models.loss import cross_entropy
from lamfa_jax.models.networks import Architecture, count_params, language_model
from lamfa_jax.models.recipe import RECIPE_VERSION, Plan, make_plan
from lamfa_jax.models.training import Trainer
from lamfa_jax.progress import Progress, silent

__all__ = ["ModelConfig", "TrainConfig", "Trained", "cross_entropy", "fit", "load", "train_model"]

SAVE_INTERVAL = 5.0  # Seconds between snapshots of an unfinished run.
_FIGURES = ("train_loss", "validation_loss", "entropy_floor", "steps", "seconds")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trained:
    """A trained network. Losses are in nats per string."""

    params: Params = dataclasses.field(repr=False)
    apply_fn: LanguageModel = dataclasses.field(repr=False)
    num_params: int
    train_loss: float
    validation_loss: float | None  # None without validation words.
    entropy_floor: float  # The least that `train_loss` could be.
    steps: int  # Over all attempts.
    seconds: float  # Spent on training, by this run and those that it took over from.
    origin: Literal["trained", "resumed", "reused"]
    checkpoint: pathlib.Path | None  # The run's folder.


def train_model(
    dataset: str | None = None,
    model: str | None = None,
    *,
    regex: str | None = None,
    data: str | os.PathLike[str] | Iterable[Iterable[str | int]] | None = None,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    keep_empty: bool = True,
    steps: int | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
) -> tuple[Params, LanguageModel]:
    """Trains a network, and returns `(params, apply_fn)` ready for `extract_dfa`.

    Args:
      dataset: "alter", "mdY", "end0", "parity0" or "div3".
      model: "lstm", "gru", "gpt_tiny", "gpt_nano", "lstm_small" or "lstm_medium".
        By default "gpt_nano", or for `data` an LSTM of a size that suits it.
      regex: A pattern to draw the strings from, in place of `dataset`.
      data: Your own sequences, in place of `dataset`: a file's path, or a list in which
        each is a string of characters or a list of symbols.
      reading: How to read that file, under the names of the command line's flags, as in
        {"column": "event", "group_by": "id"}. The rest is worked out from the file.
      seed: Decides the data, the initial parameters and the batches.
      keep_empty: Whether the data may hold the empty string.
      steps: Optimiser steps in each attempt; by default the model's own number.
      checkpoint_dir: Where to keep the model. A later call with the same arguments
        reuses it, or resumes if this one was interrupted. None writes nothing.
    """
    own = _own_sequences(data, reading)
    source = DataConfig(dataset, regex, keep_empty=keep_empty, seed=seed, sequences=own)
    if model is None:
        model = suitable_model(own.words) if own else DEFAULT_MODEL
    model_config, config = ModelConfig(model), TrainConfig(steps=steps, seed=seed)
    trained = fit(make_dataset(source), model_config, config, checkpoint_dir)
    return trained.params, trained.apply_fn


def _own_sequences(data: Any, reading: Mapping[str, Any] | None) -> Sequences | None:
    if not isinstance(data, str | os.PathLike):
        if reading is not None:
            raise ValueError("reading needs data to be the path of a file")
        return None if data is None else listed_sequences(data)
    names = [field.name for field in dataclasses.fields(Reading)]
    if reading is not None and not (isinstance(reading, Mapping) and set(reading) <= set(names)):
        raise ValueError(f"reading must be a dict with keys among {names}, not {reading!r}")
    found = read_sequences(data, Reading(**reading or {}))
    logging.info("%s: %s", found.name, found.description)
    for message in filter(None, [found.labels, *found.warnings]):
        logging.warning("%s: %s", found.name, message)
    return found


def fit(
    dataset: Dataset,
    model: ModelConfig,
    config: TrainConfig,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Trained:
    """Trains on `dataset.train`, choosing among steps and attempts by `dataset.validation`."""
    architecture = Architecture.of(model, dataset.symbols, dataset.max_len)
    plan = make_plan(config, model.preset, dataset.train)
    if checkpoint_dir is None:
        return _train(dataset, architecture, plan, None, progress)
    label = f"{dataset.name}-{model.name}-seed{plan.seed}"
    folder = checkpoints.run_folder(
        checkpoint_dir, label, run_settings(dataset, architecture, plan)
    )
    with checkpoints.unfinished(folder, progress) as to_train:
        if to_train:
            return _train(dataset, architecture, plan, folder, progress)
    return load(folder)


def load(folder: str | os.PathLike[str]) -> Trained:
    """Opens the finished model in a run's folder, with no need of its data or settings."""
    path = pathlib.Path(folder) / checkpoints.FINISHED
    if not os.path.exists(path):
        raise checkpoints.CheckpointError(f"{folder} holds no finished model")
    snapshot = checkpoints.load(path)
    with checkpoints.reading(path):
        shape = snapshot.record["settings"]["architecture"]
        return Trained(
            params=jax.device_put(snapshot.arrays),
            apply_fn=language_model(Architecture(**shape | {"symbols": tuple(shape["symbols"])})),
            num_params=count_params(snapshot.arrays),
            origin="reused",
            checkpoint=path.parent,
            **{name: snapshot.record["figures"][name] for name in _FIGURES},
        )


def run_settings(dataset: Dataset, architecture: Architecture, plan: Plan) -> dict[str, Any]:
    """Everything that decides the trained parameters."""
    words = json.dumps([dataset.train, dataset.validation])
    cut = any(len(word) > dataset.max_len for word in (*dataset.train, *dataset.validation))
    return {
        **({"max_len": dataset.max_len} if cut else {}),
        "architecture": dataclasses.asdict(architecture),
        "training": dataclasses.asdict(plan),
        "recipe_version": RECIPE_VERSION,
        "data_sha256": hashlib.sha256(words.encode()).hexdigest(),
    }


def _train(
    dataset: Dataset,
    architecture: Architecture,
    plan: Plan,
    folder: pathlib.Path | None,
    progress: Progress,
) -> Trained:
    began = saved = time.monotonic()
    progress("training", 0, plan.steps)
    trainer = Trainer(architecture, plan, dataset.train, dataset.validation, dataset.max_len)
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
    trained = Trained(
        params=state.best_params,
        apply_fn=trainer.model,
        num_params=count_params(state.best_params),
        train_loss=trainer.train_loss(state.best_params),
        validation_loss=trainer.validation_loss(state.best_params),
        entropy_floor=trainer.floor,
        steps=state.attempt * plan.steps + state.step,
        seconds=time.monotonic() - began,
        origin="resumed" if latest else "trained",
        checkpoint=folder,
    )
    if folder:
        record = {
            "settings": run_settings(dataset, architecture, plan),
            "figures": {name: getattr(trained, name) for name in _FIGURES},
        }
        checkpoints.save(folder, None, Snapshot(record, trained.params))
    return trained


def suspend(state: Any, seconds: float) -> Snapshot:
    """The snapshot of an unfinished run, whose state is any tree of arrays and numbers."""
    leaves = jax.tree.leaves(state)
    return Snapshot({"seconds": seconds}, {str(index): leaf for index, leaf in enumerate(leaves)})


def resume(path: pathlib.Path, template: Any) -> tuple[Any, float]:
    """The inverse of `suspend`."""
    snapshot = checkpoints.load(path)
    with checkpoints.reading(path):
        blanks, structure = jax.tree.flatten(template)
        stored = (snapshot.arrays[str(index)] for index in range(len(snapshot.arrays)))
        leaves = [
            jax.device_put(leaf) if isinstance(blank, jax.Array) else type(blank)(leaf)
            for blank, leaf in zip(blanks, stored, strict=True)
        ]
        return jax.tree.unflatten(structure, leaves), float(snapshot.record["seconds"])
