"""Times a piece of work in a process of its own, so that it starts cold and owns its memory."""

import dataclasses
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from experiments import program

COLUMNS = ("run", "result", "warm: median (range)", "first call", "of which compiling", "memory")
_COMPILING = ("jaxpr_to_mlir_module_duration", "backend_compile_duration")
_SHORTEST_SERIES, _MOST_REPEATS = 1.0, 50  # Quick work is repeated for a second, up to 50 times.


@dataclasses.dataclass(frozen=True)
class Work:
    run: Callable[[], Any]  # It must wait for its result.
    describe: Callable[[Any], str] = lambda result: ""


Job = Callable[[], Work]  # It loads what the work needs, which is not timed.


@dataclasses.dataclass(frozen=True)
class Timing:
    """Wall-clock seconds."""

    result: str
    first: float
    compiling: float  # Of the first call. Tracing is not counted.
    warm: list[float]
    peak_bytes: int


def isolated(function: Callable[..., Any], *args: Any) -> Any:
    """The result of `function(*args)` in a new interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measure(job: Job, repeats: int) -> Timing:
    """Times a first call, and at least `repeats` more."""
    work, compiling = job(), [0.0]

    def listen(event: str, seconds: float, **details: Any) -> None:
        compiling[-1] += seconds * event.endswith(_COMPILING)

    if jax := sys.modules.get("jax"):  # A peer's process never loads it.
        jax.monitoring.register_event_duration_secs_listener(listen)
    runs: list[float] = []
    while len(runs) <= repeats or (
        1 < len(runs) <= _MOST_REPEATS and sum(runs[1:]) < _SHORTEST_SERIES
    ):
        result, began = None, time.perf_counter()  # Two results at once would raise the peak.
        result = work.run()
        runs.append(time.perf_counter() - began)
        compiling.append(0)
    peak = program.peak_bytes()
    return Timing(work.describe(result), runs[0], compiling[0], runs[1:], peak)


def rows(jobs: Mapping[str, Job], repeats: int, turns: int = 3) -> Iterator[list[str]]:
    """The jobs take turns, so that a slow spell falls on all. Their warm runs are pooled."""
    rounds = [[isolated(measure, job, repeats) for job in jobs.values()] for _ in range(turns)]
    for name, timings in zip(jobs, zip(*rounds, strict=True), strict=True):
        first, runs = timings[0], [seconds for timing in timings for seconds in timing.warm]
        spread = [duration(f(runs or [0])) for f in (statistics.median, min, max)]
        warm = "{} ({} – {})".format(*spread) if runs else "–"
        peak = f"{max(timing.peak_bytes for timing in timings) / 1e9:.2f} GB"
        yield [name, first.result, warm, duration(first.first), duration(first.compiling), peak]


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
