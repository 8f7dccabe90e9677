"""What a model's jaxpr tells: whether it can be jitted, what it costs, and whether it changed."""

import dataclasses
import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

_TRACED_LENGTH = 2


@dataclasses.dataclass(frozen=True)
class Traced:
    """A jittable function. Two are equal if they are one function that still computes the same.

    That makes it a safe key for compiled code: a function that reads a variable
    from outside is compiled anew once that variable changes.
    """

    function: Callable[..., Any] = dataclasses.field(compare=False)
    identity: tuple[int, int]
    fingerprint: bytes
    flops_per_token: float
    shape: tuple[int, int]  # Of the tokens that it was traced on...
    output: Any = dataclasses.field(compare=False)  # ...and the shapes and types that it gave.
    mesh: Mesh | None  # One that it names, through `shard_map`, a constraint or a constant.


def trace(function: Callable[..., Any], params: Any, rows: int) -> Traced | None:
    """Traces `function(params, tokens)`, or gives None if that fails for any reason."""
    shape = (rows, _TRACED_LENGTH)
    try:
        # The fresh lambda keeps JAX from answering with an earlier trace.
        traced = jax.make_jaxpr(lambda p, t: function(p, t), return_shape=True)
        closed, output = traced(params, jax.ShapeDtypeStruct(shape, np.int32))
    except Exception as error:  # A fault of the model itself shows again once it is called.
        logging.getLogger(__name__).info("the model cannot be traced this way: %r", error)
        return None
    digest, meshes = hashlib.blake2b(str(closed).encode()), []
    for value in _held(closed):
        sharding = getattr(value, "sharding", value)
        if isinstance(mesh := getattr(sharding, "mesh", sharding), Mesh) and not mesh.empty:
            meshes.append(mesh)
        if hasattr(value, "__array__") and not isinstance(value, type):
            is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            digest.update(np.asarray(jax.random.key_data(value) if is_key else value).tobytes())
    # Each look-up of a method makes a new object, so identify it by its owner and its code.
    identity = id(getattr(function, "__self__", None)), id(getattr(function, "__func__", function))
    flops = _flops(closed.jaxpr) / math.prod(shape)
    return Traced(
        function, identity, digest.digest(), flops, shape, output, next(iter(meshes), None)
    )


def _held(closed: Any) -> Iterator[Any]:
    """Every constant and setting of a jaxpr, and of the jitted functions that it calls."""
    yield from getattr(closed, "consts", ())
    for equation in getattr(closed, "jaxpr", closed).eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for setting in equation.params.values():
            for value in setting if isinstance(setting, tuple) else (setting,):
                yield from _held(value) if hasattr(value, "eqns") else (value,)


def _flops(jaxpr: Any) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        inner = [getattr(value, "jaxpr", value) for value in equation.params.values()]
        inner = [value for value in inner if hasattr(value, "eqns")]
        size = sum(math.prod(getattr(out.aval, "shape", ())) for out in equation.outvars)
        if inner:
            total += equation.params.get("length", 1) * sum(map(_flops, inner))
        elif equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            total += 2 * size * math.prod(equation.invars[0].aval.shape[i] for i in contracted)
        elif equation.primitive.name not in ("reshape", "transpose", "convert_element_type"):
            total += size
    return total
