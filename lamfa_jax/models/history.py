"""A network's parameters at several steps of the training that `fit` does."""

import dataclasses
import functools
import os
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from lamfa_jax.data.dataset import Dataset
from lamfa_jax.models.api import run_settings
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.config import ModelConfig, TrainConfig
from lamfa_jax.models.networks import Architecture, language_model
from lamfa_jax.models.next_token import NextTokenTrainer, step_flops
from lamfa_jax.models.recipe import make_plan
from lamfa_jax.models.trainer import State, train_on
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.language_model import LanguageModel, Params

_FIRST_SHARE = 0.01  # Of the steps, at the first checkpoint after step 0.


@dataclasses.dataclass(frozen=True)
class History:
    """Parameters by step, along the attempt from which `fit` takes its model."""

    params: dict[int, Params]
    apply_fn: LanguageModel


class _HistoryTrainer(NextTokenTrainer):
    """A state's `history` has parameters by step: of the attempt under way, and of the best."""

    def __init__(self, steps: list[int], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._steps = steps

    def start(self) -> State:
        state = super().start()
        return state._replace(history=(dict.fromkeys(self._steps, state.params),) * 2)

    def advance(self, state: State) -> State:
        """A checkpoint inside the round is computed on the side, so the round is unchanged."""
        current, best = dict(state.history[0]), state.history[1]
        for step in self._steps:
            if step == state.step == 0:
                current[step] = state.params
            elif state.step < step <= state.step + self.round_steps:
                current[step] = self.descend(state, step - state.step)[0]
        after = super().advance(state)
        leads = after.best_score[1] == state.attempt
        return after._replace(history=(current, current if leads else best))

    def result(self, state: State, figures: dict[str, Any]) -> Snapshot:
        return Snapshot({}, {str(step): params for step, params in state.history[1].items()})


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
    trainer = functools.partial(_HistoryTrainer, steps, architecture, plan, dataset)
    settings = run_settings(dataset, architecture, plan) | {"kept_steps": steps}
    label = f"watch-{dataset.name}-{model.name}-seed{plan.seed}"
    flops = step_flops(architecture, plan, dataset)
    run = train_on(mesh, flops, trainer, settings, label, checkpoint_dir, progress)
    arrays = jax.device_put(run.snapshot.arrays)
    return History({step: arrays[str(step)] for step in steps}, language_model(architecture))
