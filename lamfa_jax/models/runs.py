"""A run's folder as all the hosts of a mesh see it, and the loop that trains into it.

Only process 0 locks, reads or writes. It tells the others what it found, errors included,
so they need no share of its disk and never wait for a process that has given up.
"""

import contextlib
import dataclasses
import pathlib
import pickle
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from lamfa_jax.devices import Devices, as_first_process_says, is_first_process
from lamfa_jax.models import checkpoints
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.training import State, Trainer
from lamfa_jax.progress import Progress

Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True)
class Folder:
    """Every process of `devices` must make the same calls."""

    path: pathlib.Path
    devices: Devices

    @contextlib.contextmanager
    def unfinished(self, progress: Progress) -> Iterator[bool]:
        """Whether the run is still to be trained, in which case other trainers are kept out."""
        with contextlib.ExitStack() as stack:
            yield self._ask(
                lambda: stack.enter_context(checkpoints.unfinished(self.path, progress))
            )

    def finished(self) -> Snapshot:
        """The trained model."""
        return self._ask(lambda: checkpoints.load(self.path / checkpoints.FINISHED))

    def resume(self, template: Value) -> tuple[Value, float] | None:
        """The latest unfinished state, and the seconds that it took."""
        latest = self._ask(lambda: checkpoints.latest_step(self.path))
        if latest is None:
            return None
        return _restored(self._ask(lambda: checkpoints.load(latest)), latest, template)

    def save(self, step: int | None, snapshot: Snapshot) -> None:
        """Writes a step's snapshot, or the finished one."""
        self._ask(lambda: checkpoints.save(self.path, step, snapshot))

    def _ask(self, action: Callable[[], Value]) -> Value:
        """What `action` returns or raises in process 0."""
        if not self.devices.spans_hosts:
            return action()
        value = failure = None
        if is_first_process():
            try:
                value = action()
            except (OSError, ValueError) as error:
                failure = error
        value, failure = _broadcast((value, failure))
        if failure:
            raise failure
        return value


def run_to_end(
    trainer: Trainer,
    run: Value,
    advance: Callable[[Value], Value],
    folder: Folder | None,
    progress: Progress,
    save_interval: float,
) -> tuple[Value, float | None]:
    """Advances `run`, a `State` or a tuple that begins with one, or else the folder's latest.

    Also gives the seconds spent by the run that it took over from, if there was one.
    """
    began = saved = time.monotonic()
    earlier, steps = None, trainer.plan.steps
    if folder and (resumed := folder.resume(run)):
        run, earlier = trainer.placed(resumed[0]), resumed[1]
        began -= earlier
    while not _state(run).finished:
        run = advance(run)
        state = _state(run)
        due = time.monotonic() - saved >= save_interval
        if folder and not state.finished and trainer.devices.agreed(due):
            folder.save(state.attempt * steps + state.step, suspend(run, time.monotonic() - began))
            saved = time.monotonic()
        stage = f"training, attempt {state.attempt + 1}" if state.attempt else "training"
        progress(stage, state.step, steps)
    return run, earlier


def suspend(state: Any, seconds: float) -> Snapshot:
    """The snapshot of an unfinished run, whose state is any tree of arrays and numbers."""
    leaves = jax.tree.leaves(state)
    return Snapshot({"seconds": seconds}, {str(index): leaf for index, leaf in enumerate(leaves)})


def resume(path: pathlib.Path, template: Any) -> tuple[Any, float]:
    """The inverse of `suspend`."""
    return _restored(checkpoints.load(path), path, template)


def _restored(snapshot: Snapshot, path: pathlib.Path, template: Any) -> tuple[Any, float]:
    with checkpoints.reading(path):
        blanks, structure = jax.tree.flatten(template)
        stored = (snapshot.arrays[str(index)] for index in range(len(snapshot.arrays)))
        leaves = [
            jax.device_put(leaf) if isinstance(blank, jax.Array) else type(blank)(leaf)
            for blank, leaf in zip(blanks, stored, strict=True)
        ]
        return jax.tree.unflatten(structure, leaves), float(snapshot.record["seconds"])


def _state(run: Any) -> State:
    return run if isinstance(run, State) else run[0]


def _broadcast(value: Any) -> Any:
    """Process 0's `value`, of any size."""
    data = pickle.dumps(value)
    size = as_first_process_says(len(data))
    sent = np.frombuffer(data, np.uint8) if is_first_process() else np.zeros(size, np.uint8)
    return pickle.loads(multihost_utils.broadcast_one_to_all(sent).astype(np.uint8).tobytes())
