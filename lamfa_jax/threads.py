"""Runs small jitted calls side by side, since on a CPU each keeps only one core busy."""

import collections
import concurrent.futures
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import jax

from lamfa_jax.devices import Devices, outside_callers_mesh

Job = TypeVar("Job")
Value = TypeVar("Value")


def usable_threads(devices: Devices) -> int:
    """How many calls can run at once. Those that one thread begins take turns.

    Several devices must all begin their calls in the same order. And a setting of the caller's
    thread, such as `with jax.default_matmul_precision(...)`, would not hold in another.
    """
    if devices.mesh.size > 1 or not devices.on_cpu:
        return 1
    traces: list[None] = []
    # Each call sets its own mesh, so the caller's does not count.
    probe = outside_callers_mesh(jax.jit(lambda: traces.append(None)).trace)
    probe()
    _pool(1).submit(probe).result()
    if len(traces) > 1:  # JAX traces anew only under other settings.
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(run: Callable[[Job], Value], jobs: Iterable[Job], count: int) -> Iterator[Value]:
    """As `map`, on `count` threads. It takes a job only shortly before there is room for it."""
    if count == 1:
        yield from map(run, jobs)
        return
    begun = collections.deque[concurrent.futures.Future[Value]]()
    try:
        for job in jobs:
            begun.append(_pool(count).submit(lambda job: jax.block_until_ready(run(job)), job))
            if len(begun) == 2 * count:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        concurrent.futures.wait([future for future in begun if not future.cancel()])


@functools.cache
def _pool(count: int) -> concurrent.futures.ThreadPoolExecutor:
    """Kept, since starting threads anew would slow every call."""
    return concurrent.futures.ThreadPoolExecutor(count, "lamfa")
