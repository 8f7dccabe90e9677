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
from jax.sharding import Mesh

from lamfa_jax.data.dataset import DataConfig, Dataset, make_dataset
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import Sequences, listed_sequences, read_sequences
from lamfa_jax.devices import Devices, choose_devices
from lamfa_jax.models import checkpoints
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.config import DEFAULT_MODEL, ModelConfig, TrainConfig, suitable_model
from lamfa_jax.models.loss import cross_entropy
from lamfa_jax.models.networks import Architecture, count_params, language_model
from lamfa_jax.models.recipe import RECIPE_VERSION, Plan, make_plan
from lamfa_jax.models.runs import Folder, resume, run_to_end, suspend
from lamfa_jax.models.training import Trainer
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.language_model import LanguageModel, Params

__all__ = [
    "ModelConfig",
    "TrainConfig",
    "Trained",
    "cross_entropy",
    "fit",
    "load",
    "resume",
    "suspend",
    "train_model",
]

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
    mesh: Mesh | None = None,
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
      mesh: The devices that share each batch; by default all of this process's. If it spans
        hosts, every process must make the same call, and only process 0 uses its disk.
    """
    own = _own_sequences(data, reading)
    source = DataConfig(dataset, regex, keep_empty=keep_empty, seed=seed, sequences=own)
    if model is None:
        model = suitable_model(own.words) if own else DEFAULT_MODEL
    model_config, config = ModelConfig(model), TrainConfig(steps=steps, seed=seed)
    trained = fit(make_dataset(source), model_config, config, checkpoint_dir, mesh=mesh)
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
    *,
    mesh: Mesh | None = None,
) -> Trained:
    """Trains on `dataset.train`, choosing among steps and attempts by `dataset.validation`."""
    architecture = Architecture.of(model, dataset.symbols, dataset.max_len)
    plan = make_plan(config, model.preset, dataset.train)
    devices = choose_devices(mesh)
    if checkpoint_dir is None:
        return _train(dataset, architecture, plan, devices, None, progress)
    label = f"{dataset.name}-{model.name}-seed{plan.seed}"
    settings = run_settings(dataset, architecture, plan)
    folder = Folder(checkpoints.run_folder(checkpoint_dir, label, settings), devices)
    with folder.unfinished(progress) as to_train:
        if to_train:
            return _train(dataset, architecture, plan, devices, folder, progress)
    return _reused(folder.finished(), folder.path / checkpoints.FINISHED)


def load(folder: str | os.PathLike[str]) -> Trained:
    """Opens the finished model in a run's folder, with no need of its data or settings."""
    path = pathlib.Path(folder) / checkpoints.FINISHED
    if not os.path.exists(path):
        raise checkpoints.CheckpointError(f"{folder} holds no finished model")
    return _reused(checkpoints.load(path), path)


def _reused(snapshot: Snapshot, path: pathlib.Path) -> Trained:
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
    devices: Devices,
    folder: Folder | None,
    progress: Progress,
) -> Trained:
    began = time.monotonic()
    progress("training", 0, plan.steps)
    trainer = Trainer(
        architecture, plan, dataset.train, dataset.validation, dataset.max_len, devices
    )
    state, earlier_seconds = run_to_end(
        trainer, trainer.start(), trainer.advance, folder, progress, SAVE_INTERVAL
    )
    trained = Trained(
        params=jax.device_put(jax.device_get(state.best_params)),  # Tied to no mesh, as if loaded.
        apply_fn=trainer.model,
        num_params=count_params(state.best_params),
        train_loss=trainer.train_loss(state.best_params),
        validation_loss=trainer.validation_loss(state.best_params),
        entropy_floor=trainer.floor,
        steps=state.attempt * plan.steps + state.step,
        seconds=time.monotonic() - began + (earlier_seconds or 0),
        origin="trained" if earlier_seconds is None else "resumed",
        checkpoint=folder.path if folder else None,
    )
    if folder:
        record = {
            "settings": run_settings(dataset, architecture, plan),
            "figures": {name: getattr(trained, name) for name in _FIGURES},
        }
        folder.save(None, Snapshot(record, trained.params))
    return trained
