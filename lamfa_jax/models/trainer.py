"""The training loop of every network: rounds of steps, restarts, and snapshots to resume from.

It sees training and validation words, and never the true language.
"""

import abc
import functools
import math
import os
import pathlib
import time
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import jax
from jax.sharding import Mesh

from lamfa_jax.devices import Devices, choose_devices, outside_callers_mesh
from lamfa_jax.models.checkpoints import Folder, Snapshot, reading, run_folder
from lamfa_jax.models.recipe import Plan
from lamfa_jax.one_host import on_first_host, too_small_to_share
from lamfa_jax.progress import Progress
from lamfa_jax.teachers.language_model import Params

SAVE_INTERVAL = 5.0  # Seconds between snapshots of an unfinished run.

Origin = Literal["trained", "resumed", "reused"]


class State(NamedTuple):
    """All that training needs in order to go on. A snapshot stores its leaves in this order."""

    params: Params
    optimizer_state: Any
    best_params: Params
    best_score: Any  # Of `best_params`, in the loss's own terms.
    attempt: int
    step: int  # Within the attempt.
    finished: bool
    history: Any = None


class Trainer(abc.ABC):
    """Advances a `State` by rounds, which depend on nothing else. A subclass is a loss."""

    round_steps: ClassVar[int]
    worst_score: ClassVar[Any]
    plan: Plan

    @abc.abstractmethod
    def initial(self, attempt: int) -> tuple[Params, Any]:
        """Fresh parameters, and the optimiser's state."""

    @abc.abstractmethod
    def descend(self, state: State, count: int) -> tuple[Params, Any, float]:
        """Both of those after the first `count` steps of the round, and the loss."""

    @abc.abstractmethod
    def validate(self, state: State, count: int, loss: float) -> State:
        """After such a round, keeps the parameters if they are the best, and may finish."""

    @abc.abstractmethod
    def failed(self, state: State) -> bool:
        """Whether the attempt that has just ended calls for another."""

    @abc.abstractmethod
    def result(self, state: State, figures: dict[str, Any]) -> Snapshot:
        """The finished model, whose record has these figures among its own."""

    def place(self, array: Any) -> jax.Array:
        """An array of a `State`, put where training runs."""
        return jax.device_put(array)

    def start(self) -> State:
        params, optimizer_state = self.initial(0)
        return State(params, optimizer_state, params, self.worst_score, 0, 0, not self.plan.steps)

    def advance(self, state: State) -> State:
        """Takes one round of steps, and then goes on, starts over or finishes."""
        count = min(self.round_steps, self.plan.steps - state.step)
        params, optimizer_state, loss = self.descend(state, count)
        step = state.step + count
        self.check_finite(loss, step)
        state = state._replace(params=params, optimizer_state=optimizer_state, step=step)
        state = self.validate(state, count, loss)
        if state.finished or step < self.plan.steps:
            return state
        if state.attempt == self.plan.restarts or not self.failed(state):
            return state._replace(finished=True)
        params, optimizer_state = self.initial(state.attempt + 1)
        return state._replace(
            params=params, optimizer_state=optimizer_state, attempt=state.attempt + 1, step=0
        )

    def check_finite(self, loss: float, step: int) -> None:
        if not math.isfinite(loss):
            raise ValueError(
                f"training diverged: the loss is {loss} by step {step}; "
                f"try a learning_rate below {self.plan.learning_rate:g}"
            )


class Run(NamedTuple):
    """A finished model, and where it came from."""

    snapshot: Snapshot
    origin: Origin
    folder: pathlib.Path | None


def train_on(
    mesh: Mesh | None,
    step_flops: float,
    make_trainer: Callable[[Devices], Trainer],
    settings: dict[str, Any],
    label: str,
    checkpoint_dir: str | os.PathLike[str] | None,
    progress: Progress,
) -> Run:
    """As `train`, on the hosts of `mesh` if a step is worth sharing, and else on the first."""

    def run(mesh: Mesh | None, progress: Progress) -> Run:
        trainer = functools.partial(make_trainer, devices := choose_devices(mesh))
        return train(trainer, settings, label, checkpoint_dir, devices, progress)

    if too_small_to_share(step_flops, devices := choose_devices(mesh)):
        return on_first_host(run, devices, progress)
    return run(mesh, progress)


def train(
    make_trainer: Callable[[], Trainer],
    settings: dict[str, Any],
    label: str,
    checkpoint_dir: str | os.PathLike[str] | None,
    devices: Devices,
    progress: Progress,
) -> Run:
    """Reuses, resumes or starts the run with these `settings`, which must decide its result."""
    if checkpoint_dir is None:
        return _train(make_trainer, settings, None, progress)
    folder = Folder(run_folder(checkpoint_dir, label, settings), devices)
    with folder.unfinished(progress) as to_train:
        if to_train:
            return _train(make_trainer, settings, folder, progress)
    return Run(folder.finished(), "reused", folder.path)


@outside_callers_mesh
def _train(
    make_trainer: Callable[[], Trainer],
    settings: dict[str, Any],
    folder: Folder | None,
    progress: Progress,
) -> Run:
    began = saved = time.monotonic()
    trainer = make_trainer()
    progress("training", 0, trainer.plan.steps)
    state = trainer.start()
    if folder and (latest := folder.latest()):
        with reading(latest[0]):
            state = _resumed(latest[1], state, trainer)
            began -= latest[1].record["seconds"]
    origin: Origin = "resumed" if state.attempt or state.step else "trained"
    steps = 0
    while not state.finished:
        state = trainer.advance(state)
        steps = state.attempt * trainer.plan.steps + state.step
        due = time.monotonic() - saved >= SAVE_INTERVAL
        if folder and not state.finished and folder.devices.agreed(due):
            leaves = {str(index): leaf for index, leaf in enumerate(jax.tree.leaves(state))}
            folder.save(steps, Snapshot({"seconds": time.monotonic() - began}, leaves))
            saved = time.monotonic()
        stage = f"training, attempt {state.attempt + 1}" if state.attempt else "training"
        progress(stage, state.step, trainer.plan.steps)
    record, arrays = trainer.result(state, {"steps": steps, "seconds": time.monotonic() - began})
    snapshot = Snapshot({"settings": settings, **record}, jax.device_get(arrays))
    if folder:
        folder.save(None, snapshot)
    return Run(snapshot, origin, folder.path if folder else None)


def _resumed(snapshot: Snapshot, template: State, trainer: Trainer) -> State:
    blanks, structure = jax.tree.flatten(template)
    stored = (snapshot.arrays[str(index)] for index in range(len(snapshot.arrays)))
    leaves = [
        trainer.place(leaf) if isinstance(blank, jax.Array) else type(blank)(leaf)
        for blank, leaf in zip(blanks, stored, strict=True)
    ]
    return jax.tree.unflatten(structure, leaves)
