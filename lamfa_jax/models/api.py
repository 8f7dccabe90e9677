"""Trains a language model on a data set, or picks up the checkpoint of an earlier run."""

import dataclasses
import functools
import hashlib
import json
import logging
import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any

import jax
from jax.sharding import Mesh

from lamfa_jax.data.dataset import DataConfig, Dataset, make_dataset
from lamfa_jax.data.sequences import read_sequences
from lamfa_jax.models import checkpoints
from lamfa_jax.models.config import DEFAULT_MODEL, ModelConfig, TrainConfig, suitable_model
from lamfa_jax.models.loss import cross_entropy
from lamfa_jax.models.networks import Architecture, count_params, language_model
from lamfa_jax.models.next_token import NextTokenTrainer, step_flops
from lamfa_jax.models.recipe import RECIPE_VERSION, Plan, make_plan
from lamfa_jax.models.trainer import Origin, Run, train_on
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.language_model import LanguageModel, Params

__all__ = ["ModelConfig", "TrainConfig", "Trained", "cross_entropy", "fit", "load", "train_model"]

_FIGURES = ("train_loss", "validation_loss", "entropy_floor", "steps", "seconds")
_log = logging.getLogger(__name__)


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
    origin: Origin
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
    own = None if data is None and reading is None else read_sequences(data, reading)
    if own and isinstance(data, str | os.PathLike):
        _log.info("%s: %s", own.name, own.description)
        for message in filter(None, [own.labels, *own.warnings]):
            _log.warning("%s: %s", own.name, message)
    source = DataConfig(dataset, regex, keep_empty=keep_empty, seed=seed, sequences=own)
    if model is None:
        model = suitable_model(own.words) if own else DEFAULT_MODEL
    model_config, config = ModelConfig(model), TrainConfig(steps=steps, seed=seed)
    trained = fit(make_dataset(source), model_config, config, checkpoint_dir, mesh=mesh)
    return trained.params, trained.apply_fn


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
    trainer = functools.partial(NextTokenTrainer, architecture, plan, dataset)
    settings = run_settings(dataset, architecture, plan)
    label = f"{dataset.name}-{model.name}-seed{plan.seed}"
    flops = step_flops(architecture, plan, dataset)
    return _trained(train_on(mesh, flops, trainer, settings, label, checkpoint_dir, progress))


def load(folder: str | os.PathLike[str]) -> Trained:
    """Opens the finished model in a run's folder, with no need of its data or settings."""
    path = pathlib.Path(folder)
    return _trained(Run(checkpoints.load_finished(path), "reused", path))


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


def _trained(run: Run) -> Trained:
    record, params = run.snapshot
    if "acceptor_version" in record:
        raise checkpoints.CheckpointError(
            f"{run.folder} holds an acceptor; use load_acceptor of lamfa_jax.models.acceptor_api"
        )
    with checkpoints.reading(run.folder):
        return Trained(
            params=jax.device_put(params),  # Tied to no mesh.
            apply_fn=language_model(Architecture(**record["settings"]["architecture"])),
            num_params=count_params(params),
            origin=run.origin,
            checkpoint=run.folder,
            **{name: record["figures"][name] for name in _FIGURES},
        )
