"""A network's parameters at several steps of the training that `fit` does."""

import dataclasses
import functools
import os
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from lamfa_jax.data.dataset import Dataset
from lamfa_jax.devices import choose_devices
from lamfa_jax.models import api, checkpoints
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.config import ModelConfig, TrainConfig
from lamfa_jax.models.networks import Architecture, language_model
from lamfa_jax.models.recipe import make_plan
from lamfa_jax.models.runs import Folder, run_to_end
from lamfa_jax.models.training import ROUND_STEPS, State, Trainer
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.language_model import LanguageModel, Params

_FIRST_SHARE = 0.01  # Of the steps, at the first checkpoint after step 0.


@dataclasses.dataclass(frozen=True)
class History:
    """Parameters by step, along the attempt from which `fit` takes its model."""

    params: dict[int, Params]
    apply_fn: LanguageModel


class _Run(NamedTuple):
    state: State
    current: dict[int, Params]  # Of the attempt under way, as far as it has come.
    best: dict[int, Params]


def spread_steps(total: int, count: int) -> list[int]:
    """0, then up to `count` - 1 steps at an even ratio, since a rule tends to form early."""
    later = np.geomspace(max(total, 1), max(total * _FIRST_SHARE, 1), count - 1)
    return sorted({0, *(min(round(step), total) for step in later.tolist())})


def train_history(
    dataset: Dataset,
    model: ModelConfig,
    config: TrainConfig,
    count: int,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    *,
    mesh: Mesh | None = None,
) -> History:
    """Trains as `fit` does, and keeps `count` checkpoints. A rerun reuses or resumes them."""
    architecture = Architecture.of(model, dataset.symbols, dataset.max_len)
    plan = make_plan(config, model.preset, dataset.train)
    steps = spread_steps(plan.steps, count)
    devices = choose_devices(mesh)

    def train(folder: Folder | None) -> dict[int, Params]:
        progress("training", 0, plan.steps)
        words = (dataset.train, dataset.validation)
        trainer = Trainer(architecture, plan, *words, dataset.max_len, devices)
        state, advance = trainer.start(), functools.partial(_advance, trainer)
        run = _Run(state, dict.fromkeys(steps, state.params), dict.fromkeys(steps, state.params))
        run, _ = run_to_end(trainer, run, advance, folder, progress, api.SAVE_INTERVAL)
        return jax.device_put(jax.device_get(run.best))

    if checkpoint_dir is None:
        return History(train(None), language_model(architecture))
    settings = api.run_settings(dataset, architecture, plan) | {"kept_steps": steps}
    label = f"watch-{dataset.name}-{model.name}-seed{plan.seed}"
    folder = Folder(checkpoints.run_folder(checkpoint_dir, label, settings), devices)
    with folder.unfinished(progress) as to_train:
        if to_train:
            arrays = {str(step): params for step, params in train(folder).items()}
            folder.save(None, Snapshot({"settings": settings}, arrays))
    arrays = jax.device_put(folder.finished().arrays)
    return History({step: arrays[str(step)] for step in steps}, language_model(architecture))


def _advance(trainer: Trainer, run: _Run) -> _Run:
    """One round. A checkpoint inside it is computed on the side, so the round is unchanged."""
    before, current = run.state, dict(run.current)
    for step in current:
        if step == before.step == 0:
            current[step] = before.params
        elif before.step < step <= before.step + ROUND_STEPS:
            current[step] = trainer.take_steps(before, step - before.step).params
    after = trainer.advance(before)
    return _Run(after, current, current if after.best_attempt == before.attempt else run.best)
