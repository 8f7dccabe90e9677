"""A process that does the measuring, so that its crash or its kill for memory costs one part."""

import contextlib
import multiprocessing
import os
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

from experiments.paper.plan import Task
from lamfa_jax.cli import runtime
from lamfa_jax.progress import Progress

# Compiled code piles up from cell to cell, so a worker that has passed this makes way for another.
RETIRING_BYTES = 2 * 10**9


def peak_bytes() -> int:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


class Worker:
    """It starts on first use, and again after it has died."""

    def __init__(self, checkpoint_dir: str | None) -> None:
        self._checkpoint_dir = checkpoint_dir
        self._running: tuple[Any, Connection] | None = None
        self._peak = 0

    def measure(self, task: Task, progress: Progress) -> dict[str, Any]:
        """The fields of the task's record, with an "error" if it failed."""
        process, pipe = self._running = self._running or self._start()
        with contextlib.suppress(ConnectionError):  # A dead worker shows on reading.
            pipe.send(task)
        while True:
            try:
                message = pipe.recv()
            except (EOFError, ConnectionError):
                process.join()
                self.close()
                return {"error": _cause_of_death(process.exitcode)}
            if isinstance(message, dict):
                self._peak = message["peak_bytes"]
                return message | {"peak_bytes": self._peak + peak_bytes()}
            progress(*message)

    def retire_if_large(self) -> None:
        if self._peak > RETIRING_BYTES:
            self.close()

    def close(self) -> None:
        """Checkpoints appear whole, so this may come at any time."""
        if self._running:
            process, pipe = self._running
            process.kill()
            process.join()
            pipe.close()
        self._running, self._peak = None, 0

    def _start(self) -> tuple[Any, Connection]:
        context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork.
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._checkpoint_dir))
        process.start()
        theirs.close()
        return process, ours


def _cause_of_death(code: int) -> str:
    if code == -signal.SIGKILL:
        return "its process was killed, as the system does when memory runs out"
    return f"its process ended with {f'signal {-code}' if code < 0 else f'status {code}'}"


def _serve(pipe: Connection, checkpoint_dir: str | None) -> None:
    """Ends at its next message if the main process has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle.
    runtime.start_jax()
    from experiments.paper import parts

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            task = pipe.recv()
            try:
                found = parts.measure(task, checkpoint_dir, lambda *report: pipe.send(report))
            except Exception as error:
                if os.environ.get("LAMFA_DEBUG"):
                    traceback.print_exc()
                first_line = str(error).partition("\n")[0]
                found = {"error": f"{type(error).__name__}: {first_line}"}
            pipe.send(found | {"peak_bytes": peak_bytes()})
