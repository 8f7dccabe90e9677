"""Decides where a model runs: jitted over a mesh if it can be, and otherwise as it stands."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding

from lamfa_jax.devices import Devices, choose_devices
from lamfa_jax.teachers.batching import is_out_of_memory
from lamfa_jax.teachers.language_model import LanguageModel
from lamfa_jax.teachers.runners import JittedRunner, Runner, in_mesh
from lamfa_jax.teachers.tracing import trace


def mesh_of(params: Any, mesh: Mesh | None) -> Mesh | None:
    """The mesh that `params` are sharded over, or else `mesh`, or else that of `jax.set_mesh`."""
    if mesh is not None:
        choose_devices(mesh)  # Checks it.
    for leaf in filter(_is_sharded, jax.tree.leaves(params)):
        own = leaf.sharding.mesh
        if mesh is not None and set(own.devices.flat) != set(mesh.devices.flat):
            raise ValueError(
                f"params are sharded over {own.size} devices that are not the {mesh.size} of "
                "mesh, and are never moved: leave mesh out, or pass theirs"
            )
        return own
    return callers_mesh() if mesh is None else mesh


def callers_mesh() -> Mesh | None:
    """That of `jax.set_mesh`, if there is one."""
    return None if (current := jax.sharding.get_mesh()).empty else current


def ways_to_run(
    params: Any, apply_fn: Callable[..., Any], mesh: Mesh | None, callers: Mesh | None
) -> Iterator[Runner]:
    """At least one runner, the best first. The last two run the model as its caller would.

    Sharded parameters stay as they are, and batches are divided over the axes that they leave.
    Other parameters are copied to each device once.
    """
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    eager = Runner(params, apply_fn, model if model and model.step else None, callers)
    if model and not model.jittable:
        yield eager
        return
    devices = dataclasses.replace(choose_devices(mesh), reserved=_axes_in_use(params))
    choices = [devices]
    if mesh is not None and not mesh.are_all_axes_auto:
        # A model written for explicit axes says itself how its batch is divided.
        choices.append(Devices(mesh, frozenset(mesh.axis_names)))
    for choice in choices:
        context = choice.mesh if choice.mesh.size > 1 or mesh is not None else None
        if runner := _placed(dataclasses.replace(eager, context=context), choice):
            yield runner
    undivided = dataclasses.replace(devices, reserved=frozenset(devices.mesh.axis_names))
    if runner := _unplaced(eager, undivided):
        yield runner
    yield eager


def _placed(eager: Runner, devices: Devices) -> JittedRunner | None:
    # Relabelling a mesh's axes moves no data.
    params = jax.tree.map(lambda leaf: _relabelled(leaf, devices.mesh), eager.params)
    if not (runner := _jitted(dataclasses.replace(eager, params=params), devices)):
        return None
    try:
        copies = jax.tree.map(
            lambda x: x if _is_sharded(x) else devices.replicate(x), runner.params
        )
    except Exception as error:
        if is_out_of_memory(error):
            return None
        raise
    return dataclasses.replace(runner, params=copies)


def _unplaced(eager: Runner, devices: Devices) -> JittedRunner | None:
    """For a model that names devices of its own, as `shard_map` does."""
    if not (runner := _jitted(eager, devices)):
        return None
    with in_mesh(runner.context):
        params = jax.tree.map(jnp.asarray, runner.params)  # Once, not on every call.
    return dataclasses.replace(runner, params=params, places=False)


def _jitted(eager: Runner, devices: Devices) -> JittedRunner | None:
    params, stepper, rows = eager.params, eager.stepper, max(devices.mesh.size, 2)
    with in_mesh(eager.context):
        traced = trace(eager.apply_fn, params, rows)
        # Parameters that hold more than arrays, such as a name or a size, cannot be arguments.
        if not traced and (traced := trace(_bound(eager.apply_fn, params), None, rows)):
            params, stepper = None, None
    if not traced:
        return None
    return JittedRunner(
        params, eager.apply_fn, stepper, eager.context, traced=traced, devices=devices
    )


def _bound(apply_fn: Callable[..., Any], params: Any) -> Callable[..., Any]:
    return lambda _, tokens: apply_fn(params, tokens)


def _is_sharded(leaf: Any) -> bool:
    sharding = leaf.sharding if isinstance(leaf, jax.Array) else None
    return isinstance(sharding, NamedSharding) and sharding.mesh.size > 1


def _relabelled(leaf: Any, mesh: Mesh) -> Any:
    if not isinstance(leaf, jax.Array) or not isinstance(leaf.sharding, NamedSharding):
        return leaf
    own = leaf.sharding.mesh
    if own == mesh or own.axis_names != mesh.axis_names or own.size != mesh.size:
        return leaf
    return jax.device_put(leaf, leaf.sharding.update(mesh=mesh))


def _axes_in_use(params: Any) -> frozenset[str]:
    specs = [tuple(leaf.sharding.spec) for leaf in jax.tree.leaves(params) if _is_sharded(leaf)]
    return frozenset(jax.tree.leaves(specs))
