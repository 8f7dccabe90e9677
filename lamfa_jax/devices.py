"""Divides batches over the devices of one host or several.

Every process runs the same Python code on the same host arrays. Only the jitted work
is divided: its inputs go through `Devices.split`, and its outputs through `to_host`.
"""

import dataclasses
import functools
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")
Plain = TypeVar("Plain", bool, int, float)


@dataclasses.dataclass(frozen=True)
class Devices:
    """A mesh, all of whose axes divide the first axis of a batch. It can be a static argument."""

    mesh: Mesh

    @property
    def count(self) -> int:
        return self.mesh.size

    @functools.cached_property
    def rows(self) -> NamedSharding:
        """The sharding that gives each device an equal share of the rows."""
        return NamedSharding(self.mesh, PartitionSpec(self.mesh.axis_names))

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


def choose_devices(mesh: Mesh | None = None) -> Devices:
    """The devices of `mesh`, or by default all that JAX has."""
    if mesh is None:
        return Devices(Mesh(np.array(jax.devices()), ("batch",)))
    if not isinstance(mesh, Mesh) or mesh.empty:
        raise ValueError(f"mesh must be a jax.sharding.Mesh with devices, not {mesh!r}")
    automatic = (AxisType.Auto,) * len(mesh.axis_names)
    return Devices(Mesh(mesh.devices, mesh.axis_names, axis_types=automatic))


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


def is_first_process() -> bool:
    """Whether this is the process that writes files and reads the clock."""
    return jax.process_index() == 0


def as_first_process_says(value: Plain) -> Plain:
    """Process 0's `value`, so that all take the same branch. Every process must ask."""
    if jax.process_count() == 1:
        return value
    return type(value)(multihost_utils.broadcast_one_to_all(np.asarray(value)))
