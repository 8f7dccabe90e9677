"""Times a piece of work in a process of its own, so that it starts cold and owns its memory."""

import concurrent.futures
import dataclasses
import multiprocessing
import pathlib
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Value = TypeVar("Value")
Name = TypeVar("Name")

COLUMNS = ("warm: median (range)", "first call", "of which compiling", "peak memory")
_COMPILING = ("jaxpr_to_mlir_module_duration", "backend_compile_duration")
_SHORTEST_SERIES = 1.0  # Seconds. Quick work is repeated more often...
_MOST_REPEATS = 50  # ...up to this.
_TURNS = 3


@dataclasses.dataclass(frozen=True)
class Timing:
    """Wall-clock seconds."""

    first: float
    compiling: float  # Of the first call. Tracing is not counted.
    runs: tuple[float, ...]  # The later calls.
    peak: int  # The process's most resident bytes so far.

    @property
    def warm(self) -> float:
        return statistics.median(self.runs)

    def cells(self) -> list[str]:
        """One for each of `COLUMNS`."""
        warm = "–"
        if self.runs:
            warm = (
                f"{duration(self.warm)} ({duration(min(self.runs))} – {duration(max(self.runs))})"
            )
        compiling = duration(self.compiling) if self.compiling else "–"
        return [warm, duration(self.first), compiling, f"{self.peak / 1e9:.2f} GB"]


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def isolated(job: Callable[..., Value], *args: Any) -> Value:
    """The result of `job(*args)` in a new interpreter."""
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return pool.submit(job, *args).result()


def in_turns(jobs: Mapping[Name, tuple[Any, ...]]) -> dict[Name, Any]:
    """Runs each `(job, *args)` in several processes, in turn, so that a slow spell falls on all.

    A job returns a dataclass with a `timing`. The first one gets the warm runs of all.
    """
    turns = [{name: isolated(*job) for name, job in jobs.items()} for _ in range(_TURNS)]
    pooled = {}
    for name, found in turns[0].items():
        timings = [turn[name].timing for turn in turns]
        runs = tuple(seconds for timing in timings for seconds in timing.runs)
        timing = dataclasses.replace(found.timing, runs=runs, peak=max(t.peak for t in timings))
        pooled[name] = dataclasses.replace(found, timing=timing)
    return pooled


def measure(work: Callable[[], Value], repeats: int) -> tuple[Timing, Value]:
    """Times a first call and at least `repeats` more. `work` must wait for its result."""
    compilations: list[float] = []

    def listen(event: str, seconds: float, **details: Any) -> None:
        if event.endswith(_COMPILING):
            compilations.append(seconds)

    if jax := sys.modules.get("jax"):  # A peer's process never loads it.
        jax.monitoring.register_event_duration_secs_listener(listen)
    first, value = _timed(work)
    if jax:
        jax.monitoring.unregister_event_duration_listener(listen)
    runs: list[float] = []
    while len(runs) < repeats or (0 < len(runs) < _MOST_REPEATS and sum(runs) < _SHORTEST_SERIES):
        del value  # Two results at once would raise the peak.
        seconds, value = _timed(work)
        runs.append(seconds)
    return Timing(first, sum(compilations), tuple(runs), peak_memory()), value


def _timed(work: Callable[[], Value]) -> tuple[float, Value]:
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


def peak_memory() -> int:
    status = pathlib.Path("/proc/self/status")
    if status.exists():  # On Linux, `ru_maxrss` starts at the size of the parent process.
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
