"""Divides batches over the devices of one host or several.

Every process runs the same Python code on the same host arrays. Only the jitted work
is divided: its inputs go through `Devices.split`, and its outputs through `to_host`.
"""

import dataclasses
import functools
import math
import os
import re
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")
Arguments = ParamSpec("Arguments")
Plain = TypeVar("Plain", bool, int, float)

# For `jax.jit(compiler_options=...)`. Without it a GPU scatters in no fixed order, and picks its
# kernels by timing them, so that one seed can give two results.
REPRODUCIBLE = {"xla_gpu_deterministic_ops": True}
# On a CPU this compiles in half to three quarters of the time, and the code runs as fast.
QUICKLY = {"xla_backend_optimization_level": 1}
ACCELERATOR = 16  # Times the work that a CPU is given.
_OUT_OF_MEMORY = re.compile(r"(?i)RESOURCE_EXHAUSTED|out of memory|can(no|')t allocate memory")


@dataclasses.dataclass(frozen=True)
class Devices:
    """A mesh whose axes divide the first axis of a batch. It can be a static argument."""

    mesh: Mesh
    reserved: frozenset[str] = frozenset()  # Axes that divide a model's parameters instead.

    @functools.cached_property
    def axes(self) -> tuple[str, ...]:
        return tuple(name for name in self.mesh.axis_names if name not in self.reserved)

    @functools.cached_property
    def count(self) -> int:
        """The number of shares in a batch."""
        return math.prod(self.mesh.shape[name] for name in self.axes)

    @functools.cached_property
    def on_cpu(self) -> bool:
        return self.mesh.devices.flat[0].platform == "cpu"

    @property
    def spans_hosts(self) -> bool:
        return not self.whole.is_fully_addressable

    @functools.cached_property
    def rows(self) -> NamedSharding:
        """The sharding that gives each device an equal share of the rows."""
        return NamedSharding(self.mesh, PartitionSpec(self.axes or None))

    @functools.cached_property
    def whole(self) -> NamedSharding:
        """The sharding that gives each device a copy."""
        return NamedSharding(self.mesh, PartitionSpec())

    def padded(self, rows: int) -> int:
        """The least number of rows, from `rows` up, that the devices share equally."""
        return -(-rows // self.count) * self.count

    def split(self, tree: Tree) -> Tree:
        """Host arrays, of a `padded` number of rows, divided over the devices."""
        return jax.tree.map(lambda leaf: _put(leaf, self.rows), tree)

    def replicate(self, tree: Tree) -> Tree:
        """Arrays that this process holds whole, copied to every device."""
        return jax.tree.map(lambda leaf: _put(leaf, self.whole), tree)

    def agreed(self, value: Plain) -> Plain:
        """The value, or process 0's if the mesh spans hosts."""
        return as_first_process_says(value) if self.spans_hosts else value


def choose_devices(mesh: Mesh | None = None) -> Devices:
    """The devices of `mesh`, or else the `jax.default_device`, or else all of this process's own.

    Other hosts join only through a mesh such as `all_hosts()`, since a process that
    called alone would wait for them for ever.

    When JAX first opens a GPU it takes 75% of the memory, which a PyTorch model may need. In a
    process that has imported PyTorch it is told to take only what it uses, unless the user's
    environment says otherwise.
    """
    if "torch" in sys.modules:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if mesh is None:
        default = jax.default_device.value  # A device, the name of a platform, or None.
        own = [default] if isinstance(default, jax.Device) else jax.local_devices(backend=default)
        return Devices(Mesh(np.array(own), ("batch",)))
    if not isinstance(mesh, Mesh) or mesh.empty:
        raise ValueError(f"mesh must be a jax.sharding.Mesh with devices, not {mesh!r}")
    hosts = {device.process_index for device in mesh.devices.flat}
    if hosts not in ({jax.process_index()}, set(range(jax.process_count()))):
        raise ValueError(
            f"mesh must have devices of this process alone or of all {jax.process_count()}, "
            f"not of processes {sorted(hosts)}"
        )
    automatic = (AxisType.Auto,) * len(mesh.axis_names)
    return Devices(Mesh(mesh.devices, mesh.axis_names, axis_types=automatic))


def outside_callers_mesh(function: Callable[Arguments, Tree]) -> Callable[Arguments, Tree]:
    """For work on our own mesh, which would clash with one that the caller has set."""

    @functools.wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Tree:
        with jax.set_mesh(None):
            return function(*args, **kwargs)

    return wrapped


def all_hosts() -> Mesh:
    """A mesh of every device of every process."""
    return Mesh(np.array(jax.devices()), ("batch",))


def _put(leaf: Any, sharding: NamedSharding) -> jax.Array:
    if sharding.is_fully_addressable or getattr(leaf, "sharding", None) == sharding:
        return jax.device_put(leaf, sharding)
    # device_put would first compare the value across the hosts, which costs a round trip.
    values = to_host(leaf)
    return jax.make_array_from_callback(values.shape, sharding, lambda index: values[index])


def to_host(array: Any) -> np.ndarray:
    """The whole of an array, wherever its parts are. Every process must ask."""
    if isinstance(array, jax.Array) and not (
        array.is_fully_addressable or array.is_fully_replicated
    ):
        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)


def says_out_of_memory(error: BaseException) -> bool:
    """Whether NumPy, JAX or PyTorch says so. Only NumPy has one type for it."""
    said = isinstance(error, RuntimeError | ValueError) and _OUT_OF_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(said)


def is_first_process() -> bool:
    """Whether this is the process that writes files and reads the clock."""
    return jax.process_index() == 0


def as_first_process_says(value: Plain) -> Plain:
    """Process 0's `value`, so that all take the same branch. Every process must ask."""
    if jax.process_count() == 1:
        return value
    return type(value)(multihost_utils.broadcast_one_to_all(np.asarray(value)))
