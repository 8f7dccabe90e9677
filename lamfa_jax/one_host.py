"""Leaves work to process 0 where an exchange between hosts would cost more than it saves."""

import pickle
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from lamfa_jax.devices import ACCELERATOR, Devices, as_first_process_says, is_first_process
from lamfa_jax.progress import Progress

Value = TypeVar("Value")

# What a CPU must have to do between two exchanges: a tenth of a second. Over loopback, those of
# a training step take a seventh of that.
LEAST_FLOPS = 5e9
_PULSE = 30.0  # Seconds between signs of life, since a process waits only so long for the next.


def too_small_to_share(flops: float, devices: Devices) -> bool:
    """Whether one host does so much work, between two exchanges, faster than all of `devices`."""
    power = len(devices.mesh.local_devices) * (1 if devices.on_cpu else ACCELERATOR)
    return devices.spans_hosts and flops < LEAST_FLOPS * power


def on_first_host(
    work: Callable[[Mesh, Progress], Value], devices: Devices, progress: Progress
) -> Value:
    """What `work` gives on process 0's own part of the `devices`. Every process must ask."""
    last = time.monotonic()

    def pulsing(stage: str, done: int, total: int) -> None:
        nonlocal last
        progress(stage, done, total)
        if time.monotonic() - last > _PULSE:
            as_first_process_says(0)
            last = time.monotonic()

    own = Mesh(np.array(devices.mesh.local_devices), ("batch",))
    return as_first_process_finds(lambda: work(own, pulsing))


def as_first_process_finds(action: Callable[[], Value]) -> Value:
    """What `action` returns or raises in process 0, which alone runs it. Every process must ask."""
    if not is_first_process():
        while not (size := as_first_process_says(0)):
            pass
        received = multihost_utils.broadcast_one_to_all(np.zeros(size, np.uint8))
        value, failure = pickle.loads(received.astype(np.uint8).tobytes())
        if failure:
            raise failure
        return value
    data = pickle.dumps((None, ValueError("process 0 failed; its own message says why")))
    try:
        value = action()
        data = pickle.dumps((value, None))
        return value
    except (OSError, ValueError) as error:
        data = pickle.dumps((None, error))
        raise
    finally:
        as_first_process_says(len(data))
        multihost_utils.broadcast_one_to_all(np.frombuffer(data, np.uint8))
