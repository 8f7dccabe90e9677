"""Records to strict JSON and back, by their type hints.

A field that is added to a record needs a default, which older files then load with.
"""

import dataclasses
import functools
import io
import json
import math
import typing
from collections.abc import Callable
from typing import Any, Literal

import cattrs
import cattrs.cols
import cattrs.gen
import numpy as np

from lamfa_jax.automata import json_format
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA

# Strict JSON has no such numbers, so they are stored as the strings that `float` reads.
_NOT_FINITE = ("inf", "-inf", "nan")
_IN_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}
_IN_WORDS |= {list: "a list", dict: "an object"}
_one_line = json.JSONEncoder(ensure_ascii=False).encode


def encode(value: Any) -> Any:
    """The value in JSON's types."""
    return _converter(json_format.rows).unstructure(value)


def decode(hint: Any, data: Any, where: str) -> Any:
    """The value of type `hint`, whatever other keys `data` has. A ValueError names the field."""
    try:
        return _converter(json_format.rows).structure(data, hint)
    except (cattrs.BaseValidationError, ValueError) as error:
        cause, _, field = cattrs.transform_error(error, where, _cause)[0].rpartition(" @ ")
        raise ValueError((field + cause).lstrip(".: ")) from error


def dumps(data: Any) -> bytes:
    """JSON in UTF-8, indented, with each row of a table on one line."""
    # Only a lone surrogate has no UTF-8 form, and its backslash form is also its JSON form.
    return (_indented(data, "") + "\n").encode("utf-8", "backslashreplace")


def pack(value: Any) -> bytes:
    """An .npz file, for automata that would take tens of megabytes as JSON.

    Its array `index` is the value as JSON, in which each table is the name of another array.
    """
    tables: dict[str, Any] = {}

    def store(table: np.ndarray) -> str:
        tables[name := f"table{len(tables)}"] = table
        return name

    index = json.dumps(_converter(np.asarray).unstructure(value), default=store).encode()
    packed = io.BytesIO()
    np.savez_compressed(packed, index=np.frombuffer(index, np.uint8), **tables)
    return packed.getvalue()


def unpack(packed: bytes) -> Any:
    """What `pack` wrote, ready for `decode`."""
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        tables = dict(archive)

    def fetch(data: dict[str, Any]) -> dict[str, Any]:
        return {key: tables.get(x, x) if isinstance(x, str) else x for key, x in data.items()}

    return json.loads(tables.pop("index").tobytes(), object_hook=fetch)


@functools.cache
def _converter(store: Callable[[np.ndarray], Any]) -> cattrs.Converter:
    """Unlike cattrs' default, it coerces nothing. `store` stands in for an automaton's tables."""
    converter = cattrs.Converter()

    def is_tuple(hint: Any) -> bool:
        return tuple in (hint, typing.get_origin(hint))

    def only(kind: type, hook: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        return lambda data, hint: hook(_exact(data, kind), hint)

    converter.register_unstructure_hook_func(lambda cls: hasattr(cls, "tolist"), _plain)
    converter.register_unstructure_hook_func(is_tuple, lambda x: converter.unstructure(list(x)))
    converter.register_structure_hook_func(lambda x: typing.get_origin(x) is Literal, _choice)
    converter.register_structure_hook_factory(
        is_tuple, lambda x: only(list, cattrs.cols.homogenous_tuple_structure_factory(x, converter))
    )
    converter.register_structure_hook_factory(
        dataclasses.is_dataclass,
        lambda cls: only(dict, cattrs.gen.make_dict_structure_fn(cls, converter)),
    )
    for scalar in (bool, int, float, str):
        converter.register_unstructure_hook(scalar, _plain)
        converter.register_structure_hook(scalar, _exact)
    for kind in (DFA, PDFA):
        converter.register_unstructure_hook(kind, lambda x: json_format.to_json(x, store))
        converter.register_structure_hook(kind, _automaton)
    return converter


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # From NumPy or JAX.
        return encode(value.tolist())
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _exact(data: Any, kind: type) -> Any:
    if kind is float and (type(data) is int or data in _NOT_FINITE):
        return float(data)
    if type(data) is not kind:
        raise ValueError(f"must be {_IN_WORDS[kind]}, not {data!r:.60}")
    return data


def _choice(data: Any, hint: Any) -> Any:
    if data not in (choices := typing.get_args(hint)):
        raise ValueError(f"must be one of {', '.join(map(repr, choices))}, not {data!r:.60}")
    return data


def _automaton(data: Any, kind: type) -> Any:
    if not isinstance(automaton := json_format.from_json(data), kind):
        raise ValueError(f"must be a {kind.__name__}, not a {type(automaton).__name__}")
    return automaton


def _cause(error: BaseException, _: Any) -> str:
    """What follows the field's name in a message."""
    if isinstance(error, KeyError):
        return " is missing"
    return f" {error}" if str(error).startswith("must ") else f": {error}"


def _indented(data: Any, margin: str) -> str:
    inner = margin + "  "
    if isinstance(data, dict) and data:
        lines = [f"{inner}{_one_line(key)}: {_indented(x, inner)}" for key, x in data.items()]
        return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
    if isinstance(data, list) and data and isinstance(data[0], dict | list):
        return "[\n" + ",\n".join(inner + _indented(x, inner) for x in data) + f"\n{margin}]"
    return _one_line(data)
