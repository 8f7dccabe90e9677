"""Decides where a model runs: jitted over a mesh if it can be, and otherwise as it stands."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
from jax.sharding import Mesh, NamedSharding

from lamfa_jax.devices import Devices, choose_devices, outside_callers_mesh, says_out_of_memory
from lamfa_jax.one_host import on_first_host, too_small_to_share
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.language_model import LanguageModel
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.runners import JittedRunner, Runner
from lamfa_jax.teachers.tracing import trace

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
_USUAL_TOKENS = 512  # In a batch.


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


def on_one_host_if_small(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """For a function of `params` and `apply_fn`, with the keywords `mesh` and `progress`."""

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Value:
        def run(mesh: Mesh, progress: Progress) -> Value:
            kwargs.update(mesh=mesh, progress=progress)
            return function(*args, **kwargs)

        given = dict(zip(("params", "apply_fn"), args, strict=False)) | kwargs
        devices = choose_devices(given["mesh"]) if given.get("mesh") is not None else None
        if devices and devices.spans_hosts and _is_small(given, devices):
            return on_first_host(run, devices, given.get("progress") or silent)
        return function(*args, **kwargs)

    return wrapped


def _is_small(given: dict[str, Any], devices: Devices) -> bool:
    """A model that is tied to a mesh in any way stays on it."""
    params, apply_fn = given.get("params"), given.get("apply_fn")
    if not callable(apply_fn) or callers_mesh() or any(map(_is_sharded, jax.tree.leaves(params))):
        return False
    if isinstance(apply_fn, LanguageModel) and not apply_fn.jittable:
        return too_small_to_share(0, devices)  # Every host would do all of the model's work.
    traced = trace(apply_fn, params, 1)
    if not traced or traced.mesh is not None:
        return False
    return too_small_to_share(traced.flops_per_token * _USUAL_TOKENS, devices)


def place(params: Any, apply_fn: Callable[..., Any], mesh: Mesh | None) -> Runner:
    """The model jitted over one mesh if it can be traced, and otherwise as it stands.

    Sharded parameters stay as they are, and batches are divided over the axes that they leave.
    Other parameters are copied to each device once. A model that is written for explicit axes,
    or names a mesh of its own, gets whole batches there and divides them itself.
    """
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    stepper = model if model and model.step else None
    eager = Runner(params, apply_fn, stepper, callers_mesh())
    if model and not model.jittable:
        return eager
    layouts = [dataclasses.replace(choose_devices(mesh), reserved=_axes_in_use(params))]
    if mesh is not None and not mesh.are_all_axes_auto:
        layouts.append(_undivided(mesh))
    for devices in layouts:
        context, rows = mesh and devices.mesh, devices.mesh.size
        with jax.set_mesh(None):  # Relabelling a mesh's axes moves no data.
            held = jax.tree.map(functools.partial(_relabelled, mesh=devices.mesh), params)
        with jax.set_mesh(context):
            traced = trace(apply_fn, held, rows)
            # Parameters that hold more than arrays, such as a name or a size, cannot be arguments.
            if not traced and (traced := trace(_bound(apply_fn, held), None, rows)):
                held, stepper = None, None
        if traced:
            if mesh is None and traced.mesh is not None:
                devices = _undivided(traced.mesh)
            held = _replicated(held, devices)
            return JittedRunner(held, apply_fn, stepper, context, traced=traced, devices=devices)
    return eager


@outside_callers_mesh
def _replicated(params: Any, devices: Devices) -> Any:
    try:
        return jax.tree.map(lambda x: x if _is_sharded(x) else devices.replicate(x), params)
    except Exception as error:
        if not says_out_of_memory(error):
            raise
        raise ModelError(
            "the parameters do not fit on every device: shard them, or pass a mesh of the "
            "devices that have room"
        ) from error


def _undivided(mesh: Mesh) -> Devices:
    return Devices(mesh, frozenset(mesh.axis_names))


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
