"""Checkpoints: a folder for each set of settings, holding snapshots that appear whole.

A snapshot is `record.json` beside `arrays/`, an Orbax tree. `finished` is the
trained model, and `step-N` is an unfinished run. docs/training.md gives the format.
"""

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
from typing import Any

import jax
import numpy as np

from lamfa_jax.progress import Progress

FORMAT_VERSION = 1
FINISHED = "finished"
_STEP = "step-"
_PARTIAL = "partial-"


class CheckpointError(ValueError):
    """A checkpoint cannot be read or written."""


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """Arrays in nested dicts, and a JSON record that describes them."""

    record: dict[str, Any]
    arrays: dict[str, Any]


def run_folder(root: str | os.PathLike[str], label: str, settings: dict[str, Any]) -> pathlib.Path:
    """Where the run with just these settings is kept. `label` is for people."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", label)[:80]
    return pathlib.Path(root).expanduser().absolute() / f"{readable}-{digest[:16]}"


@contextlib.contextmanager
def exclusive(folder: pathlib.Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Makes the folder, checks that it can be written, and keeps other trainers out of it.

    The system drops the lock when its process dies, so a kill leaves none behind.
    """
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(open(folder / "lock", "ab"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(lock, fcntl.LOCK_EX)
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(bytes(4096))
        except OSError as error:
            raise CheckpointError(
                f"cannot write checkpoints in {folder.parent}: {error.strerror}; "
                "choose another checkpoint_dir"
            ) from error
        yield


@contextlib.contextmanager
def unfinished(folder: pathlib.Path, progress: Progress) -> Iterator[bool]:
    """Whether the run is still to be trained, in which case the folder is held `exclusive`."""
    # A finished model never changes, so reading it needs neither the lock nor write access.
    if os.path.exists(folder / FINISHED):
        yield False
        return
    with exclusive(folder, lambda: progress("waiting for another run", 0, 1)):
        yield not os.path.exists(folder / FINISHED)


def latest_step(folder: pathlib.Path) -> pathlib.Path | None:
    """The newest snapshot of an unfinished run, if there is one."""
    steps = [path for path in folder.iterdir() if re.fullmatch(_STEP + "[0-9]+", path.name)]
    return max(steps, key=lambda path: int(path.name.removeprefix(_STEP)), default=None)


def save(folder: pathlib.Path, step: int | None, snapshot: Snapshot) -> None:
    """Writes a step's snapshot, or the finished one, then drops the steps before it.

    The caller holds `exclusive(folder)`.
    """
    # Orbax is slow to import, and training may not need it.
    from lamfa_jax.models.arrays import write_arrays

    target = folder / (FINISHED if step is None else f"{_STEP}{step}")
    arrays = jax.tree.map(np.asarray, snapshot.arrays)
    record = {"format_version": FORMAT_VERSION, "arrays_sha256": _digest(arrays), **snapshot.record}
    partial = folder / f"{_PARTIAL}{os.urandom(8).hex()}"
    try:
        partial.mkdir()
        write_arrays(partial / "arrays", arrays)
        (partial / "record.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        partial.rename(target)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        shutil.rmtree(partial, ignore_errors=True)
        raise CheckpointError(f"cannot write the checkpoint {target}: {error}") from error
    for path in folder.iterdir():
        if path != target and path.name.startswith((_STEP, _PARTIAL)):
            shutil.rmtree(path, ignore_errors=True)


def load(path: pathlib.Path) -> Snapshot:
    """Reads a snapshot, as NumPy arrays so that it opens on any device."""
    from lamfa_jax.models.arrays import read_arrays

    with reading(path):
        record = json.loads((path / "record.json").read_text(encoding="utf-8"))
        if record["format_version"] > FORMAT_VERSION:
            raise CheckpointError(
                f"the checkpoint {path} has format {record['format_version']}, but this release "
                f"reads up to {FORMAT_VERSION}; upgrade lamfa-jax or choose another checkpoint_dir"
            )
        arrays = read_arrays(path / "arrays")
        if _digest(arrays) != record["arrays_sha256"]:
            raise ValueError("its arrays do not match their checksum")
    return Snapshot(record, arrays)


@contextlib.contextmanager
def reading(path: pathlib.Path) -> Iterator[None]:
    """Reports any failure inside as damage to the snapshot at `path`."""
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


def _digest(arrays: dict[str, Any]) -> str:
    """SHA-256 of the arrays' bytes, in the order of their sorted keys."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()
