"""Measures what has no record yet. Each cell has a process, so a crash costs only that cell."""

import itertools
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from experiments import program
from experiments.paper import records
from experiments.paper.plan import Task
from experiments.paper.records import CURVES, NETWORK, SGD, Record
from lamfa_jax.cli import runtime
from lamfa_jax.cli.bars import progress_bars

Measure = Callable[[Sequence[Task], Path, str | None], str | None]


def in_process(tasks: Sequence[Task], out_dir: Path, checkpoint_dir: str | None) -> str | None:
    """Runs `measure_cell` in a new process, and returns why that died, if it did."""
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork.
    process = context.Process(target=measure_cell, args=(tasks, out_dir, checkpoint_dir))
    process.start()
    try:
        process.join()
    finally:  # Checkpoints and records appear whole, so this may come at any time.
        process.kill()
    if process.exitcode == -signal.SIGKILL:
        return "its process was killed, as the system does when memory runs out"
    return f"its process ended with status {process.exitcode}" if process.exitcode else None


def run(
    tasks: Sequence[Task], out_dir: Path, checkpoint_dir: str | None, measure: Measure = in_process
) -> list[Record]:
    """A record for each task. One that failed holds its error, and is tried again by a rerun."""
    (out_dir / records.FOLDER).mkdir(parents=True, exist_ok=True)
    waiting = [task for task in tasks if not _is_reusable(task, out_dir)]
    if waiting and checkpoint_dir:
        try:  # Or each cell would fail in turn.
            Path(checkpoint_dir).mkdir(parents=True, exist_ok=True)
        except OSError as cause:
            raise ValueError(f"{cause}; choose another --checkpoint_dir") from cause
    cells = [list(group) for _, group in itertools.groupby(waiting, lambda task: task.cell)]
    _say(f"{len(cells)} cells to run; {len(tasks) - len(waiting)} of {len(tasks)} records reused")
    began = time.monotonic()
    for done, parts in enumerate(cells, 1):
        for task in parts:  # This also shows, before the work, whether records can be written.
            records.save(out_dir, task.record(error="it did not finish"))
        try:
            death = measure(parts, out_dir, checkpoint_dir)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The same command resumes.")
            raise
        for task in parts:
            if death and _load(task, out_dir).error:
                records.save(out_dir, task.record(error=death))
        error = next(filter(None, (_load(task, out_dir).error for task in parts)), None)
        slow = sum(later[0].cell.recipe == SGD for later in cells[done:])
        minutes = (time.monotonic() - began) / done * (len(cells) - done - slow) / 60
        left = f"about {minutes:.0f} min left" + f", then {slow} slow cells of SGD" * bool(slow)
        outcome = f"FAILED: {error}" if error else "done"
        _say(f"[{done}/{len(cells)}] {parts[0].cell}: {outcome}; {left}")
    return [_load(task, out_dir) for task in tasks]


def measure_cell(tasks: Sequence[Task], out_dir: Path, checkpoint_dir: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle.
    runtime.start_jax()
    from experiments.paper.cell import TrainedCell

    with progress_bars() as progress:
        try:
            cell = TrainedCell(tasks[0], checkpoint_dir, progress)
        except Exception as error:
            for task in tasks:
                records.save(out_dir, task.record(error=_described(error)))
            return
        for task in tasks:
            progress(task.part, 0, 1)
            began = time.monotonic()
            try:
                if task.part in (NETWORK, CURVES):
                    found: dict[str, Any] = {task.part: getattr(cell, task.part)()}
                else:
                    found = {"automaton": cell.automaton(task.method)}
            except Exception as error:
                found = {"error": _described(error)}
            found |= {"seconds": time.monotonic() - began, "peak_bytes": program.peak_bytes()}
            records.save(out_dir, task.record(machine=program.machine(), **found))


def _described(error: Exception) -> str:
    if os.environ.get("LAMFA_DEBUG"):
        traceback.print_exc()
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def _load(task: Task, out_dir: Path) -> Record:
    return records.load(records.path_of(out_dir, task.cell, task.part))


def _is_reusable(task: Task, out_dir: Path) -> bool:
    try:
        record = _load(task, out_dir)
    except FileNotFoundError:
        return False
    except records.NewerFormatError:
        raise
    except ValueError as error:
        _say(f"{error}; measuring it again")
        return False
    same = (record.cell, record.part, record.settings) == (task.cell, task.part, task.settings)
    return same and not record.error


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
