"""What a model's jaxpr tells: whether it can be jitted, what it costs, and whether it changed."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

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


def trace(function: Callable[..., Any], params: Any, rows: int) -> Traced | None:
    """Traces `function(params, tokens)`, or gives None if that fails for any reason."""
    tokens = jax.ShapeDtypeStruct((rows, _TRACED_LENGTH), np.int32)
    try:
        # The fresh lambda keeps JAX from answering with an earlier trace.
        closed = jax.make_jaxpr(lambda p, t: function(p, t))(params, tokens)
    except Exception:
        return None
    digest = hashlib.blake2b(str(closed).encode())
    for constant in _constants(closed):
        is_key = jax.dtypes.issubdtype(getattr(constant, "dtype", int), jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    # Each look-up of a method makes a new object, so identify it by its owner and its code.
    owner, code = getattr(function, "__self__", None), getattr(function, "__func__", function)
    flops = _flops(closed.jaxpr) / tokens.size
    return Traced(function, (id(owner), id(code)), digest.digest(), flops)


def _constants(closed: Any) -> Iterator[Any]:
    """Every value that a jaxpr holds, those of the jitted functions that it calls included."""
    yield from getattr(closed, "consts", ())
    for equation in getattr(closed, "jaxpr", closed).eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else (value,):
                if hasattr(inner, "eqns"):
                    yield from _constants(inner)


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
