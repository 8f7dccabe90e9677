"""Works through the tasks that have no record yet, and says how long that will take."""

import contextlib
import itertools
import pathlib
import sys
import time
from collections.abc import Sequence
from typing import Any

from experiments.paper import records
from experiments.paper.estimate import Estimate
from experiments.paper.plan import NETWORK, Task
from experiments.paper.records import Record
from experiments.paper.results import rate
from experiments.paper.worker import Worker
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.results import atomic

_PROBE_BYTES = 2**16


def run(tasks: Sequence[Task], out_dir: pathlib.Path, checkpoint_dir: str | None) -> list[Record]:
    """A record for each task. One that failed holds its error, and is tried again by a rerun."""
    folder = out_dir / records.FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    with atomic.opened(folder):
        atomic.rehearse(folder, _PROBE_BYTES)
    kept = [_reusable(task, out_dir) for task in tasks]
    done = [record for record in kept if record]
    waiting = [task for task, record in zip(tasks, kept, strict=True) if not record]
    if waiting and checkpoint_dir:
        _make_checkpoint_dir(pathlib.Path(checkpoint_dir))
    cells = [list(group) for _, group in itertools.groupby(waiting, lambda task: task.cell)]
    estimate = Estimate()

    def left() -> str:
        return f"; about {_duration(estimate.left(waiting))} left" if waiting else ""

    reused = f"{len(done)} of {len(tasks)} records are reused from {folder}"
    _say(f"{len(cells)} cell{'s' * (len(cells) != 1)} to run; {reused}{left()}")
    with contextlib.closing(Worker(checkpoint_dir)) as worker:
        for number, parts in enumerate(cells, 1):
            began, count = time.monotonic(), f"[{number}/{len(cells)}]"
            found = _run_cell(parts, worker, estimate, out_dir, count)
            worker.retire_if_large()
            done += found
            waiting = waiting[len(parts) :]
            took = _duration(time.monotonic() - began)
            _say(f"{count} {parts[0].cell}: {_outcome(found)}; {took}{left()}")
    return done


def _make_checkpoint_dir(folder: pathlib.Path) -> None:
    """Or else each cell would fail in turn. One that exists may be read-only, and still serve."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"cannot make the folder {folder}: {error.strerror}; choose another --checkpoint_dir"
        ) from error


def _reusable(task: Task, out_dir: pathlib.Path) -> Record | None:
    path = records.path_of(out_dir, task.cell, task.part)
    if not path.exists():
        return None
    try:
        record = records.load(path)
    except records.NewerFormatError:
        raise
    except ValueError as error:
        _say(f"{error}; measuring it again")
        return None
    same = (record.cell, record.part, record.settings) == (task.cell, task.part, task.settings)
    return record if same and not record.error else None


def _run_cell(
    parts: Sequence[Task], worker: Worker, estimate: Estimate, out_dir: pathlib.Path, count: str
) -> list[Record]:
    found: list[Record] = []
    cell = parts[0].cell
    with progress_bars() as bar:

        def progress(stage: str, done: int, total: int) -> None:
            bar(f"{count} {cell.language} {cell.model}: {stage}", done, total)

        for task in parts:
            if found and found[0].part == NETWORK and found[0].error:
                # Each part would only train it again.
                fields: dict[str, Any] = {"error": found[0].error}
            else:
                began = time.monotonic()
                fields = worker.measure(task, progress)
                if "error" not in fields:  # A quick failure says nothing of the pace.
                    reused = task.part == NETWORK and fields["network"].reused
                    estimate.add(task, time.monotonic() - began, reused=reused)
            found.append(task.record(**fields))
            records.save(out_dir, found[-1])
    return found


def _outcome(found: Sequence[Record]) -> str:
    for record in found:
        if record.error:
            return f"{record.part} FAILED: {record.error}"
    said = [f"network {rate(r.network.valid)}% valid" for r in found if r.network]
    for auto in (r.automaton for r in found if r.automaton and r.part == "auto"):
        said.append("auto exact" if auto.exact else f"auto {rate(auto.valid)}% valid")
    return ", ".join(said) or "done"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
