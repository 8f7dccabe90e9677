"""Checkpoints: a folder for each set of settings, holding snapshots that appear whole.

A snapshot is `record.json` beside `arrays/`, an Orbax tree. `finished` is the
trained model, and `step-N` is an unfinished run. docs/training.md gives the format.
"""

import concurrent.futures
import contextlib
import dataclasses
import fcntl
import hashlib
import json
import os
import pathlib
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from lamfa_jax.devices import Devices
from lamfa_jax.models.root_logger import root_logger_kept
from lamfa_jax.one_host import as_first_process_finds
from lamfa_jax.progress import Progress

FORMAT_VERSION = 1
FINISHED = "finished"
_STEP = "step-"
_PARTIAL = "partial-"

Value = TypeVar("Value")


class CheckpointError(ValueError):
    """A checkpoint cannot be read or written."""


class Snapshot(NamedTuple):
    """Arrays in nested dicts, and a JSON record that describes them."""

    record: dict[str, Any]
    arrays: dict[str, Any]


def run_folder(root: str | os.PathLike[str], label: str, settings: dict[str, Any]) -> pathlib.Path:
    """Where the run with just these settings is kept. `label` is for people."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", label)[:80]
    return pathlib.Path(root).expanduser().absolute() / f"{readable}-{digest[:16]}"


@dataclasses.dataclass(frozen=True)
class Folder:
    """A run's folder, as all the hosts of `devices` see it. Each must make the same calls.

    Only process 0 locks, reads or writes. It tells the others what it found, errors included,
    so they need no share of its disk and never wait for a process that has given up.
    """

    path: pathlib.Path
    devices: Devices

    @contextlib.contextmanager
    def unfinished(self, progress: Progress) -> Iterator[bool]:
        """Whether the run is still to be trained, in which case other trainers are kept out."""

        def claim() -> bool:
            # A finished model never changes, so reading it needs neither the lock nor write access.
            if not os.path.exists(self.path / FINISHED):
                _lock(self.path, stack, progress)
            return not os.path.exists(self.path / FINISHED)

        with contextlib.ExitStack() as stack:
            yield self._ask(claim)

    def finished(self) -> Snapshot:
        """The trained model."""
        return self._ask(lambda: load_finished(self.path))

    def latest(self) -> tuple[pathlib.Path, Snapshot] | None:
        """The newest snapshot of an unfinished run, if there is one."""
        names = self._ask(lambda: os.listdir(self.path))
        steps = [int(found[1]) for x in names if (found := re.fullmatch(_STEP + "([0-9]+)", x))]
        if not steps:
            return None
        path = self.path / f"{_STEP}{max(steps)}"
        return path, self._ask(lambda: _load(path))

    def save(self, step: int | None, snapshot: Snapshot) -> None:
        """Writes a step's snapshot, or the finished one, then drops the steps before it."""
        self._ask(lambda: _save(self.path, step, snapshot))

    def _ask(self, action: Callable[[], Value]) -> Value:
        """What `action` returns or raises in process 0."""
        return as_first_process_finds(action) if self.devices.spans_hosts else action()


def load_finished(folder: pathlib.Path) -> Snapshot:
    """The trained model in a run's folder, as NumPy arrays so that it opens on any device."""
    if not os.path.exists(folder / FINISHED):
        raise CheckpointError(f"{folder} holds no finished model")
    return _load(folder / FINISHED)


def check_version(path: pathlib.Path | None, name: str, found: int, known: int) -> None:
    """Refuses what a later release wrote."""
    if found > known:
        raise CheckpointError(
            f"the checkpoint {path} has {name} {found}, but this release reads up to {known}; "
            "upgrade lamfa-jax or choose another checkpoint_dir"
        )


def _lock(folder: pathlib.Path, stack: contextlib.ExitStack, progress: Progress) -> None:
    """Makes the folder, checks that it can be written, and holds it until `stack` closes.

    The system drops the lock when its process dies, so a kill leaves none behind.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context((folder / "lock").open("ab"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("waiting for another run", 0, 1)
            fcntl.flock(lock, fcntl.LOCK_EX)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(bytes(4096))
    except OSError as error:
        raise CheckpointError(
            f"cannot write checkpoints in {folder.parent}: {error.strerror}; "
            "choose another checkpoint_dir"
        ) from error


def _save(folder: pathlib.Path, step: int | None, snapshot: Snapshot) -> None:
    target = folder / (FINISHED if step is None else f"{_STEP}{step}")
    arrays = jax.tree.map(np.asarray, snapshot.arrays)
    record = {"format_version": FORMAT_VERSION, "arrays_sha256": _digest(arrays), **snapshot.record}
    partial = folder / f"{_PARTIAL}{os.urandom(8).hex()}"
    try:
        partial.mkdir()
        _orbax("save", partial / "arrays", arrays)
        (partial / "record.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        partial.rename(target)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        shutil.rmtree(partial, ignore_errors=True)
        raise CheckpointError(f"cannot write the checkpoint {target}: {error}") from error
    for path in folder.iterdir():
        if path != target and path.name.startswith((_STEP, _PARTIAL)):
            shutil.rmtree(path, ignore_errors=True)


def _load(path: pathlib.Path) -> Snapshot:
    with reading(path):
        record = json.loads((path / "record.json").read_text(encoding="utf-8"))
        check_version(path, "format", record["format_version"], FORMAT_VERSION)
        arrays = _orbax("restore", path.absolute() / "arrays")
        if _digest(arrays) != record["arrays_sha256"]:
            raise ValueError("its arrays do not match their checksum")
    return Snapshot(record, arrays)


@contextlib.contextmanager
def reading(path: pathlib.Path | None) -> Iterator[None]:
    """Reports any failure inside as damage to the checkpoint at `path`."""
    try:
        yield
    except CheckpointError:
        raise
    except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception included.
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:120]}"
        raise CheckpointError(
            f"the checkpoint {path} is damaged or unreadable ({cause}); "
            "move or delete that folder to train again"
        ) from error


@root_logger_kept()
def _orbax(method: str, *arguments: Any) -> Any:
    """Calls a checkpointer's method in a thread, which signals do not reach.

    Ctrl-C inside Orbax's event loop would leave tasks that print tracebacks. Here it waits.
    """
    from lamfa_jax.models.arrays import checkpointer  # Slow, and training may not need it.

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        # A pool does not wait for a thread whose start was interrupted, so it starts on nothing.
        thread.submit(lambda: None).result()
        return thread.submit(getattr(checkpointer(), method), *arguments).result()


def _digest(arrays: dict[str, Any]) -> str:
    """SHA-256 of the arrays' bytes, in the order of their sorted keys."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()
